"""What all wrappers share: every language, every command, the manifest and the vendor attributes."""

import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from msgspec import structs

import tlc
from tests.helpers.hardware import CLOCKED_TARGETS, assert_lint_passes, read_manifest, run_testbench, run_tool
from tests.helpers.interfaces import compile_wrapper, compute_class, make_three_byte_model, replace_in_file
from tests.helpers.models import save_document
from tlc.hardware.interfaces.emitters import emit_wrapper
from tlc.hardware.interfaces.signals import pack_values
from tlc.hardware.ports import Port
from tlc.simulation import testbench
from tlc.simulation.vector_file import format_vectors

OPTIONS = {
    "axis": {"bus_width": 8, "active_low_reset": True},
    "axi-lite": {"active_low_reset": True},
    "uart": {"clock_mhz": 9},
}
parametrize_interfaces = pytest.mark.parametrize("interface", OPTIONS)


@pytest.fixture(autouse=True)
def limit_transaction_steps(monkeypatch):
    monkeypatch.setattr(testbench, "MAX_TRANSACTION_STEPS", 400)


def compile_interface(interface, target="verilog", **options):
    return compile_wrapper(Path(), interface, target, **OPTIONS[interface] | options)


@pytest.mark.slow
@pytest.mark.parametrize("target", CLOCKED_TARGETS)
@parametrize_interfaces
def test_wrapper_passes_sim_and_testbench(cli, interface, target):
    build = compile_interface(interface, target)
    rows = [Random(seed).randbytes(3) for seed in range(50)]
    Path("rows.csv").write_text("a,b,c,class\n" + "".join("{},{},{},{}\n".format(*r, compute_class(r)) for r in rows))
    result = json.loads(cli("sim", "build", "rows.csv", "--json").out)
    assert (result["accuracy"], result["data_rows"], result["latency"]) == (1, 50, 3)
    assert bool(result["wrapper_rows"]) == (interface != "axis")
    assert "PASS" in run_testbench(build).stdout
    if target == "verilog":
        assert_lint_passes(build)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["vhdl", "amaranth"])
def test_register_wrapper_passes_sim_after_synthesis(cli, target):
    compile_interface("axi-lite", target)
    assert "also through the" in cli("sim", "build", "--post-synth", "--family", "ice40").out


@pytest.mark.slow
def test_uart_wrapper_synthesises_from_vhdl(cli):
    compile_interface("uart", "vhdl")
    assert 150 < json.loads(cli("synth", "build", "--family", "ice40", "--area-only", "--json").out)["flip_flops"] < 250


@pytest.mark.slow
@pytest.mark.parametrize(("interface", "title"), [("axis", None), ("axi-lite", "AXI4-Lite"), ("uart", "UART")])
def test_proof_covers_core_and_names_unproved_wrapper(cli, interface, title):
    build = compile_interface(interface)
    assert re.findall(r"Not proved: the (\S+) wrapper in model.v", cli("prove", "build").out) == [title] * bool(title)
    replace_in_file(build / "model_core.v", " >= ", " < ")
    result = json.loads(cli("prove", "build", "--json", status=1).out)
    assert "mismatch" in cli("sim", "build", result["counterexample"], status=1).err


@pytest.mark.slow
@pytest.mark.parametrize(("interface", "text"), [("axi-lite", "<code>0x040</code>"), ("uart", "Payload bits")])
def test_report_describes_protocol(cli, interface, text):
    compile_interface(interface)
    cli("report", "build", "-o", "report.html", "--no-area")
    assert text in Path("report.html").read_text()


@pytest.mark.slow
@parametrize_interfaces
def test_extra_core_ports_are_carried_generically(cli, interface):
    """The core is replaced by one with a wide parameter input and a wide output."""
    build = tlc.load_build(compile_interface(interface, pipeline=1))
    core, wrapper = build.manifest.remove_wrapper(), build.manifest.wrapper
    ports = [*core.ports, Port("offset_i", "input", 40, default=0x12_3456_789A), Port("total_o", "output", 40)]
    options = {name: OPTIONS[interface].get(name) for name in wrapper.option_names}
    manifest = structs.replace(core, ports=ports).add_wrapper("model", type(wrapper), options)
    declarations = ", ".join(
        f"{p.direction} {'reg ' * (p.direction == 'output')}[{p.bits - 1}:0] {p.name}" for p in ports
    )
    (build.path / "model_core.v").write_text(f"""
        module model_core({declarations});
          always @(posedge clk_i) begin
            if ({"enable_i" if interface == "axis" else 1})
              {{valid_o, class_o, total_o}} <= {{valid_i, x_i[2:0], x_i + offset_i}};
            if (rst_i) valid_o <= 0;
          end
        endmodule
    """)
    rows, offsets = np.random.default_rng(0).integers([[1 << 24], [1 << 39]], size=(2, 6))
    inputs = {"x_i": pack_values(rows), "offset_i": pack_values(offsets)}
    outputs = {"class_o": pack_values(rows % 8), "total_o": pack_values(rows + offsets)}
    stimulus = manifest.interface.build_stimulus(inputs, outputs)
    (build.path / "model.v").write_text(emit_wrapper(manifest.wrapper.build_module("model"), "verilog", [], 1))
    (build.path / "model_tb.v").write_text(testbench.render_testbench(manifest, len(stimulus)))
    (build.path / "model_vectors.hex").write_bytes(format_vectors(manifest.interface, stimulus))
    assert "PASS" in run_testbench(build.path).stdout


@pytest.mark.parametrize("target", ["verilog", "vhdl"])
@pytest.mark.parametrize(
    ("interface", "bus_type", "buses", "active_low_reset"),
    [("axis", "axis", "s_axis:m_axis", False), ("axi-lite", "aximm", "s_axi", True)],
)
def test_axi_ports_have_vivado_attributes(interface, bus_type, buses, active_low_reset, target, tmp_path):
    build = compile_wrapper(tmp_path, interface, target, active_low_reset=active_low_reset)
    manifest = read_manifest(build)
    source = (build / ("model_vivado.v" if target == "vhdl" else "model.v")).read_text()
    reset, polarity = ("aresetn", "LOW") if active_low_reset else ("rst_i", "HIGH")
    expected = ["xilinx.com:signal:clock:1.0 clk_i CLK", f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET {reset}"]
    expected += [f"xilinx.com:signal:reset:1.0 {reset} RST", f"POLARITY ACTIVE_{polarity}"]
    for bus, _, signal in (port["name"].rpartition("_") for port in manifest["ports"][2:]):
        expected.append(f"xilinx.com:interface:{bus_type}:1.0 {bus} {signal.upper()}")
    assert [value for value in expected if f'"{value}"' not in source] == []


@pytest.mark.slow
def test_vivado_top_connects_every_port(tmp_path):
    """No free simulator mixes languages, so the Verilog wrapper stands in for the VHDL one."""
    top = (compile_wrapper(tmp_path, "axis", "vhdl", bus_width=8) / "model_vivado.v").read_text()
    build = compile_wrapper(tmp_path, "axis", bus_width=8)
    (build / "model_vivado.v").write_text(top)
    assert "%Warning" not in run_tool("verilator", "--lint-only", "-Wall", "model_vivado.v", cwd=build)


@pytest.mark.slow
@pytest.mark.parametrize(("interface", "name"), [("uart", "rx_idle"), ("axis", "reset"), ("axi-lite", "busy_q")])
def test_module_may_have_the_name_of_a_wrapper_net(cli, interface, name):
    assert_lint_passes(compile_interface(interface, name=name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--baud 9600", "--baud needs --interface uart"),
        ("--interface uart --active-low-reset", "needs --interface axis or --interface axi-lite"),
        ("--interface axi-lite --bus-width 32", "--bus-width needs --interface axis"),
        ("--interface uart --pipeline 0", "needs registers"),
        ("--interface axi-lite --clock-enable", "leave out --clock-enable"),
        ("--interface uart --name rx_i", "rx_i"),
        ("--interface axi-lite --name s_axi_wdata", "s_axi_wdata"),
    ],
)
def test_inapplicable_option_is_refused(cli, options, message):
    assert message in cli("compile", save_document(make_three_byte_model()), *options.split(), status=2).err


@pytest.mark.parametrize(
    ("interface", "old", "new"),
    [
        ("axis", '"beats": 3', '"beats": 2'),
        ("axi-lite", '"offset": 64', '"offset": 128'),
        ("uart", '"request_length": 10', '"request_length": 9'),
    ],
)
def test_inconsistent_manifest_entry_is_refused(cli, interface, old, new):
    replace_in_file(compile_interface(interface) / "manifest.json", old, new)
    assert "compile again" in cli("sim", "build", status=2).err


def test_build_id_depends_on_input_layout(tmp_path):
    builds = (compile_wrapper(tmp_path, "uart", input_format=word) for word in ("u8", "u9", "u8"))
    first, second, third = (read_manifest(build) for build in builds)
    assert first["model_sha256"] == second["model_sha256"]
    assert first["build_id"] == third["build_id"] != second["build_id"]
