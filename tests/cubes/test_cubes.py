from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairpipe
from fairpipe.base.errors import InputError
from tests.support import inner
from tests.support.audits import settings
from tests.support.prefect_server import prefect_server  # noqa: F401
from tests.support.publishing import cubes_of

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
    counted = inner.counted_in_batches(table, keys, ["w"], batch_rows)
    expected = table.group_by(keys).agg(n=pl.len().cast(pl.Int64), w=pl.col("w").sum())
    assert_frame_equal(counted, expected, check_row_order=False, check_exact=True)


def random_rows(rows, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "y": random.integers(0, 2, rows),
            "p": random.integers(0, 2, rows),
            "g": random.choice(["a", "b", "c"], rows),
            "x": random.integers(0, 100, rows),
            "w": random.integers(0, 5, rows),
        }
    )


WEIGHTED = {"columns": {"label": "y", "prediction": "p", "weight": "w"}}
MEAN_BY_G = "gap(mean(x) by g) >= 0"
MOMENTS = pl.col("^w2?x2?:.*$")
# Several of the batches that rows are counted in.
MANY = 1_200_000


def cubes(output, rows, *formulas, **keys):
    result = fairpipe.check(settings(*formulas, **WEIGHTED, **keys) | {"withhold_under": 0}, rows)
    return cubes_of(fairpipe.publish(result, output))


def moments_by_g(found):
    [cube] = [cube for axes, cube in found if "key:g" in axes and cube.select(MOMENTS).width]
    return cube.sort("key:g", "predicted", "actual")


@pytest.mark.usefixtures("prefect_server")
def test_cubes_of_parts_add_up_to_the_cube_of_the_whole(tmp_path):
    rows = random_rows(MANY)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([rows[:300], rows.clear(), rows[300:]]):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    config = settings(MEAN_BY_G, **WEIGHTED, source=str(tmp_path / "parts"))
    run = fairpipe.audit_flow(config, output=tmp_path / "added").run_dir
    assert_frame_equal(moments_by_g(cubes_of(run)), moments_by_g(cubes(tmp_path, rows, MEAN_BY_G)))


def test_a_cell_holds_the_weighted_moments(tmp_path):
    rows = random_rows(500)
    cube = moments_by_g(cubes(tmp_path, rows, MEAN_BY_G))
    cell = cube.filter(pl.col("key:g") == "b", predicted="1", actual="0")
    w, x = rows.filter(g="b", p=1, y=0)["w", "x"]
    sums = [len(w), *(each.sum() for each in (w, w * w, w * x, w * x * x, w * w * x, (w * x) ** 2))]
    assert list(cell.select("n", "w", "w2", MOMENTS).row(0)) == sums


def test_fifty_row_formulas_are_not_crossed_with_each_other(tmp_path):
    formulas = [f"P(x > {bound}) >= 0" for bound in range(50)]
    heights = [
        cube.height
        for axes, cube in cubes(tmp_path, random_rows(5_000), *formulas)
        if any(axis.startswith("row:") for axis in axes)
    ]
    assert heights == [8] * 50


def test_too_many_cells_are_refused_with_the_key_that_raises_the_limit():
    config = settings("true", **WEIGHTED, groups=["x"], limits={"max_cells": 50})
    with pytest.raises(InputError, match=r"x makes more than 50 cells.*limits.max_cells"):
        fairpipe.check(config, random_rows(5_000))


@pytest.mark.parametrize("slots", [2, 1 << 20])
@given(
    st.lists(st.lists(st.none() | st.text("aé\0", max_size=3) | st.text(min_size=13), min_size=1))
)
@pytest.mark.slow
def test_coded_text_is_the_same_text_however_names_compete_for_the_cache(slots, batches):
    with pytest.MonkeyPatch.context() as patch:
        encode = inner.text_coder(patch, slots=slots, rows_in_cache=3)
        for names in batches:
            assert encode(pl.Series("g", names, pl.String)).to_list() == names


def test_text_from_a_table_and_from_parquet_dictionaries_gives_the_same_cube(tmp_path):
    rows = random_rows(MANY)
    rows.write_parquet(path := tmp_path / "rows.parquet")
    stored = cubes(tmp_path, None, MEAN_BY_G, source=str(path))
    assert_frame_equal(moments_by_g(stored), moments_by_g(cubes(tmp_path, rows, MEAN_BY_G)))
