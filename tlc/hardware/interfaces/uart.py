"""The UART wrapper: framed requests on `rx_i` and replies on `tx_o`, with 8 data bits, no parity and 1 stop bit."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tlc.hardware.interfaces.base import Core, DatasheetSection, Wrapper, WrapperEntry, format_bit_range
from tlc.hardware.interfaces.configuration import split_image
from tlc.hardware.interfaces.loader import MAX_TEST_LOAD_CYCLES, LoaderSignals, add_loader, invert_contents
from tlc.hardware.interfaces.ports import (
    RESET_PORT,
    InterfacePort,
    PortField,
    create_clock_ports,
    create_flag_port,
    lay_out_fields,
    round_up,
)
from tlc.hardware.interfaces.rtl import (
    Case,
    Expression,
    Reference,
    RtlConstant,
    RtlModule,
    concatenate_bits,
    extend_with_zeros,
)
from tlc.hardware.interfaces.signals import Signals, get_value_at
from tlc.hardware.interfaces.stimulus import Stimulus, StimulusStep
from tlc.hardware.interfaces.uart_frames import (
    CRC_BITS,
    CRC_INITIAL_VALUE,
    CRC_LENGTH,
    CRC_POLYNOMIAL,
    FLUSH,
    HEADER_LENGTH,
    IDENTIFY_REPLY_LENGTH,
    IDENTIFY_REQUEST_LENGTH,
    IDENTITY_FIELDS,
    REPLY_FLAG,
    SYMBOL_BITS,
    SYMBOL_MASK,
    UartCommand,
    UartFrame,
    compute_frame_length,
    encode_frame,
    pack_fields,
)
from tlc.hardware.ports import Count
from tlc.support.errors import InputError

DEFAULT_BAUD = 1_000_000  # divides the usual board clocks of 12, 25, 27, 50 and 100 MHz exactly
MAX_BAUD_ERROR = 0.02
MIN_CYCLES_PER_BIT = 8  # with fewer, the sampling error leaves the host no tolerance
MAX_CYCLES_PER_BIT = 1 << 20
BITS_PER_BYTE = 10  # on the line, with the start and stop bits
MAX_HOST_SPEEDUP = 1.05  # requests are padded so that a host this much faster causes no overrun
RECEIVER_DELAY = 4  # cycles from sampling a stop bit on rx_i to the core's valid_i, plus one to start the transmitter
CHUNK_INDEX_BITS = 16
MIN_CHUNK_BITS = 33  # of an image, in one LOAD request
MAX_CHUNK_BITS = 196  # they are shifted out of the payload register while the next header arrives: 240 cycles at least
RELOADING_NOTE = (
    " A LOAD request and its reply have those lengths too. The request has {0} bits of the image, then their 16-bit "
    "chunk index; the reply has the index that is expected next."
)


class UartEntry(WrapperEntry):
    baud: Count
    cycles_per_bit: Count
    request_length: Count  # bytes in a CLASSIFY request
    reply_length: Count
    inputs: list[PortField]  # in the request's payload
    results: list[PortField]  # in the reply's payload


def compute_cycles_per_bit(clock_mhz: float, baud: int | None) -> int:
    """Raises InputError if `clock_mhz` cannot produce `baud` within MAX_BAUD_ERROR."""
    baud, clock_hz = DEFAULT_BAUD if baud is None else baud, clock_mhz * 1e6
    if not (min_baud := math.ceil(clock_hz / MAX_CYCLES_PER_BIT)) <= baud <= clock_hz / MIN_CYCLES_PER_BIT:
        raise InputError(
            f"`baud` must be from {min_baud} to {int(clock_hz / MIN_CYCLES_PER_BIT)} with `clock_mhz` {clock_mhz:g}, "
            f"got {baud}"
        )
    cycles_per_bit = round(clock_hz / baud)
    if (error := abs(clock_hz / cycles_per_bit / baud - 1)) > MAX_BAUD_ERROR:
        raise InputError(
            f"`clock_mhz` {clock_mhz:g} cannot produce `baud` {baud} within {MAX_BAUD_ERROR:.0%}: "
            f"the nearest rate is {clock_hz / cycles_per_bit:.0f}, an error of {error:.1%}"
        )
    return cycles_per_bit


def _compute_reply_delay(cycles_per_bit: int, latency: int) -> int:
    """The bit periods from the start of a request's last stop bit to the start of its reply, rounded up."""
    return ((cycles_per_bit - 1) // 2 + RECEIVER_DELAY + latency) // cycles_per_bit + 1


def _count_payload_bits(core: Core) -> tuple[int, int]:
    """The payloads of a request and of a reply, in whole symbols. LOAD has the same lengths as CLASSIFY."""
    request_bits, reply_bits = (sum(port.bits for port in ports) for ports in (core.data_inputs, core.data_outputs))
    if core.configuration:
        request_bits = max(request_bits, MIN_CHUNK_BITS + CHUNK_INDEX_BITS)
        reply_bits = max(reply_bits, CHUNK_INDEX_BITS)
    return round_up(request_bits, SYMBOL_BITS), round_up(reply_bits, SYMBOL_BITS)


class _Load(NamedTuple):
    """`request` is 1 for one cycle after a LOAD request."""

    request: Reference
    next_index: Reference
    loader: LoaderSignals


class _Request(NamedTuple):
    """The registers that hold a received request. `identify` and `classify` are 1 for one cycle."""

    identify: Reference
    classify: Reference
    sequence: Reference
    payload: Reference
    load: _Load | None


class UartWrapper(Wrapper[UartEntry]):
    title, manifest_key = "UART", "uart"
    option_names = ("baud",)
    supports_reloading = True

    @classmethod
    def check_options(cls, clock_mhz: float, **options: Any) -> None:
        compute_cycles_per_bit(clock_mhz, options["baud"])

    @classmethod
    def create_entry(cls, core: Core, **options: Any) -> UartEntry:
        cycles_per_bit = compute_cycles_per_bit(core.clock_mhz, options["baud"])
        request_length, reply_length = map(compute_frame_length, _count_payload_bits(core))
        busy_bits = _compute_reply_delay(cycles_per_bit, core.latency) + reply_length * BITS_PER_BYTE
        return UartEntry(
            core.name,
            list(core.ports),
            int(options["baud"] or DEFAULT_BAUD),
            cycles_per_bit,
            max(request_length, math.ceil(busy_bits * MAX_HOST_SPEEDUP / BITS_PER_BYTE)),
            reply_length,
            lay_out_fields(core.data_inputs),
            lay_out_fields(core.data_outputs),
        )

    @cached_property
    def ports(self) -> list[InterfacePort]:
        return [
            *create_clock_ports(),
            create_flag_port("rx_i", "input", "Requests from the host. Asynchronous; 1 when idle."),
            create_flag_port("tx_o", "output", "Replies to the host. 1 when idle."),
        ]

    @property
    def is_streaming(self) -> bool:
        return False

    @property
    def cycles_per_step(self) -> int:
        return self.entry.cycles_per_bit

    @property
    def steps_per_row(self) -> int:
        return self.entry.request_length * BITS_PER_BYTE

    @property
    def identity(self) -> int:
        """The payload of the reply to IDENTIFY."""
        return pack_fields(IDENTITY_FIELDS, {f.name: int(getattr(self.core, f.name), 16) for f in IDENTITY_FIELDS})

    def create_request(self, sequence: int, inputs: Mapping[str, int]) -> UartFrame:
        """The CLASSIFY request for `inputs`, which has a value for each data input of the core."""
        payload = pack_fields(self.entry.inputs, inputs)
        return UartFrame(UartCommand.CLASSIFY, sequence, payload, self.entry.request_length)

    @property
    def chunk_bits(self) -> int:
        return min(_count_payload_bits(self.core)[0] - CHUNK_INDEX_BITS, MAX_CHUNK_BITS)

    def create_load_requests(self, image: bytes) -> list[UartFrame]:
        return [
            UartFrame(UartCommand.LOAD, index, chunk | index << self.chunk_bits, self.entry.request_length)
            for index, chunk in enumerate(split_image(image, self.chunk_bits))
        ]

    def describe_throughput(self) -> str:
        baud, clock_mhz = self.entry.baud, self.core.clock_mhz
        return f"{baud / self.steps_per_row:.0f} rows per second at {baud} baud from a {clock_mhz:g} MHz clock"

    def describe_protocol(self) -> list[DatasheetSection]:
        entry = self.entry
        text = (
            f"{entry.baud} baud, 8 data bits, no parity, 1 stop bit. A bit is {entry.cycles_per_bit} cycles, so "
            f"`clk_i` must be {self.core.clock_mhz:g} MHz. Each byte carries 7 bits of a frame; its top bit marks the "
            "frame's last byte. A frame is a command (1 byte), a sequence number (2), a payload and a CRC (3), each "
            f"least significant first. A CLASSIFY request has {entry.request_length} bytes and its reply "
            f"{entry.reply_length}; such requests may be sent back to back. An invalid request gets no reply."
        ) + (RELOADING_NOTE.format(self.chunk_bits) if self.core.configuration else "")
        rows = [
            (frame, format_bit_range(field.lsb, field.bits), field.name)
            for frame, fields in (("Request", entry.inputs), ("Reply", entry.results))
            for field in fields
        ]
        return [DatasheetSection(self.title, text, ("Frame", "Payload bits", "Contents"), rows)]

    def add_logic(self, module: RtlModule) -> None:
        is_busy = module.add_register("busy_q", reset_value=0)
        request = self._add_receiver(module, is_busy)
        inputs = {field.name: request.payload[field.lsb :][: field.bits] for field in self.entry.inputs}
        module.add_core(
            {"valid_i": request.classify} | inputs | (request.load.loader.core_inputs if request.load else {})
        )
        self._add_transmitter(module, request, is_busy)

    def _add_receiver(self, module: RtlModule, is_busy: Reference) -> _Request:
        entry, period = self.entry, self.entry.cycles_per_bit
        module.add_comment("rx_i is asynchronous, so it passes through two flip-flops.")
        first_stage, line = (module.add_register(name, reset_value=1) for name in ("rx_sync_q", "rx_q"))
        module.assign(first_stage, default=module["rx_i"])
        module.assign(line, default=first_stage)

        module.add_comment(
            "The receiver samples each bit in its middle. rx_bit_q is 0 when idle, 1 in the start bit, 2 to 8 in the "
            "symbol, 9 in the end flag and 10 in the stop bit."
        )
        timer = module.add_register("rx_timer_q", (period - 1).bit_length(), reset_value=0)
        bit = module.add_register("rx_bit_q", 4, reset_value=0)
        is_last = module.add_register("rx_last_q")
        is_idle = module.add_wire("rx_idle", bit.equals(0))
        sample = module.add_wire("rx_sample", timer.equals(period - 1))
        shift = module.add_wire("rx_shift", sample & ~bit.is_below(2) & bit.is_below(9))
        byte_end = module.add_wire("rx_byte_end", sample & bit.equals(10))
        frame_end = module.add_wire("rx_frame_end", byte_end & is_last)
        module.assign(timer, (is_idle, period - (period - 1) // 2), (sample, 0), default=timer.increment())
        is_glitch = sample & bit.equals(1) & line
        module.assign(bit, (byte_end | is_glitch, 0), (sample | (is_idle & ~line), bit.increment()))
        module.assign(is_last, (sample & bit.equals(9), line))

        module.add_comment("Symbols are shifted into the header, the payload and the CRC. Padding is not stored.")
        index = module.add_register("rx_index_q", (entry.request_length - 1).bit_length(), reset_value=0)
        has_error = module.add_register("rx_error_q", reset_value=0)
        header = module.add_register("header_q", HEADER_LENGTH * SYMBOL_BITS)
        payload = module.add_register("payload_q", _count_payload_bits(self.core)[0])
        crc = module.add_register("rx_crc_q", CRC_BITS, reset_value=CRC_INITIAL_VALUE)
        is_full = module.add_wire("rx_full", index.equals(entry.request_length - 1))
        module.assign(index, (frame_end, 0), (byte_end, index.increment()))
        module.assign(has_error, (frame_end, 0), (byte_end & (is_full | ~line), 1))
        module.assign(header, (shift & index.is_below(HEADER_LENGTH), concatenate_bits(header[1:], line)))
        in_payload = index.is_below(HEADER_LENGTH + payload.width // SYMBOL_BITS)
        module.assign(crc, (frame_end, CRC_INITIAL_VALUE), *_create_crc_cases(crc, shift, line))

        module.add_comment("A request is accepted if its length, stop bits and CRC are right and no reply is pending.")
        accept = module.add_wire("rx_accept", frame_end & line & ~has_error & crc.equals(0) & ~is_busy)
        identify, classify = (module.add_register(name, reset_value=0) for name in ("identify_q", "classify_q"))
        command, has_identify_length = header[:SYMBOL_BITS], index.equals(IDENTIFY_REQUEST_LENGTH - 1)
        module.assign(identify, default=accept & command.equals(UartCommand.IDENTIFY.value) & has_identify_length)
        is_classify, shift_payload = accept & command.equals(UartCommand.CLASSIFY.value) & is_full, shift & in_payload
        load = None
        if self.core.configuration:
            load = self._add_load_command(module, accept & command.equals(UartCommand.LOAD.value) & is_full, payload)
            is_classify, shift_payload = is_classify & load.loader.is_loaded, shift_payload | load.loader.is_shifting
        module.assign(classify, default=is_classify)
        module.assign(payload, (shift_payload, concatenate_bits(payload[1:], line)))
        return _Request(identify, classify, header[SYMBOL_BITS:], payload, load)

    def _add_load_command(self, module: RtlModule, is_accepted: Expression, payload: Reference) -> _Load:
        module.add_comment("Chunk 0 starts a load. Any other is ignored unless it is next, so a host may repeat it.")
        request, index = module.add_register("load_q", reset_value=0), payload[self.chunk_bits :][:CHUNK_INDEX_BITS]
        next_index = module.add_register("next_chunk_q", CHUNK_INDEX_BITS, reset_value=0)
        difference = module.add_wire("chunk_difference", index ^ next_index)
        push = module.add_wire("chunk_accepted", request & (index.equals(0) | difference.equals(0)))
        module.assign(request, default=is_accepted)
        module.assign(next_index, (push, index.increment()))
        loader = add_loader(module, self.core, self.chunk_bits, request & index.equals(0), push, payload[0])
        return _Load(request, next_index, loader)

    def _add_transmitter(self, module: RtlModule, request: _Request, is_busy: Reference) -> None:
        entry, period, result_valid = self.entry, self.entry.cycles_per_bit, module.core_outputs["valid_o"]
        module.add_comment("The reply is stored while the next request arrives. tx_symbol is its symbol at tx_index_q.")
        results = concatenate_bits(*(module.core_outputs[field.name] for field in entry.results))
        result = module.add_register("result_q", results.width)
        sequence = module.add_register("sequence_q", request.sequence.width)
        is_identity = module.add_register("is_identity_q")
        max_length = max(entry.reply_length, IDENTIFY_REPLY_LENGTH)
        index = module.add_register("tx_index_q", (max_length - 1).bit_length(), reset_value=0)
        is_immediate = request.identify | request.load.request if request.load else request.identify
        start = module.add_wire("reply_start", is_immediate | request.classify)
        module.assign(result, (result_valid, results))
        module.assign(sequence, (start, request.sequence))
        module.assign(is_identity, (start, request.identify))

        def add_symbol_mux(name: str, command: UartCommand, symbols: list[Expression | int]) -> Reference:
            cases = [(index.equals(HEADER_LENGTH + offset), symbol) for offset, symbol in enumerate(symbols)]
            return module.add_wire(name, RtlConstant(SYMBOL_BITS, command | REPLY_FLAG), cases)

        identity_lsbs = range(0, sum(field.bits for field in IDENTITY_FIELDS), SYMBOL_BITS)
        identity_symbols: list[Expression | int] = [self.identity >> lsb & SYMBOL_MASK for lsb in identity_lsbs]
        cases = [(index.equals(1), sequence[:SYMBOL_BITS]), (index.equals(2), sequence[SYMBOL_BITS:])]
        reply_bits = _count_payload_bits(self.core)[1]
        if load := request.load:
            module.assign(is_load := module.add_register("is_load_q"), (start, load.request))
            build_id = RtlConstant(IDENTITY_FIELDS[1].bits, int(self.core.build_id, 16))
            identity = concatenate_bits(load.loader.model_sha256, build_id, ~load.loader.is_loaded)
            identity_symbols = _split_symbols(module.add_wire("identity", identity), identity.width)
            load_symbol = add_symbol_mux("load_symbol", UartCommand.LOAD, _split_symbols(load.next_index, reply_bits))
            cases.append((is_load, load_symbol))
        identity_symbol = add_symbol_mux("identity_symbol", UartCommand.IDENTIFY, identity_symbols)
        result_symbol = add_symbol_mux("result_symbol", UartCommand.CLASSIFY, _split_symbols(result, reply_bits))
        symbol = module.add_wire("tx_symbol", result_symbol, [*cases, (is_identity, identity_symbol)])

        def add_index_test(name: str, remaining_count: int) -> Reference:
            identity_case = is_identity, ~index.is_below(IDENTIFY_REPLY_LENGTH - remaining_count)
            return module.add_wire(name, ~index.is_below(entry.reply_length - remaining_count), [identity_case])

        in_crc, is_last = add_index_test("tx_in_crc", CRC_LENGTH), add_index_test("tx_last", 1)

        module.add_comment(
            "The transmitter sends one bit per period. tx_bit_q is the next bit: 0 for the start bit, 1 to 7 for the "
            "symbol, 8 for the end flag and 9 for the stop bit."
        )
        timer = module.add_register("tx_timer_q", (period - 1).bit_length(), reset_value=0)
        bit = module.add_register("tx_bit_q", 4, reset_value=0)
        is_sending = module.add_register("sending_q", reset_value=0)
        shifter = module.add_register("tx_shift_q", SYMBOL_BITS)
        crc = module.add_register("tx_crc_q", CRC_BITS)
        line = module.add_register("tx_q", reset_value=1)
        period_end = module.add_wire("tx_period_end", timer.equals(period - 1))
        step = module.add_wire("tx_step", period_end & is_sending)
        byte_start = module.add_wire("tx_byte_start", step & bit.equals(0))
        shift = module.add_wire("tx_shift", step & ~bit.equals(0) & bit.is_below(8))
        byte_end = module.add_wire("tx_byte_end", step & bit.equals(9))
        frame_end = module.add_wire("tx_frame_end", byte_end & is_last)
        data = module.add_wire("tx_data", shifter[0], [(in_crc, crc[0])])
        module.assign(timer, (period_end, 0), default=timer.increment())
        module.assign(bit, (byte_end, 0), (step, bit.increment()))
        module.assign(index, (frame_end, 0), (byte_end, index.increment()))
        module.assign(shifter, (byte_start, symbol), (shift, extend_with_zeros(shifter[1:], SYMBOL_BITS)))
        module.assign(crc, (start, CRC_INITIAL_VALUE), *_create_crc_cases(crc, shift, data))
        module.assign(line, (byte_start, 0), (shift, data), (byte_end, 1), (step, is_last))
        module.assign(is_sending, (is_immediate | result_valid, 1), (frame_end, 0))
        module.assign(is_busy, (start, 1), (frame_end, 0))
        module.assign(module["tx_o"], default=line)

    def build_stimulus(self, inputs: Signals, outputs: Signals) -> Stimulus:
        """One step per bit: IDENTIFY, frames with a lost, a doubled and a corrupt byte, then the rows back to back."""
        rx_bits = [1, 1]  # the first step is the reset
        replies: dict[int, tuple[int, int | None]] = {}  # by step: tx_o, and the row that it belongs to

        def add_exchange(request: bytes, reply: UartFrame, row: int | None) -> None:
            rx_bits.extend(serialise_bytes(request))
            delay = _compute_reply_delay(self.cycles_per_step, 0 if row is None else self.core.latency)
            reply_bits = serialise_bytes(encode_frame(reply._replace(command=reply.command | REPLY_FLAG)))
            replies.update(enumerate(((bit, row) for bit in reply_bits), len(rx_bits) - 1 + delay))

        def wait_for_reply() -> None:
            rx_bits.extend([1] * (max(replies) + 2 - len(rx_bits)))

        identify = UartFrame(UartCommand.IDENTIFY, 0, 0, IDENTIFY_REQUEST_LENGTH)
        identity = identify._replace(payload=self.identity, length=IDENTIFY_REPLY_LENGTH)
        add_exchange(FLUSH + encode_frame(identify), identity, None)
        wait_for_reply()

        def add_test_loads() -> None:
            """A corrupt load that changes every entry, then the build's own image. Neither may let a row through."""
            loads = [self.create_load_requests(image) for image in (invert_contents(self.core.image), self.core.image)]
            if len(loads[0]) * self.steps_per_row * self.cycles_per_step > MAX_TEST_LOAD_CYCLES:
                return
            unanswered = encode_frame(UartFrame(UartCommand.CLASSIFY, 0, 0, self.entry.request_length))
            for requests in loads:
                for index, chunk in enumerate(requests):
                    prefix = unanswered * (index == 1 or (index == 0 and requests is loads[1]))
                    reply = chunk._replace(payload=index + 1, length=self.entry.reply_length)
                    add_exchange(prefix + encode_frame(chunk), reply, None)
            wait_for_reply()
            add_exchange(encode_frame(identify), identity, None)
            wait_for_reply()

        for row in range(row_count := len(inputs["x_i"])):
            if self.core.configuration and row == row_count // 2:
                add_test_loads()
            values = {name: get_value_at(signal, row) for name, signal in (inputs | outputs).items()}
            request = self.create_request(row ^ -(row % 2), values)  # two rows toggle every bit of the sequence number
            reply = request._replace(payload=pack_fields(self.entry.results, values), length=self.entry.reply_length)
            data = encode_frame(request)
            head, byte, tail = data[:HEADER_LENGTH], data[HEADER_LENGTH], data[HEADER_LENGTH + 1 :]
            invalid_frames = (head + bytes(middle) + tail for middle in ([], [byte, byte], [byte ^ 1]) if row == 0)
            add_exchange(b"".join(invalid_frames) + data, reply, row)
        wait_for_reply()
        steps, last_row = [], 0
        for step, rx_bit in enumerate(rx_bits):
            tx_bit, reply_row = replies.get(step, (1, None))
            last_row = reply_row or last_row
            values = {RESET_PORT: int(step == 0), "rx_i": rx_bit, "tx_o": tx_bit}
            steps.append(StimulusStep(values, last_row, reply_row is not None))
        return Stimulus.from_steps(steps, self.ports[1:])


def _split_symbols(value: Reference, bit_count: int) -> list[Expression | int]:
    """The symbols that hold `bit_count` bits: `value`, then zeros."""
    slices = (value[lsb:][:SYMBOL_BITS] for lsb in range(0, bit_count, SYMBOL_BITS))
    return [extend_with_zeros(bits, SYMBOL_BITS) for bits in slices]


def _create_crc_cases(crc: Reference, shift: Expression, bit: Expression) -> list[Case]:
    shifted = extend_with_zeros(crc[1:], CRC_BITS)
    return [(shift & (crc[0] ^ bit), shifted ^ CRC_POLYNOMIAL), (shift, shifted)]


def serialise_bytes(data: bytes) -> list[int]:
    return [bit for byte in data for bit in (0, *(byte >> index & 1 for index in range(8)), 1)]
