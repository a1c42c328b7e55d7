"""`tlc sim` and the delivered testbench: they pass a correct design and detect a mutated one."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import run_testbench
from tests.helpers.models import make_document, make_integer_feature, save_document, save_rows

FEATURE_NAMES = "abcd"


def make_oblique_tree():
    random, nodes = Random(3), []
    for index in range(7):
        weights = {name: random.choice([-1, 1]) * random.randint(1, 25) for name in FEATURE_NAMES}
        bias = -sum(weight * random.randint(110, 145) for weight in weights.values())
        nodes.append({"weights": weights, "bias": bias, "true": 2 * index + 1, "false": 2 * index + 2})
    classes = [f"c{index}" for index in range(8)]
    return make_document(
        [make_integer_feature(name, 0, 255) for name in FEATURE_NAMES],
        nodes + [{"class": label} for label in classes],
        classes,
    )


def mutate_file(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, Path(path).read_text(), count=1)
    assert count
    Path(path).write_text(text)


def shift_threshold(unit, step):
    mutate_file("build/model.v", rf"(wire unit{unit} = .*?'d)(\d+)(?=;| >=)", lambda m: f"{m[1]}{int(m[2]) + step}")


@pytest.mark.parametrize("unit", range(7))
@pytest.mark.parametrize("step", [1, -1])
def test_sim_detects_threshold_off_by_one(cli, unit, step):
    cli("compile", save_document(make_oblique_tree()))
    shift_threshold(unit, step)
    assert f"unit{unit} (node {unit})" in cli("sim", "build", status=1).err


@pytest.mark.slow
@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
@pytest.mark.parametrize("pipeline", [0, "auto"])
def test_verilog_mismatch_reports_row_cycle_unit_and_waveform(cli, simulator, pipeline):
    random = Random(0)
    data = save_rows([{name: random.randrange(256) for name in FEATURE_NAMES} for _ in range(200)])
    cli("compile", save_document(make_oblique_tree()), "--pipeline", pipeline)
    result = json.loads(cli("sim", "build", data, "--simulator", simulator, "--json").out)
    assert (result["simulator"], result["data_rows"], result["agreement"]) == (simulator, 200, 1)

    mutate_file("build/model.v", r"(wire unit2 = .*) >= ", r"\1 < ")
    output = cli("sim", "build", data, "--simulator", simulator, "--json", status=1)
    assert re.search(r"cycle \d+, data row \d+", output.err)
    assert "unit2 (node 2)" in output.err
    assert "unit2" in Path(json.loads(output.out)["mismatch"]["vcd"]).read_text()
    testbench = run_testbench(Path("build"))
    assert testbench.returncode
    assert "FAIL" in testbench.stdout


@pytest.mark.slow
def test_amaranth_mismatch_reports_unit_and_waveform(cli):
    cli("compile", save_document(make_oblique_tree()), "--target", "amaranth")
    cli("sim", "build")
    mutate_file("build/model.py", r'(wire\("unit1", .*) >= ', r"\1 < ")
    assert "unit1 (node 1)" in cli("sim", "build", status=1).err
    assert list(Path("build").rglob("*.vcd"))


def test_gate_mismatch_reports_unit(cli):
    cli("compile", save_document(make_oblique_tree()), "--target", "netlist")
    mutate_file("build/netlist.json", r'("name": "unit0".*"threshold": )(-?\d+)', lambda m: f"{m[1]}{int(m[2]) + 1}")
    assert "unit0 (node 0)" in cli("sim", "build", status=1).err


def test_tree_netlist_has_three_gate_layers(cli):
    cli("compile", save_document(make_oblique_tree()), "--target", "netlist")
    netlist = json.loads(Path("build/netlist.json").read_text())
    depths = dict.fromkeys(netlist["inputs"], 0)
    for gate in netlist["gates"]:
        depths[gate["name"]] = 1 + max(depths[name] for name in gate["inputs"])
    assert [list(depths.values()).count(depth) for depth in (1, 2, 3, 4)] == [7, 8, 8, 0]


def test_undriven_output_is_reported_as_undefined(cli):
    cli("compile", save_document(make_oblique_tree()), "--pipeline", 0)
    mutate_file("build/model.v", r"assign class_o = .*;", "")
    assert "undefined" in cli("sim", "build", "--simulator", "icarus", status=1).err


@pytest.mark.parametrize("line_count", [0, 20])
def test_testbench_fails_on_truncated_vectors(cli, line_count):
    cli("compile", save_document(make_oblique_tree()))
    vectors = Path("build/model_vectors.hex")
    vectors.write_text("".join(vectors.read_text().splitlines(keepends=True)[:line_count]))
    assert run_testbench(Path("build")).returncode


def test_coverage_counts_narrow_and_unreachable_leaves(cli):
    plane = {"a": 1009, "b": -997, "c": 13}
    nodes = [
        {"weights": plane, "bias": -5000, "true": 1, "false": 3},
        {"weights": plane, "bias": -5001, "true": 2, "false": 4},
        {"weights": plane, "bias": -4000, "true": 5, "false": 6},
        *({"class": label} for label in ("below", "narrow", "above", "never")),
    ]
    features = [make_integer_feature(name, 0, 60_000) for name in "abc"]
    cli("compile", save_document(make_document(features, nodes, ["below", "narrow", "above", "never"])))
    assert json.loads(cli("sim", "build", "--json").out)["coverage"] == {"leaves": 4, "reached": 3, "unreachable": 1}


def test_accuracy_uses_label_column(cli):
    rows = [dict.fromkeys(FEATURE_NAMES, 9) | {"truth": f"c{index}"} for index in range(8)]
    cli("compile", save_document(make_oblique_tree()))
    assert json.loads(cli("sim", "build", save_rows(rows), "--label", "truth", "--json").out)["accuracy"] == 1 / 8
    assert json.loads(cli("sim", "build", "rows.csv", "--json").out)["accuracy"] is None


def test_missing_simulator_error_has_install_hint(cli, monkeypatch, tmp_path):
    cli("compile", save_document(make_oblique_tree()))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install iverilog" in cli("sim", "build", status=2).err


def test_simulator_for_another_target_is_refused(cli):
    cli("compile", save_document(make_oblique_tree()))
    assert "does not run a verilog build" in cli("sim", "build", "--simulator", "amaranth", status=2).err


def test_verilog_syntax_error_leaves_a_log(cli):
    cli("compile", save_document(make_oblique_tree()))
    mutate_file("build/model.v", "endmodule", "")
    log = re.search(r"log: (.*)\)", cli("sim", "build", "--simulator", "icarus", status=2).err)[1]
    assert "error" in Path(log).read_text()


def test_directory_without_manifest_is_refused(cli):
    for command in ("sim", "synth"):
        assert "not a build directory" in cli(command, ".", status=2).err
