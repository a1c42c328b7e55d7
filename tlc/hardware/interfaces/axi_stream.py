"""The AXI4-Stream wrapper: a slave for rows and a master for results."""

from collections import deque
from functools import cached_property
from typing import Any

import numpy as np

from tlc.hardware.interfaces.base import Core, DatasheetSection, Wrapper, WrapperEntry, format_bit_range
from tlc.hardware.interfaces.ports import (
    InterfacePort,
    PortField,
    create_clock_ports,
    create_flag_port,
    lay_out_fields,
    round_up,
)
from tlc.hardware.interfaces.rtl import Reference, RtlModule, concatenate_bits, extend_with_zeros
from tlc.hardware.interfaces.signals import Signals, pack_bits, pack_values, unpack_bits
from tlc.hardware.interfaces.stimulus import GAP_PROBABILITY, STALL_PROBABILITY, Stimulus
from tlc.hardware.interfaces.vivado import add_vivado_attributes
from tlc.hardware.ports import Count
from tlc.support.arrays import Bools, Ints

TLAST_PROBABILITY = 0.3
STALL_PATTERN_LENGTH = 4099
NO_TRANSFER = -1
# A transfer stays on the inputs until the wrapper is ready. Its kind is one of these, or a beat's index in its row.
GAP, RESET, EARLY_TLAST = -1, -2, -3


class AxiStreamEntry(WrapperEntry):
    bus_width: Count
    beats: Count
    user_bits: Count
    results: list[PortField]  # in m_axis_tdata
    active_low_reset: bool = False


class AxiStreamWrapper(Wrapper[AxiStreamEntry]):
    title, manifest_key = "AXI4-Stream", "stream"
    option_names = ("bus_width", "user_bits", "active_low_reset")
    needs_core_enable = True

    @classmethod
    def create_entry(cls, core: Core, **options: Any) -> AxiStreamEntry:
        bus_width = int(options["bus_width"] or round_up(core.row_bits, 8))
        return AxiStreamEntry(
            core.name,
            list(core.ports),
            bus_width,
            beats=-(-core.row_bits // bus_width),
            user_bits=int(options["user_bits"] or 1),
            results=lay_out_fields(core.data_outputs, alignment=8),
            active_low_reset=bool(options["active_low_reset"]),
        )

    @cached_property
    def ports(self) -> list[InterfacePort]:
        entry, valid = self.entry, "m_axis_tvalid"
        result_bits = sum(round_up(result.bits, 8) for result in entry.results)
        short_row = "1 for one cycle after TLAST arrived before a row's last beat. That row is dropped."
        return [
            *create_clock_ports(entry.active_low_reset),
            create_flag_port("s_axis_tvalid", "input", "1 while a beat is offered."),
            create_flag_port("s_axis_tready", "output", "1 while a beat can be accepted. 0 in reset."),
            InterfacePort("s_axis_tdata", "input", entry.bus_width, description="One beat of a row."),
            create_flag_port("s_axis_tlast", "input", "Forwarded from a row's last beat."),
            InterfacePort(
                "s_axis_tuser", "input", entry.user_bits, description="Forwarded as the OR of a row's beats."
            ),
            create_flag_port(valid, "output", "1 while a result is offered. 0 in reset."),
            create_flag_port("m_axis_tready", "input", "0 holds the result. No row is lost."),
            InterfacePort("m_axis_tdata", "output", result_bits, qualifier=valid, description="A row's result."),
            create_flag_port("m_axis_tlast", "output", "The row's TLAST.", valid),
            InterfacePort("m_axis_tuser", "output", entry.user_bits, qualifier=valid, description="The row's TUSER."),
            *[create_flag_port("short_row_o", "output", short_row)] * (entry.beats > 1),
            *map(InterfacePort.from_core_port, self.core.parameter_inputs),  # sampled with a row's last beat
        ]

    @property
    def valid_ports(self) -> tuple[str, str]:
        return "s_axis_tvalid", "m_axis_tvalid"

    @property
    def steps_per_row(self) -> int:
        return self.entry.beats

    def describe_throughput(self) -> str:
        return "a row per clock" if self.entry.beats == 1 else f"a row per {self.entry.beats} beats"

    @property
    def timing_note(self) -> str:
        short_row = ", and starts with a row that an early TLAST truncates" * (self.entry.beats > 1)
        return f"The testbench stalls both streams at random{short_row}."

    def describe_protocol(self) -> list[DatasheetSection]:
        entry = self.entry
        text = (
            f"Beats in a row: {entry.beats}, of {entry.bus_width} bits, least significant first. Bits above the last "
            "feature are ignored. The wrapper accepts a beat on every clock while its results are accepted. Without "
            f"stalls, a row whose last beat is accepted at rising edge n has its result accepted at edge n + "
            f"{self.core.latency}. The bits of a result that are not listed are 0."
        )
        rows = [(format_bit_range(result.lsb, result.bits), result.name) for result in entry.results]
        return [DatasheetSection(self.title, text, ("Bits of `m_axis_tdata`", "Contents"), rows)]

    def add_logic(self, module: RtlModule) -> None:
        add_vivado_attributes(module, "axis", ["s_axis", "m_axis"])
        module.add_comment("A result that is not accepted waits in skid_q, and the core is disabled until it is.")
        held = module.add_register("held_q")
        module.assign(held, default=module["m_axis_tvalid"] & ~module["m_axis_tready"])
        enable = module.add_wire("core_enable", ~held)
        module.assign(module["s_axis_tready"], default=~held & ~module.reset)
        row_data, row_user, row_valid = self._add_deserialiser(module)
        inputs = {"enable_i": enable, "valid_i": row_valid, "x_i": row_data[: self.core.row_bits]}
        module.add_core(inputs | {port.name: module[port.name] for port in self.core.parameter_inputs})

        module.add_comment("TLAST and TUSER are delayed by the core's latency.")
        side_bits = 1 + self.entry.user_bits
        sides = module.add_register("side_q", self.core.latency * side_bits)
        module.assign(sides, (enable, concatenate_bits(module["s_axis_tlast"], row_user, sides[:-side_bits])))
        results = (module.core_outputs[result.name] for result in self.entry.results)
        padded_results = (extend_with_zeros(result, round_up(result.width, 8)) for result in results)
        core_beat = module.add_wire("core_beat", concatenate_bits(sides[-side_bits:], *padded_results))
        skid = module.add_register("skid_q", core_beat.width)
        module.assign(skid, (enable, core_beat))
        beat = module.add_wire("output_beat", core_beat, [(held, skid)])
        module.assign(module["m_axis_tvalid"], default=(held | module.core_outputs["valid_o"]) & ~module.reset)
        module.assign(module["m_axis_tlast"], default=beat[0])
        module.assign(module["m_axis_tuser"], default=beat[1:side_bits])
        module.assign(module["m_axis_tdata"], default=beat[side_bits:])

    def _add_deserialiser(self, module: RtlModule) -> tuple[Reference, Reference, Reference]:
        """Returns the data, the TUSER and the valid flag of a complete row."""
        data, user, valid, last = (module[f"s_axis_t{name}"] for name in ("data", "user", "valid", "last"))
        if (beats := self.entry.beats) == 1:
            return data, user, valid
        module.add_comment(f"A row is {beats} beats, least significant first. TLAST on an earlier beat drops the row.")
        index = module.add_register("beat_q", (beats - 1).bit_length(), reset_value=0)
        earlier_data = module.add_register("earlier_q", (beats - 1) * data.width)
        earlier_user = module.add_register("user_q", user.width)
        is_short = module.add_register("short_q", reset_value=0)
        accepted = module.add_wire("beat_accepted", valid & module["s_axis_tready"])
        is_final = module.add_wire("beat_is_final", index.equals(beats - 1))
        row_data = module.add_wire("row_data", concatenate_bits(earlier_data, data))
        row_user = module.add_wire("row_user", user | earlier_user, [(index.equals(0), user)])
        module.assign(index, (accepted & (is_final | last), 0), (accepted, index.increment()))
        module.assign(earlier_data, (accepted & ~is_final, row_data[data.width :]))
        module.assign(earlier_user, (accepted & ~is_final, row_user))
        module.assign(is_short, default=accepted & ~is_final & last)
        module.assign(module["short_row_o"], default=is_short)
        return row_data, row_user, module.add_wire("row_valid", valid & is_final)

    def build_stimulus(self, inputs: Signals, outputs: Signals) -> Stimulus:
        """Includes gaps, back-pressure, resets and short rows."""
        entry, beats, generator = self.entry, self.entry.beats, np.random.default_rng(0)
        kinds, rows, stall_free_count = _generate_transfers(len(inputs["x_i"]), beats, self.core.latency, generator)
        is_final = kinds == beats - 1
        last = (kinds == EARLY_TLAST) | (generator.random(len(kinds)) < TLAST_PROBABILITY) & (is_final | (kinds < 0))
        draws = generator.integers(1 << entry.user_bits, size=(beats.bit_length(), len(kinds)), dtype=np.uint64)
        user = np.bitwise_and.reduce(draws)  # sparse, so that the OR of a row is not all ones
        row_user, row_starts = user.copy(), np.flatnonzero(kinds[kinds >= 0] == 0)
        is_complete = np.diff(row_starts, append=np.count_nonzero(kinds >= 0)) == beats
        row_user[is_final] = np.bitwise_or.reduceat(user[kinds >= 0], row_starts)[is_complete]

        transfer, result, held, ready = _model_handshake(kinds, beats, self.core.latency, stall_free_count, generator)
        reset = kinds[transfer] == RESET
        is_gated = reset & (self.core.format_version >= 2)  # in version 1, a reset does not force the handshake low
        output_valid, source = (result != NO_TRANSFER) & ~is_gated, np.maximum(result, 0)
        flags = {
            self.ports[1].name: reset ^ entry.active_low_reset,
            "s_axis_tvalid": (kinds[transfer] != GAP) & (transfer > 0),  # also in every reset but the first
            "s_axis_tready": ~held & ~is_gated,
            "s_axis_tlast": last[transfer],
            "s_axis_tuser": user[transfer],
            "m_axis_tvalid": output_valid,
            "m_axis_tready": ready,
            "m_axis_tlast": last[source] & output_valid,
            "m_axis_tuser": row_user[source] * output_valid,
            "short_row_o": np.roll((kinds[transfer] == EARLY_TLAST) & ~held, 1),
        }
        signals = {name: pack_values(values) for name, values in flags.items()}
        signals |= {port.name: inputs[port.name][rows[transfer]] for port in self.core.parameter_inputs}
        beat_bytes = entry.bus_width // 8
        row_bytes = np.pad(inputs["x_i"], ((0, 0), (0, beats * beat_bytes)))[:, : beats * beat_bytes]
        data = row_bytes.reshape(-1, beats, beat_bytes)[rows[transfer], np.where(kinds < 0, beats - 1, kinds)[transfer]]
        signals["s_axis_tdata"] = np.pad(data, ((0, 0), (0, -beat_bytes % 8)))
        results = pack_bits(unpack_bits(outputs[field.name], round_up(field.bits, 8)) for field in entry.results)
        signals["m_axis_tdata"] = results[rows[source]] * output_valid[:, None]
        return Stimulus(signals, output_valid, rows[source], np.searchsorted(transfer, source, side="right") - 1)


def _generate_transfers(row_count: int, beats: int, latency: int, rng: np.random.Generator) -> tuple[Ints, Ints, int]:
    """Returns each transfer's kind, each transfer's row index, and the number of transfers before the first stall."""
    row, drain = list(range(beats)), [GAP] * (latency + 2)
    latency_test, burst = [RESET, *row, *drain], row * (latency + 1)
    preamble = [*latency_test, *burst, *row[:-1], RESET, *drain, *burst, RESET, *[EARLY_TLAST] * (beats > 1)]
    gaps = np.flatnonzero(rng.random(row_count * beats) < GAP_PROBABILITY)
    kinds = np.concatenate([preamble, np.insert(np.tile(row, row_count), gaps, GAP), drain])
    rows = np.insert(np.arange(row_count).repeat(beats), gaps, rng.integers(row_count, size=len(gaps)))
    preamble_rows = np.maximum(np.cumsum(np.array(preamble) == 0) - 1, 0) % row_count
    return kinds, np.concatenate([preamble_rows, rows, [row_count - 1] * len(drain)]), len(latency_test)


def _model_handshake(
    kinds: Ints, beats: int, latency: int, stall_free_count: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Bools, Bools]:
    """Returns, by cycle: the input transfer, the transfer whose result is output, `held_q` and `m_axis_tready`."""
    is_reset, is_final = [*(kinds == RESET).tolist(), False], (kinds == beats - 1).tolist()
    stalls = (rng.random(STALL_PATTERN_LENGTH) < STALL_PROBABILITY).tolist()
    pipeline, held, transfer = deque([NO_TRANSFER] * latency, latency), NO_TRANSFER, 0
    cycles: list[tuple[int, int, bool, bool]] = []
    while transfer < len(is_final):
        result = pipeline[0] if held == NO_TRANSFER else held
        # A stall just before each reset tests the reset of a held result.
        is_stalled = stalls[len(cycles) % len(stalls)] or (is_reset[transfer + 1] and held == NO_TRANSFER)
        ready = (transfer < stall_free_count or not is_stalled) and not is_reset[transfer]
        cycles.append((transfer, result, held != NO_TRANSFER, ready))
        if is_reset[transfer]:
            pipeline.extend([NO_TRANSFER] * latency)
            result, transfer = NO_TRANSFER, transfer + 1
        elif held == NO_TRANSFER:
            pipeline.append(transfer if is_final[transfer] else NO_TRANSFER)
            transfer += 1
        held = NO_TRANSFER if ready else result
    transfers, results, is_held, is_ready = np.array(cycles).T
    return transfers, results, is_held.astype(bool), is_ready.astype(bool)
