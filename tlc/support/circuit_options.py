"""The options that both training and compilation take."""

from collections.abc import Sequence

from tlc.support.errors import InputError
from tlc.support.fpga import DEFAULT_FAMILY, FAMILY_NAMES
from tlc.support.options import Options, option


class FamilyOptions(Options):
    """The target device family."""

    family: str = option("The FPGA family.", default=DEFAULT_FAMILY, choices=FAMILY_NAMES)


class InputFormatOptions(Options, help_group="Input words"):
    """The formats of the words on the input bus."""

    input_format: str | Sequence[str] | None = option(
        "The format of the input words, such as u8, s12, s16f8 for 8 fraction bits, or ap_fixed<16,8>. "
        "COL=FORMAT sets one column's.",
        default=None,
        metavar="[COL=]FORMAT",
        collect=tuple,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        formats = self.input_format or ()
        if not (isinstance(formats, Sequence) and all(isinstance(text, str) for text in formats)):
            raise InputError(
                f"`input_format` must be a string or a list of strings, such as ['u8', 'age=s12'], got {formats!r}"
            )
        for text in self.input_formats:
            from tlc.support.word_format import FixedPointFormat  # imports numpy

            FixedPointFormat.parse(text.rpartition("=")[2])

    @property
    def input_formats(self) -> tuple[str, ...]:
        """Each FORMAT or COL=FORMAT."""
        return (self.input_format,) if isinstance(self.input_format, str) else tuple(self.input_format or ())


class OutputFormatOptions(Options, help_group="Regression"):
    """The format of a regressor's output word."""

    output_format: str | None = option(
        "The format of value_o, such as s16f8. Default: an unsigned code, whose scale is in the manifest.",
        default=None,
        metavar="FORMAT",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_format is not None:
            from tlc.support.word_format import FixedPointFormat  # imports numpy

            FixedPointFormat.parse(str(self.output_format))


class InputOptions(InputFormatOptions, help_group="Input words"):
    """The encoding of the circuit's inputs."""

    raw_inputs: bool = option(
        "Take fixed-point words, and compute each feature's code in the circuit. Input formats imply it.",
        default=False,
    )
