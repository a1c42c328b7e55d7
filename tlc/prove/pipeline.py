"""The properties that together make a pipelined design correct in every cycle after its first reset.

Clock edges with `enable_i` low change no register, so consider only the others. If any of the last `latency` edges had
a reset, `valid_o` is low. Otherwise the outputs correspond to the row and `valid_i` at the first of those edges. Each
property is proved from an arbitrary register state, so earlier cycles are irrelevant.
"""

from collections.abc import Iterator

from tlc.compiler.directory import BuildDirectory
from tlc.prove.datapath import make_datapath_properties
from tlc.prove.design import FlatDesign
from tlc.prove.errors import UndecidedError
from tlc.prove.properties import Property
from tlc.prove.unrolling import Stimulus, Unrolling

ADVANCE = {"rst_i": 0, "enable_i": 1}
STALL = {"rst_i": 0, "enable_i": 0}
RESET = {"rst_i": 1}
UNCONSTRAINED: dict[str, int] = {}


def prove_pipeline(build: BuildDirectory, design: FlatDesign, deadline: float) -> int:
    """Return the number of matched internal signals. Raises `CounterexampleError` or `UndecidedError`."""
    latency = build.manifest.latency
    if not latency and design.registers:
        raise UndecidedError("the manifest has latency 0, but the design has registers")
    cycles, match_count = [ADVANCE] * latency, 0
    for assertion in _iter_properties(build, design, [], cycles, deadline):
        if not assertion.check(deadline):
            _check_after_reset(build, design, cycles, deadline)
            raise UndecidedError(f"{assertion.message} from some register states, which were not shown to be reachable")
        match_count = assertion.matcher.match_count if assertion.matcher else match_count
    if "enable_i" in design.inputs and _make_stall_property(design).find_counterexample(deadline) is not None:
        for index in range(1, latency + 1):
            _check_after_reset(build, design, [*cycles[:index], STALL, *cycles[index:]], deadline)
        raise UndecidedError("a register can change while enable_i is low")
    return match_count


def _check_after_reset(build: BuildDirectory, design: FlatDesign, cycles: Stimulus, deadline: float) -> None:
    """Search for a replayable counterexample: after a reset and a flush, the inputs alone determine the state."""
    for assertion in _iter_properties(build, design, [RESET, *[ADVANCE] * (len(cycles) + 1)], cycles, deadline):
        assertion.check(deadline)


def _iter_properties(
    build: BuildDirectory, design: FlatDesign, prefix: Stimulus, cycles: Stimulus, deadline: float
) -> Iterator[Property]:
    """Yield the properties of a row that enters after `prefix` and is in the pipeline during `cycles`."""
    if not cycles:
        yield from make_datapath_properties(build, Unrolling(design, [UNCONSTRAINED]), 0, deadline)
        return
    input_cycle, latency = len(prefix), build.manifest.latency

    unrolling = Unrolling(design, [*prefix, *cycles, UNCONSTRAINED])
    valid_output = unrolling.get_port("valid_o", input_cycle + len(cycles))
    mismatch = unrolling.graph.make_miter(valid_output, unrolling.get_port("valid_i", input_cycle))
    yield Property(f"valid_o is not valid_i delayed by {latency} cycles", unrolling, mismatch)

    unrolling = Unrolling(design, [*prefix, RESET, *[UNCONSTRAINED] * latency])
    valid_outputs = (unrolling.get_port("valid_o", input_cycle + 1 + delay)[0] for delay in range(latency))
    yield Property(
        f"valid_o is high within {latency} cycles of a reset", unrolling, unrolling.graph.make_or(valid_outputs)
    )

    unrolling = Unrolling(design, [*prefix, {**ADVANCE, "valid_i": 1}, *cycles[1:], UNCONSTRAINED])
    yield from make_datapath_properties(build, unrolling, input_cycle, deadline)


def _make_stall_property(design: FlatDesign) -> Property:
    unrolling = Unrolling(design, [STALL, UNCONSTRAINED])
    state = [net for register in design.registers for net in register.outputs]
    changed = unrolling.graph.make_miter(unrolling.get_word(state, 0), unrolling.get_word(state, 1))
    return Property("a register changes in a stall", unrolling, changed)
