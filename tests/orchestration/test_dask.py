import os
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
import yaml

import fairpipe
from fairpipe import audit_flow
from tests.support.prefect_server import wait_for
from tests.support.services import HOST

pytest.importorskip("prefect_dask")
pytestmark = pytest.mark.usefixtures("prefect_server")
CONFIGS = Path(__file__).parents[2] / "configs"
PARTS = 6


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    local = {
        "host": HOST,
        "dashboard_address": f"{HOST}:0",
        "worker_dashboard_address": f"{HOST}:0",
    }
    with patch.dict(os.environ), Client(n_workers=2, threads_per_worker=1, **local) as started:
        yield started


@pytest.fixture
def config(tmp_path):
    (tmp_path / "parts").mkdir()
    loans = pl.read_csv(CONFIGS / "data/loans.csv")
    for index in range(PARTS):
        loans[index::PARTS].write_csv(tmp_path / f"parts/{index}.csv")
    demo = yaml.safe_load((CONFIGS / "demo.yaml").read_text())
    return demo | {"source": str(tmp_path / "parts"), "output": str(tmp_path / "out")}


def assert_same_as_in_one_process(result):
    alone = fairpipe.check(CONFIGS / "demo.yaml")
    assert (result.rows, result.verdicts) == (alone.rows, alone.verdicts)
    counts = ["world", "by", "key", "statistic", "numerator", "denominator", "rows"]
    assert result.statistics_frame[counts].equals(alone.statistics_frame[counts])


def test_two_workers_give_the_counts_of_one_process(prefect_server, client, config):
    state = audit_flow(config | {"dask": {"address": client.scheduler.address}}, return_state=True)
    assert_same_as_in_one_process(state.result())
    expected = {f"count {index}.csv" for index in range(PARTS)}
    run_id = state.state_details.flow_run_id
    wait_for(
        lambda: expected <= {run["name"] for run in prefect_server.of_run("task_runs", run_id)}
    )


def test_a_worker_that_dies_in_mid_count_changes_no_count(client, config, tmp_path):
    from distributed import WorkerPlugin
    from prefect_dask import DaskTaskRunner

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **more):
            if (start, finish) == ("executing", "memory"):
                with suppress(FileExistsError):
                    (tmp_path / "died").symlink_to(str(os.getpid()))
                    os.kill(os.getpid(), 9)

    workers = client.run(os.getpid).values()
    client.register_plugin(DieOnce())
    on_dask = audit_flow.with_options(task_runner=DaskTaskRunner(address=client.scheduler.address))
    assert_same_as_in_one_process(on_dask(config))
    assert int((tmp_path / "died").readlink().name) in workers
