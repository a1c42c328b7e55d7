"""`tlc prove` on correct builds, on builds with injected faults, and on unsupported Verilog."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import tlc
from tests.helpers import reference
from tests.helpers.builds import compile_verilog, edit_verilog, make_random_options, replace_module_body
from tests.helpers.hardware import run_testbench, run_words
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_random_model,
    make_staircase,
    make_stump,
    save_document,
)
from tests.helpers.mutations import make_mutant
from tests.helpers.networks import make_lut_network
from tlc.compiler.directory import open_build
from tlc.prove.proof import prove
from tlc.simulation.check import replay_trace
from tlc.simulation.trace import read_trace

pytestmark = pytest.mark.slow

TIMEOUT = 600  # never reached, so that machine load cannot change a result


def make_small_tree():
    nodes = [
        {"weights": {"a": 5, "b": -3, "c": 7}, "bias": -30, "true": 1, "false": 2},
        {"weights": {"a": -3, "b": 5, "c": 6}, "bias": -11, "true": 3, "false": 4},
        {"weights": {"b": 1}, "bias": -2, "true": 5, "false": 3},
        *({"class": label} for label in "pqr"),
    ]
    return make_document([make_integer_feature(name, 0, 7) for name in "abc"], nodes, list("pqr"))


def make_wide_stump():
    """No simulation pattern is close enough to its boundary to expose an off-by-one sum."""
    random = Random(0)
    weights = {f"x{index}": random.randrange(-3000, 3000) for index in range(12)}
    return make_stump([make_integer_feature(name, 0, 255) for name in weights], weights, -128 * sum(weights.values()))


def assert_proved(build):
    result = prove(build, TIMEOUT)
    assert (result.status, result.reason) == ("proved", "")


def assert_replays(build, result):
    assert result.status == "different", result.reason
    assert replay_trace(build, read_trace(build, Path(result.counterexample)), "icarus").mismatch


@pytest.mark.parametrize("seed", range(24))
def test_random_builds_prove(seed, tmp_path):
    random = Random(seed)
    model = make_random_model(random)
    options = make_random_options(random, model, "verilog") if seed % 2 else {"pipeline": random.choice([0, "auto"])}
    assert_proved(compile_verilog(model, tmp_path, **options))


@pytest.mark.parametrize(("classes", "weights", "fan_in"), [(3, [1] * 60, 6), (11, [1, 2, -4], 4), (2, [90, 33], 6)])
def test_deep_votes_prove(classes, weights, fan_in, tmp_path):
    assert_proved(compile_verilog(make_lut_network(Random(0), 8, [40, 30], classes, weights, fan_in), tmp_path))


@pytest.mark.parametrize(
    "ensemble",
    [GradientBoostingClassifier(n_estimators=8, max_depth=2), RandomForestClassifier(6, min_samples_leaf=3)],
    ids=["boosted", "forest"],
)
def test_imported_ensembles_prove(ensemble, tmp_path):
    fitted = ensemble.set_params(random_state=0).fit(*load_wine(return_X_y=True))
    assert_proved(compile_verilog(tlc.from_estimator(fitted), tmp_path, margin=True, scores=True))


@pytest.mark.parametrize(("offset", "step"), [(1e-14, 1), (-3 + 2**-45, 0.25), (0.1, 0.3), (-1e-300, 4)])
def test_raw_inputs_prove_with_float64_rounding(offset, step, tmp_path):
    feature = {"name": "x", "min": 0, "max": 1000, "offset": offset, "step": step, "bits": 9}
    model = make_stump([feature], {"x": 1}, -200)
    assert_proved(compile_verilog(model, tmp_path, input_format="s14f2", saturation_flag=True, pipeline=0))


def test_command_reports_proof_and_counterexample(cli):
    cli("compile", save_document(make_small_tree()), "-o", "build")
    assert "on all 2^9 input patterns" in cli("prove", "build").out
    edit_verilog(open_build("build"), "assign class_o = ", "assign class_o = ~")
    report = json.loads(cli("prove", "build", "--json", status=1).out)
    assert (report["proved"], report["status"], list(report["codes"])) == (False, "different", ["a", "b", "c"])
    assert "class_o is" in cli("sim", "build", report["counterexample"], status=1).err
    cli("compile", "model.json", "-o", "build")
    cli("sim", "build", report["counterexample"])
    cli("prove", "build")
    assert not Path(report["counterexample"]).exists()
    cli("compile", "model.json", "-o", "build", "--target", "amaranth")
    assert "--target verilog" in cli("prove", "build", status=2).err


@pytest.mark.parametrize("seed", range(36))
def test_mutant_is_equivalent_or_has_counterexample(seed, tmp_path):
    random = Random(seed)
    model = make_lut_network(random, 2, [8], 3, [1] * 8) if seed % 3 == 0 else make_small_tree()
    build = compile_verilog(model, tmp_path, pipeline=random.choice([0, 3]))
    source = build.path / "model.v"
    source.write_text(make_mutant(random, source.read_text())[1])
    result = prove(build, TIMEOUT)
    if result.status != "proved":
        assert_replays(build, result)
        return
    quantised, manifest = (reference.read_json(build.path / name) for name in ("tlc-quantised.json", "manifest.json"))
    words = range(2**build.input_layout.bits)
    assert run_words(build.path, words) == [reference.classify_word(quantised, manifest, word) for word in words]
    assert run_testbench(build.path).returncode == 0


@pytest.mark.parametrize("change", [1, -1])
def test_off_by_one_wide_comparison_has_counterexample(change, tmp_path):
    build = compile_verilog(make_wide_stump(), tmp_path, pipeline=0)
    edit_verilog(build, r"(wire unit0 = [^;]*?\d\d'd)(\d{4,})", lambda match: f"{match[1]}{int(match[2]) + change}")
    assert_replays(build, prove(build, TIMEOUT))


def test_overflow_on_one_pattern_has_counterexample(tmp_path):
    features = [make_integer_feature(name, 0, 2**20 - 1) for name in "abc"]
    build = compile_verilog(make_stump(features, dict.fromkeys("abc", 1), -1000), tmp_path, pipeline=0)
    body = "wire [21:0] sum = x_i[19:0] + x_i[39:20] + x_i[59:40] + 22'd{0}; assign class_o = sum > 22'd{0} + 22'd1000;"
    assert_proved(replace_module_body(build, body.format(2**20 + 2)))
    assert_replays(build, result := prove(replace_module_body(build, body.format(2**20 + 3)), TIMEOUT))
    assert set(result.codes.values()) == {2**20 - 1}


def test_wire_names_are_not_trusted(tmp_path):
    build = compile_verilog(make_small_tree(), tmp_path, pipeline=2)
    assert_proved(edit_verilog(build, r"unit([01])", lambda match: f"unit{1 - int(match[1])}", count=0))
    assert_proved(edit_verilog(build, r"\bunit", "other", count=0))
    # The named wire is correct, but the output does not use it.
    build = compile_verilog(
        make_stump([make_integer_feature("x", 0, 2**30 - 1)], {"x": 1}, -12345678), tmp_path, pipeline=0
    )
    replace_module_body(build, "wire unit0 = x_i > 12345678; assign class_o = unit0 | x_i == 777;")
    assert prove(build, TIMEOUT).codes == {"x": 777}


def test_deep_tree_proves_without_recursion(tmp_path):
    assert_proved(compile_verilog(make_staircase(1100, 5, balanced=False), tmp_path, pipeline=0))


PIPELINE_BODY = """
    reg first, second, first_valid, second_valid;
    always @(posedge clk_i) begin
      if (enable_i) first <= x_i > 2;
      if (enable_i) second <= first;
      if (rst_i) first_valid <= 0; else if (enable_i) first_valid <= valid_i;
      if (rst_i) second_valid <= 0; else if (enable_i) second_valid <= first_valid;
    end
    assign class_o = second;
    assign valid_o = second_valid;
"""


@pytest.fixture
def edit_pipeline(tmp_path):
    """A function that builds a hand-written two-stage pipeline with one text replacement."""
    build = compile_verilog(
        make_stump([make_integer_feature("x", 0, 7)], {"x": 1}, -2), tmp_path, pipeline=2, clock_enable=True
    )

    def replace_text(old, new):
        assert old in PIPELINE_BODY
        return replace_module_body(build, PIPELINE_BODY.replace(old, new))

    return replace_text


def test_hand_written_pipeline_proves(edit_pipeline):
    assert_proved(edit_pipeline("second <= first;", "second <= first & first_valid;"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if (rst_i) first_valid <= 0; else ", ""),
        ("if (rst_i) second_valid", "if (rst_i && enable_i) second_valid"),
        ("if (enable_i) second <=", "second <="),
        ("else if (enable_i) first_valid", "else first_valid"),
        ("valid_o = second_valid", "valid_o = first_valid"),
        ("valid_o = second_valid", "valid_o = second_valid & ~rst_i"),
        ("class_o = second", "class_o = first"),
        ("assign class_o = second", "reg third; always @(posedge clk_i) third <= second; assign class_o = third"),
        ("second <= first;", "second <= first | second & second_valid;"),
        ("class_o = second", "class_o = x_i == 5 ? x_i[7] : second"),
    ],
)
def test_timing_fault_has_counterexample(edit_pipeline, old, new):
    build = edit_pipeline(old, new)
    assert_replays(build, prove(build, TIMEOUT))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("posedge clk_i", "negedge clk_i", "rising edge"),
        ("posedge clk_i", "posedge valid_i", "rising edge"),
        ("reg first,", "reg first = 0,", "initial value"),
        ("class_o = second", "class_o = second & ~clk_i", "reads the clock"),
        (
            "assign class_o = second",
            "reg held; always @* if (enable_i) held = second; assign class_o = held",
            "always block",
        ),
        ("assign class_o = second", "wire a, b = a | second; assign a = b, class_o = a", "loop"),
        ("assign class_o = second", "wire one = 1; assign one = 0, class_o = second & one", "drivers"),
        ("assign class_o = second", "wire open; assign class_o = second | open", "no driver"),
        ("assign class_o = second", "wire z = first ^ 1'bz; assign class_o = second ^ z ^ z", "x or z"),
        ("x_i > 2", "x_i * x_i > 4", r"\$mul"),
    ],
)
def test_unsupported_construct_is_undecided(edit_pipeline, cli, old, new, reason):
    assert re.search(f"undecided.*{reason}", cli("prove", edit_pipeline(old, new).path, status=1).err)


def route_class_through(code):
    """A replacement in PIPELINE_BODY: `code` drives `result` from `second`."""
    return "assign class_o = second;", f"{code}\nassign class_o = result;"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (*route_class_through("reg result; always @(first) result = second;"), "always block"),
        (*route_class_through("reg result, t; always @* begin result = t; t = second; end"), "always block"),
        (
            "if (enable_i) first <= x_i > 2;",
            "end always @(posedge clk_i) begin if (enable_i) first = x_i > 2;",
            "blocking",
        ),
        ("if (enable_i) second <= first;", "if (enable_i) begin second = first; end", "blocking"),
        (*route_class_through("function f(input a); f = second; endfunction wire result = f(0);"), "function"),
        (*route_class_through("wire #5 result = second;"), "delay"),
        (*route_class_through("wire result =\n`ifndef SYNTHESIS\n~\n`endif\nsecond;"), "directive"),
        (
            *route_class_through("wire result = /* synopsys translate_off */ ~ /* synopsys translate_on */ second;"),
            "pragma",
        ),
        (*route_class_through("wire result = second; initial $finish;"), "'initial'"),
        (*route_class_through("wire result = second; assign dut.result = 0;"), "hierarchical"),
        (*route_class_through("wire result = second & 4294967296 > 0;"), "literal"),
        (*route_class_through("wire result = second & 'h100000000 > 0;"), "literal"),
        (*route_class_through("wire result = second | 1'bx & 1'b0;"), "x or z"),
        (*route_class_through("(* anyconst *) wire result = second;"), "attribute"),
        (*route_class_through("wand result = second;"), "'wand'"),
        (*route_class_through("wire delayed = clk_i, result = second;"), "reads the clock"),
    ],
)
def test_verilog_that_may_simulate_differently_is_undecided(edit_pipeline, old, new, reason):
    result = prove(edit_pipeline(old, new), TIMEOUT)
    assert result.status == "undecided"
    assert re.match(rf"model\.v:\d+ has [^:]*{reason}", result.reason)


@pytest.mark.parametrize("version", [1, 2])
def test_verilog_swapped_with_its_quantised_model_is_undecided(version, tmp_path):
    builds = []
    for bias in (-2, -5):
        (directory := tmp_path / str(-bias)).mkdir()
        builds.append(
            compile_verilog(make_stump([make_integer_feature("x", 0, 7)], {"x": 1}, bias), directory, pipeline=0).path
        )
    if version == 1:
        manifest = reference.read_json(builds[0] / "manifest.json")
        del manifest["sha256"], manifest["timing"]
        (builds[0] / "manifest.json").write_text(json.dumps(manifest | {"version": 1}, default=float))
    assert_proved(open_build(builds[0]))
    for name in ("model.v", "tlc-quantised.json"):
        shutil.copyfile(builds[1] / name, builds[0] / name)
    result = prove(open_build(builds[0]), TIMEOUT)
    assert result.status == "undecided"
    assert ("model_sha256" if version == 1 else "tlc-quantised.json") in result.reason


def test_source_model_hash_ignores_crlf_and_detects_edits(tmp_path):
    build = compile_verilog(make_small_tree(), tmp_path)
    for path in build.path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_proved(open_build(build.path))
    assert "tlc-source.json" in prove(edit_verilog(build, "-30", "-31", "tlc-source.json"), TIMEOUT).reason


def test_manifest_latency_and_ports_are_checked(tmp_path):
    build = edit_verilog(
        compile_verilog(make_small_tree(), tmp_path, pipeline=3), '"latency": 3', '"latency": 2', "manifest.json"
    )
    assert_replays(build, prove(build, TIMEOUT))
    assert "port x_i" in prove(edit_verilog(build, r"\[8:0\] x_i", "[9:0] x_i"), TIMEOUT).reason


def test_timeout_is_undecided(tmp_path):
    """The sum is correct, but its comparison is split in a way that only SAT could follow."""
    build = compile_verilog(make_wide_stump(), tmp_path, pipeline=0)
    edit_verilog(build, r"wire unit0 = ([^;]*) >= ([^;]*);", r"wire unit0 = \1 > \2 | \1 == \2;")
    result = prove(build, 0)
    assert (result.status, result.counterexample) == ("undecided", None)
    assert "`max_seconds`" in result.reason


@pytest.mark.parametrize(
    ("old", "new", "description"),
    [
        (" & ~m_axis_tready", "", "stalled result"),
        (r"held_q \| core_valid", "core_valid", "m_axis_tvalid is high"),
        (r"if \(core_enable\) skid_q", "skid_q", "is stable"),
        ("~held_q & ~rst_i", "~held_q", "low in reset"),
        (r"core_valid\) & ~rst_i", "core_valid)", "low in reset"),
        (r"enable_i\(core_enable\)", "enable_i(1'b1)", "core advances"),
        (r" \| s_axis_tlast", "", "track the accepted beats"),
        (r" \| user_q", "", "track the accepted beats"),
        (r"row_data\[8:0\]", "row_data[9:1]", "its beats"),
        ("s_axis_tvalid & beat_is_final", "s_axis_tvalid", "row enters"),
        (r"clk_i\(clk_i\)", "clk_i(~clk_i)", "clock"),
    ],
)
def test_wrapper_violating_a_property_is_undecided(old, new, description, tmp_path):
    build = compile_verilog(make_small_tree(), tmp_path, pipeline=2, interface="axis", bus_width=8)
    result = prove(edit_verilog(build, old, new), TIMEOUT)
    assert result.status == "undecided"
    assert description in result.reason


def test_prover_does_not_import_the_lowering():
    script = "import sys, tlc.prove.proof, tlc.prove.milp_search; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[2] for name in loaded if name.startswith("tlc.hardware.")} <= {"ports", "interfaces"}
