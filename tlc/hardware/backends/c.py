"""A C99 header. It uses unsigned integers of at most 64 bits, and keeps each weighted sum as one expression."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tlc.hardware.backends.formatting import Statement, join_wrapped, render_design, wrap_comment
from tlc.hardware.netlist.cells import (
    Add,
    And,
    Cell,
    Concat,
    GreaterEqual,
    Input,
    Lookup,
    Mux,
    Netlist,
    Or,
    Ref,
    Threshold,
    Value,
    get_max_value,
    get_width,
    invert_bits,
    shift_left,
    slice_bits,
)
from tlc.hardware.ports import PortRole
from tlc.support.errors import InputError
from tlc.support.identifiers import NameAllocator, escape_comment, sanitise_identifier

MAX_WORD_BITS = 64
LIMB_BITS = 20  # a sum of millions of products of two limbs fits in 64 bits

Terms = Sequence[tuple[int, Value]]  # (weight, value)


def emit_c(
    netlist: Netlist,
    header: Sequence[str],
    inputs: Sequence[Mapping[str, Any]],
    classes: list[str],
    value_port: Mapping[str, Any] | None = None,
) -> str:
    """`inputs` are the manifest's entries, `classes` the labels, and `value_port` a regressor's `output` entry."""
    emitter, macros = _CEmitter(netlist), NameAllocator()
    features = [
        (macros.allocate(sanitise_identifier(entry["name"]) or "unnamed").upper(), _describe_feature(entry))
        for entry in inputs
    ]
    return render_design(
        "design.h.j2",
        netlist,
        header,
        [emitter.emit_cell(cell) for cell in netlist.cells if cell is not emitter.wide_scores],
        features=features,
        fields=list(map(_format_field_initialiser, inputs)),
        classes=list(map(_format_string_literal, classes)),
        outputs=list(emitter.format_outputs(len(classes))),
        value_port=value_port,
        get_type=_get_type,
    )


def _describe_feature(entry: Mapping[str, Any]) -> list[str]:
    categories = ", ".join(f"{code} = {escape_comment(text)}" for code, text in enumerate(entry.get("categories", ())))
    return wrap_comment(f"Feature {escape_comment(entry['name'])}{f': {categories}' if categories else ''}")


def _format_field_initialiser(entry: Mapping[str, Any]) -> str:
    """The members of one `TOP_field` struct."""
    bits, has_missing_bit = entry["bits"], "empty_bit" in entry
    kind = "CATEGORY" if "categories" in entry else entry.get("encoding", "number" if bits else "unused").upper()
    min_code = -1 << bits - 1 if entry.get("signed") else 0
    max_code = len(entry.get("categories", ())) - 1
    if kind == "NUMBER":
        max_code = entry.get("max_code", min_code + (1 << bits) - 1)
    codes = (min_code, max_code, 1 << bits if has_missing_bit else entry.get("missing", -1), entry.get("unknown", -1))
    scale = (float(entry.get("offset", 0)), float(entry.get("step", 1)))
    return ", ".join([kind, *map(repr, (entry["lsb"], bits, int(has_missing_bit), *codes, *scale))])


def _format_string_literal(text: str) -> str:
    characters = (chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'


def _get_type(bits: int) -> str:
    if bits > MAX_WORD_BITS:
        raise InputError(f"this model needs a word of {bits} bits, and C has {MAX_WORD_BITS}; try `score_bits`")
    return "uint32_t" if bits <= 32 else "uint64_t"


def _split_limbs(value: Value) -> list[Value]:
    return [slice_bits(value, lsb, LIMB_BITS) for lsb in range(0, get_width(value), LIMB_BITS)]


def _format_input(op: Input, bits: int) -> str:
    if op.port.row_lsb is None:
        return op.port.name
    first_byte, skipped_bits = divmod(op.lsb, 8)
    parts = []
    for byte in range(-(-(skipped_bits + bits) // 8)):
        shift = 8 * byte - skipped_bits
        suffix = f" {'<<' if shift > 0 else '>>'} {abs(shift)}" if shift else ""
        parts.append(f"({_get_type(bits)}){op.port.name}[{first_byte + byte}]{suffix}")
    return f"({join_wrapped(parts, ' | ')}) & {(1 << bits) - 1:#x}u"


class _CEmitter:
    def __init__(self, netlist: Netlist) -> None:
        self.netlist = netlist
        self.names = NameAllocator([netlist.name, *(cell.name for cell in netlist.cells)])
        scores = next((value for port, value in netlist.outputs.items() if port.role is PortRole.SCORES), 0)
        self.wide_scores = None  # a concatenation of scores that no C type holds, whose operands are output directly
        if isinstance(scores, Ref) and scores.width > MAX_WORD_BITS:
            self.wide_scores = netlist.cells[scores.cell]

    def _format_value(self, value: Value, bits: int = 1) -> str:
        """`value` in a type of at least `bits` bits."""
        if isinstance(value, int):
            return f"{value}u"
        cell, bits = self.netlist.cells[value.cell], max(bits, get_width(value))
        text = f"({_get_type(bits)}){cell.name}" if bits > 32 >= cell.width else cell.name
        if value.lsb:
            text = f"({text} >> {value.lsb})"
        if value.lsb + value.width < cell.width:
            text = f"({text} & {(1 << value.width) - 1:#x}u)"
        if value.inverted:
            text = f"({text} ^ {(1 << value.width) - 1:#x}u)"
        return f"({text} << {value.shift})" if value.shift else text

    def format_outputs(self, class_count: int) -> Iterator[tuple[str, str]]:
        """(member, expression) for the output struct. The scores are an array."""
        for port, value in self.netlist.outputs.items():
            if port.role is not PortRole.SCORES:
                yield port.name, self._format_value(value)
                continue
            bits = port.bits // class_count
            parts = self.wide_scores.operands if self.wide_scores else (value,)
            for index in range(class_count):
                slices = (slice_bits(part, index * bits, bits) for part in parts)
                yield f"{port.name}[{index}]", self._format_value(next(filter(None, slices), 0))

    def _format_sum(self, terms: Terms, bits: int) -> str:
        products = (f"{weight}u * " * (weight != 1) + self._format_value(value, bits) for weight, value in terms)
        return join_wrapped(products, " + ")

    def _format_threshold(self, op: Threshold, operands: Sequence[Value]) -> str:
        """Negative terms move to the right-hand side, so that both sums are unsigned."""
        terms = list(zip(op.weights, operands, strict=True))
        left = [(weight, value) for weight, value in [*terms, (-op.threshold, 1)] if weight > 0]
        right = [(-weight, value) for weight, value in [*terms, (-op.threshold, 1)] if weight < 0]
        bits = max(sum(weight * get_max_value(value) for weight, value in side) for side in (left, right)).bit_length()
        if bits > MAX_WORD_BITS:
            return self._format_wide_threshold(terms, op.threshold)
        sides = ([(1, w * v) if isinstance(v, int) else (w, v) for w, v in side] or [(1, 0)] for side in (left, right))
        return join_wrapped((self._format_sum(side, bits) for side in sides), " >= ")

    def _format_wide_threshold(self, terms: Terms, threshold: int) -> str:
        """Multi-limb arithmetic. It adds the two's complement of `threshold`, so the final carry is the result."""
        columns: dict[int, list[tuple[int, Value]]] = defaultdict(list)
        max_sum = 0
        for weight, value in terms:
            if weight < 0:
                weight, value = -weight, invert_bits(value)
                threshold += weight * get_max_value(value)
            max_sum += weight * get_max_value(value)
            for i, weight_limb in enumerate(_split_limbs(weight)):
                for j, limb in enumerate(_split_limbs(value)):
                    columns[i + j] += [(get_max_value(weight_limb), limb)] * bool(weight_limb and limb)
        carry, limb_count = "", len(_split_limbs(max_sum))
        for column in range(limb_count):
            constant = slice_bits((1 << limb_count * LIMB_BITS) - threshold, column * LIMB_BITS, LIMB_BITS)
            total = self._format_sum([*columns[column], (1, constant)], MAX_WORD_BITS)
            carry = f"(({carry} +\n      {total}) >> {LIMB_BITS})" if carry else f"(({total}) >> {LIMB_BITS})"
        return carry

    def emit_cell(self, cell: Cell) -> Statement:
        operands = [self._format_value(operand, cell.width) for operand in cell.operands]
        match cell.op:
            case Input():
                expression = _format_input(cell.op, cell.width)
            case Threshold():
                expression = self._format_threshold(cell.op, cell.operands)
            case Add():
                expression = " + ".join(operands)
            case GreaterEqual():
                expression = " >= ".join(operands)
            case And() | Or() | Concat():
                expression = join_wrapped(operands, " & " if cell.op == And() else " | ")
            case Mux():
                expression = "{} ? {} : {}".format(*operands)
            case Lookup(entries):
                return self._emit_rom(cell, entries)
            case _:
                raise TypeError(f"the C back end does not support {cell.op}")
        if any(self.netlist.cells[source].width > 32 >= cell.width for source in cell.fanin):
            expression = f"(uint32_t)({expression})"
        return Statement(cell, expression)

    def _emit_rom(self, cell: Cell, entries: tuple[int, ...]) -> Statement:
        address_fields, position = [], 0
        for operand in cell.operands:
            address_fields.append(self._format_value(shift_left(operand, position)))
            position += get_width(operand)
        name, entry_type = (
            self.names.allocate(f"{cell.name}_rom"),
            "uint8_t" if cell.width <= 8 else _get_type(cell.width),
        )
        declaration = f"static const {entry_type} {name}[] = {{{join_wrapped(map(str, entries), ', ')}}};"
        return Statement(cell, f"{name}[{join_wrapped(address_fields, ' | ')}]", [declaration])
