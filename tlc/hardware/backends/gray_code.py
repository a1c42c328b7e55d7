"""Amaranth addresses kept LUTs in a Gray code, `address ^ (address << 1)`, since it has no boundary module.

ABC splits even a kept LUT to reduce delay, unless its address bits are mixed so that no cofactor is cheaper.
"""

from tlc.hardware.netlist.cells import Cell, Lookup

MIN_GRAY_ENTRIES = 8


def is_gray_coded(cell: Cell) -> bool:
    return cell.keep and cell.width == 1 and isinstance(cell.op, Lookup) and len(cell.op.entries) >= MIN_GRAY_ENTRIES


def get_stored_entries(cell: Cell, op: Lookup) -> tuple[int, ...]:
    """The entries of a ROM in the order in which the HDL stores them."""
    if not is_gray_coded(cell):
        return op.entries
    by_code = {(address ^ address << 1) % len(op.entries): entry for address, entry in enumerate(op.entries)}
    return tuple(entry for _, entry in sorted(by_code.items()))
