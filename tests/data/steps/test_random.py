import os
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats

from fairpipe.base.errors import InputError
from tests.support import inner
from tests.support.steps import rows, run, weights

SIZE = 20_000
TABLE = pl.DataFrame(
    {"id": range(SIZE), "x": 0.0, "z": 0.0, "g": ["a", "a", "a", "b"] * (SIZE // 4), "n": 2}
)
COUNTS = {"weight": "n", "weights": "counts"}
STEPS = ["sample: 0.3", "sample: {share: 1, replace: true}", "balance: g", "noise: {x: 1}"]


@pytest.mark.parametrize("roles", [{}, COUNTS])
@pytest.mark.parametrize("step", STEPS)
def test_draws_depend_on_the_seed_and_not_on_reads_or_chunks(step, roles):
    world = run(TABLE, f"- {step}", **roles)
    first = world.frame.collect()
    in_parts = pl.concat([part.lazy() for part in TABLE.iter_slices(777)])
    assert first.equals(world.frame.collect(engine="in-memory"))
    assert first.equals(run(in_parts, f"- {step}", **roles).frame.collect())
    assert first.filter(g="b").equals(world.frame.filter(g="b").collect())
    assert not first.equals(run(TABLE, f"- {step}", seed=1, **roles).frame.collect())


@pytest.mark.slow
def test_draws_are_the_same_in_a_process_with_other_threads():
    steps = "[noise: {x: 1}, balance: g, sample: 5]"
    script = (
        "import polars as pl; from tests.support.steps import rows, run;"
        f"print(rows(run(pl.DataFrame({{'x': 0.0, 'g': list('aab') * 99}}), {steps!r})))"
    )
    environment = os.environ | {"POLARS_MAX_THREADS": "5"}
    other = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert other.strip() == str(rows(run(pl.DataFrame({"x": 0.0, "g": list("aab") * 99}), steps)))


def test_each_step_and_column_has_its_own_stream():
    twice = rows(run(TABLE, "[noise: {x: 1, z: 1}, noise: {x: 1}]"))
    assert np.var(twice["x"]) == pytest.approx(2, abs=0.1)
    assert abs(np.corrcoef(twice["x"], twice["z"])[0, 1]) < 0.03
    own = "[noise: {columns: x, sd: 1, seed: 7}]"
    assert rows(run(TABLE, own)) != rows(run(TABLE, "[noise: {x: 1}]"))
    assert rows(run(TABLE, own)) != rows(run(TABLE, own, seed=1))


def test_noise_has_the_stated_distribution():
    gaussian = rows(run(TABLE, "[noise: {x: 3}]"))["x"]
    assert stats.kstest(gaussian, stats.norm(scale=3).cdf).pvalue > 0.01
    cube = rows(run(TABLE, "[noise: {columns: [x, z], radius: 2, scale: {z: 10}}]"))
    assert stats.kstest(cube["z"], stats.uniform(-20, 40).cdf).pvalue > 0.01
    disc = rows(run(TABLE, "[noise: {columns: [x, z], radius: 2, norm: l2}]"))
    area = np.hypot(disc["x"], disc["z"]) ** 2 / 4
    assert area.max() <= 1
    assert stats.kstest(area, "uniform").pvalue > 0.01


def test_noise_respects_bounds_and_leaves_missing_values():
    table = {"x": [0.0, 5.0, None] * 50}
    moved = rows(run(table, "[noise: {columns: x, radius: 1, bounds: [0, 0.5]}]"))["x"]
    assert (min(moved[::3]), max(moved[::3])) == (0, 0.5)
    assert 4 <= min(moved[1::3]) < max(moved[1::3]) == 5
    assert set(moved[2::3]) == {None}


def test_a_sample_has_the_exact_size_and_is_spread_evenly():
    drawn = rows(run(TABLE, "[sample: 0.25]"))["id"]
    assert len(set(drawn)) == SIZE / 4
    assert stats.kstest(drawn, stats.uniform(0, SIZE).cdf).pvalue > 0.01
    assert len(rows(run(TABLE[:5], "[sample: 100]"))["id"]) == 5
    again = rows(run(TABLE, "[sample: {share: 1, replace: true}]"))["id"]
    assert len(again) == SIZE
    assert len(set(again)) / SIZE == pytest.approx(1 - 1 / np.e, abs=0.01)


def test_a_sample_of_counts_draws_people_not_rows():
    drawn = rows(run({"n": [9000, 1000, 0]}, "[sample: 1000]", **COUNTS))["n"]
    assert sum(drawn) == 1000
    assert drawn == pytest.approx([900, 100], abs=30)
    with pytest.raises(InputError, match="whole"):
        run({"n": [1.5]}, "[sample: 0.5]", **COUNTS)


@pytest.mark.parametrize("step", ["sample: 2", "balance: g"])
def test_a_row_without_a_count_is_not_lost_in_a_draw(step):
    drawn = rows(run({"g": list("abc"), "n": [None, 1, 1]}, f"- {step}", **COUNTS))
    assert drawn == {"g": list("bca"), "n": [1, 1, None]}


def test_balance_cuts_groups_to_the_smallest():
    assert Counter(rows(run({"g": [*"aaabb", None]}, "[balance: g]"))["g"]) == {"a": 2, "b": 2}
    table = {"g": ["a", "a", "b", "c", None], "n": [500, 300, 40, 0, 1]}
    drawn = run(table, "[balance: g]", **COUNTS).frame.group_by("g").sum().collect()
    assert dict(drawn.rows()) == {"a": 40, "b": 40}


def test_reweighing_gives_the_weights_published_by_kamiran_and_calders():
    table = {"sex": list("MMMMMFFFFF"), "y": [1, 1, 1, 1, 0, 0, 0, 1, 0, 1]}
    expected = [0.75, 0.75, 0.75, 0.75, 2, 2 / 3, 2 / 3, 1.5, 2 / 3, 1.5]
    assert weights(run(table, "[reweigh: sex]", label="y")) == pytest.approx(expected)


def test_reweighing_to_shares_keeps_the_total():
    table = {"g": ["a", "a", "b", None], "n": [1, 3, 4, 5]}
    world = run(table, "[reweigh: {g: {a: 0.75, b: 0.25}}]", **COUNTS)
    assert (weights(world), world.kind_of_weights) == ([1.5, 4.5, 2, 5], "sampling")
    assert weights(run(table, "[reweigh: {g: equal}]")) == [0.75, 0.75, 1.5, 1]
    with pytest.raises(InputError, match="no share is given for 'b'"):
        run(table, "[reweigh: {g: {a: 1, B: 1}}]")


def test_rows_beyond_the_memory_limit_are_spilled_and_read_back(monkeypatch):
    inner.set_size(monkeypatch, "batch of a step", 3000)
    inner.set_size(monkeypatch, "memory of a step", 100_000)
    sizes = []
    held = inner.once_in_batches(TABLE.lazy(), lambda batch: sizes.append(len(batch)) or batch)
    assert "ipc" in held.explain().lower()
    assert held.collect().equals(TABLE)
    assert held.filter(g="b").collect().equals(TABLE.filter(g="b"))
    assert (max(sizes), sum(sizes)) == (3000, SIZE)
