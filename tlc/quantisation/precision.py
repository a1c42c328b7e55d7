"""The options of the quantiser."""

from tlc.support.errors import InputError
from tlc.support.limits import MAX_EXPLICIT_BITS
from tlc.support.options import Options, option, parse_fraction

DEFAULT_MAX_DISAGREEMENT = 0.001


class Precision(Options, help_group="Quantisation"):
    """The bound on disagreement with the source model, or explicit widths that replace it."""

    max_disagreement: float | None = option(
        "The fraction of rows whose class may change. Default: 0.1% of unseen rows, and none of `data`.",
        default=None,
        metavar="FRACTION",
        parse=parse_fraction,
    )
    weight_bits: int | None = option(
        "Signed bits per weight; waives the bound.", default=None, minimum=2, maximum=MAX_EXPLICIT_BITS
    )
    input_bits: int | None = option(
        "Maximum bits per numeric feature; waives the bound.", default=None, minimum=1, maximum=MAX_EXPLICIT_BITS
    )
    score_bits: int | None = option(
        "Maximum bits per score; for an ensemble, it waives exactness.",
        default=None,
        minimum=2,
        maximum=MAX_EXPLICIT_BITS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (bound := self.disagreement_bound) < 1:
            raise InputError(f"`max_disagreement` must be from 0 to under 1, such as 0.005 or 0.5%, got {bound}")

    @property
    def disagreement_bound(self) -> float:
        """The largest fraction of unseen rows whose class may change."""
        return DEFAULT_MAX_DISAGREEMENT if self.max_disagreement is None else self.max_disagreement

    @property
    def has_explicit_widths(self) -> bool:
        return {self.weight_bits, self.input_bits, self.score_bits} != {None}

    @property
    def is_default(self) -> bool:
        """Whether no option trades agreement for area."""
        return not self.list_changed(Precision)

    @property
    def module_suffix(self) -> str:
        """For a module's default name, so that two precisions of one model can share a design."""
        bound = self.max_disagreement is not None and f"{self.disagreement_bound * 1e6:.0f}"
        parts = {"w": self.weight_bits, "i": self.input_bits, "s": self.score_bits, "ppm": bound}
        return "".join(f"_{key}{value}" for key, value in parts.items() if value)
