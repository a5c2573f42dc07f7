import os
from pathlib import Path

import polars as pl
import psutil
import pytest
import yaml

import fairpipe
from fairpipe import audit_flow
from fairpipe.audit.config.operations import Cluster
from fairpipe.orchestration import cluster
from tests.support.prefect_server import wait_for
from tests.support.services import HOST

pytest.importorskip("prefect_dask")
pytestmark = pytest.mark.usefixtures("prefect_server")
CONFIGS = Path(__file__).parents[2] / "configs"
PARTS = 6


@pytest.fixture(scope="module")
def client():
    """Of the cluster that `dask: {workers: 2}` starts."""
    before = dict(os.environ)
    with cluster._started(Cluster(workers=2)) as runner:
        yield runner.client
    assert os.environ.get("OMP_NUM_THREADS") == before.get("OMP_NUM_THREADS")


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


def test_the_cluster_listens_on_this_machine_only(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    assert len(processes) == 3
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {HOST}


def test_a_worker_that_dies_in_mid_count_changes_no_count(client, config, tmp_path):
    from prefect_dask import DaskTaskRunner

    def die_once(marker):
        from fairpipe.audit.reading import aggregation

        count_part = aggregation.count_part

        def dying(world, index, needs):
            counted = count_part(world, index, needs)
            if index == 3 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), 9)
            return counted

        aggregation.count_part = dying

    workers = client.run(os.getpid).values()
    client.run(die_once, tmp_path / "died")
    on_dask = audit_flow.with_options(task_runner=DaskTaskRunner(address=client.scheduler.address))
    assert_same_as_in_one_process(on_dask(config))
    assert int((tmp_path / "died").read_text()) in workers
