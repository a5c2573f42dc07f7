"""Iceberg tables, and folders of tables that must not be read file by file."""

import pickle

import polars as pl
import pytest

import fairpipe
from fairpipe import InputError, TransientError
from tests.support import services
from tests.support.publishing import manifest_of

OLD = pl.DataFrame({"sex": ["F"] * 10 + ["M"] * 10, "pred": [1] * 20})
NEW = OLD.with_columns(pred=pl.Series([1] * 7 + [0] * 3 + [1] * 10))
IN_CATALOG = {"catalog": "lake", "table": "loans.decisions"}
LOGS = {
    "Iceberg": "metadata/v2.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Paimon": "snapshot/snapshot-2",
    "Spark stream": "_spark_metadata/0",
    "Delta": f"_delta_log/{0:020}.json",
}


def audit(source):
    check = {"name": "parity", "parity": "demographic_parity", "by": "sex", "min_ratio": 0.8}
    config = {"name": "lake", "columns": {"prediction": "pred"}, "checks": [check]}
    return fairpipe.check(config | {"source": source})


def found(source):
    result = audit(source)
    return result.rows, pytest.approx(result.verdicts[0].value)


def with_log(folder, log):
    for name, rows in (("0", OLD), ("1", NEW)):
        rows.write_parquet(folder / f"data/{name}.parquet", mkdir=True)
    (folder / log).parent.mkdir()
    (folder / log).write_text("{}")


@pytest.mark.parametrize("kind", LOGS)
def test_no_way_into_a_tables_folder_counts_its_files(tmp_path, monkeypatch, kind):
    with_log(tmp_path / "lake/table", LOGS[kind])
    (tmp_path / "link").symlink_to(tmp_path / "lake/table/data")
    monkeypatch.chdir(tmp_path / "lake/table/data")
    paths = ["lake", "lake/table/data", "lake/table/**/*.parquet", "link"]
    paths += [] if kind == "Delta" else ["lake/table"]
    for path in (*map(tmp_path.joinpath, paths), "*.parquet"):
        with pytest.raises(InputError, match=f"part of an? {kind}.*; (give|export)"):
            audit(path)


@pytest.mark.parametrize("name", ["metadata/survey.metadata.json", "snapshot/notes.txt"])
def test_a_folder_with_an_everyday_name_makes_no_table(tmp_path, name):
    with_log(tmp_path, name)
    assert audit(tmp_path / "data").rows == 40


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    catalogs = pytest.importorskip("pyiceberg.catalog")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", tmp_path.as_uri())
    # PyIceberg looks at the environment once, on import.
    monkeypatch.setattr(catalogs, "_ENV_CONFIG", catalogs.Config())
    catalog = catalogs.load_catalog("lake")
    catalog.create_namespace("loans")
    return catalog


def overwritten(catalog, **options):
    table = catalog.create_table("loans.decisions", OLD.to_arrow().schema, **options)
    table.append(OLD.to_arrow())
    first = table.current_snapshot().snapshot_id
    table.overwrite(NEW.to_arrow())
    return table, first


@pytest.mark.slow
def test_an_iceberg_table_gives_the_rows_of_one_snapshot(catalog, tmp_path):
    table, first = overwritten(catalog)
    path = table.metadata_location.removeprefix("file://")
    assert found(IN_CATALOG) == found(path) == (20, 0.7)
    assert found(IN_CATALOG | {"version": first}) == (20, 1)
    (read,) = manifest_of(fairpipe.publish(audit(IN_CATALOG), tmp_path / "out"))["inputs"]
    assert read["format"] == "iceberg"
    assert f"-{table.current_snapshot().snapshot_id}-" in read["fingerprint"]
    with pytest.raises(InputError, match="part of an Iceberg table"):
        audit(table.location().removeprefix("file://"))
    table.delete("pred == 0")
    assert (found(IN_CATALOG), found(path)) == ((17, 1), (20, 0.7))


@pytest.mark.slow
def test_a_copy_in_another_process_keeps_its_snapshot(catalog):
    table, _ = overwritten(catalog)
    copy = pickle.dumps(audit(IN_CATALOG).inputs[0])
    table.append(OLD.to_arrow())
    assert len(pickle.loads(copy).scan().collect()) == 20  # noqa: S301


@pytest.mark.slow
def test_columns_renamed_since_the_last_write_have_their_new_names(catalog):
    rows = OLD.with_columns(second=NEW["pred"]).to_arrow()
    table = catalog.create_table("loans.decisions", rows.schema)
    table.append(rows)
    for old, new in (("pred", "first"), ("second", "pred")):
        table.update_schema().rename_column(old, new).commit()
    assert found(IN_CATALOG) == (20, 0.7)


@pytest.mark.slow
def test_what_is_wrong_with_an_iceberg_table_is_named(catalog, tmp_path):
    table, _ = overwritten(catalog)
    catalog.create_table("loans.empty", OLD.to_arrow().schema)
    (tmp_path / "v1.metadata.json").write_text('{"format-version": 2}')
    for source, words in [
        (IN_CATALOG | {"version": 7}, "has no snapshot 7"),
        (IN_CATALOG | {"table": "loans.empty"}, "has no rows"),
        (IN_CATALOG | {"table": "loans.absent"}, "does not exist"),
        (IN_CATALOG | {"catalog": "other"}, "PYICEBERG_CATALOG__OTHER__URI"),
        ({"catalog": "lake"}, "go together"),
        (tmp_path / "v1.metadata.json", "cannot be read"),
    ]:
        with pytest.raises(InputError, match=words):
            audit(source)
    for file in tmp_path.rglob("*.parquet"):
        file.unlink()
    with pytest.raises(InputError, match="cannot be read"):
        audit(table.metadata_location.removeprefix("file://"))


@pytest.mark.slow
def test_a_catalog_that_is_down_is_a_passing_fault(monkeypatch):
    catalogs = pytest.importorskip("pyiceberg.catalog")
    with services.refusing_port() as port:
        monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"http://{services.HOST}:{port}")
        monkeypatch.setattr(catalogs, "_ENV_CONFIG", catalogs.Config())
        with pytest.raises(TransientError):
            audit(IN_CATALOG)


@pytest.mark.slow
def test_an_iceberg_table_on_s3_is_read_from_its_metadata_file(catalog):
    with services.s3("lake") as (endpoint, _):
        catalog.properties |= {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
        table, _ = overwritten(catalog, location="s3://lake/decisions")
        assert found(table.metadata_location) == (20, 0.7)
        for path in ("", "decisions", "decisions/data"):
            with pytest.raises(InputError, match="part of an Iceberg table"):
                audit(f"s3://lake/{path}")
