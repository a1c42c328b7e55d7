"""A code that is bits of its input word needs only wires and saturation, and is exact on every word."""

import json
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import tlc
from tests.helpers import reference
from tests.helpers.hardware import RUNNERS, assert_lint_passes, read_manifest, run_words
from tests.helpers.models import make_document, make_integer_feature, make_stump, save_document, save_rows
from tlc.compiler.circuit import build_netlist
from tlc.compiler.options import BuildOptions
from tlc.hardware.netlist.cells import CircuitLayer
from tlc.support.word_format import FixedPointFormat


def make_coded_feature(name, word, interval):
    interval = FixedPointFormat.parse(interval)
    low, high = interval.get_value_range(is_integer=False)
    code = {"offset": low, "step": interval.step, "bits": interval.bits}
    return {"name": name, "min": low, "max": high, "input_format": word} | code


def make_parity_tree(features, units):
    """Each path evaluates every unit, and the class is their parity."""
    nodes = [
        {"unit": depth, "false": 2 * depth + 2 + parity, "true": 2 * depth + 3 - parity}
        for depth in range(len(units))
        for parity in (0, 1)
    ]
    return make_document(features, [*nodes, {"class": "no"}, {"class": "yes"}]) | {"version": 2, "units": units}


def list_encoder_operations(build):
    netlist = build_netlist(build.model, BuildOptions(pipeline=0))
    return {type(cell.op).__name__ for cell in netlist.cells if cell.layer is CircuitLayer.ENCODER} - {
        "Input",
        "Concat",
    }


def assert_exact_on_every_word(build, document):
    fields = [field for field in read_manifest(build.path)["inputs"] if field["bits"]]
    words, rows = [], []
    for numbers in product(*(range(field.get("max_code", 2 ** field["bits"] - 1) + 1) for field in fields)):
        pairs = list(zip(fields, numbers, strict=True))
        words.append(sum(number << field["lsb"] for field, number in pairs))
        rows.append({f["name"]: (n - (n >> f["bits"] - 1 << f["bits"]) * f["signed"]) * f["step"] for f, n in pairs})
    expected = [reference.classify_row(document, row) for row in rows]
    assert run_words(build.path, words) == expected
    assert len(set(expected)) > 1


INTERVALS = [("u6", "u6"), ("u8", "u5"), ("s8", "u5"), ("s8", "s4"), ("s6", "s6"), ("s9f3", "s4f1"), ("u8f2", "u3f-1")]


@pytest.mark.parametrize("unit_count", [2, 20])
@pytest.mark.parametrize(("word", "interval"), INTERVALS)
def test_word_outside_interval_acts_as_nearest_end(word, interval, unit_count, tmp_path):
    feature, random = make_coded_feature("x", word, interval), Random(unit_count)
    thresholds = [1, 2 ** feature["bits"] - 1, *(random.randrange(2 ** feature["bits"]) for _ in range(unit_count - 2))]
    units = [
        {"weights": {"x": 1}, "bias": 1 - threshold} if index % 2 else {"weights": {"x": -1}, "bias": threshold}
        for index, threshold in enumerate(thresholds)
    ]
    document = make_parity_tree([feature], units)
    build = tlc.compile(save_document(document, tmp_path / "model.json"), output=tmp_path / "build", pipeline=0)
    assert build.result.exact
    assert_exact_on_every_word(build, document)
    assert build.prove().proved
    gates = set() if word == interval else {"And", "Or"} if unit_count == 2 else {"And", "Or", "Mux"}
    assert list_encoder_operations(build) <= gates


@pytest.mark.parametrize("target", RUNNERS)
def test_saturation_works_in_every_target(target, tmp_path):
    features = [make_coded_feature("a", "s5", "s3"), make_coded_feature("b", "u5f1", "u2")]
    units = [{"weights": {"a": 2, "b": -3}, "bias": -3}, {"feature": "b", "bit": 0}]
    document = make_parity_tree(features, units)
    build = tlc.compile(save_document(document, tmp_path / "model.json"), target, tmp_path / "build", pipeline=0)
    assert_exact_on_every_word(build, document)
    assert build.simulate().passed
    if target == "verilog":
        assert_lint_passes(build.path)


@pytest.mark.parametrize("seed", range(8))
def test_linear_model_on_given_words_needs_no_encoder_adder(seed, tmp_path):
    random = Random(seed)
    word = random.choice(["s6", "u6", "s6f1"])
    low, high = (int(end) for end in FixedPointFormat.parse(word).get_value_range(is_integer=True))
    ranges = [sorted(random.sample(range(low, high + 1), 2)) for _ in "ab"]
    features = [make_integer_feature(name, *limits) for name, limits in zip("ab", ranges, strict=True)]
    document = make_stump(features, {"a": 0.7, "b": -1.3}, 0.65 * sum(ranges[1]) - 0.35 * sum(ranges[0]) + 0.01)
    path = save_document(document, tmp_path / "model.json")
    build = tlc.compile(path, output=tmp_path / "build", pipeline=0, input_format=word)
    assert build.result.exact and "Add" not in list_encoder_operations(build)
    assert build.prove().proved
    if "f" not in word:
        assert_exact_on_every_word(build, document)


@pytest.mark.filterwarnings("ignore:.*range")
def test_real_features_on_given_words_keep_the_disagreement_bound(tmp_path):
    features = [{"name": "a", "min": -2.7, "max": 5.1}, {"name": "b", "min": 1021.3, "max": 1026.9}]
    path = save_document(make_stump(features, {"a": 0.37, "b": -0.91}, 931.5), tmp_path / "model.json")
    rows, unseen = np.random.default_rng(0).uniform([-4, 1020], [6, 1028], (2, 4000, 2))
    build = tlc.compile(path, output=tmp_path / "build", pipeline=0, input_format="s28f16", data=rows)
    assert "Add" not in list_encoder_operations(build)
    assert np.mean(build.predict(unseen) != tlc.load(path).predict(unseen)) <= 0.002
    assert build.simulate().passed and build.prove().proved


@pytest.mark.parametrize("seed", range(8))
def test_float_thresholds_move_onto_words(seed, tmp_path):
    random = Random(seed)
    word = FixedPointFormat(seed % 2 == 0, 8, random.randint(-2, 5))
    feature = {"name": "x", "encoding": random.choice(["float32", "float64"]), "missing": seed > 3}
    limit = word.max_word * word.step * random.choice([0.2, 1.3])
    thresholds = [random.uniform(-limit, limit) for _ in range(4)] + [2 * word.step, 7 * word.step]
    signs = [random.choice([-1, 1]) for _ in thresholds]
    units = [{"weights": {"x": sign}, "bias": -sign * t} for sign, t in zip(signs, thresholds, strict=True)]
    if feature["missing"]:
        units = [unit | {"if_missing": {"x": random.choice([-1e4, 1e4])}} for unit in units]
    document = make_parity_tree([feature], units)
    path = save_document(document, tmp_path / "model.json")
    build = tlc.compile(path, output=tmp_path / "build", pipeline=0, input_format=str(word), data=[[word.step]])
    assert build.result.exact and build.manifest.inputs[0]["format"] == str(word)
    assert list_encoder_operations(build) <= {"And", "Or", "Mux"}
    assert_exact_on_every_word(build, document)
    assert build.simulate().passed and build.prove().proved
    if feature["missing"]:
        assert run_words(build.path, range(256, 512)) == [reference.classify_row(document, {"x": None})] * 256


def test_import_records_words_that_compile_narrows_on_request(tmp_path):
    rows = np.floor(np.random.default_rng(0).normal(0, 3, (600, 3)) * 256) / 256
    source = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(rows, rows[:, 0] * rows[:, 1] > rows[:, 2])
    model = tlc.from_estimator(source, rows, input_format="ap_fixed<16,8>")
    build = tlc.compile(model, "c", tmp_path / "build")
    assert build.result.exact and [field["lsb"] for field in build.manifest.inputs] == [0, 16, 32]
    assert (build.predict(rows) == source.predict(rows)).all()
    narrow = tlc.compile(model, "c", tmp_path / "build", input_bits=6, data=rows)
    assert max(field["bits"] for field in narrow.manifest.codes) == 6
    assert (
        0 < narrow.result.disagreement == pytest.approx(np.mean(narrow.predict(rows) != source.predict(rows)), rel=0.01)
    )
    assert narrow.result.disagreement < 0.05


def test_float_thresholds_report_or_refuse_coarse_words(cli):
    units = [{"weights": {"x": 1}, "bias": -threshold} for threshold in (0.31, 1.27, 2.83)]
    model = save_document(make_parity_tree([{"name": "x", "encoding": "float32"}], units))
    assert "too coarse" in cli("compile", model, "--input-format", "s8", status=2).err
    assert "too coarse" in cli("compile", model, "--input-format", "u16f16", status=2).err
    result = json.loads(cli("compile", model, "--input-format", "s12f8", "--json").out)
    assert not result["exact"] and 0 < result["disagreement"] < 0.01
    rows = save_rows([{"x": 0.311}] + [{"x": 2}] * 99)
    assert (
        json.loads(cli("compile", model, "--input-format", "s12f8", "--data", rows, "--json").out)["disagreement"]
        == 0.01
    )


def test_float_thresholds_between_integers_are_exact_without_rows(cli):
    units = [{"weights": {"x": 1}, "bias": -threshold} for threshold in (0.5, 3.5, 8)]
    model = save_document(make_parity_tree([{"name": "x", "encoding": "float32"}], units))
    assert "exact on every input word" in cli("compile", model, "--input-format", "ap_uint<4>").out
    assert read_manifest(Path("build"))["inputs"][0]["bits"] == 4


def test_model_rounds_down_to_its_word_like_the_circuit(tmp_path):
    """In float64, -1e-20 + 8 is 8, which is the code of 0."""
    document = make_parity_tree([make_coded_feature("x", "s8f4", "s8f4")], [{"weights": {"x": 1}, "bias": -127}])
    path = save_document(document, tmp_path / "model.json")
    rows = np.tile([[-1e-20], [0], [-0.01], [0.01]], (5000, 1))
    expected = ["no", "yes", "no", "yes"] * 5000
    assert (
        tlc.load(path).predict(rows).tolist()
        == tlc.compile(path, "c", tmp_path / "c").predict(rows).tolist()
        == expected
    )


def test_word_that_saturates_training_values_is_reported_or_refused(cli):
    def save_stump(threshold):
        feature = make_coded_feature("x", "u7", "u7") | {"training_range": [0, 100]}
        return save_document(make_stump([feature], {"x": 1}, -threshold))

    assert "too coarse" in cli("compile", save_stump(80), "--input-format", "u6", status=2).err
    result = json.loads(cli("compile", save_stump(96), "--input-format", "u6", "--json").out)
    assert not result["exact"] and result["disagreement"] == pytest.approx(0.03, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["verilog", "c"])
def test_missing_value_on_a_default_bus_follows_the_manifest_rule(target, tmp_path):
    values = np.tile([*range(12), np.nan], 20)
    model = tlc.train(
        {"x": values}, np.where(np.isnan(values), "absent", np.where(values > 5, "high", "low")), input_format="u4"
    )
    build = tlc.compile(model, target, tmp_path, pipeline=0)
    [entry] = build.manifest.inputs
    assert (entry["bits"], entry["max_code"], entry["missing"]) == (5, 15, 16)
    labels = [build.manifest.classes[index] for index in run_words(build.path, [2, 9, entry["missing"]])]
    assert labels == ["low", "high", "absent"]
    assert build.simulate({"x": values}).passed
    assert target == "c" or build.prove().proved
