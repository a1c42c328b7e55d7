"""A two-class head whose sum is a score with many levels, so that a threshold can select any part of the ROC curve.

It is a vote, whose objective is a proper scoring rule: the sum learns the log-odds of the second class.
"""

import numpy as np

from tlc.support.arrays import Floats
from tlc.training.lut_network.anneal import Annealer
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.distillation import DistillationSet
from tlc.training.lut_network.head import VOTE, Head
from tlc.training.lut_network.network import LUT_ENTRY_COUNT, Network

FINE_BITS = 2
SHALLOW_TERM_BITS, DEEP_TERM_BITS = 2, 3
SHALLOW_DEPTH, DEEP_DEPTH = 2, 4
LUTS_PER_DEEP_TERM = 24
MAX_TERM_COUNT = 24
COMPARATOR_AREA = 4
TPR_WEIGHT = 0.1  # in a candidate's error; the rest is that of its AUC, which is the steadier estimate
FPR_FACTORS = np.geomspace(0.5, 2, 5)  # of `max_fpr`: where the true-positive rate is averaged
DEPTH_PENALTY = 0.05  # each LUT level adds delay, so it must lower the error by this fraction


class ScoreArchitecture(HeadArchitecture):
    """The sum of the terms, with one more term as its lowest bits. That multiplies the levels and needs no adder."""

    @property
    def max_depth(self) -> int:
        return SHALLOW_DEPTH if self.term_bits == SHALLOW_TERM_BITS else DEEP_DEPTH

    def count_roots(self, class_count: int) -> int:
        return self.term_count * self.term_bits + FINE_BITS

    def estimate_area(self, class_count: int, fan_in: int) -> int:
        return round((self.term_count - 1) * self.term_bits * (1.3 if fan_in > 4 else 2)) + COMPARATOR_AREA

    def create_head(self, network: Network, class_count: int) -> Head:
        shifts = np.append(np.tile(FINE_BITS + np.arange(self.term_bits), self.term_count), np.arange(FINE_BITS))
        roots, votes = network.first_root + np.arange(len(shifts)), 1 << shifts
        network.width[roots] = np.select([shifts == FINE_BITS, shifts == 0], [self.term_bits, FINE_BITS])
        base_votes, inverse_temperature = np.array([votes.sum() / 2, 0]), np.array([2 / votes.sum() ** 0.7])
        class_scores = np.zeros((LUT_ENTRY_COUNT, class_count), np.float32)
        return Head(VOTE, np.array([0 * roots, roots]), votes, base_votes, inverse_temperature, class_scores)


def select_score_architectures(budget: int, fan_in: int) -> list[HeadArchitecture]:
    """Many shallow terms, as many as can each have a full level of LUTs before them, and a few deep terms."""
    shallow = (ScoreArchitecture(count, SHALLOW_TERM_BITS) for count in range(1, MAX_TERM_COUNT + 1))
    areas = {head: head.count_roots(2) + head.estimate_area(2, fan_in) + head.term_count * fan_in for head in shallow}
    deep = ScoreArchitecture(min(max(budget // LUTS_PER_DEEP_TERM, 1), MAX_TERM_COUNT), DEEP_TERM_BITS)
    return [min(areas, key=lambda head: abs(areas[head] - budget)), deep]


class ScoreAnnealer(Annealer):
    max_fpr: float

    def compute_agreement(self, data: DistillationSet) -> float:
        """1 minus the error that the teacher expects on `data`, in AUC and in true positives near `max_fpr`."""
        fpr, tpr = self._compute_expected_roc(data)
        tpr_near_limit = np.interp(self.max_fpr * FPR_FACTORS, fpr, tpr).mean()
        error = 1 - (1 - TPR_WEIGHT) * np.trapezoid(tpr, fpr) - TPR_WEIGHT * tpr_near_limit
        return float(1 - error * (1 + DEPTH_PENALTY) ** self.depth)

    def _compute_expected_roc(self, data: DistillationSet) -> Floats:
        batch = self._create_batch(data.row_count)
        batch.bits[: len(data.bits)] = data.bits
        self._simulate(batch)
        _, levels = np.unique(batch.logits[1], return_inverse=True)
        counts = np.array(
            [np.bincount(levels, (data.targets * (data.labels == label)).sum(axis=0)) for label in (0, 1)]
        )
        return np.pad(counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0))) / counts.sum(axis=1, keepdims=True)
