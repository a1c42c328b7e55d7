"""Splits a combinational netlist into one module per layer, so that each layer's area can be measured."""

from collections.abc import Sequence

from tlc.hardware.netlist.cells import Cell, CircuitLayer, Input, Netlist, Ref, Value, get_cell_indices
from tlc.hardware.ports import Port, PortRole, make_port


def partition_by_layer(netlist: Netlist) -> dict[CircuitLayer, Netlist]:
    cells = netlist.cells
    exported = set(get_cell_indices(netlist.outputs.values()))
    exported |= {source for cell in cells for source in cell.fanin if cells[source].layer is not cell.layer}
    layers = dict.fromkeys(cell.layer for cell in cells)
    return {layer: _extract_layer(cells, layer, exported, f"layer{index}") for index, layer in enumerate(layers)}


def _extract_layer(cells: Sequence[Cell], layer: CircuitLayer, exported: set[int], name: str) -> Netlist:
    """The cells that `layer` reads become slices of one input port, and each of its `exported` cells an output."""
    members = {index for index, cell in enumerate(cells) if cell.layer is layer}
    indices = sorted(members.union(*(cells[index].fanin for index in members)))
    inputs = {index for index in indices if index not in members or isinstance(cells[index].op, Input)}
    port = make_port(PortRole.ROW, sum(cells[index].width for index in inputs))
    new_indices, new_cells, lsb = {index: new_index for new_index, index in enumerate(indices)}, [], 0
    for index in indices:
        cell = cells[index]
        if index in inputs:
            new_cells.append(Cell(Input(port, lsb), (), cell.max_value, cell.name, layer))
            lsb += cell.width
        else:
            operands = (v._replace(cell=new_indices[v.cell]) if isinstance(v, Ref) else v for v in cell.operands)
            new_cells.append(cell._replace(operands=tuple(operands)))
    outputs: dict[Port, Value] = {}
    for index in sorted(members & exported):
        cell = cells[index]
        outputs[Port(f"{cell.name}_{index}_o", "output", cell.width)] = Ref(new_indices[index], cell.max_value)
    return Netlist(name, tuple(new_cells), (port,), outputs)
