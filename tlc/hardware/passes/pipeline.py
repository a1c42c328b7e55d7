"""Splits a combinational netlist into stages with a register after each, so that it accepts one row per cycle."""

from dataclasses import replace

from tlc.hardware.netlist.cells import Cell, CircuitLayer, Netlist, Ref, Register, Value, get_cell_indices
from tlc.hardware.passes.delays import REGISTER_NS, estimate_delays
from tlc.support.fpga import DEFAULT_FAMILY, FAMILIES
from tlc.support.identifiers import PORTS, NameAllocator

BISECTION_STEPS = 10
TARGET_UTILISATION = 0.8  # of the period. Delays are estimates, so stages keep this margin where it costs no latency.


def pipeline_for_clock(netlist: Netlist, clock_mhz: float, family: str = DEFAULT_FAMILY) -> Netlist:
    stages = _Scheduler(netlist).schedule_with_margin(_get_logic_period(clock_mhz, family))
    return _insert_registers(netlist, stages, max(stages, default=0) + 1)


def pipeline_for_latency(netlist: Netlist, latency: int) -> Netlist:
    """Exactly `latency` stages, with the shortest critical path."""
    scheduler = _Scheduler(netlist)
    lower_bound, upper_bound = 0.0, 1.0
    while max(stages := scheduler.schedule_asap(upper_bound), default=0) >= latency:
        lower_bound, upper_bound = upper_bound, 2 * upper_bound
    for _ in range(BISECTION_STEPS):
        period = (lower_bound + upper_bound) / 2
        if max(candidate := scheduler.schedule_asap(period), default=0) < latency:
            upper_bound, stages = period, candidate
        else:
            lower_bound = period
    return _insert_registers(netlist, stages, latency)


def estimate_timing(logic: Netlist, pipelined: Netlist, clock_mhz: float, family: str) -> tuple[float, int | None]:
    """The maximum clock rate of `pipelined` in MHz, and the latency at which `logic` meets `clock_mhz`, if any does.

    `pipelined` is the combinational netlist `logic` with any registers inserted.
    """
    scheduler, stage_by_name = _Scheduler(logic), {cell.name: cell.stage for cell in pipelined.cells}
    critical_path = scheduler.measure_critical_path([stage_by_name[cell.name] for cell in logic.cells])
    fmax_mhz = 1000 / FAMILIES[family].delay_scale / (critical_path + REGISTER_NS)
    stages = scheduler.schedule_asap(period := _get_logic_period(clock_mhz, family))
    return fmax_mhz, max(stages, default=0) + 1 if scheduler.measure_critical_path(stages) <= period else None


def _get_logic_period(clock_mhz: float, family: str) -> float:
    """The part of the clock period that is left for logic, on the scale of `estimate_delays`."""
    return 1000 / FAMILIES[family].delay_scale / clock_mhz - REGISTER_NS


class _Scheduler:
    """A schedule is a list with the stage of each cell."""

    def __init__(self, netlist: Netlist) -> None:
        self.cells = [
            (delay, cell.fanin, cell.layer) for cell, delay in zip(netlist.cells, estimate_delays(netlist), strict=True)
        ]

    def schedule_asap(self, period: float, latest_stages: list[int] | None = None) -> list[int]:
        """Each cell as early as possible, except that no layer starts before the last stage of the previous layer.

        A cell that exceeds `TARGET_UTILISATION` moves to the next stage if `latest_stages` allows it.
        """
        finish_times: list[tuple[int, float]] = []  # (stage, time within the stage)
        current_layer, layer_start, last_stage = None, (0, 0.0), 0
        for index, (delay, fanin, layer) in enumerate(self.cells):
            if layer is not current_layer:
                current_layer, layer_start = layer, (last_stage, 0.0)
            # Every input port is sampled with the row, in stage 0.
            stage, time = max([layer_start, *(finish_times[source] for source in fanin)]) if fanin else (0, 0.0)
            has_slack = latest_stages is not None and stage < latest_stages[index]
            if time and delay and time + delay > period * (TARGET_UTILISATION if has_slack else 1):
                stage, time = stage + 1, 0.0
            finish_times.append((stage, time + delay))
            last_stage = max(last_stage, stage)
        return [stage for stage, _ in finish_times]

    def measure_critical_path(self, stages: list[int]) -> float:
        """The longest delay within any one stage."""
        arrivals: list[float] = []
        for (delay, fanin, _), stage in zip(self.cells, stages, strict=True):
            arrivals.append(delay + max((arrivals[i] for i in fanin if stages[i] == stage), default=0))
        return max(arrivals, default=0)

    def schedule_with_margin(self, period: float) -> list[int]:
        """The latency of `schedule_asap`. An ALAP pass from the end of each layer finds the cells with slack."""
        layer_ends: dict[CircuitLayer, int] = {}
        for (_, _, layer), stage in zip(self.cells, self.schedule_asap(period), strict=True):
            layer_ends[layer] = max(layer_ends.get(layer, 0), stage)
        deadlines = [(layer_ends[layer], 0.0) for _, _, layer in self.cells]  # (stage, time relative to its end)
        for index in reversed(range(len(deadlines))):
            (delay, fanin, _), (stage, time) = self.cells[index], deadlines[index]
            if time and delay and delay - time > period:
                deadlines[index] = stage, time = stage - 1, 0.0
            for source in fanin:
                deadlines[source] = min(deadlines[source], (stage, time - delay))
        return self.schedule_asap(period, [stage for stage, _ in deadlines])


def _insert_registers(netlist: Netlist, stages: list[int], latency: int) -> Netlist:
    last_use = list(stages)
    indices_by_stage: list[list[int]] = [[] for _ in range(latency)]
    for index, (cell, stage) in enumerate(zip(netlist.cells, stages, strict=True)):
        indices_by_stage[stage].append(index)
        for source in cell.fanin:
            last_use[source] = max(last_use[source], stage)
    for source in get_cell_indices(netlist.outputs.values()):
        last_use[source] = latency

    names = NameAllocator((netlist.name, *PORTS, *(cell.name for cell in netlist.cells)))
    cells: list[Cell] = []
    latest_copies: dict[int, int] = {}  # by original cell index

    def remap_value(value: Value) -> Value:
        return value if isinstance(value, int) else Ref(latest_copies[value.cell], *value[1:])

    live: list[int] = []
    for stage, indices in enumerate(indices_by_stage):
        for index in indices:
            cell = netlist.cells[index]
            latest_copies[index] = len(cells)
            cells.append(cell._replace(operands=tuple(map(remap_value, cell.operands)), stage=stage))
        live = [index for index in live + indices if last_use[index] > stage]
        for index in live:
            cell = netlist.cells[index]
            operand = Ref(latest_copies[index], cell.max_value)
            latest_copies[index] = len(cells)
            name = names.allocate(f"{cell.name}_q{stage + 1}")
            cells.append(Cell(Register(), (operand,), cell.max_value, name, cell.layer, stage=stage))
    outputs = {port: remap_value(value) for port, value in netlist.outputs.items()}
    return replace(netlist, cells=tuple(cells), outputs=outputs, class_gates=(), latency=latency)
