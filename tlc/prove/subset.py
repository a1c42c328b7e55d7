"""The subset of Verilog in which simulation and synthesis have the same semantics.

The proof sees only Yosys's netlist, which has lost sensitivity lists, races, delays and conditional compilation. This
check accepts continuous assignments, ROM functions, named port connections and non-blocking assignments on the rising
edge of clk_i, and rejects everything else. Syntax errors are left to Yosys.
"""

import re

from tlc.compiler.directory import BuildDirectory
from tlc.prove.design import CLOCK_PORT
from tlc.prove.errors import UndecidedError
from tlc.support.reserved_words import VERILOG_KEYWORDS

MAX_UNSIZED_LITERAL = 2**31 - 1  # tools may truncate a larger one to 32 bits
MAX_EXCERPT_LENGTH = 60
ALLOWED_KEYWORDS = frozenset(
    ["module", "endmodule", "input", "output", "wire", "reg", "signed", "localparam", "assign", "if", "else"]
)
# A comment that starts with one of these words is a directive to some tool.
PRAGMA_PREFIXES = ("altera", "cadence", "exemplar", "pragma", "synopsys", "synthesis", "verilator", "xilinx")
LINT_WAIVER = "// verilator lint_off DECLFILENAME"  # the one directive that is allowed; it silences a warning
CONTINUOUS_KEYWORDS = ("wire", "assign", "localparam")

_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_PRAGMA = re.compile(rf"/[/*]\s*({'|'.join(PRAGMA_PREFIXES)})\b", re.IGNORECASE)
_SIZED = r"[1-9]\d*'[sS]?[bodhBODH][0-9a-fA-F_]+(?![\w?])"
_RANGE = r"(?:\[ \d+ : \d+ \])?"
_KEEP = r'(?:syn_)?keep(?:_hierarchy)? (?:= (?:1|"true") )?'
_VIVADO_INTERFACE = r'\(\* X_INTERFACE_(?:INFO|PARAMETER) = "[\w\x20.,:]*" \*\)'
# In these patterns, a space stands for optional white space. Earlier patterns take priority.
_TOKEN_PATTERNS = {
    "ignored": rf"\s+|`default_nettype\s+(?:none|wire)\b|`timescale \d+ \w?s / \d+ \w?s\b|"
    rf"(?<=localparam\s)integer\b|\(\* {_KEEP}(?:, {_KEEP})?\*\)|{_VIVADO_INTERFACE}",
    # It reads only its argument: a continuous assignment is not sensitive to any other signal in a function.
    "rom": rf"function\b {_RANGE} (?P<function>\w+) \( input\b {_RANGE} (?P<argument>\w+) \) ; "
    rf"case \( (?P=argument) \)(?: {_SIZED} : (?P=function) = {_SIZED} ;)+ endcase\s+endfunction\b",
    "always": rf"always @ \( posedge\s+{CLOCK_PORT} \)",
    "clock_port": rf"input\s+(?:wire\s+)?{CLOCK_PORT}\b|[(,] \. {CLOCK_PORT} \( {CLOCK_PORT} \)",
    "named_port": rf"[(,] \. (?!{CLOCK_PORT}\b)\w+ \(",
    "sized": _SIZED,
    "unsized": r"\d{1,10}(?![\w.]| ')",
    "word": r"[A-Za-z_]\w*",
    "operator": r"\$(?:un)?signed\b|[<>=!]=|(?!\(\*)[-+*&|^~!<>=?:,;()\[\]{}]",
    "unknown": r"(?s:.)",
}
_TOKEN = re.compile(
    "|".join(f"(?P<{kind}>{pattern.replace(' ', r'\s*+')})" for kind, pattern in _TOKEN_PATTERNS.items()), re.ASCII
)
_DESCRIPTIONS = {
    "always": f"an always block that is not triggered by the rising edge of {CLOCK_PORT} alone",
    "function": "a function that is not one case statement of constants on its argument",
    CLOCK_PORT: f"logic that reads the clock, or a clock connection other than .{CLOCK_PORT}({CLOCK_PORT})",
    "`": "a compiler directive or macro",
    "#": "a delay or parameter list",
    "$": "a system task or function",
    "(": "an attribute other than keep or X_INTERFACE_*",
    ".": "a hierarchical name",
    **dict.fromkeys("'0123456789", "a literal that is real, has an x or z digit, or needs a width"),
}


def check_subset(build: BuildDirectory) -> None:
    for name in build.manifest.sources:
        text = build.read_text(name)
        if violation := _find_pragma(text) or _find_unsupported_token(_COMMENT.sub(_blank_comment, text)):
            offset, description = violation
            line_index = text.count("\n", 0, offset)
            excerpt = text.split("\n")[line_index].strip()[:MAX_EXCERPT_LENGTH]
            raise UndecidedError(
                f"{name}:{line_index + 1} has {description}, so simulation and synthesis may differ: {excerpt!r}"
            )


def _blank_comment(comment: re.Match[str]) -> str:
    return " " * len(comment[0])


def _find_pragma(text: str) -> tuple[int, str] | None:
    if (offset := text.find("\r")) >= 0:  # it ends a line comment in some tools only
        return offset, "a carriage return without a line feed"
    comments = (comment for comment in _COMMENT.finditer(text) if comment[0] != LINT_WAIVER)
    pragmas = (comment for comment in comments if _PRAGMA.match(comment[0]))
    return next(((comment.start(), "a pragma comment") for comment in pragmas), None)


def _find_unsupported_token(code: str) -> tuple[int, str] | None:
    """The offset and description of the first token outside the subset. `code` has no comments."""
    statement_head, block_depth = "", 0
    for token in _TOKEN.finditer(code):
        kind, text = token.lastgroup, token[0]
        if kind == "ignored":
            continue
        if kind == "rom" or text in (";", "begin", "end", "endmodule"):
            statement_head, block_depth = "", block_depth + (text == "begin") - (text == "end")
            continue
        statement_head = statement_head or text
        if text == "=" and (block_depth or statement_head not in CONTINUOUS_KEYWORDS):
            is_declaration = statement_head in ("reg", "output", "module")
            return token.start(), "an initial value" if is_declaration else "a blocking assignment"
        if kind == "unsized" and int(text) > MAX_UNSIZED_LITERAL:
            return token.start(), _DESCRIPTIONS[text[0]]
        if kind == "unknown" or text == CLOCK_PORT or (text in VERILOG_KEYWORDS and text not in ALLOWED_KEYWORDS):
            is_clock_connection = code.startswith(f".{CLOCK_PORT}", token.start())
            return token.start(), _DESCRIPTIONS.get(CLOCK_PORT if is_clock_connection else text, f"the token {text!r}")
    return None
