"""Removes the cells that no output depends on."""

from tlc.hardware.netlist.builder import NetlistRewriter
from tlc.hardware.netlist.cells import Netlist


def eliminate_dead_cells(netlist: Netlist) -> Netlist:
    live = set(netlist.roots)
    for index in reversed(range(len(netlist.cells))):
        if index in live:
            live.update(netlist.cells[index].fanin)
    if len(live) == len(netlist.cells):
        return netlist
    rewriter = NetlistRewriter(netlist)
    for index in sorted(live):
        rewriter.copy_cell(index, netlist.cells[index])
    return rewriter.to_netlist()
