"""The library-independent representation of an imported model, and functions that build its trees."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tlc.data.columns import Batch
from tlc.importers.preprocessing import Step, apply_steps
from tlc.model.definition import Label, Leaf, SparseRows
from tlc.model.features import Encoding, Term
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.limits import MAX_LINEAR_CLASSES, check_count, check_model_size

ANOMALY_CLASSES = (1, -1)  # inlier and outlier, as scikit-learn labels them


class UnsupportedModelError(InputError):
    """A valid model that tlc cannot represent. The argument names the unsupported construct."""

    def __str__(self) -> str:
        return f"tlc cannot represent {super().__str__()}"


class NumericSplit(NamedTuple):
    """Takes the `true` branch if the column's value is at least `threshold`, and never if that is NaN."""

    column: int
    threshold: float
    default_branch: bool  # for a missing value
    true: int
    false: int


class CategoricalSplit(NamedTuple):
    """Takes the `true` branch if the column's category index is in `members`."""

    column: int
    members: frozenset[int]
    default_branch: bool  # for a missing value
    true: int
    false: int
    unknown_branch: bool = False  # for an unknown category


class ObliqueSplit(NamedTuple):
    """Takes the `true` branch if `weights @ row + bias > 0`, where a missing value or a category counts as 0."""

    weights: Floats
    bias: float
    true: int
    false: int
    indicator_weights: Mapping[Term, float] = {}  # added for a missing value or a category


ScoreLeaf = dict[int, float]  # scores by class index
AxisSplit = NumericSplit | CategoricalSplit
Node = AxisSplit | ObliqueSplit | ScoreLeaf | Leaf
Categories = Mapping[int, Sequence[str]]  # by column


class InputContainer(NamedTuple):
    """The properties of the user's array or data frame that change some library's predictions."""

    is_float32: bool = False
    is_sparse: bool = False
    has_large_integers: bool = False  # an integer array with values that float32 cannot represent


class CategoryCodes(list[str]):
    """A column's categories, which the source takes by their integer values and not by their indices."""


class FittedObject(NamedTuple):
    """Access to the Python object that a source was parsed from."""

    reparse: Callable[[InputContainer], SourceModel]
    predict: Callable[[Any], Any]


@dataclass(frozen=True)
class SourceModel:
    """Rows pass through `steps`, then `trees`. The class with the highest score wins, and the first in a tie.

    A regressor has no `classes`, and its value is score 0. A score is the sum of leaves and base over `score_divisor`.
    """

    estimator: str
    column_count: int
    feature_names: Sequence[str] | None
    classes: Sequence[Label]
    trees: list[list[Node]]
    base_scores: Mapping[int, float] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    categories: Categories = field(default_factory=dict)
    category_values: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # scikit-learn's original objects
    has_open_width: bool = False  # whether `column_count` is only a lower bound
    accepts_missing: bool = True
    required_columns: frozenset[int] = frozenset()  # take no missing value, even if `accepts_missing`
    closed_columns: frozenset[int] = frozenset()  # take no unknown category
    is_linear_value: bool = False  # whether the value is the weighted sum of the only split
    score_dtype: Encoding = "float64"  # in which the source adds scores
    score_divisor: float = 1  # such as the tree count, if the source averages scores
    fraction_divisor: int = 0  # in a forest, each leaf score is a class fraction divided by this
    log_odds: bool = False
    log_odds_scale: float | None = None  # the log-odds per unit of score, if not 1
    threshold: Fraction = Fraction()  # by which the second of two classes' sums must exceed the first
    tie_to_second: bool = False  # whether the second class also wins at exactly `threshold`
    warnings: tuple[str, ...] = ()
    fitted: FittedObject | None = None
    # The object's own scores: a column per class, or the second of two less the first.
    predict_scores: Callable[[Any], Any] | None = None
    sparse_rows: SparseRows | None = None
    # Reparses with a missing value, for a model that does not record its own.
    apply_missing_value: Callable[[float], SourceModel] | None = None
    # Finds further categorical columns from the feature names, the data and the features' indices in it.
    assign_categories: Callable[[Sequence[str], Batch | None, Sequence[int]], Categories] | None = None

    def iter_nodes[T](self, node_type: type[T]) -> Iterator[T]:
        return (node for nodes in self.trees for node in nodes if isinstance(node, node_type))

    def allows_missing(self, column: int) -> bool:
        return self.accepts_missing and column not in self.required_columns

    def apply_steps(self, values: Floats) -> Floats:
        """Applies `steps` that are the same for every column."""
        return apply_steps(self.steps, values, np.zeros(1, dtype=np.int64))

    @property
    def is_projected(self) -> bool:
        return any(step.kind == "project" for step in self.steps)

    @property
    def has_oblique_splits(self) -> bool:
        return any(self.iter_nodes(ObliqueSplit))

    @property
    def is_oblique(self) -> bool:
        return self.is_projected or self.has_oblique_splits


def get_next_float(threshold: float) -> float:
    """The `NumericSplit.threshold` of the comparison `value > threshold`."""
    return math.nextafter(threshold, math.inf) if threshold < math.inf else math.nan


def append_node(nodes: list[Node], node: Node) -> int:
    nodes.append(node)
    return len(nodes) - 1


def make_range_split(
    nodes: list[Node], column: int, bounds: tuple[float, float], default_branch: bool, true: int, false: int
) -> NumericSplit:
    """A split that is true within the inclusive `bounds`. The test of the upper bound is appended to `nodes`."""
    upper = append_node(nodes, NumericSplit(column, get_next_float(bounds[1]), False, false, true))
    return NumericSplit(column, bounds[0], default_branch, upper, false)


def treat_as_missing(nodes: list[Node], index: int, bounds: tuple[float, float]) -> None:
    """Routes the values within `bounds` to the default branch of the split `nodes[index]`."""
    split = nodes[index]
    assert isinstance(split, NumericSplit)
    if any((bound >= split.threshold) != split.default_branch for bound in bounds):
        default = split.true if split.default_branch else split.false
        nodes[index] = make_range_split(nodes, split.column, bounds, True, default, append_node(nodes, split))


def decode_bitset(words: Sequence[int]) -> frozenset[int]:
    """The indices of the set bits in a sequence of 32-bit words."""
    return frozenset(32 * i + bit for i, word in enumerate(words) if word for bit in range(32) if word >> bit & 1)


def format_category(category: object) -> str:
    """The category as a data file has it: an integral float has no fraction."""
    return str(int(category)) if isinstance(category, float) and category.is_integer() else str(category)


def format_categories(values: np.ndarray) -> list[str]:
    if None in values.tolist():
        raise UnsupportedModelError("None as a category; fit with NaN for missing values")
    if values.dtype == np.float32:  # a data file holds the shortest decimal of each value
        values = values.astype(str).astype(float)
    return list(map(format_category, values.tolist()))


def estimate_path_length(row_count: int) -> float:
    """The mean depth at which a random tree isolates one of `row_count` rows (Liu et al., Isolation Forest)."""
    if row_count <= 2:
        return max(row_count - 1, 0)
    return 2 * (math.log(row_count - 1) + np.euler_gamma) - 2 * (row_count - 1) / row_count


def add_linear_value(source: SourceModel, weights: Floats, bias: float) -> SourceModel:
    trees: list[list[Node]] = [[ObliqueSplit(weights, bias, 1, 1), {}]]
    return replace(source, trees=trees, is_linear_value=True, accepts_missing=False)


def build_argmax_tree(weights: Floats, biases: Floats) -> list[Node]:
    """A linear classifier, as comparisons of the best class so far with each later one. One row scores class 1."""
    if len(weights) == 1:
        weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
    class_count = check_count(len(biases), MAX_LINEAR_CLASSES, "classes of a linear classifier")
    check_model_size(weights=math.comb(class_count, 2) * weights.shape[1])
    states = [(best, other) for other in range(1, class_count + 1) for best in range(other)]
    indices = {state: index for index, state in enumerate(states)}

    def compare_classes(best: int, other: int) -> ObliqueSplit:
        children = indices[other, other + 1], indices[best, other + 1]
        return ObliqueSplit(weights[other] - weights[best], float(biases[other] - biases[best]), *children)

    return [Leaf(best) if other == class_count else compare_classes(best, other) for best, other in states]
