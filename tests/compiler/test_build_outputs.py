"""A build's testbench and collateral, and the VHDL, Amaranth and C targets in their own tools."""

import json
import math
import re
import shutil
import sys
from pathlib import Path
from random import Random

import pytest

import tlc
from tests.helpers import reference
from tests.helpers.hardware import (
    CLOCKED_TARGETS,
    RUNNERS,
    STRICT_C_FLAGS,
    read_manifest,
    run_testbench,
    run_tool,
    run_verilog,
)
from tests.helpers.models import (
    make_integer_feature,
    make_random_model,
    make_random_row,
    make_staircase,
    make_stump,
    save_document,
)
from tlc.synthesis.frontends import convert_vhdl_to_verilog

LANGUAGES = [*CLOCKED_TARGETS, "c"]


def increment_root_threshold(source):
    """Edits the comparison of unit0, in any target language."""
    pattern = r"""(\bunit0\b.*>= (?:\d+'d|\d+d")?)(\d+)"""
    text, count = re.subn(pattern, lambda match: f"{match[1]}{int(match[2]) + 1}", source.read_text(), count=1)
    assert count
    source.write_text(text)


def run_fusesoc(*words):
    return run_tool(sys.executable, "-m", "fusesoc.main", "--config", "none.conf", "--cores-root", ".", *words, cwd=".")


@pytest.mark.slow
@pytest.mark.parametrize("target", LANGUAGES)
def test_wrong_threshold_fails_testbench_and_sim(cli, target):
    cli("compile", save_document(make_staircase(40, 5)), "--target", target)
    assert run_testbench(Path("build")).returncode == 0
    increment_root_threshold(Path("build", read_manifest(Path("build"))["sources"][0]))
    process = run_testbench(Path("build"))
    assert process.returncode
    assert "FAIL" in process.stdout + process.stderr
    message = cli("sim", "build", status=1).err
    assert "'x' = 21" in message
    assert ("unit0 (node 0)" in message) == ("mismatch.vcd" in message) == (target != "c")


@pytest.mark.parametrize("target", LANGUAGES)
def test_truncated_vectors_fail_testbench(cli, target):
    cli("compile", save_document(make_staircase(40, 5)), "--target", target)
    vectors = Path("build/model_vectors.hex")
    vectors.write_text("".join(vectors.read_text().splitlines(keepends=True)[:30]))
    process = run_testbench(Path("build"))
    assert process.returncode
    assert "the vectors end after 30" in process.stdout + process.stderr


@pytest.mark.parametrize("options", [["--bus-width", 8], ["--raw-inputs"]])
def test_sim_identifies_unit_inside_wrapper(cli, options):
    cli(
        "compile",
        save_document(make_stump([make_integer_feature("x", 0, 600)], {"x": 1}, -300)),
        "--interface",
        "axis",
        "--pipeline",
        2,
        *options,
    )
    increment_root_threshold(Path("build/model_core.v"))
    assert "unit0 (node 0)" in cli("sim", "build", status=1).err


@pytest.mark.parametrize("options", [["--pipeline", 0], ["--pipeline", 2], ["--pipeline", 2, "--clock-enable"]])
def test_sim_replays_a_trace_of_the_ports(cli, options):
    cli("compile", save_document(make_staircase(40, 5)), *options)
    flags = [port["name"] for port in read_manifest(Path("build"))["ports"] if port["name"][-2:] == "_i"][1:-1]
    for name, words in (("misses.csv", [63, 20]), ("meets.csv", [63, 21]), ("wide.csv", [64])):
        lines = [["x_i", *flags], *([hex(word), *(str(int(flag != "rst_i")) for flag in flags)] for word in words)]
        Path(name).write_text("".join(",".join(line) + "\n" for line in lines))
    increment_root_threshold(Path("build/model.v"))
    assert "on this trace" in cli("sim", "build", "misses.csv").out
    assert "row 2" in cli("sim", "build", "meets.csv", status=1).err
    assert "row 1" in cli("sim", "build", "wide.csv", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize(("target", "interface"), [("verilog", "plain"), ("verilog", "axis"), ("vhdl", "axis")])
def test_fusesoc_runs_the_core_file(cli, target, interface):
    cli("compile", save_document(make_staircase(40, 5)), "--target", target, "--interface", interface, "-o", "rtl")
    assert "PASS" in run_fusesoc("run", "--target", "sim", "tlc:classifiers:model")
    if interface == "plain":
        run_fusesoc("run", "--target", "lint", "tlc:classifiers:model")
        run_fusesoc("run", "--setup", "--target", "synth", "--tool", "vivado", "model", "--part", "xc7a35tcpg236-1")
        assert re.search(r"read_xdc .*model\.xdc", "".join(path.read_text() for path in Path("build").rglob("*.tcl")))


@pytest.mark.slow
def test_fusesoc_finds_the_c_header(cli):
    cli("compile", save_document(make_staircase(3, 2)), "--target", "c", "-o", "firmware")
    assert "tlc:classifiers:model" in run_fusesoc("core", "show", "model")


@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_constraints_have_requested_period(cli, target):
    cli("compile", save_document(make_staircase(3, 2)), "--target", target, "--clock", 125)
    port = "clk" if target == "amaranth" else "clk_i"
    for name in ("model.sdc", "model.xdc"):
        assert f"-period 8.000 [get_ports {port}]" in Path("build", name).read_text()


@pytest.mark.parametrize("target", RUNNERS)
def test_datasheet_lists_layout_and_escapes_names(cli, target):
    features = [
        make_integer_feature("a|`<b>", 3, 12) | {"missing": True},
        {"name": "kind", "categories": ["[x](y)", "z"]},
    ]
    Path("build").mkdir()
    Path("build/README.md").write_text("mine")
    cli("compile", save_document(make_stump(features, {"a|`<b>": 1, "kind": {"z": 2}}, -5)), "--target", target)
    datasheet, manifest = Path("build/model.md").read_text(), read_manifest(Path("build"))
    assert "| offset 3, step 1, from 0 to 9; 16 if missing |" in datasheet
    assert re.search(
        r"^\| 4:0 \| `'a[^|`]*'` \|.*\n\| 5 \| `'kind'` \| 0 = `'[^[]*'`, 1 = `'z'` \|$", datasheet, re.MULTILINE
    )
    assert target == "netlist" or all(f"| `{port['name']}` |" in datasheet for port in manifest["ports"])
    assert (f"edge n + {manifest['latency']}." in datasheet) == (target in CLOCKED_TARGETS)
    assert Path("build/README.md").read_text() == "mine"


def format_c_value(value, feature):
    if value is None:
        return "NAN"
    if "categories" in feature:
        return str(feature["categories"].index(value) if value in feature["categories"] else -1)
    return ("-INFINITY", "INFINITY")[value > 0] if math.isinf(value) else float(value).hex()


def run_c_program(build, body, compiler=("cc", *STRICT_C_FLAGS)):
    headers = '#include "model.h"\n#include <math.h>\n#include <stdio.h>\n'
    (build / "use.c").write_text(f"{headers}int main(void) {{\n{body}\nreturn 0;\n}}\n")
    run_tool(*compiler, "-o", "use", "use.c", cwd=build)
    return run_tool("./use", cwd=build).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_c_pack_matches_manifest(seed, tmp_path):
    random = Random(seed)
    model = make_random_model(random)
    build = tlc.compile(
        save_document(model, tmp_path / "model.json"), "c", tmp_path / "build", raw_inputs=seed % 2
    ).path
    manifest, rows = read_manifest(build), [make_random_row(random, model) for _ in range(80)]
    table = ",\n".join(
        "{" + ", ".join(format_c_value(row[f["name"]], f) for f in model["features"]) + "}" for row in rows
    )
    lines = run_c_program(
        build,
        f"""const double rows[][MODEL_FEATURES] = {{{table}}};
        for (int row = 0; row < {len(rows)}; row++) {{
          uint8_t x[MODEL_INPUT_BYTES];
          if (model_pack(rows[row], x)) return 1;
          for (int byte = MODEL_INPUT_BYTES; byte--;) printf("%02x", x[byte]);
          printf(" %s\\n", model_class_name(model_classify(x)));
        }}""",
    )
    assert [int(line.split()[0], 16) for line in lines] == [encode_raw_row(manifest, row) for row in rows]
    if manifest["fidelity"]["exact"]:
        exact = reference.read_json(tmp_path / "model.json")
        assert [line.split()[1] for line in lines] == [f"c{reference.classify_row(exact, row)}" for row in rows]


def encode_raw_row(manifest, row):
    raw = [field for field in manifest["inputs"] if "format" in field]
    word = reference.encode_row({"inputs": [field for field in manifest["inputs"] if field not in raw]}, row)
    for field in raw:
        value, min_word = row[field["name"]], -field["signed"] << field["bits"] - 1
        if value is None:
            word |= 1 << field["empty_bit"]
        else:
            number = min(max(math.floor(value / field["step"]), min_word), min_word + 2 ** field["bits"] - 1)
            word |= number % 2 ** field["bits"] << field["lsb"]
    return word


def test_c_pack_rejects_unencodable_value_in_c_and_cpp(tmp_path):
    features = [make_integer_feature("size", 0, 9), {"name": "kind", "categories": ["p", "q"]}]
    model = make_stump(features, {"size": 1, "kind": {"q": 3}}, -5)
    model["classes"], model["trees"][0]["nodes"][1]["class"] = ["no", label := 'é "1"??/\\'], label
    build = tlc.compile(save_document(model, tmp_path / "model.json"), "c", tmp_path / "build").path
    body = """const double rows[][2] = {{NAN, 0}, {1, 2}, {1, 0.5}, {1, NAN}, {3, 1}};
        uint8_t x[MODEL_INPUT_BYTES];
        for (int row = 0; row < 5; row++) printf("%d\\n", model_pack(rows[row], x));
        puts(model_class_name(model_classify(x)));
        model_put(x, MODEL_FEATURE_SIZE, 2, 0);
        puts(model_class_name(model_classify(x)));"""
    for compiler in (("cc", *STRICT_C_FLAGS), ("g++", "-Wall", "-Wextra", "-Werror")):
        assert run_c_program(build, body, compiler) == ["1", "2", "2", "2", "0", label, "no"]


@pytest.mark.parametrize("weight", [3**30, 3**60, 7**200])
def test_c_is_exact_where_a_sum_is_wider_than_64_bits(weight, tmp_path):
    features = [make_integer_feature("a", 0, 2**40), make_integer_feature("b", 0, 2**40)]
    a, b = 2**39 + 12345, 2**39 + 777
    model = make_stump(features, {"a": weight, "b": -weight - 1}, (weight + 1) * b - weight * a)
    build = tlc.compile(save_document(model, tmp_path / "model.json"), "c", tmp_path / "build").path
    rows = [{"a": a + shift + side, "b": b + shift} for shift in (-1, 0, 1) for side in (-1, 0, 1)]
    words = [reference.encode_row(read_manifest(build), row) for row in rows]
    assert RUNNERS["c"](build, words) == [reference.classify_row(model, row) for row in rows]


def make_half_zero_lut():
    """GHDL 2 has synthesised such a 64-bit constant as 0."""
    features = [make_integer_feature(name, 0, 1) for name in "abcdef"]
    units = [{"weights": {name: 1}, "bias": 0} for name in "abcdef"]
    table = {"inputs": list(range(6)), "cells": "6996a5c300000000", "votes": {"yes": 1}}
    return make_stump(features, {"a": 1}, 0) | {"trees": [], "units": units, "tables": [table]}


SYNTHESIS_MODELS = [
    make_half_zero_lut(),
    make_stump([{"name": "x", "encoding": "float64"}], {"x": 1}, -0.5),
    *(make_random_model(Random(seed)) for seed in range(8)),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(SYNTHESIS_MODELS)))
def test_vhdl_synthesis_matches_reference(seed, tmp_path):
    random, path = Random(seed), save_document(SYNTHESIS_MODELS[seed], tmp_path / "model.json")
    build = tlc.compile(path, "vhdl", tmp_path / "build", pipeline=2 * (seed % 2))
    manifest, quantised = read_manifest(build.path), reference.read_json(build.path / "tlc-quantised.json")
    converted = Path(shutil.copytree(build.path, tmp_path / "converted"))
    (converted / "model.v").write_text(convert_vhdl_to_verilog(build, build.path))
    (converted / "manifest.json").write_text(json.dumps(manifest | {"sources": ["model.v"]}))
    words = [random.getrandbits(build.input_layout.bits) for _ in range(100)]
    assert run_verilog(converted, words) == [reference.classify_word(quantised, manifest, word) for word in words]


@pytest.mark.slow
@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_synth_accepts_stream_in_each_hdl(cli, target):
    model = save_document(
        make_stump([make_integer_feature("a", 0, 63), make_integer_feature("b", 0, 63)], {"a": 3, "b": -5}, 7)
    )
    cli("compile", model, "--target", target, "--interface", "axis", "--bus-width", 8)
    result = json.loads(cli("synth", "build", "--family", "ice40", "--area-only", "--json").out)
    assert result["luts"] > 20
    assert result["flip_flops"] > 20


def test_c_build_rejects_hardware_tools(cli):
    cli("compile", save_document(make_staircase(3, 2)), "--target", "c")
    assert "not hardware" in cli("synth", "build", status=2).err
    assert "cc does" in cli("sim", "build", "--simulator", "ghdl", status=2).err
