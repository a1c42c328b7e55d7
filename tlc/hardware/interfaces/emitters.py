"""Prints an `RtlModule` as Verilog, VHDL or Amaranth: expressions here, and statements in the templates of hw/."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tlc.hardware.interfaces.rtl import Expression, Reference, RtlConstant, RtlModule, RtlOperation
from tlc.support.rendering import render_template

BINARY_OPERATORS = ("&", "|", "^", "==", "<", "+")
MAX_DECIMAL_CONSTANT = 9999


@dataclass(frozen=True)
class Syntax:
    template: str
    format_constant: Callable[[RtlConstant], str]
    format_concatenation: Callable[[Sequence[str]], str]  # of the parts, least significant first
    format_slice: Callable[[int, int], str]  # of the MSB and the LSB
    bit_format: str
    operator_formats: dict[str, str]
    port_prefix: str = ""
    has_infix_concatenation: bool = False

    def format_expression(self, expression: Expression) -> str:
        if isinstance(expression, RtlConstant):
            return self.format_constant(expression)
        if isinstance(expression, Reference):
            return self._format_reference(expression)
        assert isinstance(expression, RtlOperation)
        operands = [self._format_operand(operand, expression.operator) for operand in expression.operands]
        if expression.operator == "{}":
            return self.format_concatenation(operands)
        return self.operator_formats[expression.operator].format(*operands)

    def _format_operand(self, operand: Expression, parent_operator: str) -> str:
        """Parenthesises every change of operator, because precedence differs between the languages."""
        text, operator = self.format_expression(operand), getattr(operand, "operator", None)
        is_infix = operator in BINARY_OPERATORS or (operator == "{}" and self.has_infix_concatenation)
        return f"({text})" if (is_infix and operator != parent_operator) or operator == parent_operator == "~" else text

    def _format_reference(self, reference: Reference) -> str:
        net, lsb = reference.net, reference.lsb
        name = self.port_prefix + net.name if net.kind == "port" else net.name
        if reference.width == 1 and not net.is_scalar:
            return name + self.bit_format.format(lsb)
        return name if reference.width == net.width else name + self.format_slice(lsb + reference.width - 1, lsb)


def _format_verilog_constant(constant: RtlConstant) -> str:
    if constant.width == 1:
        return f"1'b{constant.value}"
    return f"{constant.width}'" + ("d{}" if constant.value <= MAX_DECIMAL_CONSTANT else "h{:x}").format(constant.value)


def _format_vhdl_constant(constant: RtlConstant) -> str:
    if constant.width == 1:
        return f"'{constant.value}'"
    return f"{constant.width}" + ('d"{}"' if constant.value <= MAX_DECIMAL_CONSTANT else 'x"{:X}"').format(
        constant.value
    )


def _format_amaranth_constant(constant: RtlConstant) -> str:
    return (
        f"Const({constant.value if constant.value <= MAX_DECIMAL_CONSTANT else hex(constant.value)}, {constant.width})"
    )


C_STYLE_OPERATORS = {"~": "~{}"} | {operator: f"{{}} {operator} {{}}" for operator in BINARY_OPERATORS}
SYNTAXES = {
    "verilog": Syntax(
        "wrapper.v.j2",
        _format_verilog_constant,
        lambda parts: "{" + ", ".join(reversed(parts)) + "}",
        "[{}:{}]".format,
        "[{}]",
        C_STYLE_OPERATORS,
    ),
    "vhdl": Syntax(
        "wrapper.vhd.j2",
        _format_vhdl_constant,
        lambda parts: " & ".join(reversed(parts)),
        "({} downto {})".format,
        "({})",
        {"~": "not {}", "&": "{} and {}", "|": "{} or {}", "^": "{} xor {}", "==": "{} ?= {}"}
        | {"<": "unsigned({}) ?< {}", "+": "std_logic_vector(unsigned({}) + 1)"},
        has_infix_concatenation=True,
    ),
    "amaranth": Syntax(
        "wrapper.py.j2",
        _format_amaranth_constant,
        lambda parts: f"Cat({', '.join(parts)})",
        lambda msb, lsb: f"[{lsb}:{msb + 1}]",
        "[{}]",
        C_STYLE_OPERATORS,
        port_prefix="self.",
    ),
}


def emit_wrapper(module: RtlModule, target: str, header: Sequence[str], latency: int) -> str:
    """The source text of `module` for `target`. `header` has the lines of its opening comment."""
    syntax = SYNTAXES[target]
    return render_template(
        syntax.template, module=module, header=header, latency=latency, format_expression=syntax.format_expression
    )
