"""Edge cases of model-to-hardware compilation, each with its expected result in software and in every target."""

import ast
import csv
import io
import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tlc
from tests.helpers import reference
from tests.helpers.hardware import (
    CLOCKED_TARGETS,
    RUNNERS,
    assert_lint_passes,
    read_manifest,
    run_testbench,
    run_tool,
    run_words,
)
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_staircase,
    make_stump,
    save_document,
    save_rows,
)
from tlc.support.escaping import escape_csv_fields

pytestmark = pytest.mark.slow

every_target = pytest.mark.parametrize("target", RUNNERS)


def parse_predictions(printed):
    return [row["class"] for row in csv.DictReader(io.StringIO(printed.out, newline=""))]


@pytest.fixture
def predict_everywhere(cli):
    """The classes of some rows, on which the model, the build and the running circuit must all agree."""

    def run(model, rows, target, *options, file="model.json"):
        path, data = save_document(model, file), save_rows(rows)
        software = parse_predictions(cli("predict", path, data))
        cli("compile", path, "--target", target, *options)
        assert parse_predictions(cli("predict", "build", data)) == software
        manifest = read_manifest(Path("build"))
        indexes = run_words(Path("build"), [reference.encode_row(manifest, row) for row in rows])
        labels = [str(manifest["classes"][index]) for index in indexes]
        assert escape_csv_fields(labels) == software
        return labels

    return run


@pytest.fixture
def assert_valid_build(cli):
    def check(target):
        cli("sim", "build")
        if target == "verilog":
            assert_lint_passes(Path("build"))
        if target != "netlist":
            assert "PASS" in run_testbench(Path("build")).stdout

    return check


@every_target
@pytest.mark.parametrize("whole", [True, False])
def test_tie_is_false(predict_everywhere, target, whole):
    features = [{"name": "x", "min": 0, "max": 8, "integer": whole}]
    rows = [{"x": x} for x in (2, 3, 4)]
    assert predict_everywhere(make_stump(features, {"x": 1}, -3), rows, target) == ["no", "no", "yes"]
    assert predict_everywhere(make_stump(features, {"x": -1}, 3), rows, target) == ["yes", "no", "no"]


@every_target
def test_decimal_weights_tie_exactly(predict_everywhere, target):
    model = make_stump([make_integer_feature("a", 0, 15), make_integer_feature("b", 0, 15)], {"a": 0.1, "b": 0.2}, -0.3)
    rows = [{"a": a, "b": b} for a, b in product(range(16), repeat=2)]
    assert predict_everywhere(model, rows, target) == ["yes" if row["a"] + 2 * row["b"] > 3 else "no" for row in rows]


def test_digits_beyond_a_float_count(cli):
    path = save_document(make_stump([make_integer_feature("x", 0, 9)], {"x": 1}, -3))
    path.write_text(path.read_text().replace("-3", "-2.99999999999999999999999"))
    cli("compile", path)
    for source in (path, "build"):
        assert parse_predictions(cli("predict", source, save_rows([{"x": 2}, {"x": 3}]))) == ["no", "yes"]


@every_target
def test_values_out_of_range_are_clamped_and_counted(cli, predict_everywhere, target):
    model = make_stump([make_integer_feature("x", 0, 255)], {"x": 1}, -100)
    assert predict_everywhere(model, [{"x": x} for x in (300, -5, 255, 0)], target) == ["yes", "no", "yes", "no"]
    for command in (("predict", "model.json"), ("predict", "build"), ("sim", "build")):
        assert re.search(r"2 of 4 rows .* clamped", cli(*command, "rows.csv").err)


@every_target
def test_minimum_above_code_zero_is_clamped_in_the_circuit(predict_everywhere, target):
    features = [
        make_integer_feature("x", 5, 12) | {"offset": 0, "step": 1, "bits": 4},
        make_integer_feature("y", 0, 15),
    ]
    rows = [{"x": x, "y": y} for x, y in product(range(16), repeat=2)]
    expected = ["yes" if min(max(row["x"], 5), 12) > row["y"] else "no" for row in rows]
    assert predict_everywhere(make_stump(features, {"x": 1, "y": -1}, 0), rows, target) == expected


@every_target
@pytest.mark.parametrize("weight", [127, -127, 10**20 + 1])
def test_sums_cannot_overflow(predict_everywhere, target, weight):
    names = [f"x{index}" for index in range(64)]
    weights = dict.fromkeys(names, weight) | {"x0": weight // abs(weight)}
    total = 255 * sum(weights.values())
    model = make_stump([make_integer_feature(name, 0, 255) for name in names], weights, -total + (weight > 0))
    full = dict.fromkeys(names, 255)
    expected = ["yes", "no", "no"] if weight > 0 else ["no", "yes", "yes"]
    assert predict_everywhere(model, [full, full | {"x0": 254}, dict.fromkeys(names, 0)], target) == expected


@every_target
def test_each_feature_gets_its_own_step(predict_everywhere, target):
    features = [{"name": "fine", "min": 0, "max": 1e-4}, {"name": "coarse", "min": 0, "max": 1e6}]
    rows = [{"fine": a * 1e-5, "coarse": b * 1e5} for a, b in product(range(11), repeat=2) if a + b != 10]
    expected = ["yes" if row["fine"] * 1e4 + row["coarse"] / 1e6 > 1 else "no" for row in rows]
    assert predict_everywhere(make_stump(features, {"fine": 1e4, "coarse": 1e-6}, -1), rows, target) == expected
    fine, coarse = read_manifest(Path("build"))["inputs"]
    assert fine["step"] < 1e-4 * 2**-23
    assert coarse["step"] > 1e6 * 2**-25


@every_target
def test_300_classes(predict_everywhere, target):
    assert predict_everywhere(
        make_staircase(299, 300), [{"x": x} for x in range(0, 300, 13)], target, "--pipeline", 0
    ) == [f"c{x}" for x in range(0, 300, 13)]


@pytest.mark.parametrize("target", ["verilog", "netlist"])
def test_70_000_nodes(predict_everywhere, target):
    values = [0, 1, 255, 256, 32_767, 32_768, 34_999, 35_000]
    actual = predict_everywhere(make_staircase(35_000, 7), [{"x": x} for x in values], target, "--pipeline", 0)
    assert actual == [f"c{x % 7}" for x in values]


@every_target
def test_chain_of_3000_nodes(predict_everywhere, target):
    values = [0, 16, 257, 2999, 3000]
    actual = predict_everywhere(make_staircase(3000, 7, balanced=False), [{"x": x} for x in values], target)
    assert actual == [f"c{x % 7}" for x in values]


@every_target
@pytest.mark.parametrize("classes", [["only"], ["other", "only"]])
@pytest.mark.parametrize("pipeline", [0, "auto"])
def test_single_leaf_is_a_constant_circuit(predict_everywhere, assert_valid_build, target, classes, pipeline):
    model = make_document([make_integer_feature("x", 0, 9)], [{"class": "only"}], classes)
    assert predict_everywhere(model, [{"x": 0}, {"x": 9}], target, "--pipeline", pipeline) == ["only", "only"]
    assert_valid_build(target)


def test_model_without_features(cli, assert_valid_build):
    cli("compile", save_document(make_document([], [{"class": "yes"}])))
    assert_valid_build("verilog")


@every_target
def test_dead_logic_leaves_no_unused_bit(predict_everywhere, assert_valid_build, target):
    features = [
        make_integer_feature("unused", 0, 9),
        make_integer_feature("constant", 4, 4),
        {"name": "flat", "min": 0.5, "max": 0.5},
    ]
    nodes = [
        {"weights": {"x": 1, "constant": 1}, "bias": -9, "true": 1, "false": 2},
        {"weights": {"x": -1}, "bias": 2, "true": 3, "false": 4},
        {"weights": {"constant": 1, "flat": 2, "unused": 0}, "bias": -1, "true": 5, "false": 3},
        {"class": "never"},
        {"class": "high"},
        {"class": "low"},
        {"weights": {"orphan": 1}, "bias": -3, "true": 3, "false": 4},
    ]
    model = make_document(
        [*features, make_integer_feature("x", 0, 9), make_integer_feature("orphan", 0, 9)],
        nodes,
        ["low", "none", "high", "never"],
    )
    rows = [{"unused": 1, "constant": 4, "flat": 0.5, "x": x, "orphan": x} for x in range(10)]
    assert predict_everywhere(model, rows, target) == ["low"] * 6 + ["high"] * 4
    assert_valid_build(target)


@every_target
@pytest.mark.parametrize("labels", [["3", "7", "9"], ["01", "1"], ["NA", "EU"], ["true", "false"]])
def test_labels_round_trip(cli, predict_everywhere, target, labels):
    rows = [{"x": 100 * index + x, "class": label} for index, label in enumerate(labels) for x in range(20)] * 2
    cli("train", save_rows(rows), "-o", "trained.json")
    model = json.loads(Path("trained.json").read_text())
    assert predict_everywhere(model, rows, target) == [row["class"] for row in rows]


def test_non_string_labels(predict_everywhere):
    nodes = [{"weights": {"x": 1}, "bias": 0, "true": 1, "false": 2}, {"class": True}, {"class": 7}]
    model = make_document([make_integer_feature("x", 0, 1)], nodes, [7, True, 1])
    assert predict_everywhere(model, [{"x": 0}, {"x": 1}], "verilog") == ["7", "true"]


def make_chain(names, classes):
    """The class of the first feature that is 1, or else the last class."""
    nodes = []
    for index, name in enumerate(names):
        nodes += [{"weights": {name: 1}, "bias": 0, "true": 2 * index + 1, "false": 2 * index + 2}]
        nodes += [{"class": classes[index]}]
    model = make_document(
        [make_integer_feature(name, 0, 1) for name in names], [*nodes, {"class": classes[-1]}], classes
    )
    return model, [{name: int(name == chosen) for name in names} for chosen in [*names, None]]


@every_target
@pytest.mark.parametrize("file", ["module.json", "1 é.json", "in_input.json", "amaranth.json"])
def test_colliding_names_give_distinct_valid_identifiers(predict_everywhere, assert_valid_build, target, file):
    names = ["input", "a b", "a_b", "A_B", "1st", "é", "数", "a_b_q1", "a_b_2"]
    classes = ["A", "a", "wire", "_", "-", "class0", "é", "e", "a_2", "a_part"]
    assert (
        predict_everywhere(
            *make_chain(names, classes), target, "--pipeline", 3 if target in CLOCKED_TARGETS else 0, file=file
        )
        == classes
    )
    assert_valid_build(target)


@every_target
def test_names_stay_text(predict_everywhere, assert_valid_build, target):
    names = ["*/ evil", "a\nevil", '""" + evil', "<script>evil", "=1+1", "evil\\", "`evil", "{{ evil }}", "b\revil"]
    names += ["x " * 45 + "verilator lint_off " * 9, "'; evil #"]
    classes = [*names, "$evil"]
    model, rows = make_chain(names, classes)
    model["features"].append({"name": "kind", "categories": classes})
    model["trees"][0]["nodes"][0]["weights"]["kind"] = {classes[0]: -1}
    assert predict_everywhere(model, [row | {"kind": "$evil"} for row in rows], target) == classes
    assert_valid_build(target)
    source = Path("build", read_manifest(Path("build"))["sources"][0]).read_text()
    assert "<script>" not in source
    if target == "verilog":
        assert not re.search(r"\bevil", re.sub(r"//[^\n\r]*", "", source))
    if target == "amaranth":
        assert "evil" not in {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def test_builds_share_no_module_name_or_state(tmp_path):
    features = [{"name": "x", "min": 0, "max": 1}, {"name": "y", "min": 0, "max": 1}]
    first = save_document(make_stump(features, {"x": 0.7, "y": 0.3}, -0.4), tmp_path / "first.json")
    second = save_document(make_stump(features, {"x": -0.2, "y": 0.9}, -0.1), tmp_path / "second.json")
    jobs = [(first, {}), (second, {}), (first, {"weight_bits": 3}), (first, {"name": "other"}), (first, {})]
    builds = [tlc.compile(path, output=tmp_path / str(index), **options) for index, (path, options) in enumerate(jobs)]
    sources = [build.path / build.manifest.sources[0] for build in builds]
    assert len({build.manifest.top for build in builds[:4]}) == 4
    assert not run_tool("iverilog", "-Wall", "-o", "all.vvp", *sources[:4], cwd=tmp_path)
    assert sources[4].read_bytes() == sources[0].read_bytes()


@pytest.mark.parametrize("pipeline", [1, 2, 7, "auto"])
def test_testbench_measures_the_latency(cli, pipeline):
    cli("compile", save_document(make_staircase(40, 5)), "--pipeline", pipeline)
    latency = read_manifest(Path("build"))["latency"]
    assert f"measured latency {latency}" in run_testbench(Path("build")).stdout
    assert json.loads(cli("sim", "build", "--json").out)["latency"] == latency

    source = Path("build/model.v")
    late = f"reg late; always @(posedge clk_i) late <= valid_q{latency} && !rst_i; assign valid_o = late;"
    source.write_text(source.read_text().replace(f"assign valid_o = valid_q{latency};", late))
    result = run_testbench(Path("build"))
    assert result.returncode
    assert f"measured latency {latency + 1}, expected {latency}" in result.stdout
    assert f"measured latency is {latency + 1}" in cli("sim", "build", status=1).err


def test_resets_at_every_phase_and_random_gaps(cli):
    """Runs the generated testbench against a reference queue."""
    latency, random = 4, np.random.default_rng(0)
    cli("compile", save_document(make_staircase(40, 5)), "--pipeline", latency)
    cycles = [step for phase in range(latency + 2) for step in [(0, 1), *[(0, 0)] * phase, (1, 0)]]
    cycles = [(1, 0), (0, 1), *[(0, 0)] * latency, *cycles, *(random.random((500, 2)) < [0.05, 0.7]).tolist()]
    in_flight, lines = [None] * latency, []
    for reset, valid in cycles:
        x, expected = int(random.integers(41)), in_flight.pop(0)
        lines.append(f"{reset:d} {valid:d} {x:x} {expected is not None:d} {expected or 0:x}\n")
        in_flight = [None] * latency if reset else [*in_flight, x % 5 if valid else None]
    Path("build/model_vectors.hex").write_text("".join(lines))
    assert f"PASS: {len(cycles)} cycles" in run_testbench(Path("build")).stdout


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_stage_that_ignores_reset_is_caught(cli, stage):
    cli("compile", save_document(make_staircase(40, 5)), "--pipeline", 3)
    source = Path("build/model.v")
    broken = source.read_text().replace(f"valid_q{stage} <= rst_i ? 1'b0 :", f"valid_q{stage} <=")
    source.write_text(re.sub(r"(reg valid_q\d);", r"\1 = 0;", broken))
    assert "valid_o is 1 and should be 0" in cli("sim", "build", status=1).err
    assert run_testbench(Path("build")).returncode


@every_target
def test_unseen_values(cli, predict_everywhere, target):
    features = [
        {"name": "colour", "categories": ["red", "blue"], "unknown": True},
        {"name": "size", "min": 0, "max": 10, "missing": True},
    ]
    model = make_stump(features, {"colour": {"red": 20, "blue": -20}, "size": 1}, -5, if_missing={"size": 6})
    cells = [("green", 4), ("green", 6), (None, 4), (None, 6), ("green", None), ("blue", None), ("red", 0)]
    rows = [{"colour": colour, "size": size} for colour, size in cells]
    assert predict_everywhere(model, rows, target) == ["no", "yes", "no", "yes", "yes", "no", "yes"]
    infinite = save_rows([{"colour": "green", "size": size} for size in ("inf", "-inf")])
    for source in ("model.json", "build"):
        printed = cli("predict", source, infinite)
        assert parse_predictions(printed) == ["yes", "no"]
        assert "clamped" in printed.err
        assert "colour" in printed.err
    assert json.loads(cli("sim", "build", infinite, "--json").out)["agreement"] == 1


@pytest.mark.parametrize("cell", [{"x": None}, {"x": 1.5}, {"colour": "green"}, {"colour": None}])
def test_value_without_a_code_is_an_error_that_names_its_location(cli, cell):
    features = [make_integer_feature("x", 0, 9), {"name": "colour", "categories": ["red", "blue"]}]
    cli("compile", save_document(make_stump(features, {"x": 1, "colour": {"red": 2}}, -5)))
    good = {"x": 1, "colour": "red"}
    data = save_rows([good, good, good | cell])
    for command in (("predict", "model.json"), ("predict", "build"), ("sim", "build")):
        message = cli(*command, data, status=2).err
        assert re.search(r"row [34]", message)
        assert repr(next(iter(cell))) in message


@every_target
def test_stale_build_is_replaced_and_the_users_files_stay(cli, predict_everywhere, target):
    cli("compile", save_document(make_staircase(40, 5), "large.json"))
    Path("build/notes.v").write_text("mine")
    assert predict_everywhere(make_staircase(1, 2), [{"x": 0}, {"x": 1}], target) == ["c0", "c1"]
    assert not list(Path("build").glob("large*"))
    assert Path("build/notes.v").read_text() == "mine"
    cli("sim", "build")


@pytest.mark.parametrize("name", ["model.v", "manifest.json"])
def test_users_file_is_never_overwritten(cli, name):
    Path(name).write_text("{}")
    assert name in cli("compile", save_document(make_staircase(3, 2)), "-o", ".", status=2).err
    assert Path(name).read_text() == "{}"


@pytest.mark.parametrize(
    ("old", "new", "cause", "location"),
    [
        ('"true": 1', '"true": 0', "cycle", "nodes[0]"),
        ('"false": 2', '"false": 9', "no node 9", "nodes[0].false"),
        ('"false": 2', '"false": -1', "no node -1", "nodes[0].false"),
        (', "false": 2', "", "both children", "nodes[0]"),
        ('"bias": -3', '"bias": NaN', "NaN", "nodes[0].bias"),
        ('{"x": 1}', '{"x": 1e999}', "1E+999", "nodes[0].weights.x"),
        ('"bias"', '"bais"', "bais", "nodes[0]"),
        ('{"x": 1}', '{"y": 1}', "unknown feature 'y'", "nodes[0].weights"),
        ('{"x": 1}', '{"x": "1"}', "got `str`", "nodes[0].weights"),
        ('{"x": 1}', '{"x": 1, "x": 2}', "twice", "'x'"),
        ('{"class": "no"}', '{"class": "maybe"}', "unknown class 'maybe'", "nodes[2].class"),
        ('"version": 1', '"version": 3', "upgrade", "version"),
        ('"max": 9', '"max": -9', '"max"', "features[0]"),
        ('["no", "yes"]', '["no", "no"]', "twice", "classes"),
        ('"trees":', '"trees"', "JSON", "line 1"),
    ],
)
def test_broken_model_file_is_refused_with_location(cli, old, new, cause, location):
    path = save_document(make_stump([make_integer_feature("x", 0, 9)], {"x": 1}, -3))
    path.write_text(path.read_text().replace(old, new))
    for command in (("compile", path), ("predict", path, save_rows([{"x": 1}]))):
        message = cli(*command, status=2).err
        assert cause in message
        assert location in message
    assert not Path("build").exists()
