"""The synthesis flow: Yosys measures the area, and nextpnr the clock rate."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import msgspec

from tlc.compiler.directory import BuildDirectory
from tlc.compiler.options import check_clock
from tlc.support.errors import InputError, ToolError
from tlc.support.external_tools import run_tool, run_yosys
from tlc.support.files import write_files
from tlc.support.fpga import DEFAULT_FAMILY, FAMILIES, PIN_CONSTRAINTS_FILE, PLACEABLE_FAMILIES, Device, Family
from tlc.support.rendering import render_template
from tlc.synthesis.frontends import prepare_read_command

AREA_REPORT = "area.json"
AREA_NETLIST = "area-netlist.json"
TIMING_NETLIST = "timing-netlist.json"
MIN_TARGET_MHZ = 250  # above what most builds reach, so that the placer keeps optimising
OVERUTILISATION_ERROR = re.compile(r"no BELs remaining|Unable to (place|find)|Failed to expand region", re.IGNORECASE)


@dataclass(frozen=True)
class Area:
    luts: int  # LUT sites, including those that carry cells and LUT RAM occupy; on ice40, packed logic cells
    lut_cells: int
    carry_cells: int
    flip_flops: int


@dataclass(frozen=True)
class SynthesisResult(Area):
    """The attributes are the keys of `tlc synth --json`. A value that was not measured is None."""

    family: str
    latency: int
    clock_mhz: float | None
    clock_given: bool  # whether the user specified clock_mhz, for compilation or for synthesis
    device: str | None = None
    device_luts: int | None = None
    utilisation: float | None = None  # a fraction of device_luts
    fits: bool | None = None
    fmax_mhz: float | None = None
    slack_ns: float | None = None  # the period of clock_mhz minus that of fmax_mhz

    @property
    def passed(self) -> bool:
        """False if the user specified a clock, and the design has negative slack or does not fit."""
        return not self.clock_given or (self.fits is not False and (self.slack_ns or 0) >= 0)


def synthesise_build(
    build: BuildDirectory,
    family_name: str = DEFAULT_FAMILY,
    device_name: str | None = None,
    place_and_route: bool = True,
    seed: int = 1,
    clock_mhz: float | None = None,
) -> SynthesisResult:
    """Synthesise `build`, then place and route it with `seed` if the family has a placer.

    `clock_mhz` overrides the build's clock. Raises `InputError` for an invalid option and `ToolError` if a tool fails.
    """
    if family_name not in FAMILIES:
        raise InputError(f"`family` must be one of {', '.join(FAMILIES)}, got {family_name!r}")
    family, manifest = get_build_family(build, family_name), build.manifest
    device_name = family.resolve_device(device_name)
    place_and_route = place_and_route and device_name is not None
    check_clock(clock_mhz)
    if clock_mhz and not place_and_route:
        raise InputError(f"`clock_mhz` needs place and route: use `family` {PLACEABLE_FAMILIES}, without `area_only`")
    if place_and_route:
        require_placer(family, ", or use `area_only`")
    clock_given = clock_mhz is not None
    if not clock_given and manifest.timing:
        clock_mhz, clock_given = manifest.timing.clock_mhz, manifest.timing.clock_given
    with build.open_work_directory() as work_directory:
        script = [prepare_read_command(build, work_directory), *make_area_commands(family, manifest.top)]
        if place_and_route:
            script += _prepare_timing_harness(build, family, work_directory)
        run_yosys(script, work_directory, build.get_log_path(f"yosys-{family_name}.log"))
        statistics = read_report(work_directory / AREA_REPORT)["design"]
        area = measure_area(build, family, statistics, manifest.top, work_directory)
        result = SynthesisResult(
            **asdict(area), family=family_name, latency=manifest.latency, clock_mhz=clock_mhz, clock_given=clock_given
        )
        if device_name is None:
            return result
        device = family.devices[device_name]
        result = replace(
            result, device=device_name, device_luts=device.lut_count, utilisation=area.luts / device.lut_count
        )
        return _measure_timing(build, result, device, seed, work_directory) if place_and_route else result


def get_build_family(build: BuildDirectory, family_name: str) -> Family:
    """Only a reloadable build may use LUT RAM."""
    return FAMILIES[family_name].allow_lut_ram() if build.manifest.configuration else FAMILIES[family_name]


def make_post_synthesis_build(build: BuildDirectory, family_name: str) -> BuildDirectory:
    """Return `build` with Yosys's mapped netlist as its source. Cell models are inlined, so any simulator runs it."""
    if build.manifest.configuration:
        raise InputError("`post_synth` does not support a build with `reloadable`")
    designs = {design.manifest.top: design for design in (build, build.select_streaming_top())}  # both are simulated
    verilog = "".join(_map_to_verilog(design, family_name) for design in designs.values())
    netlist_path = build.get_log_path(f"mapped-{family_name}.v")
    write_files({netlist_path: verilog})
    sources = [netlist_path.relative_to(build.path).as_posix()]
    manifest = msgspec.structs.replace(
        build.manifest, target="verilog", sources=sources, cells=verilog.count("assign ")
    )
    return BuildDirectory(build.path, manifest)


def _map_to_verilog(build: BuildDirectory, family_name: str) -> str:
    family, top = FAMILIES[family_name], build.manifest.top
    with build.open_work_directory() as work_directory:
        script = [
            prepare_read_command(build, work_directory),
            *make_synthesis_commands(family, top),
            "opt_clean -purge",
        ]
        script += ["design -stash mapped", f"design -copy-from mapped {top}"]
        script += [f"read_verilog -defer {family.cell_models}", f"hierarchy -check -top {top}", "proc", "flatten -wb"]
        script += [f"hierarchy -top {top}", "opt_expr", "opt_clean -purge", "write_verilog -noattr tlc-mapped.v"]
        run_yosys(script, work_directory, build.get_log_path(f"yosys-{family_name}.log"))
        return (work_directory / "tlc-mapped.v").read_text()


def read_report(path: Path) -> dict:
    if not path.is_file():
        raise ToolError(f"a synthesis tool exited without writing {path.name}; check the free disk space")
    return json.loads(path.read_bytes())


def make_synthesis_commands(family: Family, top: str) -> list[str]:
    """Return the Yosys commands that map `top`, then dissolve the boundary modules that kept its LUTs apart."""
    return [f"{family.synth_command} -top {top}", "setattr -mod -unset keep_hierarchy", "flatten -noscopeinfo"]


def make_area_commands(family: Family, top: str) -> list[str]:
    """Return the Yosys commands that synthesise `top` and write the files that `measure_area` needs."""
    commands = [*make_synthesis_commands(family, top), f"tee -q -o {AREA_REPORT} stat -json"]
    return [*commands, f"write_json {AREA_NETLIST}"] if family.packed_cell else commands


def measure_area(build: BuildDirectory, family: Family, statistics: dict, module: str, work_directory: Path) -> Area:
    """`statistics` is the output of Yosys's `stat` for `module`."""
    cell_counts = statistics.get("num_cells_by_type", {})
    lut_cells, carry_cells, flip_flops = (
        sum(count for cell_type, count in cell_counts.items() if cell_type.startswith(prefix))
        for prefix in (family.lut_prefix, family.carry_prefix, family.flip_flop_prefix)
    )
    carry_sites = carry_cells * family.luts_per_carry
    luts = max(lut_cells, carry_sites) if family.carry_shares_lut else lut_cells + carry_sites
    luts += sum(count * family.lut_ram_sites.get(cell_type, 0) for cell_type, count in cell_counts.items())
    if family.packed_cell and (luts or flip_flops):
        device = next(iter(family.devices.values()))
        options = ["--pack-only", "--top", module, "--json", AREA_NETLIST]
        luts = run_nextpnr(build, family, device, options, work_directory)["utilization"][family.packed_cell]["used"]
    return Area(luts, lut_cells, carry_cells, flip_flops)


def require_placer(family: Family, hint: str = "") -> None:
    if family.placer and family.placer_extra and not find_spec(family.placer.replace("-", "_")):
        raise ToolError(
            f"place and route needs {family.placer}: "
            f"pip install 'threshold-logic-compiler[{family.placer_extra}]'{hint}"
        )


def _prepare_timing_harness(build: BuildDirectory, family: Family, work_directory: Path) -> list[str]:
    """Write a harness that registers every port, and return the Yosys commands that write `TIMING_NETLIST`.

    The mapped design is a black box while the harness is synthesised, so the placed cells are the counted ones.
    """
    manifest, top = build.manifest, build.manifest.top
    interface = manifest.interface
    ports = {"ports": interface.ports, "inputs": interface.driven_ports, "outputs": interface.output_ports}
    (work_directory / "tlc-harness.v").write_text(render_template("timing_harness.v.j2", top=top, **ports))
    return [
        "design -stash mapped",
        f"design -copy-from mapped {top}",
        f"blackbox {top}",
        "read_verilog tlc-harness.v",
        f"{family.synth_command} -top {top}_harness",
        f"delete ={top}",
        f"design -copy-from mapped {top}",
        "flatten",
        f"hierarchy -top {top}_harness",
        *family.io_buffer_commands,
        f"write_json {TIMING_NETLIST}",
    ]


def _measure_timing(
    build: BuildDirectory, result: SynthesisResult, device: Device, seed: int, work_directory: Path
) -> SynthesisResult:
    """Place and route `TIMING_NETLIST`, and return `result` with the measurements."""
    if result.luts > device.lut_count:
        return replace(result, fits=False)
    family, target_mhz = FAMILIES[result.family], max(MIN_TARGET_MHZ, result.clock_mhz or 0)
    options = ["--freq", target_mhz, "--timing-allow-fail", "--seed", seed, "--json", TIMING_NETLIST]
    try:
        report = run_nextpnr(build, family, device, options, work_directory)
    except ToolError as error:
        if OVERUTILISATION_ERROR.search(str(error)):
            return replace(result, fits=False)
        raise
    if family.utilisation_cells:
        site_count = sum(report["utilization"][cell_type]["used"] for cell_type in family.utilisation_cells)
        result = replace(result, utilisation=site_count / device.lut_count)
    if not (fmax_mhz := min((clock["achieved"] for clock in report["fmax"].values()), default=0)):
        if result.clock_given and result.luts:
            raise ToolError(f"{family.placer} found no timing path, so it cannot check `clock_mhz`; try `pipeline=1`")
        return replace(result, fits=True)  # there is no register-to-register path
    slack_ns = 1000 / result.clock_mhz - 1000 / fmax_mhz if result.clock_mhz else None
    return replace(result, fits=True, fmax_mhz=round(fmax_mhz, 1), slack_ns=slack_ns)


def run_nextpnr(
    build: BuildDirectory, family: Family, device: Device, options: Sequence[object], work_directory: Path
) -> dict:
    """Return nextpnr's timing and utilisation report."""
    assert family.placer
    (work_directory / PIN_CONSTRAINTS_FILE).write_text(device.pin_constraints)
    log_path = build.get_log_path(f"{family.placer.removeprefix('yowasp-')}.log")
    run_tool(family.placer, [*device.placer_options, *options, "--report", "report.json"], work_directory, log_path)
    return read_report(work_directory / "report.json")
