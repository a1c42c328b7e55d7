"""The second stage of the default method: from a tree of real-valued planes to a small tree of integer units."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats
from tlc.training.options import TrainOptions
from tlc.training.tree.alternating import UnitOptimiser
from tlc.training.tree.augmentation import augment_examples
from tlc.training.tree.builder import PlaneTree, grow_tree
from tlc.training.tree.integer_design import IntegerDesign, IntegerExamples, round_plane
from tlc.training.tree.integer_units import UNIT_SIZE
from tlc.training.tree.pruning import prune_tree
from tlc.training.tree.rare_classes import MAX_ERROR_FRACTION, find_rare_classes

PASS_COUNT = 3
AREA_SLOPE = 0.08  # 1% more LUTs must lower the error rate by 0.08% of its standard deviation on one row
BASE_LUTS, LUTS_PER_WEIGHT = 100, 2  # the expected area, from the size of the real-valued tree
MIN_ERROR_STD = 1e-5  # for an exact fit, where the area only breaks ties
RARE_LEAF_WEIGHT = 32  # the minimum weight of a separable rare class, per leaf, in penalties of a unit
ROUNDING_SAMPLE_SIZE = 500


class Penalties(NamedTuple):
    """In training errors."""

    unit: float  # against overfitting
    lut: float = 0


@dataclass(frozen=True)
class TreeCompressor:
    teacher: PlaneTree  # with real-valued planes over the codes
    examples: IntegerExamples
    augmented: IntegerExamples  # with noisy copies
    distilled: IntegerExamples  # also with copies that `teacher` has labelled
    penalties: Penalties
    options: TrainOptions
    random: np.random.Generator

    @classmethod
    def from_teacher(
        cls,
        teacher: PlaneTree,
        design: IntegerDesign,
        weights: Floats,
        unit_penalty: float,
        error_rate: float,
        options: TrainOptions,
        random: np.random.Generator,
    ) -> TreeCompressor:
        """`teacher` has planes over the design matrix, and was trained with the row `weights`.

        `error_rate` is its estimate on unseen rows. A `unit_penalty` of 0 fits the training rows exactly.
        """
        total, area = weights.sum(), BASE_LUTS + LUTS_PER_WEIGHT * np.count_nonzero(teacher.planes[:, :-1])
        error_std = math.sqrt(error_rate * (1 - error_rate) + 1 / total) if unit_penalty else MIN_ERROR_STD
        penalties = Penalties(unit_penalty, float(AREA_SLOPE * total * error_std / area))
        teacher = replace(teacher, planes=design.convert_planes(teacher.planes))
        examples = augmented = distilled = replace(design.examples, weights=weights)
        if penalties.unit:
            factors, results = (
                _weigh_classes(teacher, penalties),
                augment_examples(design, examples, teacher, error_rate, random),
            )
            augmented, distilled = (replace(rows, weights=rows.weights * factors[rows.labels]) for rows in results)
        return cls(teacher, examples, augmented, distilled, penalties, options, random)

    def compress_tree(self, regrow: bool) -> tuple[PlaneTree, Penalties]:
        """Optimise the rounded teacher, or with `regrow` a new tree, whose units are narrower and more numerous.

        Also return the penalties that the tree was pruned with.
        """
        examples, options, penalties = self.augmented if regrow else self.distilled, self.options, self.penalties
        if regrow:  # most of the penalty per unit moves to its LUTs, which favours narrow units
            penalties = Penalties(penalties.unit / 5, penalties.lut + penalties.unit / 4)
        optimiser = UnitOptimiser(examples, penalties.lut, self.random)

        def extend_tree(tree: PlaneTree) -> PlaneTree:
            max_errors = 3 * sum(penalties) if penalties.unit else 0
            tree = grow_tree(
                examples, optimiser.learn_unit, options.max_depth, options.tolerance, max_errors, None, tree
            )
            return prune_tree(tree, examples, *penalties)

        if regrow:
            tree = extend_tree(PlaneTree(np.zeros((1, UNIT_SIZE)), np.zeros((1, 2), np.int64), self.teacher.counts[:1]))
        else:
            tree = round_tree(self.teacher, self.examples).recount_classes(examples)
        for index in range(PASS_COUNT):
            tree = optimiser.optimise_tree(tree, restart=index % 2 == 1)
            is_extended = (index == 0 and not regrow) or not penalties.unit
            tree = extend_tree(tree) if is_extended else prune_tree(tree, examples, *penalties)
        return tree, penalties

    def refit_units(self) -> PlaneTree:
        """Optimise the rounded teacher without changing its shape. Zero weights remain zero."""
        tree = round_tree(self.teacher, self.examples).recount_classes(self.distilled)
        optimiser = UnitOptimiser(self.distilled, self.penalties.lut, self.random)
        for index in range(PASS_COUNT):
            tree = optimiser.optimise_tree(tree, index % 2 == 1, self.teacher.planes[:, :-1] != 0)
        return tree


def round_tree(teacher: PlaneTree, examples: IntegerExamples) -> PlaneTree:
    """Return `teacher` with precise integer units."""
    units = [
        round_plane(teacher.planes[node], examples.matrix[rows[:: 1 + len(rows) // ROUNDING_SAMPLE_SIZE]])
        for node, rows in teacher.route_rows(examples.to_linear())
    ]
    return replace(teacher, planes=np.array(units))


def _weigh_classes(teacher: PlaneTree, penalties: Penalties) -> Floats:
    """Return class weights under which pruning keeps the rare classes that `teacher` separates."""
    counts, factors = teacher.counts[~teacher.is_branch], np.ones(teacher.counts.shape[1])
    totals = counts.sum(axis=0)
    for index in find_rare_classes(totals):
        own = counts[counts.argmax(axis=1) == index]
        if own.sum() + totals[index] - 2 * own[:, index].sum() <= MAX_ERROR_FRACTION * totals[index]:
            factors[index] = max(RARE_LEAF_WEIGHT * sum(penalties) * len(own) / totals[index], 1)
    return factors
