"""The properties of the AXI4-Stream wrapper, with the core as a black box whose outputs are unconstrained.

The handshake properties hold from any state. The row properties refer to a monitor of the transfers since the last
reset, and are proved by induction. The invariant relates the monitor to wrapper registers found by name; it is proved
too, so the names are not trusted.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tlc.compiler.manifest import Manifest
from tlc.hardware.interfaces.axi_stream import AxiStreamEntry
from tlc.prove.design import FlatDesign
from tlc.prove.errors import UndecidedError
from tlc.prove.graph import TRUE, Word, resize_word, to_terms
from tlc.prove.properties import Property
from tlc.prove.unrolling import Unrolling

Assertions = Iterator[tuple[str, int]]  # (description, literal that must be 1)


class _MonitorState(NamedTuple):
    beat_count: Word  # accepted beats of the incomplete row
    beats: list[Word]  # the last accepted beats, newest first
    user: Word  # the OR of TUSER over the incomplete row
    valid: Word  # per core stage; by the proof of the core, the last bit equals its valid_o
    sidebands: list[Word]  # per core stage, the row's TLAST and TUSER


def prove_wrapper(design: FlatDesign, stream: AxiStreamEntry, manifest: Manifest, deadline: float) -> None:
    """Raise `UndecidedError` unless every property is proved."""
    checker = _WrapperChecker(design, stream, manifest.latency)
    assertions = [*checker.iter_handshake_assertions(manifest.version >= 2), *checker.iter_row_assertions()]
    assertions += (checker.assert_connected(port.name) for port in manifest.interface.core.parameter_inputs)
    for description, literal in assertions:
        if Property(description, checker.unrolling, literal ^ 1).find_counterexample(deadline) is not None:
            raise UndecidedError(f"this property of the stream wrapper could not be proved: {description}")


class _WrapperChecker:
    def __init__(self, design: FlatDesign, stream: AxiStreamEntry, latency: int) -> None:
        self.design, self.stream, self.latency = design, stream, latency
        self.unrolling = Unrolling(design, [{}, {}])
        self.graph = self.unrolling.graph
        self.reset = self._get_reset()
        self.ready, self.last = map(self._get_bit, ["s_axis_tready", "s_axis_tlast"])
        self.accepted = self.graph.make_and([self.ready, self._get_bit("s_axis_tvalid")])

    def iter_handshake_assertions(self, is_gated_in_reset: bool) -> Assertions:
        graph, get_port, get_bit, equal = self.graph, self.unrolling.get_port, self._get_bit, self._make_equal
        valid = get_bit("m_axis_tvalid")
        stalled = graph.make_and([valid, get_bit("m_axis_tready") ^ 1, self.reset ^ 1])
        active, next_active = (self._get_reset(cycle) ^ 1 if is_gated_in_reset else TRUE for cycle in range(2))
        yield "the core is reset with the wrapper", equal([get_bit("core.rst_i")], [self.reset])
        yield "s_axis_tready and m_axis_tvalid are low in reset", equal([self.ready, valid], [], active ^ 1)
        enable = get_bit("core.enable_i")
        yield "the core advances exactly when s_axis_tready is high", equal([enable], [self.ready], active)
        next_ready = get_bit("s_axis_tready", 1)
        yield "s_axis_tready is low exactly after a stalled result", equal([next_ready], [stalled ^ 1], next_active)
        has_result = graph.make_or([self.ready ^ 1, get_bit("core.valid_o")])
        yield "m_axis_tvalid is high exactly for a stalled result or a new one", equal([valid], [has_result], active)
        payload, next_payload = (
            [bit for signal in ("data", "user", "last") for bit in get_port(f"m_axis_t{signal}", cycle)]
            for cycle in range(2)
        )
        yield "a stalled result is stable", equal(payload, next_payload, stalled)
        core_outputs: list[int] = []
        for result in sorted(self.stream.results, key=lambda result: result.lsb):
            core_outputs = [*resize_word(core_outputs, result.lsb), *get_port(f"core.{result.name}", 0)]
        is_new = graph.make_and([self.ready, valid])
        yield "a new result equals the core's outputs", equal(get_port("m_axis_tdata", 0), core_outputs, is_new)

    def iter_row_assertions(self) -> Assertions:
        graph, get_port, equal = self.graph, self.unrolling.get_port, self._make_equal
        state = self._make_arbitrary_state()
        invariant = self._make_invariant(state, 0)
        invariant_or_reset = graph.make_or([invariant, self.reset])
        is_final_beat = graph.make_equal_to(state.beat_count, self.stream.beats - 1)
        row_complete = graph.make_and([self.accepted, is_final_beat])
        next_invariant = self._make_invariant(self._make_next_state(state, is_final_beat), 1)
        yield "the registers track the accepted beats", equal([next_invariant], [TRUE], invariant_or_reset)
        advancing = graph.make_and([invariant, self.ready])
        core_valid = get_port("core.valid_i", 0)
        yield (
            "a row enters the core exactly when its last beat is accepted",
            equal(core_valid, [row_complete], advancing),
        )
        row = [bit for beat in [*reversed(state.beats), get_port("s_axis_tdata", 0)] for bit in beat]
        bus, entering = get_port("core.x_i", 0), graph.make_and([invariant, row_complete])
        yield "a row is the concatenation of its beats, lowest first", equal(bus, row[: len(bus)], entering)
        sideband = [*get_port("m_axis_tlast", 0), *get_port("m_axis_tuser", 0)]
        leaving = graph.make_and([advancing, state.valid[-1]])
        yield "a result has its row's TLAST and TUSER", equal(sideband, state.sidebands[-1], leaving)
        if self.stream.beats > 1:
            early_last = graph.make_and([self.reset ^ 1, self.accepted, self.last, is_final_beat ^ 1])
            short_row = get_port("short_row_o", 1)
            yield "short_row_o is high exactly after an early TLAST", equal(short_row, [early_last], invariant_or_reset)

    def assert_connected(self, port: str) -> tuple[str, int]:
        get_port = self.unrolling.get_port
        return f"{port} is connected to the core", self._make_equal(get_port(port, 0), get_port(f"core.{port}", 0))

    def _get_reset(self, cycle: int = 0) -> int:
        return self._get_bit("aresetn", cycle) ^ 1 if self.stream.active_low_reset else self._get_bit("rst_i", cycle)

    def _make_arbitrary_state(self) -> _MonitorState:
        def make_word(name: str, width: int) -> Word:
            return [self.graph.make_input((name, bit)) for bit in range(width)]

        stream = self.stream
        return _MonitorState(
            make_word("beat_count", (stream.beats - 1).bit_length()),
            [make_word(f"beat{age}", stream.bus_width) for age in range(stream.beats - 1)],
            make_word("user", stream.user_bits),
            make_word("valid", self.latency),
            [make_word(f"sideband{stage}", stream.user_bits + 1) for stage in range(self.latency)],
        )

    def _make_next_state(self, state: _MonitorState, is_final_beat: int) -> _MonitorState:
        graph, get_port, make_mux = self.graph, self.unrolling.get_port, self.graph.make_mux
        previous_user = make_mux(graph.make_or(state.beat_count), state.user, [])
        user = [graph.make_or(pair) for pair in zip(previous_user, get_port("s_axis_tuser", 0), strict=True)]
        incremented = graph.make_sum([*to_terms(state.beat_count), (TRUE, 1)])
        beat_count = make_mux(graph.make_or([is_final_beat, self.last]), [], incremented)
        valid = make_mux(self.ready, [graph.make_and([self.accepted, is_final_beat]), *state.valid[:-1]], state.valid)
        return _MonitorState(
            make_mux(self.reset, [], make_mux(self.accepted, beat_count, state.beat_count)),
            self._shift_stages(self.accepted, get_port("s_axis_tdata", 0), state.beats),
            make_mux(self.accepted, user, state.user),
            make_mux(self.reset, [], valid),
            self._shift_stages(self.ready, [self.last, *user], state.sidebands),
        )

    def _shift_stages(self, enable: int, new_word: Word, stages: list[Word]) -> list[Word]:
        return [self.graph.make_mux(enable, *pair) for pair in zip([new_word, *stages], stages, strict=False)]

    def _make_invariant(self, state: _MonitorState, cycle: int) -> int:
        graph, equal, count = self.graph, self._make_equal, state.beat_count
        sidebands, width = self._get_register("side_q", cycle), self.stream.user_bits + 1
        conjuncts = [
            equal(sidebands[stage * width :][:width], state.sidebands[stage], valid)
            for stage, valid in enumerate(state.valid)
        ]
        conjuncts.append(graph.make_at_least(count, self.stream.beats) ^ 1)
        if state.beats:
            buffer, width = self._get_register("earlier_q", cycle), self.stream.bus_width
            conjuncts.append(equal(self._get_register("beat_q", cycle), count))
            conjuncts.append(equal(self._get_register("user_q", cycle), state.user, graph.make_or(count)))
            for age, beat in enumerate(state.beats):
                lsb = (len(state.beats) - 1 - age) * width
                conjuncts.append(equal(buffer[lsb : lsb + width], beat, graph.make_at_least(count, age + 1)))
        return graph.make_and(conjuncts)

    def _get_register(self, name: str, cycle: int) -> Word:
        return self.unrolling.get_word(self.design.wires.get(name, []), cycle)

    def _get_bit(self, port: str, cycle: int = 0) -> int:
        return self.unrolling.get_port(port, cycle)[0]

    def _make_equal(self, first: Word, second: Word, condition: int = TRUE) -> int:
        """Return the literal for `condition` implies `first == second`."""
        return self.graph.make_or([condition ^ 1, self.graph.make_miter(first, second) ^ 1])
