"""The quantised model's agreement with its source."""

import json
import math
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import tlc
from tests.helpers.hardware import read_manifest
from tests.helpers.models import make_document, make_integer_feature, make_stump, save_document, save_rows
from tlc.model.evaluator import ModelEvaluator

REALS = [{"name": name, "min": -1, "max": 3} for name in "abc"]
OBLIQUE = make_stump(REALS, {"a": 0.3712, "b": -1.1931, "c": 0.8254}, -0.123)


def compile_to_json(cli, model, *options):
    return json.loads(cli("compile", save_document(model), "--json", *options).out)


def measure_disagreement(build, rows):
    return (build.model.predict(rows) != build.source_model.predict(rows)).mean()


@pytest.mark.parametrize("seed", range(8))
def test_unit_with_few_combinations_is_exact_and_narrow(seed, tmp_path):
    random = Random(seed)
    features = [make_integer_feature(name, low, low + 15) for name, low in zip("abcd", (0, -8, 1000, 3), strict=True)]
    weights = {feature["name"]: random.gauss(0, 1) for feature in features}
    bias = -sum(weights[feature["name"]] * (feature["min"] + random.uniform(5, 10)) for feature in features)
    build = tlc.compile(
        save_document(make_stump(features, weights, bias), tmp_path / "model.json"), output=tmp_path / "build"
    )
    rows = np.array(list(product(*(range(feature["min"], feature["max"] + 1) for feature in features))))
    assert build.manifest.fidelity.exact
    assert measure_disagreement(build, rows) == 0
    assert max(map(abs, build.model.units[0].weights.values())) < 2**18


def test_integer_weights_on_wide_integers_stay_as_they_are(tmp_path):
    model = make_stump(
        [make_integer_feature("a", 0, 2**40), make_integer_feature("b", -(2**40), 0)], {"a": 1000003, "b": 999999}, -0.5
    )
    build = tlc.compile(save_document(model, tmp_path / "model.json"), output=tmp_path / "build")
    assert build.manifest.fidelity.exact
    assert list(build.model.units[0].weights.values()) == [1000003, 999999]
    assert build.model.predict([[999999 * 10**6, -1000003 * 10**6 + step] for step in (0, 1)]).tolist() == ["no", "yes"]


def test_integer_feature_gets_a_power_of_two_step(cli):
    compile_to_json(
        cli,
        make_stump([make_integer_feature("a", 7, 900_000), *REALS[1:]], {"a": 1.3e-6, "b": 0.4, "c": -0.7}, -0.2),
        "--max-disagreement",
        "0.1%",
    )
    step = read_manifest(Path("build"))["inputs"][0]["step"]
    assert step > 1
    assert math.log2(step).is_integer()


def test_tighter_bound_takes_more_bits_and_holds(tmp_path):
    path, rows = save_document(OBLIQUE, tmp_path / "model.json"), np.random.default_rng(5).uniform(-1, 3, (200_000, 3))
    widths = []
    for bound in (0.05, 0.005, 0.0005):
        build = tlc.compile(path, output=tmp_path / "build", max_disagreement=bound)
        assert bound / 30 < measure_disagreement(build, rows) <= build.manifest.fidelity.disagreement <= bound
        widths.append(build.input_layout.bits)
    assert widths[0] < widths[1] < widths[2]


@pytest.mark.parametrize("warp", [np.positive, np.exp])
@pytest.mark.slow
def test_trained_model_keeps_the_bound_on_unseen_rows(cli, warp):
    rows, labels = make_classification(23_000, 8, n_informative=5, n_classes=3, flip_y=0.05, random_state=1)
    rows = warp(rows)
    tlc.TLUTreeClassifier(method="cg").fit(rows[:3000], labels[:3000]).model_.save("model.json")
    assert "upper estimate, from the margins" in cli("compile", "model.json").out
    build = tlc.compile("model.json")
    with pytest.warns(UserWarning, match="outside the model's range"):
        assert measure_disagreement(build, rows[3000:]) <= build.manifest.fidelity.disagreement <= 0.001


def test_summary_names_the_basis_of_the_disagreement(cli):
    assert "24 significant bits; with --data, about" in cli("compile", save_document(OBLIQUE)).out
    assert "(measured)" in cli("compile", "model.json", "--data", save_rows([{"a": 0, "b": 1, "c": 2}])).out
    assert (
        "exact on every input"
        in cli("compile", save_document(make_stump([make_integer_feature("x", 0, 9)], {"x": 1}, -3))).out
    )


def test_rows_on_a_boundary_keep_their_class_with_and_without_data(cli):
    grid = [step / 10 for step in range(-10, 31, 2)]
    data = save_rows([{"a": a, "b": b, "c": c} for a, b, c in product(grid, repeat=3) if abs(a + b - c) < 0.3])
    for options in ([], ["--data", data]):
        cli("compile", save_document(make_stump(REALS, {"a": 0.3, "b": 0.3, "c": -0.3}, 0)), *options)
        assert json.loads(cli("sim", "build", data, "--json").out)["agreement"] == 1


def test_sim_fails_where_rows_exceed_the_bound(cli):
    cli(
        "compile",
        save_document(make_stump(REALS, {"a": 0.3712, "b": -1.1931, "c": 0.8254}, 0)),
        "--max-disagreement",
        "5%",
    )
    rows = np.random.default_rng(0).normal(0, 0.001, (300, 3)).tolist()
    data = save_rows([dict(zip("abc", row, strict=True)) for row in rows])
    assert "--data rows.csv" in cli("sim", "build", data, status=1).err


def test_given_bits_are_kept_and_their_cost_is_reported(cli):
    summary = compile_to_json(cli, OBLIQUE, "--weight-bits", 3, "--input-bits", 2)
    assert summary["input_bits"] == {"a": 2, "b": 2, "c": 2}
    assert summary["weight_bits"] == [3]
    assert summary["max_disagreement"] is None
    assert summary["disagreement"] > 0.02
    rows = [dict(zip("abc", row, strict=True)) for row in np.random.default_rng(0).uniform(-1, 3, (500, 3)).tolist()]
    assert json.loads(cli("sim", "build", save_rows(rows), "--json").out)["agreement"] < 0.98


def test_given_bits_waive_exactness_only_where_they_are_too_few(cli):
    model = make_stump(
        [make_integer_feature("a", 0, 255), make_integer_feature("b", 0, 255)], {"a": 37, "b": -21}, -500
    )
    assert compile_to_json(cli, model, "--weight-bits", 8, "--input-bits", 8)["exact"]
    assert not compile_to_json(cli, model, "--weight-bits", 4)["exact"]
    assert not compile_to_json(cli, model, "--input-bits", 4)["exact"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--weight-bits", 1),
        ("--input-bits", 0),
        ("--input-bits", 99),
        ("--max-disagreement", 5),
        ("--max-disagreement", 0),
        ("--max-disagreement", "nan"),
        ("--pipeline", -1),
        ("--clock", 0),
    ],
)
def test_impossible_option_is_named(cli, option, value):
    assert option in cli("compile", save_document(OBLIQUE), option, value, status=2).err


@pytest.mark.parametrize("name", ["module", "a b", "1st", "x_i", "a;b", "entity", "lambda", ""])
def test_illegal_module_name_is_refused(cli, name):
    assert "cannot name a module" in cli("compile", save_document(OBLIQUE), "--name", name, status=2).err


@pytest.mark.parametrize("target", ["verilog", "amaranth", "netlist"])
def test_compiling_gives_the_same_bytes_and_loads_no_trainer(tmp_path, target):
    save_document(OBLIQUE, tmp_path / "model.json")
    script = (
        "import sys; from tlc.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'numba', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    for seed in "12":
        command = [sys.executable, "-c", script, "compile", "model.json", "--target", target, "-o", seed]
        subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, capture_output=True
        )
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()} for seed in "12")
    assert first == second
    assert not any(str(tmp_path).encode() in text for text in first.values())


@pytest.mark.parametrize("threshold_is", ["below", "above"])
@pytest.mark.parametrize("encoding", ["float32", "float64"])
def test_enough_input_bits_keep_a_round_threshold_on_its_side(threshold_is, encoding, tmp_path):
    thresholds = np.array([-3, -0.7, 0, 0.3, 1, 2.5, 4, 11], encoding)
    if threshold_is == "above":  # as XGBoost compares
        thresholds = np.nextafter(thresholds, -np.inf)
    nodes = []
    for index, threshold in enumerate(thresholds.tolist()):
        branch = {"weights": {"x": 1}, "bias": -threshold, "false": 2 * index + 1, "true": 2 * index + 2}
        nodes += [branch, {"class": ("no", "yes")[index % 2]}]
    path = save_document(
        make_document([{"name": "x", "encoding": encoding}], [*nodes, {"class": "no"}]), tmp_path / "model.json"
    )
    rows = {"x": np.arange(-30, 111) / 10}
    for bits in (8, 9, 12):
        build = tlc.compile(path, "netlist", tmp_path / "build", input_bits=bits, data=rows)
        assert build.manifest.fidelity.disagreement == 0


def measure_unseen_disagreement(rows, labels, count, **options):
    """Returns the stated disagreement, and the measured one on the rows after the first `count`."""
    model = tlc.TLUTreeClassifier(method="cg").fit(rows[:count], labels[:count]).model_
    build = tlc.compile(model, "netlist", **options)
    software = ModelEvaluator(model).classify_rows(rows[count:])
    return build.manifest.fidelity.disagreement, np.mean(build.classify_rows(rows[count:]) != software)


@pytest.mark.slow
def test_bound_holds_for_interleaved_channels(tmp_path):
    channel = np.arange(45_000) % 2
    a, b = np.random.default_rng(0).lognormal(0, 1.5, (2, len(channel))) * np.where(channel, 1, 100)
    labels = np.where(channel, a > 1.3 * b, a > 300)
    assert measure_unseen_disagreement(np.column_stack([channel, a, b]), labels, 40_000, output=tmp_path)[1] <= 0.001


@pytest.mark.parametrize("seed", [2, 41, 53])
@pytest.mark.slow
def test_bound_holds_for_a_combination_absent_from_a_small_table(seed, tmp_path):
    random, count = np.random.default_rng(seed), 4100
    columns = [random.choice([0, 0.5, 1.5, 2.25], count, p=[0.7, 0.1, 0.1, 0.1]), random.integers(4, size=count) / 10]
    rows = np.column_stack([*columns, random.choice([3.3, 5, 12], count)])
    labels = (rows - rows.mean(0)) / rows.std(0) @ random.normal(size=3) + random.normal(size=count) / 2 > 0
    assert measure_unseen_disagreement(rows, labels, 100, output=tmp_path)[1] <= 0.001


@pytest.mark.slow
def test_estimate_covers_coarse_raw_words_on_skewed_data(cli):
    rows = np.random.default_rng(0).lognormal(0, 2, (6000, 3))
    stated, measured = measure_unseen_disagreement(rows, np.log(rows) @ [1, 1, -1] > 0, 2000, input_format="u24f12")
    assert stated >= measured
    assert stated > 0.001
    shutil.copy("build/tlc-source.json", "model.json")
    assert "finer --input-format" in cli("compile", "model.json", "--input-format", "u24f12").out
    assert "too coarse" in cli("compile", "model.json", "--input-format", "u16f2", status=2).err


def test_score_bits_waive_nothing_without_scores(cli):
    assert compile_to_json(cli, OBLIQUE, "--score-bits", 8)["max_disagreement"] == 0.001


def test_continuous_data_keeps_its_boundary_density_and_takes_fine_words(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(12):
        rows = np.column_stack([random.integers(100, size=600), random.normal(size=600)])
        model = tlc.from_estimator(LogisticRegression().fit(rows, rows @ [0.1, 2] > 5), rows)
        assert model.units[0].margins.boundary_density < 10  # about 0.8 in the population
    assert tlc.compile(model, "c", tmp_path, input_format="s16f8").result.disagreement < 0.01
