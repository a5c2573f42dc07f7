import jsonschema
import polars as pl
import pytest
import yaml
from pydantic import ValidationError

from fairpipe.data.steps import (
    can_change_decisions,
    can_pair_rows,
    columns_read,
    numbers_read,
    problems_in,
)
from fairpipe.data.steps.catalog import STEPS
from fairpipe.data.world import HIDDEN, Roles
from fairpipe.errors import InputError
from tests.support.steps import STEP_LIST, models_of, parse, run, scores, weights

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


def test_examples_cover_every_step():
    assert {parse(f"- {text}")[0].keyword for text in EXAMPLES} == set(STEPS)


def test_steps_round_trip_and_fit_the_schema():
    written = yaml.safe_load("\n".join(f"- {text}" for text in EXAMPLES))
    dumped = STEP_LIST.dump_python(parse(written), mode="json")
    assert parse(dumped) == parse(written)
    jsonschema.validate(written + dumped, STEP_LIST.json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate([{"threshold": {"tpo": 3}}], STEP_LIST.json_schema())


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_step_is_what_it_declares(text):
    [step] = parse(f"- {text}")

    def world_after(table):
        return run(table, [step], model=MODEL, **ROLES)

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
        needed = {"s", "y"} | columns_read([step], models_of(m=MODEL))
        assert after(TABLE.select(sorted(needed))).height == result.height


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("threshold: {top: 10%}", "threshold: {share: 0.1}"),
        ("threshold: {top: 0.25}", "threshold: {top_share: 0.25}"),
        ("sample: 100", "sample: {n: 100}"),
        ("sample: 5%", "sample: {fraction: 0.05}"),
        ("fill_missing: {column: x, strategy: median}", "fill_missing: {x: median}"),
        ("fill_missing: {columns: [x], value: 3}", "fill_missing: {values: {x: 3}}"),
        ("derive: {name: z, sql: a + 1}", "derive: {z: a + 1}"),
        ("noise: {column: x, scale: 2}", "noise: {columns: [x], sd: 2}"),
        ("attack: {model: m, eps: 1, norm: .inf}", "attack: {model: m, radius: 1}"),
        ("attack: {model: m, epsilon: 1, norm: 2}", "attack: {model: m, radius: 1, norm: L2}"),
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
        ("filter", "required"),
        ("3", "a step is a keyword"),
        ("sample: {n: 3, rows: 4}", "repeats the option"),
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
    with pytest.raises(ValidationError, match=mention):
        parse(f"- {text}")


@pytest.mark.parametrize("keyword", STEPS)
def test_no_value_of_the_wrong_shape_crashes(keyword):
    odd = [None, True, 3, -1.5, "", "x%", [], [[1]], {}, {1: 2}, {"x": None}, {"x": [None]}]
    fields = [{name: value} for name in STEPS[keyword].model_fields for value in odd]
    refused = 0
    for value in [*odd, *fields, {"column": 1.5, "value": 1}]:
        try:
            parse([{keyword: value}])
        except ValidationError:
            refused += 1
    assert refused


def test_absent_columns_are_all_named_with_the_step():
    with pytest.raises(InputError, match=r"(?s)step 2 \(drop_missing\).*'gg'.*'xx'.*mean 'x'"):
        run(TABLE, "[drop_missing, drop_missing: [xx, gg]]", **ROLES)


def test_changing_an_input_needs_a_later_predict():
    models = models_of(m=MODEL)
    assert "add 'predict: m'" in problems_in(parse("[predict: m, swap: g]"), models)[0]
    assert not problems_in(parse("[swap: g, predict: m, noise: {s: 1}]"), models)
    assert not problems_in(parse("[bin: {column: x, edges: [1], into: band}]"), models)
    assert "did you mean 'm'" in problems_in(parse("[predict: mm]"), models)[0]


def test_preparation_may_tidy_inputs_until_it_has_scored():
    models, tidy = models_of(m=MODEL), parse("[fill_missing: {x: 0}]")
    assert not problems_in(tidy, models, is_preparation=True)
    assert problems_in(parse("[predict: m]") + tidy, models, is_preparation=True)


def test_columns_made_on_the_way_are_not_asked_of_the_source():
    steps, models = parse("[derive: {x: a + b}, filter: c > x, predict: m]"), models_of(m=MODEL)
    assert columns_read(steps, models) == {"a", "b", "c", "g"}
    assert numbers_read(parse("[recode: {x: {low: 1}}, predict: m, bin: {z: [1]}]"), models) == {
        "z"
    }


def test_only_steps_that_reach_the_decision_can_change_it():
    roles = Roles(**ROLES)
    assert can_change_decisions(parse("[noise: {s: 1}]"), roles)
    assert can_change_decisions(parse("[swap: g, predict: m]"), roles)
    assert not can_change_decisions(parse("[swap: g, noise: {x: 1}]"), roles)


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
    step_lists = {"t": parse(steps), "u": parse("[count_table, use: {weight: elsewhere}]")}
    assert can_pair_rows("t", step_lists, Roles(weight="w")) == can_pair
    assert not can_pair_rows("previous", step_lists, Roles())
