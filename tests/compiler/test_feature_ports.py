"""`--feature-ports` replaces x_i with one port per feature, in every HDL target and every tool."""

import json
from itertools import product
from pathlib import Path

import pytest

from tests.helpers import reference
from tests.helpers.hardware import CLOCKED_TARGETS, assert_lint_passes, read_manifest, run_testbench
from tests.helpers.models import make_document, make_integer_feature, make_stump, save_document

FEATURES = [
    make_integer_feature("clk", 0, 7) | {"missing": True},
    make_integer_feature("unused", 0, 3),
    {"name": "2 kinds", "categories": ["p", "q"]},
    make_integer_feature("CLK", 0, 3),
]
MODEL = make_stump(FEATURES, {"clk": 2, "2 kinds": {"q": 5}, "CLK": -3}, -4, if_missing={"clk": 6})


def compile_model(cli, *options):
    cli("compile", save_document(MODEL), "--feature-ports", *options)
    return read_manifest(Path("build"))


@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_each_port_carries_its_feature(cli, target):
    manifest = compile_model(cli, "--target", target, "--pipeline", 0)
    assert [(port["name"], port["bits"], port.get("feature"), port.get("row_lsb")) for port in manifest["ports"]] == [
        ("x_clk_i", 4, "clk", 0),
        ("x_2_kinds_i", 1, "2 kinds", 4),
        ("x_clk_2_i", 2, "CLK", 5),
        ("class_o", 1, None, None),
    ]
    lines = []
    for first, kind, last in product([*range(8), None], "pq", range(4)):
        expected = reference.classify_row(MODEL, {"clk": first, "unused": 0, "2 kinds": kind, "CLK": last})
        lines.append(f"{8 if first is None else first:x} {'pq'.index(kind)} {last} {expected}\n")
    Path("build/model_vectors.hex").write_text("".join(lines * 2))
    assert "PASS: 144" in run_testbench(Path("build")).stdout
    assert "| `x_2_kinds_i` | input | 1 | Feature `'2 kinds'`. |" in Path("build/model.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_sim_and_synth_accept_feature_ports(cli, target):
    compile_model(cli, "--target", target, "--raw-inputs", "--clock-enable")
    cli("sim", "build")
    assert json.loads(cli("synth", "build", "--family", "ecp5", "--area-only", "--json").out)["luts"] > 0


@pytest.mark.slow
def test_prove_finds_a_misread_port_and_sim_replays_it(cli):
    compile_model(cli, "--pipeline", 2)
    assert_lint_passes(Path("build"))
    cli("prove", "build")
    source = Path("build/model.v")
    source.write_text(source.read_text().replace("= x_clk_2_i;", "= ~x_clk_2_i;"))
    result = json.loads(cli("prove", "build", "--json", status=1).out)
    assert list(result["codes"]) == ["clk", "2 kinds", "CLK"]
    assert "class_o is" in cli("sim", "build", result["counterexample"], status=1).err


@pytest.mark.slow
def test_report_lists_feature_ports(cli):
    compile_model(cli)
    cli("report", "build", "--no-area", "-o", "report.html")
    assert "<code>x_clk_2_i</code>" in Path("report.html").read_text()


@pytest.mark.parametrize("change", [{"row_lsb": 5}, {"feature": "CLK"}, {"role": "row"}, {"direction": "output"}])
def test_manifest_with_an_inconsistent_port_is_rejected(cli, change):
    manifest = compile_model(cli, "--pipeline", 0)
    manifest["ports"][0] |= change
    Path("build/manifest.json").write_text(json.dumps(manifest))
    assert "compile again" in cli("sim", "build", status=2).err


@pytest.mark.parametrize("options", ["--target c", "--target netlist", "--interface axis"])
def test_packed_row_targets_reject_feature_ports(cli, options):
    message = cli("compile", save_document(MODEL), "--feature-ports", *options.split(), status=2).err
    assert options in message
    assert "--feature-ports" in message


def test_constant_model_rejects_feature_ports(cli):
    model = save_document(make_document(FEATURES, [{"class": "no"}]))
    assert "--feature-ports" in cli("compile", model, "--feature-ports", status=2).err
