"""The simulators that need no external tool."""

import json
from contextlib import nullcontext
from typing import Any

import numpy as np

from tlc.hardware.interfaces.ports import CLOCK_PORT
from tlc.hardware.interfaces.signals import get_value_at, pack_bits, pack_values, pack_wide_values, unpack_bits
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.simulation.simulator import VCD_FILE, ObservedOutputs, Simulator
from tlc.support.errors import InputError

MAX_CHUNK_ELEMENTS = 1 << 28  # gates times rows
HALF_PERIOD = 1e-9  # seconds


class AmaranthSimulator(Simulator):
    name, target = "amaranth", "amaranth"

    def compile_design(self) -> None:
        from amaranth import sim

        from tlc.compiler.amaranth_component import load_component

        module, self.ports = load_component(self.build, self.work_directory)
        self.outputs: dict[str, list[int]] = {}
        self.simulator = sim.Simulator(module)
        self.simulator.add_testbench(self._drive_ports)

    async def _drive_ports(self, context: Any) -> None:
        from amaranth.hdl import Cat

        driven_ports, clock = self.interface.driven_ports, self.ports.get(CLOCK_PORT)
        inputs = Cat(self.ports[port.name] for port in driven_ports)
        for step in range(len(self.stimulus)):
            word = 0
            for port in reversed(driven_ports):
                word = word << port.bits | get_value_at(self.stimulus.signals[port.name], step)
            context.set(inputs, word)
            await context.delay(HALF_PERIOD)
            for name, values in self.outputs.items():
                values.append(context.get(self.ports[name]))
            for _ in range(0 if clock is None else self.interface.cycles_per_step):
                context.set(clock, 1)
                if self.write_vcd:
                    await context.delay(HALF_PERIOD)
                context.set(clock, 0)

    def run_stimulus(self, stimulus: Stimulus) -> ObservedOutputs:
        ports = self.interface.output_ports
        if self.outputs:
            self.simulator.reset()
        self.stimulus, self.outputs = stimulus, {port.name: [] for port in ports}
        with self.simulator.write_vcd(str(self.work_directory / VCD_FILE)) if self.write_vcd else nullcontext():
            self.simulator.run()
        return ObservedOutputs({port.name: pack_wide_values(self.outputs[port.name], port) for port in ports}, {})


class GateSimulator(Simulator):
    """Evaluates `netlist.json`. The class is undefined unless exactly one output gate is 1."""

    name, target, supports_vcd = "gates", "netlist", False

    def compile_design(self) -> None:
        self.path = self.build.path / self.manifest.sources[0]

    def run_stimulus(self, stimulus: Stimulus) -> ObservedOutputs:
        words = stimulus.signals["x_i"]
        try:
            netlist = json.loads(self.path.read_bytes())
            chunk_size = 1 + MAX_CHUNK_ELEMENTS // (len(netlist["inputs"]) + len(netlist["gates"]) + 1)
            chunks = np.split(words, range(chunk_size, len(words), chunk_size))
            outputs = np.hstack([self._evaluate_gates(netlist, chunk) for chunk in chunks])
            if self.manifest.output:
                return ObservedOutputs({"value_o": pack_bits([outputs.T])}, {})
            classes, is_undefined = outputs.argmax(axis=0), outputs.sum(axis=0) != 1
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a threshold-gate netlist: {error!r}") from error
        return ObservedOutputs({"class_o": pack_values(classes)}, {"class_o": is_undefined})

    def _evaluate_gates(self, netlist: Any, words: np.ndarray) -> np.ndarray:
        bits = unpack_bits(words, self.build.input_layout.bits).T.astype(bool, order="C")
        self.gate_values = values = dict(zip(netlist["inputs"], bits, strict=False))
        for gate in netlist["gates"]:
            dtype = np.int64 if sum(map(abs, gate["weights"])) < 2**62 else object
            inputs = np.array([values[name] for name in gate["inputs"]]).reshape(-1, len(words))
            values[gate["name"]] = np.array(gate["weights"], dtype=dtype) @ inputs >= gate["threshold"]
        return np.array([values[name] for name in netlist["outputs"]])
