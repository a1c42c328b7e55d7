"""The AXI4-Lite wrapper, against cocotbext-axi's master with random stalls on all five channels."""

from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import STRICT_C_FLAGS, read_manifest, run_testbench, run_tool
from tests.helpers.interfaces import compile_wrapper, compute_class, replace_in_file, run_cocotb

pytestmark = pytest.mark.slow

OKAY, SLVERR = 0, 2


def read_offsets(build):
    return {register["name"]: register["offset"] for register in read_manifest(build)["axi_lite"]["registers"]}


@pytest.mark.parametrize(("target", "latency", "active_low_reset"), [("verilog", 1, True), ("vhdl", 20, False)])
def test_results_match_rows_under_random_stalls(target, latency, active_low_reset, tmp_path):
    build = compile_wrapper(tmp_path, "axi-lite", target, pipeline=latency, active_low_reset=active_low_reset)
    offsets, manifest, random = read_offsets(build), read_manifest(build), Random(0)
    groups, expected = [], []
    for _ in range(150):
        row = list(random.randbytes(3))
        writes = [[offsets["x_i"] + index, [row[index]]] for index in random.sample(range(3), 3)]  # one strobe each
        groups.append([*writes, [offsets["control"], [1]], [offsets["build_id"], 4]])
        expected.append([*[[OKAY, None]] * 4, [OKAY, int(manifest["build_id"], 16)]])
        groups.append([[offsets["class_o"], 4], [offsets["status"], 4]])
        expected.append([[OKAY, compute_class(row)], [OKAY, 1]])
    assert run_cocotb(build, "access_registers", groups=groups, active_low_reset=active_low_reset) == expected


def test_register_map_behaves_as_documented(tmp_path):
    build = compile_wrapper(tmp_path, "axi-lite", pipeline=20)
    offsets, start = read_offsets(build), [0, [1]]
    read_status, read_class = [offsets["status"], 4], [offsets["class_o"], 4]
    accesses = [
        ([offsets["model_sha256"], 32], [OKAY, int(read_manifest(build)["model_sha256"], 16)]),
        (read_status, [OKAY, 0]),
        ([offsets["x_i"], [255, 0, 255]], [OKAY, None]),
        ([offsets["control"], [0]], [OKAY, None]),
        (read_status, [OKAY, 0]),
        (start, [OKAY, None]),
        ([offsets["x_i"], [0, 255, 0]], [OKAY, None]),  # waits for the core, then invalidates the result
        (read_status, [OKAY, 0]),
        (read_class, [OKAY, 5]),
        (start, [OKAY, None]),
        ([offsets["class_o"], [7]], [SLVERR, None]),
        ([0x800 + offsets["x_i"], [255] * 4], [SLVERR, None]),
        (read_status, [OKAY, 1]),
        (read_class, [OKAY, 2]),
        ([0xFFC, 4], [OKAY, 0]),
    ]
    responses = run_cocotb(build, "access_registers", groups=[[access] for access, _ in accesses])
    assert responses == [[response] for _, response in accesses]


def test_c_header_matches_manifest(tmp_path):
    build = compile_wrapper(tmp_path, "axi-lite")
    offsets, build_id = read_offsets(build), read_manifest(build)["build_id"]
    (build / "main.c").write_text(f"""
        #include <stdio.h>
        #include "model_registers.h"
        int main(void) {{
          uint32_t registers[32] = {{0}};
          const uint8_t row[] = {{1, 2, 3}};
          printf("%d ", model_check_build(registers));
          registers[{offsets["build_id"] // 4}] = 0x{build_id}u;
          printf("%d %d ", model_check_build(registers), model_run_row(registers, row));
          registers[{offsets["status"] // 4}] = 1;
          printf("%d %u ", model_run_row(registers, row), MODEL_CLASS_O_OFFSET);
          printf("%x %x", (unsigned)registers[{offsets["x_i"] // 4}], (unsigned)registers[{offsets["control"] // 4}]);
          return 0;
        }}
    """)
    run_tool("cc", *STRICT_C_FLAGS, "-o", "main", "main.c", cwd=build)
    assert run_tool("./main", cwd=build) == f"0 1 0 1 {offsets['class_o']} 30201 1"


@pytest.mark.parametrize(
    ("old", "new"),
    [(" & s_axi_wstrb[1]", ""), ("~rvalid_q & ~busy_q", "~rvalid_q"), ("if (s_axi_bready) bvalid_q", "bvalid_q")],
)
def test_mutated_wrapper_fails_testbench_and_sim(cli, old, new):
    replace_in_file(compile_wrapper(Path(), "axi-lite") / "model.v", old, new)
    assert "FAIL" in run_testbench(Path("build")).stdout
    assert "mismatch at cycle" in cli("sim", "build", status=1).err
