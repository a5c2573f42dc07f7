"""The index that joins look keys up in agrees with a plain join."""

import numpy as np
import polars as pl
import pytest

from tests.support import inner

ABSENT = 9999
N = pl.col("n")
KEYS = {
    "dense": [N],
    "negative": [(N * 3 - 700).cast(pl.Int16)],
    "sparse": [N * 1_000_003],
    "the greatest": [2**63 - 1 - N],
    "the least": [N - (2**63 - 1) - 1],
    "unsigned": [pl.lit(2**64 - 1, pl.UInt64) - N.cast(pl.UInt64)],
    "dense, asked for extremes": [N.replace({0: -(2**63), 1: 2**63 - 1})],
    "fractions": [N / 8],
    "dates": [N.cast(pl.Date)],
    "text": [pl.format("a rather long key {}", N).replace("a rather long key 7", "")],
    "pairs": [N % 20, (N // 20).cast(pl.String).alias("other")],
    "mirrored pairs": [N % 23, (N // 23).alias("other")],
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("size", [0, 1, 2, 300])
def test_the_codes_are_those_of_a_left_join(kind, size):
    random = np.random.default_rng(size)
    table = pl.DataFrame({"n": random.permutation(np.arange(50, 450))[:size]}).select(KEYS[kind])
    codes = random.integers(0, ABSENT, size).astype(np.uint16)
    asked = pl.DataFrame({"n": [*random.permutation(1000) % 500]}).select(KEYS[kind])
    # Each part of a key is missing in other rows, and the batch has several chunks.
    asked = asked.with_columns(
        pl.when(pl.Series(random.random(1000) > 0.05)).then(name) for name in asked.columns
    )
    asked = pl.concat([asked[600:], asked[:600]], rechunk=False)
    joined = asked.join(
        table.with_columns(code=codes), table.columns, "left", maintain_order="left"
    )
    found = inner.looked_up(table, codes, ABSENT, asked)
    assert found.tolist() == joined["code"].fill_null(ABSENT).to_list()


def test_keys_with_one_hash_are_told_apart(monkeypatch):
    def length(keys, seed):
        return keys["k"].str.len_bytes().cast(pl.UInt64)

    monkeypatch.setattr(pl.DataFrame, "hash_rows", length)
    table, asked = pl.DataFrame({"k": ["a", "bb"]}), pl.DataFrame({"k": ["bb", "x", "a", "ba"]})
    assert inner.looked_up(table, np.arange(2), ABSENT, asked).tolist() == [1, ABSENT, 0, ABSENT]
