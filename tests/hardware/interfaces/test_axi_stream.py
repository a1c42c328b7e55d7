"""The AXI4-Stream wrapper, against cocotbext-axi's source and sink."""

import operator
from functools import reduce
from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import CLOCKED_TARGETS, read_manifest, run_testbench
from tests.helpers.interfaces import compile_wrapper, compute_class, replace_in_file, run_cocotb

pytestmark = pytest.mark.slow


def compile_stream(directory, target="verilog", **options):
    return compile_wrapper(directory, "axis", target, user_bits=5, **options)


def generate_packets(row_count, build):
    """Returns packets of 1 to 40 rows, and the expected output packets. cocotbext-axi takes one TUSER per byte."""
    random, stream, packets, expected = Random(0), read_manifest(build)["stream"], [], []
    beat_bytes = stream["bus_width"] // 8
    while row_count:
        row_count -= (size := min(row_count, random.randint(1, 40)))
        rows = [list(random.randbytes(beat_bytes * stream["beats"])) for _ in range(size)]
        users = [[1 << random.randrange(stream["user_bits"]) for _ in range(stream["beats"])] for _ in range(size)]
        byte_users = [user for row in users for user in row for _ in range(beat_bytes)]
        packets.append({"data": [byte for row in rows for byte in row], "user": byte_users})
        expected.append({"data": list(map(compute_class, rows)), "user": [reduce(operator.or_, row) for row in users]})
    return packets, expected


def exchange_packets(build, packets, expected, **job):
    """Asserts that the output is `expected`, and returns the cycle count."""
    result = run_cocotb(build, "exchange_stream_packets", packets=packets, expected_count=len(expected), **job)
    assert result["packets"] == expected
    return result["cycle_count"]


@pytest.mark.parametrize(
    ("target", "bus_width", "active_low_reset", "row_count"),
    [("verilog", None, False, 20_000), ("verilog", 8, True, 1500), ("vhdl", 16, False, 1500)],
)
def test_stream_keeps_rows_in_order_under_random_stalls(target, bus_width, active_low_reset, row_count, tmp_path):
    build = compile_stream(tmp_path, target, bus_width=bus_width, active_low_reset=active_low_reset)
    exchange_packets(build, *generate_packets(row_count, build), stalls=True, active_low_reset=active_low_reset)


@pytest.mark.parametrize(("bus_width", "beats"), [(64, 1), (16, 2)])
def test_stream_accepts_a_beat_per_cycle_without_stalls(bus_width, beats, tmp_path):
    build = compile_stream(tmp_path, bus_width=bus_width)
    cycle_count = exchange_packets(build, *generate_packets(500, build), stalls=False)
    assert cycle_count == 1 + 500 * beats + 3  # the source starts one cycle late


def test_short_row_is_dropped_without_shifting_later_rows(tmp_path):
    build = compile_stream(tmp_path, bus_width=8)
    packets, expected = generate_packets(100, build)
    short = [{"data": [255] * beats, "user": [31] * beats} for beats in (1, 2)]
    exchange_packets(build, [short[0], packets[0], short[1], *packets[1:]], expected, stalls=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("held_q ? skid_q : core_beat", "core_beat"),
        ("~held_q & ~rst_i", "~held_q"),
        ("core_valid) & ~rst_i", "core_valid)"),
        (".enable_i(core_enable)", ".enable_i(1'b1)"),
        ("held_q <= m_axis_tvalid", "held_q <= started_q & (held_q | core_valid)"),
        ("if (rst_i) beat_q", "if (!started_q) beat_q"),
        ("beat_is_final | s_axis_tlast", "beat_is_final"),
        ("s_axis_tuser | user_q", "s_axis_tuser"),
        ("s_axis_tvalid & s_axis_tready", "s_axis_tvalid"),
        ("row_user, s_axis_tlast}", "row_user, 1'b0}"),
        ("short_row_o = short_q", "short_row_o = 1'b0"),
    ],
)
def test_mutated_wrapper_fails_testbench_and_sim(cli, old, new):
    source = compile_stream(Path(), bus_width=8) / "model.v"
    replace_in_file(source, old, new)
    # With started_q, a mutant obeys only the first reset.
    replace_in_file(source, "reg held_q;", "reg held_q, started_q = 0;\n  always @(posedge clk_i) started_q <= 1;")
    assert "FAIL" in run_testbench(Path("build")).stdout
    assert "mismatch at cycle" in cli("sim", "build", status=1).err


@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_handshake_is_low_in_reset(target, tmp_path):
    build = compile_stream(tmp_path, target)
    ports = sorted(read_manifest(build)["ports"][1:], key=lambda port: port["direction"])
    lines = (build / "model_vectors.hex").read_text().splitlines()
    cycles = [{port["name"]: int(value, 16) for port, value in zip(ports, line.split(), strict=True)} for line in lines]
    reset_cycles = [cycle for cycle in cycles if cycle["rst_i"]]
    assert any(cycle["s_axis_tvalid"] for cycle in reset_cycles)
    assert not any(cycle["s_axis_tready"] or cycle["m_axis_tvalid"] for cycle in reset_cycles)
    assert "PASS" in run_testbench(build).stdout
