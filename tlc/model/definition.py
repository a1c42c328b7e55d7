"""The model: a layer of threshold units, then trees and truth tables over their outputs, then an output head."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from graphlib import TopologicalSorter
from typing import ClassVar, Literal

import numpy as np

from tlc.model.features import Feature, Term
from tlc.model.head import VALUE_SCORE_NAME, OutputHead, ValueOutput
from tlc.support.arrays import Bools
from tlc.support.limits import check_model_size
from tlc.support.messages import format_count

Number = int | float | Decimal
Label = str | int | float | bool


def to_fraction(number: Number) -> Fraction:
    """Return the exact value of the shortest decimal representation of `number`."""
    return Fraction(number if isinstance(number, int | Decimal) else Decimal(str(number)))


def normalise_number(number: float) -> float:
    """Return an integral float as an int, so that it prints without a decimal point."""
    return int(number) if float(number).is_integer() and abs(number) < 2**53 else number


def format_label(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)


@dataclass(frozen=True)
class Margins:
    """Statistics of the rows near a unit's boundary. They guide the quantiser and never change a prediction."""

    boundary_density: float  # fraction of all rows per unit of margin, where the sum's scale is 1
    location: Mapping[int, float]  # by feature: location and scale of the rows that reach the unit
    scale: Mapping[int, float]
    tie_fraction: float = 0  # fraction of all rows that lie on the boundary


@dataclass(frozen=True)
class ThresholdUnit:
    """Outputs 1 where `bias + sum(weight * term) > 0`, in exact arithmetic."""

    weights: Mapping[Term, Number]
    bias: Number
    margins: Margins | None = None

    def linearise(self) -> ThresholdUnit:
        """Return the unit with each term on high bits approximated by one on the whole code."""
        if not any(term.shift for term in self.weights):
            return self
        weights, bias = dict[Term, float](), float(self.bias)
        for term, weight in self.weights.items():
            scale, new_term = 0.5 ** (term.shift or 0), Term(term.feature) if term.shift else term
            weights[new_term] = weights.get(new_term, 0) + float(weight) * scale
            bias -= float(weight) * (1 - scale) / 2  # the mean of the dropped bits
        return ThresholdUnit({term: weight for term, weight in weights.items() if weight}, bias, self.margins)


@dataclass(frozen=True)
class Branch:
    unit: int
    true: int
    false: int

    @property
    def children(self) -> tuple[int, ...]:
        return self.false, self.true


@dataclass(frozen=True)
class Leaf:
    """Adds its `votes` to the class scores or, if that is None, one vote to `class_index`."""

    class_index: int
    class_probabilities: Mapping[int, float] = field(default_factory=dict)  # among the training rows at this leaf
    votes: Mapping[int, int] | None = None
    children: ClassVar[tuple[int, ...]] = ()

    @classmethod
    def from_votes(cls, votes: Mapping[int, int]) -> Leaf:
        return cls(max(votes, key=votes.__getitem__, default=0), votes=votes)

    @property
    def class_scores(self) -> Mapping[int, int]:
        return {self.class_index: 1} if self.votes is None else self.votes

    @property
    def normalised_probabilities(self) -> dict[int, float]:
        """`class_probabilities` with a sum of 1. A leaf that records none is certain of its class."""
        positive = {index: value for index, value in self.class_probabilities.items() if value > 0}
        total = sum(positive.values())
        return {index: value / total for index, value in positive.items()} or {self.class_index: 1.0}


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. Several branches may lead to one node."""

    nodes: tuple[Branch | Leaf, ...]

    @cached_property
    def topological_order(self) -> list[int]:
        """The nodes reachable from the root, each after all of its parents. Raises `CycleError`."""
        children = {index: node.children for index, node in enumerate(self.nodes)}
        reached, order = {0}, []
        for index in reversed(list(TopologicalSorter(children).static_order())):
            if index in reached:
                order.append(index)
                reached.update(children[index])
        return order

    @property
    def leaves(self) -> dict[int, Leaf]:
        """The leaves reachable from the root, by node index."""
        return {index: node for index in self.topological_order if isinstance(node := self.nodes[index], Leaf)}


@dataclass(frozen=True)
class TruthTable:
    """A function of a few signals, which adds `votes` to classes where it is 1.

    Signals number the model's units first and its tables after them; a table reads only earlier signals. Bit `i`
    of `init` is the output at address `i`, whose least significant bit is the first input.
    """

    inputs: tuple[int, ...]
    init: int
    votes: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def entries(self) -> Bools:
        return np.array([self.init >> address & 1 for address in range(1 << len(self.inputs))], dtype=bool)


SparseRows = Literal["refused", "no_stored_zeros"]


@dataclass(frozen=True)
class Origin:
    """The source of an imported model. It never changes a prediction."""

    estimator: str  # a display name
    score_per_vote: float = 0  # the value of one vote in the source's scores; 0 if the source sums none
    near_tie: float = 0  # the source gives the same class wherever its top two scores are further apart
    log_odds: bool = False  # whether the scores are log-odds rather than probabilities
    sparse_rows: SparseRows | None = None  # None where the source reads an absent entry as 0, as tlc does
    log_odds_scale: float | None = None  # the log-odds per unit of score, if not 1


@dataclass(frozen=True)
class OperatingPoint:
    """The orientation of a two-class score. The threshold itself is in the base votes, or in the leaves' classes."""

    positive: int  # the class that a high score stands for
    max_fpr: float | None = None  # the false-positive rate that the threshold was set for


@dataclass(frozen=True)
class ModelDefinition:
    """Immutable model data. `ModelEvaluator` computes its class scores, from which its `head` selects the class."""

    features: tuple[Feature, ...]
    classes: tuple[Label, ...]  # empty for a regressor, whose votes all have the index 0
    units: tuple[ThresholdUnit, ...]
    trees: tuple[Tree, ...] = ()
    tables: tuple[TruthTable, ...] = ()
    base_votes: Mapping[int, int] = field(default_factory=dict)
    label: str | None = None  # the column that held the class in training
    origin: Origin | None = None
    lut_inputs: int | None = None  # the LUT size that it was trained for; it never changes a prediction
    value_output: ValueOutput | None = None  # set exactly for a regressor
    family: str | None = None  # the FPGA family that it was made for
    operating_point: OperatingPoint | None = None
    probability_bits: int | None = None  # the width of a single tree's scores in its circuit, if not the default

    def __post_init__(self) -> None:
        check_model_size(len(self.features), len(self.classes), self.node_count + len(self.tables), self.weight_count)

    @property
    def score_names(self) -> list[str]:
        """The name of each score, by the index that votes use."""
        return [VALUE_SCORE_NAME] if self.value_output else [format_label(label) for label in self.classes]

    @property
    def sum_unit(self) -> int | None:
        return self.value_output.sum_unit if self.value_output else None

    @property
    def is_regression_tree(self) -> bool:
        """Whether one tree's leaf alone gives a regressor's value."""
        return self.value_output is not None and len(self.trees) == 1 and not self.tables and self.sum_unit is None

    @property
    def node_count(self) -> int:
        return sum(len(tree.nodes) for tree in self.trees)

    @property
    def positive_class(self) -> int:
        """Of two classes, the one that a high score stands for."""
        return self.operating_point.positive if self.operating_point else 1

    @property
    def weight_count(self) -> int:
        return sum(len(unit.weights) for unit in self.units)

    @property
    def used_features(self) -> set[int]:
        """The indices of the features that have a weight in some unit."""
        return {term.feature for unit in self.units for term in unit.weights}

    @property
    def table_units(self) -> list[int]:
        """The units that some table reads, in order."""
        return sorted({signal for table in self.tables for signal in table.inputs if signal < len(self.units)})

    @cached_property
    def head(self) -> OutputHead:
        if any(isinstance(node, Leaf) and node.votes is not None for tree in self.trees for node in tree.nodes):
            return OutputHead("score_sum", len(self.classes))
        is_vote = len(self.trees) != 1 or self.tables or self.base_votes
        return OutputHead("vote_count" if is_vote else "single_tree", len(self.classes))

    @property
    def summary(self) -> str:
        parts = {
            "tree": len(self.trees),
            "node": self.node_count,
            "table": len(self.tables),
            "unit": len(self.units),
            "feature": len(self.features),
        }
        sizes = [format_count(count, part) for part, count in parts.items() if count]
        output = "regression" if self.value_output else format_count(len(self.classes), "class", "classes")
        return ", ".join([*sizes, output])
