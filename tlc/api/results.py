"""The results of the Python functions. Their fields are the keys that each command prints with `--json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tlc.compiler.manifest import Timing
    from tlc.model.metrics import RegressionMetrics
    from tlc.simulation.check import SimulationResult
    from tlc.synthesis.layer_area import LayerAreas
    from tlc.training.accuracy import Recall


@dataclass(frozen=True)
class TrainResult:
    model: str | None  # the file that was written
    rows: int
    features: int
    classes: int
    units: int
    weights: int
    tables: int
    training_accuracy: float | None  # None for a regressor
    validation_accuracy: float | None
    training_recall: Recall | None
    validation_recall: Recall | None
    luts: int | None  # measured under `max_luts`
    training_metrics: RegressionMetrics | None = None  # a regressor's
    validation_metrics: RegressionMetrics | None = None


@dataclass(frozen=True)
class RefineResult:
    model: str | None
    kept: bool  # False if refinement lowered the accuracy, so that the model is unchanged
    accuracy_before: float
    accuracy_after: float
    validation_accuracy: float
    validation_recall: Recall


@dataclass(frozen=True)
class ShrinkResult:
    model: str | None
    luts: int
    teacher_units: int
    measured_on: str  # "test" or "training": the rows that the figures are measured on
    rows: int
    accuracy_before: float | None = None  # None if the rows have no labels
    accuracy_after: float | None = None
    agreement: float | None = None  # None for a regressor
    recall_before: Recall | None = None
    recall_after: Recall | None = None
    validation_accuracy: float | None = None
    metrics_before: RegressionMetrics | None = None  # a regressor's, if the rows have targets
    metrics_after: RegressionMetrics | None = None
    teacher_fit: RegressionMetrics | None = None  # of the new regressor against the teacher's values


@dataclass(frozen=True)
class ExploredPoint:
    budget: int
    luts: int
    accuracy: float
    latency: int
    latency_ns: float
    on_front: bool
    model: str  # a file in the output directory
    rmse: float | None = None  # a regressor's, whose `accuracy` is R²


@dataclass(frozen=True)
class ExploreResult:
    folder: str
    held_out: bool  # whether the accuracies are on held-out rows
    points: list[ExploredPoint]
    chosen: str | None  # the path of the smallest model that reaches `min_accuracy`
    recall: dict[str, Recall]  # by model file
    recommended: ExploredPoint  # the chosen point, or else the most accurate
    constant: bool  # whether the recommended model predicts one class
    passed: bool  # False if it does, or if no model reaches `min_accuracy`


@dataclass(frozen=True)
class ImportSummary:
    model: str | None
    estimator: str
    columns: list[str]
    named_columns: bool  # whether the source names its columns
    label: str | None
    trees: int
    units: int
    classes: int
    inputs: dict[str, int]  # the number of features of each encoding
    oblique: bool
    near_tie: float
    score_error: float | None  # a bound on the error of a score or value; None if the model keeps no scores
    score_range: float | None
    score_offset: float | None  # by which a two-class score is lower than the source's
    missing: str | None  # the missing value that was assumed, if the source does not record one


@dataclass(frozen=True)
class CompileResult:
    output: str
    target: str
    top: str
    files: list[str]
    removed: list[str]  # files of the previous build
    backups: list[str]  # copies of edited files that were replaced
    latency: int
    timing: Timing | None
    input_bits: dict[str, int]
    weight_bits: list[int]
    exact: bool
    disagreement: float
    basis: str
    max_disagreement: float | None


@dataclass(frozen=True)
class UpdateResult:
    output: str
    image: str  # the file of the configuration image
    model_sha256: str
    port: str | None  # of the board that now runs the model
    backups: list[str]  # copies of edited files


@dataclass(frozen=True)
class ReportResult:
    output: str  # not written if `simulation` has a mismatch
    simulator: str
    rows: int
    disagreements: int
    accuracy: float | None
    disagreement_by_bits: Mapping[str, Mapping[int, float]] | None
    area: LayerAreas | None
    feature_importances: Mapping[str, float]
    simulation: SimulationResult
    passed: bool  # the disagreement bound applies to given rows, not to generated ones
