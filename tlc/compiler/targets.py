"""The files and the testbench command of each target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    source: str  # the design's file; `{top}` is the module's name
    is_hardware: bool  # whether it may have a clock
    testbench: str | None = None  # the testbench's file extension
    command: str = ""  # runs the testbench
    file_type: str | None = None  # FuseSoC's name for the language
    simulator: str | None = None  # FuseSoC's name for the tool


TARGETS = {
    "verilog": Target(
        "{top}.v",
        is_hardware=True,
        testbench="v",
        command="iverilog -o {top}_tb.vvp {top}_tb.v {sources} && vvp {top}_tb.vvp",
        file_type="verilogSource-2005",
        simulator="icarus",
    ),
    "amaranth": Target("{top}.py", is_hardware=True, testbench="py", command="python {top}_tb.py"),
    "netlist": Target("netlist.json", is_hardware=False),
    "vhdl": Target(
        "{top}.vhd",
        is_hardware=True,
        testbench="vhd",
        command="ghdl -a --std=08 {sources} {top}_tb.vhd && ghdl --elab-run --std=08 {top}_tb",
        file_type="vhdlSource-2008",
        simulator="ghdl",
    ),
    "c": Target(
        "{top}.h",
        is_hardware=False,
        testbench="c",
        command="cc -std=c99 -o {top}_tb {top}_tb.c && ./{top}_tb",
        file_type="cSource",
    ),
}
