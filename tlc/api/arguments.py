"""The arguments of each Python function, which are also those of its command.

`tlc --help` imports this module, so it imports nothing heavy.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tlc.compiler.options import BuildOptions, check_clock
from tlc.data.data_file import DataFile
from tlc.quantisation.precision import Precision
from tlc.support.circuit_options import InputFormatOptions, InputOptions, OutputFormatOptions
from tlc.support.errors import InputError
from tlc.support.fpga import FAMILIES, FAMILY_NAMES, PLACEABLE_FAMILIES
from tlc.support.options import Options, copy_option, option, parse_fraction
from tlc.training.options import (
    BudgetOptions,
    Hyperparameters,
    LutNetworkOptions,
    SeedOptions,
    TrainOptions,
    TreeSizeOptions,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import sparray, spmatrix

    from tlc.compiler.directory import BuildDirectory
    from tlc.importers.columns import Ranges
    from tlc.model.definition import Label, ModelDefinition

type FilePath = str | PathLike[str]
type Data = FilePath | ArrayLike | Mapping[str, ArrayLike] | sparray | spmatrix  # a data frame is an ArrayLike
type ModelSource = FilePath | ModelDefinition | FittedEstimator
type BuildSource = FilePath | BuildDirectory
type Labels = ArrayLike
type Columns = Sequence[str | int] | None
type ClassWeight = str | Mapping[Label, float] | None
type ClassNames = Sequence[Label] | None
type FeatureRanges = Ranges | None

TASKS = ("classification", "regression")
SIMULATORS = ("amaranth", "icarus", "verilator", "ghdl", "cc")
MAX_PLACER_SEED = 2**31 - 1
FIXED_BY_LIKE = ("max_luts", "task", "method", "components", "categorical", "keep", "ignore")
OUTPUT_FLAGS = ("--output", "-o")
FAMILY_HELP = "The FPGA family. Default: the one that the build was compiled for."


class FittedEstimator(Protocol):
    @property
    def model_(self) -> ModelDefinition: ...


class ModelArgument(Options):
    """The first argument of `compile` and `refine`."""

    model: ModelSource = option("The model.", kw_only=False, positional=True, metavar="MODEL")


class DataArguments(Options):
    """Training rows and their labels."""

    data: Data = option("The training rows.", kw_only=False, positional=True, metavar="DATA", parse=DataFile)
    labels: Labels | None = option(
        "Each row's class, if `data` has no such column.", default=None, kw_only=False, flags=()
    )
    label: str | None = option(
        "The class column. Default: the one that the model names, or for a new model the last.",
        default=None,
        metavar="COL",
    )


def parse_class_weight(text: str) -> tuple[str, float] | None:
    """Parse LABEL=WEIGHT, or "balanced" as None."""
    if text == "balanced":
        return None
    label, weight = text.rsplit("=", 1)
    return label, float(weight)


def collect_class_weights(weights: Iterable[tuple[str, float] | None]) -> ClassWeight:
    pairs = list(weights)
    if all(pairs):
        return dict(filter(None, pairs))
    if any(pairs):
        raise ValueError("Expected either balanced or LABEL=WEIGHT, got both.")
    return "balanced"


class ClassWeightOptions(Options):
    """The weights of the classes in training."""

    class_weight: ClassWeight = option(
        '"balanced" gives every class the same total weight; LABEL=WEIGHT weighs one class.',
        default=None,
        metavar="balanced|LABEL=WEIGHT",
        parse=parse_class_weight,
        collect=collect_class_weights,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.class_weight, Mapping | None) and str(self.class_weight) != "balanced":
            raise InputError(f'`class_weight` must be "balanced" or a weight per class, got {self.class_weight!r}')
        if self.class_weight is not None and getattr(self, "max_fpr", None):
            raise InputError("`max_fpr` sets the weights of the classes, so it cannot be combined with `class_weight`")


class FeatureOptions(Options):
    """How columns become features."""

    categorical: Columns = option(
        "Numeric columns that hold categories.", default=None, metavar="COL", collect=tuple, multiple_tokens=True
    )
    keep: Columns = option(
        "Columns to train on although they look like identifiers.",
        default=None,
        metavar="COL",
        collect=tuple,
        multiple_tokens=True,
    )


class ColumnOptions(FeatureOptions, ClassWeightOptions):
    """How a table becomes a classifier's data set."""


class DatasetArguments(ColumnOptions, DataArguments):
    """The data set of a new model."""

    ignore: Columns = option(
        "Columns not to train on.", default=None, metavar="COL", collect=tuple, multiple_tokens=True
    )
    task: str = option("Whether the label is a class or a number.", default="classification", choices=TASKS)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("class_weight", "positive"):
            if self.task == "regression" and getattr(self, name, None) is not None:
                raise InputError(f'`{name}` cannot be combined with `task="regression"`')


class RandomStateOptions(Options):
    """The seed of a scikit-learn estimator."""

    random_state: Any = option("A seed, as for `tlc.train`, a `RandomState`, or None for a random seed.", default=0)


class EstimatorParameters(RandomStateOptions, Hyperparameters, ColumnOptions):
    """The parameters of `TLUTreeClassifier`."""


class RegressorParameters(
    RandomStateOptions,
    OutputFormatOptions,
    BudgetOptions,
    TreeSizeOptions,
    InputOptions,
    LutNetworkOptions,
    FeatureOptions,
):
    """The parameters of `TLUTreeRegressor`."""


class TrainArguments(TrainOptions, DatasetArguments):
    """The arguments of `tlc.train`."""

    output: FilePath | None = option(
        "The model file to write.", default=None, cli_default="model.json", metavar="FILE", flags=OUTPUT_FLAGS
    )
    like: ModelSource | None = option(
        "Keep this model's input bus and, for a LUT network, its wiring.", default=None, metavar="MODEL"
    )

    def __post_init__(self) -> None:
        if self.like is not None:
            defaults = {field.name: field.default for field in fields(self) if field.name in FIXED_BY_LIKE}
            changed = [name for name, default in defaults.items() if getattr(self, name) != default]
            if changed := changed + self.list_changed(InputOptions) + self.list_changed(LutNetworkOptions):
                raise InputError(f"`{changed[0]}` cannot be combined with `like`")
        super().__post_init__()


class RefineArguments(SeedOptions, ClassWeightOptions, DataArguments, ModelArgument):
    """The arguments of `tlc.refine`."""

    output: FilePath | None = option(
        "The model file to write.", default=None, cli_default="refined.json", metavar="FILE", flags=OUTPUT_FLAGS
    )
    validation: Data | None = option(
        "Labelled rows to select on. Default: a fifth of the training rows, held out.",
        default=None,
        metavar="DATA",
        parse=DataFile,
    )
    validation_labels: Labels | None = option(
        "As `labels`, for `validation`.", default=None, requires="validation", flags=()
    )
    all_weights: bool = option("Also train the zero weights, at a cost in area.", default=False)


class TeacherArgument(Options):
    """The first argument of `shrink`."""

    teacher: Any = option(
        "The model to imitate: a model file, any ONNX file, or a file that `tlc import` reads.",
        kw_only=False,
        positional=True,
        metavar="MODEL",
    )


class ShrinkArguments(
    OutputFormatOptions, InputFormatOptions, LutNetworkOptions, SeedOptions, DataArguments, TeacherArgument
):
    """The arguments of `tlc.shrink`."""

    max_luts: int = option("The maximum area of the new circuit.", minimum=1)
    output: FilePath | None = option(
        "The model file to write.", default=None, cli_default="shrunk.json", metavar="FILE", flags=OUTPUT_FLAGS
    )
    test: Data | None = option(
        "Rows to compare the two models on, not to train on.", default=None, metavar="DATA", parse=DataFile
    )
    test_labels: Labels | None = option("As `labels`, for `test`.", default=None, requires="test", flags=())
    task: str | None = option(
        "Whether a teacher's only output is a logit or a value. Default: inferred.", default=None, choices=TASKS
    )
    trust_pickle: bool = option("Load a pickle, which runs any code that it contains.", default=False)


class ExploreArguments(OutputFormatOptions, InputFormatOptions, LutNetworkOptions, SeedOptions, DatasetArguments):
    """The arguments of `tlc.explore`."""

    output: FilePath = option(
        "The directory for the models and the plot.", default="front", metavar="DIR", flags=OUTPUT_FLAGS
    )
    budgets: Sequence[int] = option(
        "The areas to train for, in LUTs.",
        default=(8, 16, 32, 64, 128, 256, 512),
        metavar="N",
        parse=int,
        collect=tuple,
        multiple_tokens=True,
    )
    min_accuracy: float | None = option(
        "Find the smallest circuit that reaches this accuracy, or for regression this R².",
        default=None,
        metavar="A",
        parse=parse_fraction,
    )
    jobs: int | None = option("The number of worker processes. Default: one per core.", default=None, minimum=1)
    scheduler: str | None = option("Train on the Dask cluster at this address.", default=None, metavar="ADDRESS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_accuracy is not None and not 0 < self.min_accuracy <= 1:
            raise InputError(f"`min_accuracy` must be a fraction, such as 0.95 or 95%, got {self.min_accuracy:g}")
        budgets = list(self.budgets) if isinstance(self.budgets, Iterable) else []
        if not budgets or not all(isinstance(budget, Integral) and budget >= 1 for budget in budgets):
            raise InputError(f"`budgets` must be integers of at least 1, got {self.budgets!r}")
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("`jobs` counts local processes, so it cannot be combined with `scheduler`")


def parse_range(text: str) -> tuple[str | None, tuple[float, float]]:
    name, separator, bounds = text.rpartition("=")
    low, high = (int(bound) if bound.strip().lstrip("+-").isdigit() else float(bound) for bound in bounds.split(":"))
    return name if separator else None, (low, high)


class ImportOptions(InputFormatOptions):
    """What `tlc.import_model` and `tlc.from_estimator` share."""

    data: Data | None = option(
        "Rows that give the columns' ranges, and their names if the model has none.",
        default=None,
        kw_only=False,
        metavar="DATA",
        parse=DataFile,
    )
    label: str | None = option(
        "The class column of `data`, where it cannot be inferred.", default=None, requires="data", metavar="COL"
    )
    ranges: FeatureRanges = option(
        "The range of all columns, or of single columns by name. Two integers make an integer input.",
        default=None,
        flags=("--range",),
        metavar="[COL=]LOW:HIGH",
        parse=parse_range,
        collect=dict,
    )
    classes: ClassNames = option(
        "The names of the classes, in order.", default=None, metavar="NAME", collect=tuple, multiple_tokens=True
    )
    missing: float | None = option(
        "The missing value that XGBoost was fitted with; 0 for sparse rows.", default=None, metavar="VALUE"
    )


class FileArgument(Options):
    """The first argument of `import_model`."""

    file: FilePath = option(
        "A model of XGBoost, LightGBM, ONNX, conifer, TMVA or YDF, or a skops or pickle file.",
        kw_only=False,
        positional=True,
        metavar="FILE",
    )


class ImportArguments(ImportOptions, FileArgument):
    """The arguments of `tlc.import_model`."""

    output: FilePath | None = option(
        "The model file to write.", default=None, cli_default="model.json", metavar="FILE", flags=OUTPUT_FLAGS
    )
    trust_pickle: bool = option("Load a pickle, which runs any code that it contains.", default=False)


class EstimatorArgument(Options):
    """The first argument of `from_estimator`."""

    fitted: Any = option("A fitted model of scikit-learn, XGBoost, LightGBM or YDF, or an ONNX model.", kw_only=False)


class FromEstimatorArguments(ImportOptions, EstimatorArgument):
    """The arguments of `tlc.from_estimator`."""


class CompileArguments(BuildOptions, ModelArgument):
    """The arguments of `tlc.compile`."""

    output: FilePath = option("The build directory.", default="build", kw_only=False, metavar="DIR", flags=OUTPUT_FLAGS)
    name: str | None = option(  # type: ignore[assignment]
        "The top module's name. Default: from the model file's name.", default=None, metavar="TOP"
    )
    family: str | None = option(  # type: ignore[assignment]
        "The FPGA family. Default: the model's, or else xc7.", default=None, choices=FAMILY_NAMES
    )
    data: Data | None = option(
        "Measure disagreement on these rows, and add bits where they need them.",
        default=None,
        metavar="DATA",
        parse=DataFile,
    )


class BitstreamArguments(OutputFormatOptions, InputOptions, Precision, ModelArgument):
    """The arguments of `tlc.build_bitstream`."""

    board: FilePath = option("icebreaker, ulx3s, tangnano9k, or a TOML file that describes a board.", metavar="BOARD")
    device: str | None = option(
        "The board's FPGA, if it has several: 85k (default), 45k, 25k or 12k on ulx3s.", default=None
    )
    output: FilePath = option("The build directory.", default="build", metavar="DIR", flags=OUTPUT_FLAGS)
    seed: int = option("The placer's random seed.", default=1, minimum=0, maximum=MAX_PLACER_SEED, metavar="S")
    name: str | None = copy_option(CompileArguments, "name")
    data: Data | None = copy_option(CompileArguments, "data")
    pipeline: int | Literal["auto"] = copy_option(CompileArguments, "pipeline")
    baud: int | None = copy_option(CompileArguments, "baud")
    scores: bool = copy_option(CompileArguments, "scores")
    reloadable: bool = copy_option(CompileArguments, "reloadable")


class SerialOptions(Options, help_group="Board"):
    """The serial port of a board that runs a UART build."""

    port: FilePath | None = option(
        "Send the rows to the board on this serial port, such as /dev/ttyUSB1.", default=None, metavar="DEVICE"
    )
    timeout: float = option(
        "Fail if the board answers no row for this many seconds.",
        default=5,
        minimum=0.1,
        maximum=3600,
        requires="port",
        metavar="S",
    )


class UpdateArguments(Options):
    """The arguments of `tlc.update`."""

    build: BuildSource = option("A reloadable build.", kw_only=False, positional=True, metavar="BUILD")
    model: ModelSource = copy_option(ModelArgument, "model")
    port: FilePath | None = option(
        "Also load the model into the board on this serial port.", default=None, metavar="DEVICE"
    )
    timeout: float = copy_option(SerialOptions, "timeout")


class StimulusArguments(Options):
    """The rows to simulate, and the simulator."""

    data: Data | None = option(
        "The rows to simulate. Default: generated rows.",
        default=None,
        kw_only=False,
        positional=True,
        metavar="DATA",
        parse=DataFile,
    )
    labels: Labels | None = option(
        "Each row's class, if `data` has no such column.", default=None, kw_only=False, requires="data", flags=()
    )
    label: str | None = option(
        "The class column. Default: the one that the model names.", default=None, requires="data", metavar="COL"
    )
    simulator: str | None = option(
        "The simulator. Default: the fastest installed one that supports the target.", default=None, choices=SIMULATORS
    )


class SimulateArguments(StimulusArguments):
    """The arguments of `Build.simulate`."""

    post_synth: bool = option("Simulate the netlist that Yosys maps the build to, not its sources.", default=False)
    family: str | None = option(FAMILY_HELP, default=None, choices=FAMILY_NAMES, requires="post_synth")


class ProveArguments(Options):
    """The arguments of `Build.prove`."""

    max_seconds: float = option("The timeout of the proof.", default=300, minimum=0, metavar="S")


class BuildFamilyOption(Options):
    """The family to measure a build on."""

    family: str | None = option(FAMILY_HELP, default=None, choices=FAMILY_NAMES)


class SynthesiseArguments(BuildFamilyOption):
    """The arguments of `Build.synthesise`."""

    device: str | None = option(
        "The device. Default: 85k (LFE5U-85F) for ecp5, hx8k for ice40, gw1nr-9c for gowin.", default=None
    )
    clock_mhz: float | None = option(
        "The clock rate that the design must meet. Default: the one that it was compiled for.",
        default=None,
        flags=("--clock",),
        metavar="MHZ",
    )
    seed: int = option("The placer's random seed.", default=1, metavar="S")
    area_only: bool = option("Do not place and route.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_clock(self.clock_mhz)
        if self.seed != SynthesiseArguments.seed and (
            self.area_only or (self.family and not FAMILIES[self.family].placer)
        ):
            raise InputError(f"`seed` needs place and route: use `family` {PLACEABLE_FAMILIES}, without `area_only`")


class ReportArguments(BuildFamilyOption, StimulusArguments):
    """The arguments of `Build.write_report`."""

    output: FilePath | None = option(
        "The HTML file. Default: report.html in the build directory.", default=None, metavar="FILE", flags=OUTPUT_FLAGS
    )
    no_area: bool = option("Do not run Yosys.", default=False)
