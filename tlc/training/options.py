"""The options of the trainers. `tlc --help` imports this module, so it imports nothing heavy."""

import re

from tlc.support.circuit_options import FamilyOptions, InputOptions, OutputFormatOptions
from tlc.support.errors import InputError
from tlc.support.limits import MAX_LATENCY
from tlc.support.options import Options, option, parse_fraction

BRENT_METHODS = ("discrete", "cg", "steepest")
SAHAMI_METHODS = ("perceptron", "lms", "backprop", "bayes", "id3")
METHODS = ("auto", *BRENT_METHODS, *SAHAMI_METHODS)
IMAGE_SHAPE_PATTERN = re.compile(r"[1-9][0-9]{0,5}(x[1-9][0-9]{0,5}){1,2}")


class SeedOptions(Options):
    """The seed, which the estimators take as `random_state`."""

    seed: int = option("The random seed.", default=0, minimum=0, metavar="S")


class TreeSizeOptions(Options, help_group="Tree induction (without --max-luts)"):
    """The options that classification and regression trees share."""

    prune: bool = option("Pruning, tuned on held-out rows: on by default.", default=True)
    max_depth: int | None = option("The maximum number of units on a path.", default=None, minimum=1)


class TreeOptions(TreeSizeOptions, help_group="Tree induction (without --max-luts)"):
    """The options of the tree trainer alone."""

    method: str = option("How each node is learned.", default="auto", choices=METHODS)
    heuristics: str = option(
        "The candidate normals: Centroid differences, Random vectors, Unit vectors.",
        default="CRU",
        metavar="CRU",
        parse=str.upper,
    )
    whiten: bool = option("Whitening for the C and R heuristics: on by default.", default=True)
    components: int | None = option("Train on this many principal components.", default=None, minimum=1)
    tolerance: float = option(
        "A node with at most this error rate becomes a leaf.", default=0.0, metavar="E", parse=parse_fraction
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.heuristics, str) or not self.heuristics or set(self.heuristics) - set("CRU"):
            raise InputError(f"`heuristics` must be some of the letters C, R and U, got {self.heuristics!r}")
        if not 0 <= self.tolerance < 1:
            raise InputError(f"`tolerance` must be a fraction from 0 to under 1, got {self.tolerance}")


class LutNetworkOptions(FamilyOptions, help_group="LUT network"):
    """The options of the LUT network trainer that `train`, `shrink`, `explore` and the estimators all take."""

    effort: float = option("The search time, as a multiple of the default.", default=1.0, minimum=0.1, maximum=100)
    image_shape: str | None = option(
        "The features are the pixels of an image of this shape, in row order.", default=None, metavar="HxW[xC]"
    )
    max_latency: int | None = option(
        "The maximum latency of the pipelined circuit, in clock cycles.", default=None, minimum=1, maximum=MAX_LATENCY
    )
    clock_mhz: float | None = option(
        "The clock rate for that latency. Default: 200.",
        default=None,
        minimum=1,
        maximum=2000,
        flags=("--clock",),
        metavar="MHZ",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clock_mhz is not None and self.max_latency is None:
            raise InputError("`clock_mhz` affects training only with `max_latency`")
        if self.image_shape is not None and not IMAGE_SHAPE_PATTERN.fullmatch(str(self.image_shape)):
            raise InputError(f"`image_shape` must be HxW or HxWxC, such as '28x28', got {self.image_shape!r}")

    @property
    def image_dimensions(self) -> tuple[int, int, int] | None:
        """The height, width and channel count."""
        if self.image_shape is None:
            return None
        height, width, channels, *_ = *map(int, self.image_shape.split("x")), 1
        return height, width, channels


class OperatingPointOptions(Options, help_group="Operating point (two classes)"):
    """The class that a trigger selects, and the rate at which it may select the other."""

    positive: str | float | None = option("The class that a high score stands for.", default=None, metavar="LABEL")
    max_fpr: float | None = option(
        "Train for this false-positive rate, and set the threshold to it on held-out rows.",
        default=None,
        requires="positive",
        metavar="RATE",
        parse=parse_fraction,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_fpr is not None and not 0 < self.max_fpr < 1:
            raise InputError(f"`max_fpr` must be a fraction between 0 and 1, such as 0.02 or 2%, got {self.max_fpr:g}")


class BudgetOptions(Options):
    """The choice of trainer."""

    max_luts: int | None = option("Train a LUT network within this area, not a tree.", default=None, minimum=1)


class Hyperparameters(BudgetOptions, OperatingPointOptions, TreeOptions, InputOptions, LutNetworkOptions):
    """The options that `train` and the classifier share."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw_inputs and self.method != "auto" and not self.input_formats:
            raise InputError(
                f"`raw_inputs` does not affect `method={self.method!r}`: give `input_format`, or compile with it"
            )
        if self.max_luts is None and (names := [n for n in self.list_changed(LutNetworkOptions) if n != "family"]):
            raise InputError(f"`{names[0]}` applies to LUT networks, so it needs `max_luts`")
        if self.max_luts is not None and (names := self.list_changed(TreeOptions)):
            setting = f"{names[0]}={getattr(self, names[0])!r}"
            raise InputError(f"`{setting}` applies to trees, so it cannot be combined with `max_luts`")


class TrainOptions(OutputFormatOptions, Hyperparameters, SeedOptions):
    """What a `Trainer` is configured with."""
