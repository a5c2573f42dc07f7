"""The words of every notice, by its code. Numbers come formatted."""

_UNMATCHED = "{rows} of the {among} have no match in {table} on {key}"
_LABELS = "see whether the labels mean the same throughout, or have had time to arrive"
_ALIKE = "so all groups look alike"

TEXTS = {
    # Files.
    "empty_file": "{file} is empty",
    "skipped_rows": "skipped {rows} {where}",
    "totals_row": "skipped the last row, which holds totals; `footer: 0` keeps it",
    "chose_sheet": "read the sheet {sheet!r}",
    "total_is_no_sum": "the last row starts like a total but is no sum of the others, so it is "
    "read; `footer: 1` skips it",
    "repeated_header": "skipped the rows that repeat the header",
    "skipped_backup": "skipped {file}, which is a backup of {original}",
    "may_be_copy": "{file} may be a copy of {original}, and both are read; move it away, or "
    "name the files with a glob",
    "column_read_as": "column {column!r} was {how}",
    "damaged_outside": "{file} lies outside every window, and cannot be read: {cause}",
    "read_in_full": "all files are read in full, as step {step} cannot be done for each on its own",
    "rows_fetched": "its rows are fetched and counted here, as {cause}",
    "rows_sampled": "up to {most} rows were looked at here, as {cause}",
    # Rows.
    "missing_skipped": "{column} is missing in {rows}; each counts only where it can",
    "took_yes": "column {column!r}: took {value} for the positive class; `positive` would "
    "settle it",
    "undated_rows": "column {column!r} is missing in {rows}; they are left out",
    "future_rows": "column {column!r} runs to {last}; {rows} that are not yet in the past are left "
    "out, unless --as-of is later",
    "absent_days": "the window has no row of {days}, as such days usually have",
    "baseline_cut_short": "the baseline is from {since}, but the source begins on {first}; if it "
    "drops old rows, pin a run as the baseline",
    "tripped_for_advice": "{message}",
    "too_many_for_days": "{groups} has too many groups and classes to count by day, so a group "
    "that stops is missed while the window has rows of it",
    "thin_last_day": "{day} has {rows}; a {day:%A} has about {usual}",
    "no_match_at_all": _UNMATCHED + ", which would make every label negative; see whether the keys "
    "agree",
    "unmatched": _UNMATCHED + "; they lack its columns",
    "unmatched_negative": _UNMATCHED + "; they count as negative",
    "unmatched_without_key": _UNMATCHED + ", as their key is missing; they lack its columns",
    # Labels and decisions.
    "jump_in_time": "{share} jumps from {before} to {after} on {day}; " + _LABELS,
    "jump_since_run": "{share} jumps from {before} in run {run} to {after}; " + _LABELS,
    "unlabelled_decision": "no row with the decision {decisions} has a label, so statistics that "
    "need those labels are undefined, and `given actual` sees other decisions only",
    "one_decision": "every row has the same decision, " + _ALIKE,
    "all_reach_threshold": "every score reaches the threshold {at}, " + _ALIKE,
    "none_reach_threshold": "no score reaches the threshold {at}, " + _ALIKE,
    # Groups.
    "missing_group": "column {column!r} is missing in {rows}: shown as a group, but not compared",
    "alike_groups": "column {column!r} has {spellings} as separate groups; `recode` can merge them",
    "marker_group": "column {column!r} has {names} as a group; if that means missing, list it "
    "under `missing` in `source`",
    "small_groups": "by {by}, not compared, being smaller than min_group_size {least}: {groups}",
    "groups_set_aside": "by {by}, not compared, being unknown or under 2% in `hiring`: {groups}",
    "removed_groups": "by {by}, not compared, having no rows left: {groups}",
    "lacking_group": "by {by}, {group} is expected but {reason}",
    "unknown_groups": "{rows} without a group could make the ratio {worst} at worst and {best} at "
    "best, so they could change the outcome",
    "withheld": "groups of fewer than {least} people are withheld (withhold_under)",
    "default_cluster": "the groups come from a join on {key}, which repeats, so intervals take the "
    "rows of each for one cluster; `columns.cluster` can name another column, or be false",
    "missing_cluster": "the cluster, {key}, is missing in {rows}, which count as one cluster and "
    "so widen the intervals; fill it in, or `filter` them out",
    # Strata.
    "unshared_strata": "by {by}, {term} leaves out {rows} that no other group shares {control} "
    "with: {strata}",
    "rests_on_control": "the outcome rests on controlling for {control}: the {kind} is {own} with "
    "it and {crude} without",
    "pooling_reverses": "pooling over {control} reverses the finding: {pairs}",
    "strata_disagree": "the strata of {control} disagree on {pairs}, so one figure hides some of "
    "them; judge each with `for each {control}:`",
    # Features.
    "features_apart": "features: crossing them all would make too many strata, so `drivers` leave "
    "out {features}; list the likeliest first, or merge values with `recode`",
    "features_given_up": "features: {features} cannot be crossed with so many groups, and explain "
    "nothing; `recode` or `bin` the wider columns",
    "features_without_baseline": "features: the baseline has no counts of {features}, so their "
    "drift is unknown; pin a run that lists them, and states no `withhold_under`",
    # The config.
    "unmatched_name": "{name!r} matches no value of {where}{nearest:the nearest is %}",
    "unmatched_expected": "{name!r} matches no value of {where}{nearest:the nearest is %} "
    "(expect_groups)",
    "hiring_unknown": "hiring.unknown: {name!r} is no value of sex or race"
    "{nearest:did you mean %?}",
    "no_step": "transforms.{name} has no step, so it changes nothing",
    # Steps.
    "swap_absent": "swap: {value!r} does not occur in {column!r}{nearest:did you mean %?}",
    "balance_weights": "balance evens out rows, not their weights; reweigh can even out those",
    "reweigh_lacks_class": "reweigh: a group lacks a class, so its labels stay uneven",
    "reweigh_counts": "after reweigh, a row counts as one case in sizes and intervals",
    "noise_shared": "noise: the cases that share a row share its noise",
    "tied_scores": "threshold: equal scores share a decision, so {taken} are selected, "
    "not {wanted}",
    "attack_stuck": "attack: found no way to move {rows}; a flat gradient can hide "
    "a weakness, so try restarts, and a model that gives logits",
    "ordered_as_text": "deduplicate: {column!r} is text, so '10' comes before '9'",
    "median": "above_median: the median score is {score}",
    "idle_without_threshold": "{step} of {columns} changes no decision without a threshold step",
    "idle_without_predict": "{step} of {columns} changes no decision without predict",
    "idle_unread": "{step} of {columns} changes no decision: the model does not read it",
    "not_rederived": "{step} does not reach {column!r}, which cannot be made again: since it was "
    "made, the rows or its operands have been changed",
    "same_model": "the audited model and {name!r} are identical on these rows, so comparing them "
    "proves nothing; see whether both name the same file or column",
    # The machinery.
    "cache_damaged": "the cached counts in {path} are damaged, so the files are read again",
    "cache_full": "counts of {size} bytes are not kept; raise `cache_megabytes`",
    "cache_unwritable": "counts cannot be kept in {folder}: {cause}",
    "run_passed_over": "the run {run} is passed over: {cause}",
    "run_unreadable": "{cause}",
    "not_ours": "fairpipe did not write {file}, so it stays as it is and lists no runs",
    "future_run": "the as-of time {as_of} lies in the future, so the run is not the latest",
    "published_but": "the run is published, but {consequence}: {cause}",
    "more_warnings": "{count} more warnings; the evidence names every group",
}
