"""Users' text as identifiers and comments that are legal and cannot inject code in every target language."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from tlc.support.errors import InputError
from tlc.support.reserved_words import RESERVED_WORDS, TARGET_RESERVED_WORDS

MAX_IDENTIFIER_LENGTH = 48
_STREAMS = ("s_axis", "m_axis")
PORTS = (
    *("clk_i", "rst_i", "enable_i", "valid_i", "valid_o", "x_i", "class_o", "margin_o", "scores_o", "saturated_o"),
    *("score_o", "threshold_i", "value_o", "short_row_o", "aresetn", "rx_i", "tx_o"),
    *("config_write_i", "config_address_i", "config_data_i", "lut_memories_i"),
    *(f"{stream}_{signal}" for stream in _STREAMS for signal in ("tvalid", "tready", "tlast", "tdata", "tuser")),
)
_IDENTIFIER_PATTERN = re.compile(r"(?!valid_q|(?i:s_axi_))[A-Za-z](_?[A-Za-z0-9])*")


def sanitise_identifier(text: str) -> str:
    """Reduce `text` to lower-case letters, digits and single inner underscores. The result may be empty."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "_".join(re.findall(r"[a-z0-9]+", letters))[:MAX_IDENTIFIER_LENGTH].rstrip("_")


def escape_comment(text: str) -> str:
    """Quote `text`. A character that could end a comment or start a directive is replaced by its code point."""
    return "'" + re.sub(r"[^A-Za-z0-9 _.,:()+=%-]", lambda match: f"<U+{ord(match[0]):04X}>", text) + "'"


def is_module_name(name: str, target: str) -> bool:
    is_reserved = name.lower() in RESERVED_WORDS or name.lower() in PORTS or keyword.iskeyword(name)
    is_reserved |= name.lower() in TARGET_RESERVED_WORDS.get(target, ())
    return bool(_IDENTIFIER_PATTERN.fullmatch(name)) and len(name) <= 2 * MAX_IDENTIFIER_LENGTH and not is_reserved


def check_module_name(name: str, target: str) -> str:
    if not is_module_name(name, target):
        raise InputError(
            f"{name!r} cannot name a module: use a letter, then letters, digits and single underscores, "
            f"and no reserved word or library name; {make_module_name(name, target)!r} is valid"
        )
    return name


def make_module_name(text: str, target: str) -> str:
    name = sanitise_identifier(text) or "model"
    return name if is_module_name(name, target) else f"tlc_{name}"


def format_unit_signal(index: int) -> str:
    """The name of a unit's output in the generated code."""
    return f"unit{index}"


class NameAllocator:
    """Allocates identifiers that are unique when compared case-insensitively."""

    def __init__(self, reserved_names: Iterable[str] = ()) -> None:
        self._used_names = {name.lower() for name in reserved_names}
        self._collision_counts: Counter[str] = Counter()

    def allocate(self, requested: str) -> str:
        name = requested
        while name.lower() in self._used_names:
            self._collision_counts[requested] += 1
            name = f"{requested}_{self._collision_counts[requested] + 1}"
        self._used_names.add(name.lower())
        return name
