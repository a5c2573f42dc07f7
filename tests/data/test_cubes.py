from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fairpipe.data import cube, vocabulary
from fairpipe.data.counting import Batch, Counter
from fairpipe.data.cube import Need, add_cubes, read_cubes
from fairpipe.data.dimensions import ColumnValue, GroupKey, Truth
from fairpipe.data.world import Roles, World
from fairpipe.errors import InputError
from fairpipe.statel.parser import parse_row

POOLS = [
    (pl.Int64, [0, 1, 2, 7]),
    (pl.Int64, [-300, -1, 254, 255, 256, 70_000]),
    (pl.Int64, [-(2**63), 0, 2**31 - 1, 2**31, 2**63 - 1]),
    (pl.Int8, [-128, 0, 127]),
    (pl.UInt64, [0, 3, 2**64 - 1]),
    (pl.Float64, [0.0, 1.0, 5.0]),
    (pl.Float32, [0.0, 0.5, 3e12, float("inf")]),
    (pl.Boolean, [True, False]),
    (pl.Date, [date(1960, 1, 1), date(2026, 1, 1)]),
    (pl.Categorical(pl.Categories.random()), ["a", "", "é", "null"]),
]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 30))
    columns = {}
    for place, (dtype, pool) in enumerate(
        draw(st.lists(st.sampled_from(POOLS), min_size=1, max_size=4))
    ):
        values = st.sampled_from([*pool, None] if draw(st.booleans()) else pool)
        columns[f"k{place}"] = pl.Series(
            draw(st.lists(values, min_size=rows, max_size=rows)), dtype=dtype
        )
    return pl.DataFrame(columns).with_columns(w=pl.int_range(rows) / 4)


@given(tables(), st.integers(1, 30))
def test_packed_counting_equals_polars_group_by_for_any_keys_and_batches(table, batch_rows):
    keys = table.columns[:-1]
    counter = Counter(keys, ["w"], table.schema)
    for batch in table.iter_slices(batch_rows):
        counter.add(Batch(batch))
    expected = table.group_by(keys).agg(n=pl.len().cast(pl.Int64), w=pl.col("w").sum())
    assert_frame_equal(counter.result(), expected, check_row_order=False, check_exact=True)


def random_world(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "y": random.integers(0, 2, rows),
            "p": random.integers(0, 2, rows),
            "g": random.choice(["a", "b", "c"], rows),
            "x": random.integers(0, 100, rows),
            "w": random.integers(0, 5, rows),
        }
    )
    return World(table.lazy(), Roles(label="y", prediction="p", weight="w"))


BY_G = Need(frozenset({GroupKey("g")}), frozenset({ColumnValue("x")}))


def test_cubes_of_parts_add_up_to_the_cube_of_the_whole(monkeypatch):
    monkeypatch.setattr(cube, "BATCH_ROWS", 64)
    world = random_world(1_000)
    parts = [world.frame.slice(0, 300), world.frame.slice(300, 0), world.frame.slice(300)]
    added = add_cubes([read_cubes(world.with_frame(part), [BY_G]) for part in parts])
    assert_frame_equal(added[BY_G.id], read_cubes(world, [BY_G])[BY_G.id], check_row_order=False)


def test_a_cell_holds_the_weighted_moments():
    world = random_world(500)
    cell = read_cubes(world, [BY_G])[BY_G.id].filter(
        pl.col("key:g") == "b", predicted="1", actual="0"
    )
    rows = world.frame.filter(g="b", p=1, y=0).collect()
    w, x = rows["w"], rows["x"]
    sums = [len(w), *(each.sum() for each in (w, w * w, w * x, w * x * x, w * w * x, (w * x) ** 2))]
    assert list(cell.select(BY_G.measures).row(0)) == sums


def test_fifty_row_formulas_are_not_crossed_with_each_other():
    needs = [Need(frozenset({Truth(parse_row(f"x > {bound}"))})) for bound in range(50)]
    cubes = read_cubes(random_world(5_000), needs)
    assert [cubes[need.id].height for need in needs] == [8] * 50


def test_too_many_cells_are_refused_with_the_key_that_raises_the_limit():
    with pytest.raises(InputError, match=r"x makes more than 50 cells.*limits.max_cells"):
        read_cubes(random_world(5_000), [Need(frozenset({GroupKey("x")}))], max_cells=50)


@pytest.mark.parametrize("slots", [2, 1 << 20])
@given(
    st.lists(st.lists(st.none() | st.text("aé\0", max_size=3) | st.text(min_size=13), min_size=1))
)
def test_coded_text_is_the_same_text_however_names_compete_for_the_cache(slots, batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vocabulary, "_SLOTS", slots)
        patch.setattr(vocabulary, "_ROWS_IN_CACHE", 3)
        coder = vocabulary.Vocabulary()
        for names in batches:
            assert coder.encode(pl.Series("g", names, pl.String)).to_list() == names


def test_both_ways_of_coding_text_give_the_same_cube(monkeypatch):
    monkeypatch.setattr(cube, "BATCH_ROWS", 64)
    cubes = [read_cubes(random_world(500), [BY_G], has_dictionaries=flag) for flag in (True, False)]
    assert_frame_equal(*(each[BY_G.id] for each in cubes), check_row_order=False)
