import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest

import tlc
from tests.helpers.builds import compile_verilog, edit_verilog
from tests.helpers.hardware import (
    STRICT_C_FLAGS,
    assert_lint_passes,
    read_manifest,
    run_testbench,
    run_tool,
    run_verilog,
)
from tests.helpers.models import make_random_row, save_document, save_rows
from tests.helpers.reference import classify_word, read_json
from tests.helpers.regressors import KINDS, compute_value, make_random_regressor
from tlc.compiler.circuit import build_logic
from tlc.compiler.options import BuildOptions
from tlc.hardware.netlist.cells import CircuitLayer


def make_regressor(kind, output_format=None):
    return make_random_regressor(Random(f"{kind} {output_format}"), kind, output_format)


def make_rows(document, count=200):
    random = Random(0)
    return [make_random_row(random, document) for _ in range(count)]


def compile_regressor(document, directory, target="verilog", **options):
    path = save_document(document, directory / "model.json")
    return tlc.compile(path, target, directory / "build", name="model", **{"input_bits": 6} | options)


@pytest.mark.parametrize("output_format", [None, "s6f1", "u9f3"])
@pytest.mark.parametrize("kind", KINDS)
def test_verilog_equals_reference_on_any_bus_pattern(tmp_path, kind, output_format):
    build = compile_regressor(make_regressor(kind, output_format), tmp_path, pipeline=2 if output_format else 0)
    manifest, quantised = read_manifest(build.path), read_json(build.path / "tlc-quantised.json")
    assert "class_o" not in (build.path / "model.v").read_text()
    random, port = Random(0), manifest["output"]
    words = [random.getrandbits(build.manifest.row_bits) for _ in range(150)]
    sign_bit = port["signed"] << port["bits"] - 1
    patterns = run_verilog(build.path, words, "value_o")
    actual = [port["offset"] + port["step"] * ((pattern ^ sign_bit) - sign_bit) for pattern in patterns]
    expected = [compute_value(quantised["output"], classify_word(quantised, manifest, word)) for word in words]
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "target", "options"),
    [
        ("tree", "netlist", {}),
        ("ensemble_and_sum", "netlist", {}),
        ("luts", "c", {}),
        ("ensemble", "vhdl", {"pipeline": 3}),
        ("weighted_sum", "amaranth", {"pipeline": 1}),
        ("luts", "verilog", {"interface": "axis", "bus_width": 8}),
        ("weighted_sum", "verilog", {"interface": "axi-lite"}),
        ("tree", "verilog", {"interface": "uart", "baud": 20_000_000}),
    ],
)
@pytest.mark.slow
def test_every_target_and_interface_simulates(tmp_path, kind, target, options):
    build = compile_regressor(make_regressor(kind, "s9f2"), tmp_path, target, **options)
    result = build.simulate()
    assert result.generated_rows and not result.mismatch
    if target in ("c", "verilog"):
        assert "PASS" in run_testbench(build.path).stdout


def test_c_predict_returns_scaled_value(tmp_path):
    units = [{"weights": {"a": 3}, "bias": -20}]
    features = [{"name": "a", "offset": 0, "step": 1, "bits": 4}]
    output = {"offset": 0, "step": 0.25, "sum_unit": 0, "format": "s8f2"}
    document = {"format": "tlc-model", "version": 2, "features": features, "units": units, "output": output}
    directory = compile_regressor(document, tmp_path, "c").path
    (directory / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
          const uint8_t low[] = {1}, high[] = {15};
          return printf("%g %g", model_predict(low), model_predict(high)) < 0;
        }
    """)
    run_tool("cc", *STRICT_C_FLAGS, "-o", "main", "main.c", cwd=directory)
    assert run_tool("./main", cwd=directory) == "-4.25 6.25"


def test_single_tree_has_three_layers(tmp_path):
    build = compile_regressor(make_regressor("tree", "s9f2"), tmp_path)
    netlist = build_logic(build.model, build.input_layout, BuildOptions(pipeline=0))
    layers = {cell.layer for cell in netlist.cells} - {CircuitLayer.INPUT}
    assert layers == {CircuitLayer.COMPARATOR, CircuitLayer.AND, CircuitLayer.VALUE_OR}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "output_format"), [*zip(KINDS, ["s6f1", None, "s6f1", None, "u9f3"], strict=True)])
def test_proof_passes_and_detects_inverted_output(tmp_path, kind, output_format):
    build = compile_verilog(make_regressor(kind, output_format), tmp_path, pipeline=1, input_bits=6)
    assert_lint_passes(build.path)
    assert build.prove(max_seconds=60).status == "proved"
    edit_verilog(build, r"assign value_o = (.*);", r"assign value_o = (\1) ^ 1'b1;")
    assert tlc.load_build(build.path).prove(max_seconds=60).status == "different"


@pytest.mark.filterwarnings("ignore:.* rows had")
@pytest.mark.parametrize(
    "options", [{"output_format": "s16f4"}, {"output_format": "ap_fixed<24,12>"}, {"score_bits": 5}]
)
@pytest.mark.parametrize("kind", KINDS)
def test_rounded_values_stay_within_stated_error(tmp_path, kind, options):
    document = make_regressor(kind)
    if "score_bits" in options and kind not in ("tree", "ensemble"):
        with pytest.raises(tlc.TlcError, match="`score_bits` narrows the leaves"):
            compile_regressor(document, tmp_path, **options)
        return
    rows = save_rows(make_rows(document), tmp_path / "rows.csv")
    build = compile_regressor(document, tmp_path, "c", data=rows, input_bits=None, **options)
    errors = np.abs(build.predict(rows) - build.source_model.predict(rows))
    port, bound = build.manifest.output, build.manifest.fidelity.max_value_error
    assert errors.max() <= bound * (1 + 1e-9)
    if "score_bits" in options:
        assert port.bits <= 5
        assert bound <= 1.5 * port.step
    else:
        assert (port.signed, port.offset) == (True, 0)
        assert bound <= port.step


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output-format", "u2f8"], "give a wider --output-format"),
        (["--output-format", "s8f-20"], "give a finer --output-format"),
        (["--output-format", "q8"], "is not a word format"),
        (["--scores"], "--scores needs a classifier"),
        (["--weight-bits", "2"], "weighted sum is not rounded"),
        (["--input-format", "b=u2f-1"], "too coarse"),
    ],
)
def test_unrepresentable_options_are_refused(cli, flags, message):
    assert message in cli("compile", save_document(make_regressor("weighted_sum")), *flags, status=2).err


def test_edited_output_scale_is_refused(cli):
    cli("compile", save_document(make_regressor("weighted_sum")))
    manifest = read_manifest(Path("build"))
    manifest["output"]["offset"] += 1
    Path("build/manifest.json").write_text(json.dumps(manifest))
    assert "width and scale" in cli("sim", "build", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "luts", "weighted_sum"])
def test_sim_and_report_give_rmse_and_r2(cli, kind):
    document = make_regressor(kind)
    rows = make_rows(document)
    values = np.array(json.loads(cli("predict", save_document(document), save_rows(rows), "--json").out)["values"])
    targets = values + np.resize([0.5, -0.5], len(values))
    save_rows([row | {"target": target} for row, target in zip(rows, targets.tolist(), strict=True)])
    cli("compile", "model.json", "--data", "rows.csv")
    metrics = json.loads(cli("sim", "build", "rows.csv", "--json").out)["metrics"]
    assert metrics == pytest.approx({"rmse": 0.5, "r2": 1 - 0.25 / targets.var()})
    assert "RMSE 0.5 and R²" in cli("sim", "build", "rows.csv").out
    cli("report", "build", "rows.csv", "--no-area")
    page = Path("build/report.html").read_text()
    assert len(re.findall("h0", re.search(r'class="points" d="(.*?)"', page)[1])) == len(rows)
    assert "class_o" not in page
