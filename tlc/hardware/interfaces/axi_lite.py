"""The AXI4-Lite wrapper: a register map with the core's inputs, its results and the identity of the build."""

from functools import cached_property
from random import Random
from typing import Any, Literal

from msgspec import Struct, structs

from tlc.hardware.interfaces.base import Core, DatasheetSection, Wrapper, WrapperEntry
from tlc.hardware.interfaces.configuration import split_image
from tlc.hardware.interfaces.loader import MAX_TEST_LOAD_CYCLES, LoaderSignals, add_loader, invert_contents
from tlc.hardware.interfaces.ports import InterfacePort, create_clock_ports, create_flag_port, round_up
from tlc.hardware.interfaces.rtl import (
    Expression,
    Operand,
    Reference,
    RtlConstant,
    RtlModule,
    concatenate_bits,
    extend_with_zeros,
)
from tlc.hardware.interfaces.signals import Signals, get_value_at
from tlc.hardware.interfaces.stimulus import STALL_PROBABILITY, Stimulus, StimulusStep
from tlc.hardware.interfaces.vivado import add_vivado_attributes
from tlc.hardware.ports import Count, Direction, Identifier
from tlc.support.rendering import render_template

WORD_BITS, WORD_BYTES, WORD_MASK, ALL_LANES = 32, 4, 0xFFFF_FFFF, 0xF
MIN_ADDRESS_BITS = 12  # no register is aliased within a 4 KiB page
OKAY, SLVERR = 0, 2
CYCLES_PER_ACCESS = 3

type Access = Literal["read-only", "write-only", "read-write"]


class MappedRegister(Struct):
    """A register that is wider than 32 bits occupies consecutive words, least significant first."""

    name: Identifier
    offset: int  # in bytes
    bits: Count
    access: Access

    @property
    def addresses(self) -> range:
        return range(self.offset, self.offset + round_up(self.bits, WORD_BITS) // 8, WORD_BYTES)

    def split_value(self, value: int) -> list[tuple[int, int]]:
        """The address and the data of each word."""
        return [(address, value >> 8 * (address - self.offset) & WORD_MASK) for address in self.addresses]


CONTROL = MappedRegister("control", 0x00, 1, "write-only")
STATUS = MappedRegister("status", 0x04, 1, "read-only")
BUILD_ID = MappedRegister("build_id", 0x08, 32, "read-only")
MODEL_SHA256 = MappedRegister("model_sha256", 0x20, 256, "read-only")
FIXED_REGISTERS = (CONTROL, STATUS, BUILD_ID, MODEL_SHA256)
IMAGE = MappedRegister("image", 0x0C, WORD_BITS, "write-only")  # of a reloadable build
CONTROL_LOAD = STATUS_UNLOADED = 2
RELOADING_NOTE = (
    " To load a model, write 2 to `control`, then each word of its image to `image`. Until a complete image with the "
    "right CRC has arrived, `status` is 2 and a write of 1 to `control` gets SLVERR."
)
REGISTER_DESCRIPTIONS = {
    "image": "The next 32 bits of a configuration image.",
    "control": "Write 1 to classify the row in the input registers.",
    "status": "1 if the output registers hold the results for the current inputs.",
    "build_id": "`build_id` in the manifest.",
    "model_sha256": "`model_sha256` in the manifest, as an integer.",
}


class AxiLiteEntry(WrapperEntry):
    address_bits: Count
    registers: list[MappedRegister]
    active_low_reset: bool = False


class AxiLiteWrapper(Wrapper[AxiLiteEntry]):
    title, manifest_key = "AXI4-Lite", "axi_lite"
    option_names = ("active_low_reset",)
    supports_reloading = True

    @classmethod
    def create_entry(cls, core: Core, **options: Any) -> AxiLiteEntry:
        registers = list(FIXED_REGISTERS)
        if core.configuration:
            registers[:3] = (*(structs.replace(register, bits=2) for register in (CONTROL, STATUS)), BUILD_ID, IMAGE)
        for port in (*core.data_inputs, *core.data_outputs):
            # Reading the row back would need a multiplexer that is larger than many cores.
            input_access: Access = "read-write" if port in core.parameter_inputs else "write-only"
            access = input_access if port.direction == "input" else "read-only"
            registers.append(MappedRegister(port.name, registers[-1].addresses.stop, port.bits, access))
        address_bits = max(MIN_ADDRESS_BITS, registers[-1].addresses[-1].bit_length())
        return AxiLiteEntry(core.name, list(core.ports), address_bits, registers, bool(options["active_low_reset"]))

    @cached_property
    def ports(self) -> list[InterfacePort]:
        address_bits, ports = self.entry.address_bits, create_clock_ports(self.entry.active_low_reset)
        channels = {
            "aw": ("write address", {"addr": address_bits}),
            "w": ("write data", {"data": WORD_BITS, "strb": WORD_BYTES}),
            "b": ("write response", {"resp": 2}),
            "ar": ("read address", {"addr": address_bits}),
            "r": ("read data", {"data": WORD_BITS, "resp": 2}),
        }
        for channel, (title, widths) in channels.items():
            forward: Direction = "output" if channel in ("b", "r") else "input"
            backward: Direction = "input" if forward == "output" else "output"
            prefix, text = f"s_axi_{channel}", f"The {title} channel."
            qualifier = f"{prefix}valid" if forward == "output" else None
            ports += [
                InterfacePort(prefix + name, forward, bits, qualifier=qualifier, description=text)
                for name, bits in widths.items()
            ]
            ports += [
                create_flag_port(f"{prefix}valid", forward, text),
                create_flag_port(f"{prefix}ready", backward, text),
            ]
        return ports

    @cached_property
    def _registers(self) -> dict[str, MappedRegister]:
        return {register.name: register for register in self.entry.registers}

    def _get_identity_words(self) -> list[tuple[int, int]]:
        registers = (BUILD_ID, MODEL_SHA256)
        return [word for r in registers for word in r.split_value(int(getattr(self.core, r.name), 16))]

    @property
    def is_streaming(self) -> bool:
        return False

    @property
    def steps_per_row(self) -> int:
        ports = (*self.core.data_inputs, *self.core.data_outputs)
        word_count = 2 + sum(len(self._registers[port.name].addresses) for port in ports)
        return word_count * CYCLES_PER_ACCESS + self.core.latency

    def describe_throughput(self) -> str:
        return f"a row per {self.steps_per_row} clocks at best"

    def describe_protocol(self) -> list[DatasheetSection]:
        text = (
            "Write the inputs, write 1 to `control`, then read the outputs: every access waits while the core runs. A "
            "register that is wider than 32 bits occupies consecutive words, least significant first. A write to any "
            "address that is not writable gets SLVERR, and a read of one that is not readable gives 0."
        ) + RELOADING_NOTE * bool(self.core.configuration)
        rows = [
            (f"`0x{r.offset:03X}`", f"`{r.name}`", str(r.bits), r.access, REGISTER_DESCRIPTIONS.get(r.name, r.name))
            for r in self.entry.registers
        ]
        return [DatasheetSection(self.title, text, ("Offset", "Register", "Bits", "Access", "Contents"), rows)]

    def render_collateral(self, top: str, target: str) -> dict[str, str]:
        header = render_template("registers.h.j2", top=top, entry=self.entry, core=self.core)
        return super().render_collateral(top, target) | {f"{top}_registers.h": header}

    def add_logic(self, module: RtlModule) -> None:
        add_vivado_attributes(module, "aximm", ["s_axi"])
        module.port_attributes["s_axi_awaddr"]["X_INTERFACE_PARAMETER"] = "PROTOCOL AXI4LITE"
        is_busy = module.add_register("busy_q", reset_value=0)
        write = module.add_register("write_q", reset_value=0)
        loader = self._add_loader(module, write) if self.core.configuration else None
        is_blocked = is_busy | loader.is_shifting if loader else is_busy
        values = self._add_write_channels(module, write, is_busy, is_blocked, loader)
        module.add_comment("The output registers.")
        for port in self.core.data_outputs:
            values[port.name] = module.add_register(f"{port.name}_q", port.bits, reset_value=0)
            module.assign(values[port.name], (module.core_outputs["valid_o"], module.core_outputs[port.name]))
        self._add_read_channels(module, is_blocked, values)

    def _add_loader(self, module: RtlModule, write: Reference) -> LoaderSignals:
        data, word_index = module["s_axi_wdata"], module["s_axi_awaddr"][2:]
        start = write & word_index.equals(CONTROL.offset // WORD_BYTES) & module["s_axi_wstrb"][0] & data[1]
        module.add_comment("A word of the image is shifted into the loader, while every access waits.")
        push = module.add_wire("image_write", write & word_index.equals(IMAGE.offset // WORD_BYTES))
        word = module.add_register("image_q", WORD_BITS)
        module.assign(word, (push, data), default=extend_with_zeros(word[1:], WORD_BITS))
        return add_loader(module, self.core, WORD_BITS, start, push, word[0])

    def _add_write_channels(
        self,
        module: RtlModule,
        write: Reference,
        is_busy: Reference,
        is_blocked: Expression,
        loader: LoaderSignals | None,
    ) -> dict[str, Reference]:
        """Also adds the core. Returns the input and status registers, by name."""
        data, strobes, word_index = module["s_axi_wdata"], module["s_axi_wstrb"], module["s_axi_awaddr"][2:]
        module.add_comment("A write is accepted one cycle after its address and data are both valid.")
        response_valid = module.add_register("bvalid_q", reset_value=0)
        response = module.add_register("bresp_q", 2)
        inputs = [self._registers[port.name] for port in self.core.data_inputs]
        first_word, end_word = inputs[0].offset // WORD_BYTES, inputs[-1].addresses.stop // WORD_BYTES
        is_input = module.add_wire("is_input_address", ~word_index.is_below(first_word) & word_index.is_below(end_word))
        is_control = module.add_wire("is_control_address", word_index.equals(CONTROL.offset // WORD_BYTES))
        is_offered = module["s_axi_awvalid"] & module["s_axi_wvalid"]
        module.assign(write, default=is_offered & ~write & ~response_valid & ~is_blocked)
        module.assign(response_valid, (write, 1), (module["s_axi_bready"], 0))
        is_allowed, may_start = is_input | is_control, write & is_control & strobes[0] & data[0]
        is_stale = write & is_input
        if loader:
            is_allowed = is_input | (is_control & (loader.is_loaded | data[1]))
            is_allowed |= word_index.equals(IMAGE.offset // WORD_BYTES)
            may_start, is_stale = may_start & loader.is_loaded & ~data[1], is_stale | ~loader.is_loaded
        module.assign(response, (write & is_allowed, OKAY), (write, SLVERR))
        module.assign(module["s_axi_awready"], default=write & ~module.reset)
        module.assign(module["s_axi_wready"], default=write & ~module.reset)
        module.assign(module["s_axi_bvalid"], default=response_valid & ~module.reset)
        module.assign(module["s_axi_bresp"], default=response)

        module.add_comment("The input registers, by byte lane.")
        values = {}
        for port, register in zip(self.core.data_inputs, inputs, strict=True):
            value = values[port.name] = module.add_register(f"{port.name}_q", port.bits, port.default or 0)
            for byte_index, lsb in enumerate(range(0, port.bits, 8), register.offset):
                byte, (word, lane) = value[lsb:][:8], divmod(byte_index, WORD_BYTES)
                module.assign(byte, (write & word_index.equals(word) & strobes[lane], data[8 * lane :][: byte.width]))

        module.add_comment(
            "No access is accepted while busy_q is 1, so a read never returns the results of an older row."
        )
        start, is_done = (module.add_register(name, reset_value=0) for name in ("start_q", "done_q"))
        is_start = module.add_wire("is_start", may_start)
        module.assign(start, default=is_start)
        module.assign(is_busy, (is_start, 1), (module.core_outputs["valid_o"], 0))
        module.assign(is_done, (is_stale, 0), (module.core_outputs["valid_o"], 1))
        module.add_core({"valid_i": start} | values | (loader.core_inputs if loader else {}))
        if not loader:
            return values | {STATUS.name: is_done}
        status = module.add_wire("status", concatenate_bits(is_done & loader.is_loaded, ~loader.is_loaded))
        return values | {STATUS.name: status, MODEL_SHA256.name: loader.model_sha256}

    def _add_read_channels(self, module: RtlModule, is_blocked: Expression, values: dict[str, Reference]) -> None:
        module.add_comment("A read returns its data in the next cycle.")
        words: dict[int, Operand] = dict(self._get_identity_words())
        for name, value in values.items():
            if (register := self._registers[name]).access != "write-only":
                slices = (value[lsb:][:WORD_BITS] for lsb in range(0, value.width, WORD_BITS))
                words |= zip(register.addresses, (extend_with_zeros(bits, WORD_BITS) for bits in slices), strict=True)
        word_index = module["s_axi_araddr"][2:]
        cases = [(word_index.equals(address // WORD_BYTES), word) for address, word in sorted(words.items())]
        selected_word = module.add_wire("read_word", RtlConstant(WORD_BITS, 0), cases)
        data, data_valid = module.add_register("rdata_q", WORD_BITS), module.add_register("rvalid_q", reset_value=0)
        read = module.add_wire("read_accepted", module["s_axi_arvalid"] & module["s_axi_arready"])
        module.assign(data, (read, selected_word))
        module.assign(data_valid, (read, 1), (module["s_axi_rready"], 0))
        module.assign(module["s_axi_arready"], default=~data_valid & ~is_blocked & ~module.reset)
        module.assign(module["s_axi_rvalid"], default=data_valid & ~module.reset)
        module.assign(module["s_axi_rdata"], default=data)
        module.assign(module["s_axi_rresp"], default=OKAY)

    def build_stimulus(self, inputs: Signals, outputs: Signals) -> Stimulus:
        """Reads the identity, tries invalid accesses, then classifies each row, all with random stalls."""
        master = _BusMaster(self.ports[1].name, self.entry.active_low_reset, self.core.latency)
        for address, word in self._get_identity_words():
            master.read(address, word)
        master.write(STATUS.offset, 1, response=SLVERR)
        master.read(STATUS.offset, 0)
        for port in self.core.parameter_inputs:
            for address, word in self._registers[port.name].split_value(port.default or 0):
                master.read(address, word)
        for master.row in range(row_count := len(inputs["x_i"])):
            if self.core.configuration and master.row == row_count // 2:
                self._add_test_loads(master)
            for name, signal in inputs.items():
                for address, word in self._registers[name].split_value(get_value_at(signal, master.row)):
                    master.write_word(address, word)
            master.read(STATUS.offset, 0)
            master.write(CONTROL.offset, 1)
            for name, signal in outputs.items():
                for address, word in self._registers[name].split_value(get_value_at(signal, master.row)):
                    master.read(address, word, is_result=True)
            master.read(STATUS.offset, 1)
        return Stimulus.from_steps(master.steps, self.ports[1:])

    def _add_test_loads(self, master: _BusMaster) -> None:
        """A corrupt load that changes every entry, then the build's own image."""
        image = self.core.image
        if len(image) // WORD_BYTES * (WORD_BITS + CYCLES_PER_ACCESS) > MAX_TEST_LOAD_CYCLES:
            return
        for data in (invert_contents(image), image):
            master.write(CONTROL.offset, CONTROL_LOAD)
            master.write(CONTROL.offset, 1, response=SLVERR)
            for word in split_image(data, WORD_BITS):
                master.write(IMAGE.offset, word)
            master.read(STATUS.offset, 0 if data == image else STATUS_UNLOADED)
        for address, word in self._get_identity_words():
            master.read(address, word)


class _BusMaster:
    """Appends the cycles of one transaction at a time, with the responses that the wrapper must give."""

    def __init__(self, reset_port: str, active_low_reset: bool, latency: int) -> None:
        self.row, self.latency, self.busy_end, self.random = 0, latency, 0, Random(0)
        self.idle_values = {reset_port: int(active_low_reset)}
        self.steps = [StimulusStep({reset_port: int(not active_low_reset)})] * 2

    def _add_cycle(self, is_result: bool = False, **values: int) -> None:
        values["arready"] = len(self.steps) >= self.busy_end and not values.get("rvalid")
        named_values = self.idle_values | {f"s_axi_{name}": int(value) for name, value in values.items()}
        self.steps.append(StimulusStep(named_values, self.row, is_result))

    def _is_stalled(self) -> bool:
        return self.random.random() < STALL_PROBABILITY

    def write_word(self, address: int, word: int) -> None:
        """Sometimes writes the word in two parts, with inverted data on the byte lanes that are not strobed."""
        strobes = self.random.randrange(ALL_LANES) if self._is_stalled() else ALL_LANES
        for lanes in filter(None, (strobes, strobes ^ ALL_LANES)):
            inverted = sum(0xFF << 8 * lane for lane in range(WORD_BYTES) if not lanes >> lane & 1)
            self.write(address, word ^ inverted, lanes)

    def write(self, address: int, word: int, strobes: int = ALL_LANES, response: int = OKAY) -> None:
        channels = [{"awvalid": 1, "awaddr": address}, {"wvalid": 1, "wdata": word, "wstrb": strobes}]
        self.random.shuffle(channels)
        while len(self.steps) < self.busy_end or self._is_stalled():
            self._add_cycle(False, **channels[0])
        self._add_cycle(False, **channels[0], **channels[1])
        self._add_cycle(False, **channels[0], **channels[1], awready=1, wready=1)
        if (address, word, response) == (CONTROL.offset, 1, OKAY):
            self.busy_end = len(self.steps) + self.latency + 1
        elif address == IMAGE.offset:
            self.busy_end = len(self.steps) + WORD_BITS
        while self._is_stalled():
            self._add_cycle(bvalid=1, bresp=response)
        self._add_cycle(bvalid=1, bresp=response, bready=1)

    def read(self, address: int, expected_word: int, is_result: bool = False) -> None:
        for _ in range(1 + max(0, self.busy_end - len(self.steps))):
            self._add_cycle(arvalid=1, araddr=address)
        while self._is_stalled():
            self._add_cycle(is_result, rvalid=1, rdata=expected_word)
        self._add_cycle(is_result, rvalid=1, rdata=expected_word, rready=1)
