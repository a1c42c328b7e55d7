"""tlc explore."""

import csv
import hashlib
import json
import os
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from distributed import LocalCluster, Status

import tlc
from tests.helpers.json_keys import assert_has_keys
from tests.helpers.models import make_staircase, save_document, save_rows
from tlc.api.exploration import explorer, points, workers
from tlc.training.trainer import TrainedModel


@pytest.fixture
def data(cli):
    values = np.random.default_rng(0).choice([-2.5, 2.5], size=(8, 2))
    return save_rows([{"a": a, "b": b, "class": int(a > 0)} for a, b in values])


@pytest.fixture
def trained_budgets(monkeypatch, cli):
    """The budgets passed to a stub trainer, whose accuracy is 1% for each LUT up to 90."""
    budgets, model = [], tlc.load(save_document(make_staircase(7, 2), "stairs.json"))

    def train(dataset, options):
        if options.max_luts == 13:
            raise KeyboardInterrupt
        budgets.append(options.max_luts)
        return TrainedModel(replace(model, label="class"), min(options.max_luts, 90) / 100, luts=options.max_luts)

    monkeypatch.setattr(points, "create_trainer", lambda options: SimpleNamespace(fit=partial(train, options=options)))
    return budgets


def run_explore(cli, data, *flags, status=0):
    return cli("explore", data, "--jobs", 1, *flags, status=status)


def test_explore_writes_csv_plot_and_models(cli, data, trained_budgets):
    result = json.loads(run_explore(cli, data, "--budgets", 200, 20, 100, 20, "--json").out)
    assert_has_keys(result, "folder held_out chosen points.{budget,luts,accuracy,latency,latency_ns,on_front,model}")
    assert [(point["luts"], point["on_front"]) for point in result["points"]] == [(20, True), (100, True), (200, False)]
    with Path("front/front.csv").open() as file:
        assert [row["accuracy"] for row in csv.DictReader(file)] == ["0.2", "0.9", "0.9"]
    assert "100 LUTs" in "".join(ElementTree.parse("front/front.svg").getroot().itertext())
    cli("compile", Path("front") / result["points"][0]["model"], "-o", "build")
    assert json.loads(Path("build/manifest.json").read_text())["latency"] == result["points"][0]["latency"]


def test_explore_takes_arrays_and_returns_typed_result(cli, trained_budgets):
    result = tlc.explore([[0], [1], [6], [7]], ["c0", "c0", "c1", "c1"], budgets=[20, 60], min_accuracy=0.7, jobs=1)
    assert [point.luts for point in result.points] == [20, 60]
    assert (result.passed, result.chosen, result.recommended.model) == (False, None, "luts-60.json")


def test_explore_resumes_after_interrupt(cli, data, trained_budgets):
    run_explore(cli, data, "--budgets", 10, 13, 20, 30, status=130)
    Path("front/luts-30.json").unlink()
    run_explore(cli, data, "--budgets", 10, 20, 30)
    assert trained_budgets == [30, 20, 30, 10]


@pytest.mark.parametrize("percent", [1, 3, 41, 64, 90])
def test_min_accuracy_finds_smallest_circuit(cli, data, trained_budgets, percent):
    result = json.loads(run_explore(cli, data, "--min-accuracy", f"{percent}%", "--json").out)
    assert result["chosen"] in [f"front/luts-{luts}.json" for luts in range(percent, int(percent * 1.25) + 1)]


def test_unreachable_accuracy_fails_check(cli, data, trained_budgets):
    assert "the best has 90.00% in 128 LUTs" in run_explore(cli, data, "--min-accuracy", 0.95, status=1).err


def test_constant_best_model_fails_check(cli, trained_budgets):
    data = save_rows([{"a": -1.5 - index, "b": 0, "class": index % 2} for index in range(8)])
    assert "luts-10.json is constant" in run_explore(cli, data, "--budgets", 10, status=1).err


def test_explore_keeps_foreign_files(cli, data, trained_budgets):
    run_explore(cli, data, "--budgets", 10)
    assert "other data or options" in run_explore(cli, data, "--budgets", 10, "--seed", 1, status=2).err
    Path("front/luts-10.json").write_text("edited")
    assert "luts-10.json is not as" in run_explore(cli, data, "--budgets", 10, status=2).err
    assert Path("front/luts-10.json").read_text() == "edited"
    assert "front.csv is not as" in run_explore(cli, data.rename("front.csv"), "-o", ".", status=2).err


@pytest.mark.parametrize(
    "flags", [("--min-accuracy", 95), ("--budgets", 8, 0), ("--jobs", 0), ("--jobs", 1, "--scheduler", "unused")]
)
def test_invalid_option_is_named(cli, data, flags):
    assert flags[0] in cli("explore", data, *flags, status=2).err


def make_failing_trainer():
    """Finishes the budget 20, and kills its own process for any other budget once that point is saved."""
    saved_path = Path("front/luts-20.json").absolute()

    def train_point(dataset, options):
        if options.max_luts == 20:
            return points.ParetoPoint(20, 20, 0.5, True, 1), "{}"
        for _ in range(600):
            if saved_path.exists():
                break
            time.sleep(0.05)
        return os.kill(os.getpid(), signal.SIGKILL)

    return train_point


@pytest.mark.slow
def test_killed_worker_keeps_finished_points(cli, data, trained_budgets, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(explorer, "train_point", make_failing_trainer())
        [message] = cli("explore", data, "--budgets", 10, 20, "--jobs", 2, status=2).err.splitlines()
    assert "worker process was killed" in message and "Kept 1 finished point" in message
    run_explore(cli, data, "--budgets", 10, 20)
    assert trained_budgets == [10]


@pytest.mark.slow
def test_loss_of_last_dask_worker_keeps_finished_points(cli, data, trained_budgets, monkeypatch):
    monkeypatch.setattr(workers, "WORKER_TIMEOUT_SECONDS", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 2}
    with LocalCluster(**options) as cluster, monkeypatch.context() as patch:
        cluster.workers[0].status = Status.closing_gracefully  # so that the nanny does not restart the worker
        patch.setattr(explorer, "train_point", make_failing_trainer())
        message = cli("explore", data, "--budgets", 10, 20, "--scheduler", cluster.scheduler_address, status=2).err
    assert "had no worker for 1 s" in message and "Kept 1 finished point" in message
    run_explore(cli, data, "--budgets", 10, 20)
    assert trained_budgets == [10]


@pytest.mark.slow
def test_dask_cluster_matches_local_processes(cli, data):
    cli("explore", data, "--budgets", 2, 4, "--jobs", 2, "-o", "local")
    with LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        cli("explore", data, "--budgets", 2, 4, "--scheduler", address, "-o", "cluster")
        assert cluster.scheduler.n_tasks
    for name in ("front.csv", "luts-2.json", "luts-4.json"):
        assert Path("local", name).read_text() == Path("cluster", name).read_text()


def test_explore_resumes_version_1_directory(cli, trained_budgets):
    fixtures = Path(__file__).parents[1] / "fixtures" / "v1"
    model_bytes = (fixtures / "vote.json").read_bytes()
    point = {"budget": 20, "luts": 18, "accuracy": 0.5, "held_out": True, "latency": 2}
    record = {
        "source": "7d9e4834187f6249f75fb7125cf6736bdc54a0e182cc5b9cf77fb496e1d313c3",  # 0.1.0's hash for rows.csv
        "points": {"20": {"point": point, "sha256": hashlib.sha256(model_bytes).hexdigest()}},
    }
    Path("front").mkdir()
    save_document(record, "front/front.json")
    Path("front/luts-20.json").write_bytes(model_bytes)
    result = json.loads(run_explore(cli, fixtures / "rows.csv", "--budgets", 20, "--json").out)
    assert ([point["luts"] for point in result["points"]], trained_budgets) == ([18], [])
