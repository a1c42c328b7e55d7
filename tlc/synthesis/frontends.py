"""Yosys front ends for each hardware target."""

import re
from pathlib import Path

from tlc.compiler.directory import BuildDirectory
from tlc.support.errors import InputError
from tlc.support.external_tools import run_tool


def prepare_read_command(build: BuildDirectory, work_directory: Path) -> str:
    """Return the Yosys command that reads the design, converting its sources in `work_directory` if needed."""
    readers = {"verilog": _read_verilog, "vhdl": _read_vhdl, "amaranth": _read_amaranth}
    if build.manifest.target not in readers:
        raise InputError(f'a {build.manifest.target} build is not hardware; compile with `target="verilog"`')
    return readers[build.manifest.target](build, work_directory)


def _read_verilog(build: BuildDirectory, work_directory: Path) -> str:
    return f"read_verilog -sv {' '.join(build.manifest.sources)}"


def _read_vhdl(build: BuildDirectory, work_directory: Path) -> str:
    (work_directory / "design.v").write_text(convert_vhdl_to_verilog(build, work_directory))
    return "read_verilog design.v"


def convert_vhdl_to_verilog(build: BuildDirectory, work_directory: Path) -> str:
    """Run GHDL's synthesis. GHDL 2 drops attributes and prints wide constants as strings; both are corrected."""
    options = ["--synth", "--std=08", "--out=verilog", "-Wno-hide", *build.manifest.sources, "-e", build.manifest.top]
    text = run_tool("ghdl", options, work_directory, build.get_log_path("ghdl.log"))
    modules = text[f"\n{text}".find("\nmodule ") :]  # skip GHDL's diagnostics
    sources = "".join((work_directory / name).read_text(errors="replace") for name in build.manifest.sources)
    keep_signals = set(re.findall(r"^ *attribute keep of (\w+)", sources, re.MULTILINE))
    modules = re.sub(
        r"wire (?:\S+ )?(\w+);", lambda match: "(* keep *) " * (match[1] in keep_signals) + match[0], modules
    )
    modules = re.sub(r"^(?=module \w+_boundary\s+\(input\s+d_i,)", "(* keep_hierarchy *) ", modules, flags=re.MULTILINE)
    return re.sub(r'"([01]+)"', lambda match: f"{len(match[1])}'b{match[1]}", modules)


def _read_amaranth(build: BuildDirectory, work_directory: Path) -> str:
    from amaranth.back import rtlil

    from tlc.compiler.amaranth_component import load_component

    module, signals = load_component(build, work_directory)
    ports = [(name, signal, None) for name, signal in signals.items()]
    (work_directory / "design.il").write_text(
        rtlil.convert(module, name=build.manifest.top, ports=ports, emit_src=False)
    )
    return "read_rtlil design.il"
