import re
from contextlib import nullcontext

import jsonschema
import polars as pl
import pytest

import fairpipe
from fairpipe.base.errors import ConfigError, InputError
from tests.support.audits import settings, validate
from tests.support.commands import command
from tests.support.publishing import manifest_of
from tests.support.steps import HIDDEN, listed, parse, run, scores, validate_steps, weights

MODEL = {"coefficients": {"x": 1, "g": {"a": 0, "b": 1}}}
EXAMPLES = [
    "filter: x > 1",
    "filter: correct",
    "filter: predicted",
    "drop_missing",
    "drop_missing: [x, g]",
    "deduplicate",
    "deduplicate: {by: g, keep: last, order_by: x}",
    "sample: 0.5",
    "sample: {rows: 3, replace: true, seed: 4}",
    "balance: g",
    "reweigh: g",
    "reweigh: {by: g, to: {a: 1, b: 3}}",
    "fill_missing: {x: 0, g: a}",
    "fill_missing: {x: median, g: mode, s: mean}",
    "recode: {g: {a: c, b: null}}",
    "recode: {column: g, values: {a: 1}, otherwise: 0, into: h}",
    "bin: {x: [1, 2.5]}",
    "derive: {z: x / s, columns: z + 1}",
    "threshold: 0.3",
    "threshold: soft",
    "threshold: {top: 2}",
    "threshold: {share: 0.5, by: g, ties: exclude}",
    "use: {score: x, threshold: 2, weight: false}",
    "noise: {x: 0.5}",
    "noise: {columns: [x, s], radius: 1, norm: l2, bounds: [0, null]}",
    "swap: g",
    "swap: {g: [a, b]}",
    "predict: m",
    "attack: {model: m, radius: 0.1, target: 1, bounds: {x: [0, 9]}}",
    "attack: {model: m, radius: 0.1}",
    "python: copy:copy",
    "python: {function: 'copy:copy', same_rows: true}",
    "above_median",
    "count_table: {applicants: x, selected: y}",
]
TABLE = pl.DataFrame(
    {
        "x": [1.0, 2.0, 3.0, 4.0, 2.0, 6.0],
        "g": list("aabbab"),
        "s": [0.1, 0.9, 0.4, 0.6, 0.7, 0.2],
        "y": [0, 1, 0, 1, 1, 0],
        HIDDEN + "row": range(6),
    }
)
ROLES = {"label": "y", "score": "s", "threshold": 0.5}
SCORED = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5}
MODELLED = SCORED | {"models": {"m": MODEL}}
KEYWORDS = sorted({text.partition(":")[0] for text in EXAMPLES})


@pytest.fixture(scope="module")
def schema():
    return command("schema").json()


def within(schema, part):
    """The part, and all that it offers as alternatives or refers to."""
    yield part
    others = [*part.get("anyOf", ()), *part.get("oneOf", ())]
    if "$ref" in part:
        others.append(schema["$defs"][part["$ref"].rpartition("/")[2]])
    for other in others:
        yield from within(schema, other)


def keys_of(schema, part):
    return {k: v for each in within(schema, part) for k, v in each.get("properties", {}).items()}


def steps_in(schema):
    return keys_of(schema, schema["properties"]["prepare"]["items"])


def test_examples_cover_every_step(schema):
    assert sorted(steps_in(schema)) == KEYWORDS


def test_steps_round_trip_and_fit_the_schema(schema, tmp_path):
    written = {f"t{place}": listed(f"- {text}") for place, text in enumerate(EXAMPLES)}
    config = settings("true", **SCORED, models={"m": {"coefficients": {"unused": 1}}})
    result = fairpipe.check(config | {"transforms": written}, TABLE.with_columns(unused=0))
    stored = manifest_of(fairpipe.publish(result, tmp_path))["config"]["transforms"]
    assert [*map(parse, stored.values())] == [*map(parse, written.values())]
    validator = jsonschema.Draft202012Validator(schema)
    for transforms in (written, stored):
        validator.validate(config | {"transforms": transforms})
    assert not validator.is_valid(config | {"prepare": [{"threshold": {"tpo": 3}}]})


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_step_is_what_it_declares(text):
    [step] = parse(f"- {text}")

    def world_after(table):
        return run(table, f"- {text}", model=MODEL, **ROLES)

    def after(table):
        return world_after(table).frame.collect()

    result = after(TABLE)
    assert HIDDEN + "row" in result.columns
    assert after(TABLE.clear()).height == 0
    assert {name for name in result.columns if not name.startswith(HIDDEN)} == (
        {"x", "g", "s", "y"} | step.creates
    )
    if step.keeps_rows:
        assert result[HIDDEN + "row"].to_list() == list(range(6))
    if step.keeps_rows and not step.decides:
        untouched = [name for name in TABLE.columns if name not in step.writes]
        assert result.select(untouched).equals(TABLE.select(untouched))
    if step.row_wise:
        parts = pl.concat([after(TABLE[:2]), after(TABLE[2:])])
        assert parts.sort(pl.all()).equals(result.sort(pl.all()))
    if not step.reads_everything and "y" not in step.reads:
        worlds = [
            world_after(TABLE.with_columns(y=y)) for y in (TABLE["y"], pl.lit(None, pl.Int64))
        ]
        labelled, unlabelled = ((scores(world), weights(world)) for world in worlds)
        assert (labelled != unlabelled) == step.reads_label
    if not step.reads_everything:
        needed = {"s", "y"} | step.reads | set(MODEL["coefficients"] if step.scores_with else ())
        assert after(TABLE.select(sorted(needed))).height == result.height


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("threshold: {top: 10%}", "threshold: {share: 0.1}"),
        ("threshold: {top: 0.25}", "threshold: {share: 0.25}"),
        ("sample: 100", "sample: {rows: 100}"),
        ("sample: 5%", "sample: {share: 0.05}"),
        ("fill_missing: {x: median}", "fill_missing: {estimates: {x: median}}"),
        ("fill_missing: {x: 3}", "fill_missing: {values: {x: 3}}"),
        ("derive: {z: a + 1}", "derive: {columns: {z: a + 1}}"),
        ("reweigh: {g: equal}", "reweigh: {by: [g], to: equal}"),
    ],
)
def test_other_spellings_mean_the_same(short, full):
    assert parse(f"- {short}") == parse(f"- {full}")


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("treshold: 3", "did you mean 'threshold'"),
        ("threshold: {tops: 3}", "did you mean 'top'"),
        ("threshold: {top: 3, at: 1}", "exactly one"),
        ("threshold: true", "number"),
        ("{filter: x > 1, threshold: 3}", "one keyword"),
        ("filter: x >", "column 4"),
        ("filter", "is needed"),
        ("3", "a step is a keyword"),
        ("sample: {n: 3}", "unknown option 'n'; the options are: seed, share, rows"),
        ("threshold: {top_share: 0.25}", "did you mean 'share'"),
        ("noise: {column: x, sd: 2}", "did you mean 'columns'"),
        ("attack: {model: m, eps: 1}", "unknown option 'eps'; the options are: .*radius"),
        ("attack: {model: m, radius: 1, norm: 2}", "must be 'linf' or 'l2'"),
        ("sample: 1.5", "less than or equal to 1"),
        ("recode: {column: g, values: {a: b}, otherwise: null}", "cannot be null"),
        ("bin: {x: [3, 2]}", "must rise"),
        ("bin: {column: x, edges: [1], labels: [a]}", "give 2 labels"),
        ("noise: {columns: [x], sd: 1, bounds: {xx: [0, 1]}}", "did you mean 'x'"),
        ("attack: {model: m, radius: 1, bounds: [2, 1]}", "above the upper"),
        ("swap: {g: [a, a]}", "twice"),
        ("python: steps.py:clean", "write steps:clean"),
        ("use: {}", "name a column"),
    ],
)
def test_mistakes_are_named(text, mention):
    with pytest.raises(ConfigError, match=mention):
        validate_steps(f"- {text}")


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_no_value_of_the_wrong_shape_crashes(schema, keyword):
    odd = [None, True, 3, -1.5, "", "x%", [], [[1]], {}, {1: 2}, {"x": None}, {"x": [None]}]
    options = keys_of(schema, steps_in(schema)[keyword])
    assert options or keyword == "above_median"
    fields = [{name: value} for name in options for value in odd]
    refused = 0
    for value in [*odd, *fields, {"column": 1.5, "value": 1}]:
        try:
            validate_steps([{keyword: value}], **MODELLED)
        except ConfigError:
            refused += 1
    assert refused


def test_absent_columns_are_all_named_with_the_step():
    with pytest.raises(InputError, match=r"(?s)step 2 \(drop_missing\).*'gg'.*'xx'.*mean 'x'"):
        run(TABLE, "[drop_missing, drop_missing: [xx, gg]]", **ROLES)


def test_changing_an_input_needs_a_later_predict():
    with pytest.raises(ConfigError, match="add 'predict: m'"):
        validate_steps("[predict: m, swap: g]", **MODELLED)
    validate_steps("[swap: g, predict: m, noise: {s: 1}]", **MODELLED)
    validate_steps("[bin: {column: x, edges: [1], into: band}]", **MODELLED)
    with pytest.raises(ConfigError, match="did you mean 'm'"):
        validate_steps("[predict: mm]", **MODELLED)


def test_preparation_may_tidy_inputs_until_it_has_scored():
    tidy = {"fill_missing": {"x": 0}}
    validate(settings("true", **MODELLED, prepare=[tidy]))
    with pytest.raises(ConfigError, match="scores would be stale"):
        validate(settings("true", **MODELLED, prepare=[{"predict": "m"}, tidy]))


def test_columns_made_on_the_way_are_not_asked_of_the_source():
    steps = listed("[derive: {x: a + b}, filter: c > x, predict: m]")
    with pytest.raises(InputError) as raised:
        fairpipe.check(settings("true", **MODELLED, prepare=steps), TABLE["y", "s"])
    assert set(re.findall(r"column '(\w+)' is absent", str(raised.value))) == {"a", "b", "c", "g"}


def test_only_columns_that_no_step_has_recoded_must_hold_numbers(tmp_path):
    steps = listed("[recode: {x: {low: 1}}, predict: m, bin: {z: [1]}]")
    config = settings("true", **MODELLED, prepare=steps, source=str(path := tmp_path / "a.csv"))
    path.write_text("y,s,x,g,z\n1,0.5,low,a,1\n0,0.5,low,b,2\n")
    assert fairpipe.check(config).rows == 2
    path.write_text(path.read_text().replace(",2", ",two"))
    with pytest.raises(InputError, match="line 3: column 'z' must hold numbers"):
        fairpipe.check(config)


def test_only_steps_that_reach_the_decision_can_change_it():
    validate_steps("[noise: {s: 1}]", "flip_rate(t) < 1", **SCORED)
    validate_steps("[swap: g, predict: m]", "flip_rate(t) < 1", **MODELLED)
    with pytest.raises(ConfigError, match="cannot change a decision"):
        validate_steps("[swap: g, noise: {x: 1}]", "flip_rate(t) < 1", **SCORED)


@pytest.mark.parametrize(
    ("steps", "roles", "note"),
    [
        ("[noise: {x: 1}]", {}, "noise of x changes no decision without predict"),
        ("[swap: g, threshold: 0.6]", {}, "swap of g changes no decision without predict"),
        ("[noise: {s: 1}]", {"prediction": "y"}, "without a threshold step"),
        ("[noise: {s: 1}, predict: m]", {}, "the model does not read it"),
        ("[noise: {s: 1}]", {}, None),
        ("[noise: {s: 1}, threshold: {top: 2}]", {"prediction": "y"}, None),
        ("[noise: {x: 1}, derive: {s: x / 6}]", {}, None),
        ("[noise: {x: 1}, predict: m]", {}, None),
        ("[swap: y]", {}, None),
    ],
)
def test_a_perturbation_that_reaches_no_decision_is_pointed_out(steps, roles, note):
    notes = run(TABLE, steps, model=MODEL, **ROLES, **roles).notes
    assert [each.endswith(note or "") for each in notes] == [True] * (note is not None)


@pytest.mark.parametrize(
    ("steps", "can_pair"),
    [
        ("[derive: {x: w * 2}, threshold: 1]", True),
        ("[filter: x > 1]", False),
        ("[derive: {w: w * 2}]", False),
        ("[fill_missing: {elsewhere: 1}]", False),
        ("[recode: {applicants: {1: 2}}]", False),
    ],
)
def test_rows_are_not_paired_across_a_change_of_any_weight(steps, can_pair):
    transforms = {"t": listed(steps), "u": listed("[count_table, use: {weight: elsewhere}]")}
    keys = SCORED | {"columns": {"score": "s", "weight": "w"}, "transforms": transforms}
    with nullcontext() if can_pair else pytest.raises(ConfigError, match="drops or reweighs"):
        validate(settings("flip_rate(t) < 1", **keys))
    with pytest.raises(ConfigError, match="the previous run kept no rows"):
        validate(settings("flip_rate(previous) < 1", **keys))
