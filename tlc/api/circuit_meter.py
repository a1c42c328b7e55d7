"""The area and depth of a model's circuit, for the trainers."""

from collections import Counter
from dataclasses import replace
from typing import Literal

from tlc.compiler.circuit import build_netlist
from tlc.compiler.options import BuildOptions
from tlc.hardware.netlist.cells import Concat, Input, Mux, Netlist, Ref, Value
from tlc.model.definition import ModelDefinition
from tlc.quantisation.quantiser import quantise_model
from tlc.synthesis.area import measure_luts
from tlc.training.options import TrainOptions


class CompilerMeter:
    """A `CircuitMeter` for the build that has each option that training and compilation share."""

    def __init__(self, options: TrainOptions) -> None:
        has_score_ports = options.max_fpr is not None  # a fixed threshold takes no more area than its port
        self.options = options.convert_to(BuildOptions, scores=has_score_ports, threshold_port=has_score_ports)

    def measure_luts(self, model: ModelDefinition) -> int:
        return measure_luts(model, self.options.family, self.options.threshold_port)

    def estimate_luts(self, model: ModelDefinition) -> int:
        """One LUT for each bit of logic that is read. That is exact for a circuit of kept LUTs alone."""
        netlist, masks = self._build_netlist(model, pipeline=0), Counter[int]()

        def mark_read(value: Value, mask: int = -1) -> None:
            if isinstance(value, Ref):
                masks[value.cell] |= (mask >> value.shift & (1 << value.width) - 1) << value.lsb

        for value in netlist.outputs.values():
            mark_read(value)
        for index, cell in reversed(list(enumerate(netlist.cells))):
            for position, operand in enumerate(cell.operands if masks[index] else ()):
                is_bitwise = isinstance(cell.op, Concat) or (isinstance(cell.op, Mux) and position > 0)
                mark_read(operand, masks[index] if is_bitwise else -1)
        logic = (index for index, cell in enumerate(netlist.cells) if not isinstance(cell.op, Input | Concat))
        return sum(masks[index].bit_count() for index in logic)

    def estimate_latency(self, model: ModelDefinition) -> int:
        return self._build_netlist(model, pipeline="auto").latency

    def _build_netlist(self, model: ModelDefinition, pipeline: int | Literal["auto"]) -> Netlist:
        options = replace(self.options, pipeline=pipeline)
        return build_netlist(quantise_model(model, options.precision, None).model, options)
