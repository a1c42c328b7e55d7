"""Area by layer. Synthesis merges logic across layers, so each layer is also mapped as a separate module."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from tlc.compiler.circuit import build_hardware_logic
from tlc.compiler.directory import BuildDirectory
from tlc.compiler.targets import TARGETS
from tlc.hardware.backends.verilog import emit_verilog
from tlc.hardware.netlist.cells import Concat, Input, Netlist
from tlc.hardware.passes.partition import partition_by_layer
from tlc.hardware.ports import CONTROL_ROLES
from tlc.support.external_tools import run_yosys
from tlc.support.fpga import FAMILIES
from tlc.synthesis.flow import (
    AREA_REPORT,
    SynthesisResult,
    make_area_commands,
    measure_area,
    read_report,
    synthesise_build,
)


class Layer(NamedTuple):
    heading: str  # as in the generated code
    netlist: Netlist

    @property
    def operations(self) -> Counter[str]:
        """The cell count by operation name, excluding inputs and concatenations."""
        return Counter(type(cell.op).__name__ for cell in self.netlist.cells if not isinstance(cell.op, Input | Concat))


@dataclass(frozen=True)
class LayerAreas:
    family: str
    layers: dict[str, SynthesisResult]  # by heading; each in isolation, without registers
    whole: SynthesisResult | None  # the complete build; None unless its target is hardware


def extract_layers(build: BuildDirectory, family: str) -> list[Layer]:
    """Return the layers that contain logic, from a combinational netlist of the build's model and ports."""
    if build.manifest.configuration:  # a layer cannot be mapped without the module that holds the memories
        return []
    outputs = [port.role for port in build.manifest.core_ports if port.role not in CONTROL_ROLES]
    netlist = build_hardware_logic(build.model, "model", build.input_layout, outputs, family)
    layers = [Layer(layer.value, module) for layer, module in partition_by_layer(netlist).items()]
    return [layer for layer in layers if layer.operations]


def measure_layers(build: BuildDirectory, layers: Sequence[Layer], family: str) -> LayerAreas:
    """Measure each layer, and concurrently the complete build in a separate run that equals `tlc synth`."""
    is_hardware = TARGETS[build.manifest.target].is_hardware
    can_route = not FAMILIES[family].placer_extra  # a report does not depend on an optional placer
    with ThreadPoolExecutor(1) as pool:
        whole = pool.submit(synthesise_build, build, family, place_and_route=can_route) if is_hardware else None
        return LayerAreas(
            family, _synthesise_layers(build, layers, family) if layers else {}, whole.result() if whole else None
        )


def _synthesise_layers(build: BuildDirectory, layers: Sequence[Layer], family: str) -> dict[str, SynthesisResult]:
    """Map all layers in one run: Yosys does not optimise across the ports of a `keep_hierarchy` module."""
    modules = [emit_verilog(layer.netlist, []) for layer in layers]
    instances = [
        f"(* keep, keep_hierarchy *) {layer.netlist.name} {layer.netlist.name}_instance ();" for layer in layers
    ]
    script = ["read_verilog -sv tlc-layers.v", *make_area_commands(FAMILIES[family], "layers")]
    with build.open_work_directory() as work_directory:
        (work_directory / "tlc-layers.v").write_text(
            "\n".join([*modules, "module layers (input x);", *instances, "endmodule"])
        )
        run_yosys(script, work_directory, build.get_log_path(f"yosys-{family}-layers.log"))
        statistics = read_report(work_directory / AREA_REPORT)["modules"]
        names = {layer.heading: layer.netlist.name for layer in layers}
        areas = {
            heading: measure_area(build, FAMILIES[family], statistics[f"\\{name}"], name, work_directory)
            for heading, name in names.items()
        }
    return {
        heading: SynthesisResult(**vars(area), family=family, latency=0, clock_mhz=None, clock_given=False)
        for heading, area in areas.items()
    }
