"""The sums that a regressor may end in, and the annealer that fits one to standardised targets."""

import numpy as np

from tlc.training.lut_network.anneal import INSERTION_PROBABILITY, MIN_BATCH_SIZES, Annealer
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.batch import ALL_ONES, Batch
from tlc.training.lut_network.distillation import DistillationSet
from tlc.training.lut_network.head import COMMITTED, TRIAL
from tlc.training.lut_network.moves import AreaConstraints
from tlc.training.lut_network.regression.sweep import COUNT_PLANE, PLANE_COUNT, run_sum_sweep, simulate_sum

TERM_RANGE_EXPONENT = 0.85  # each of n terms starts by covering the targets' range over n to this power
RANGE_QUANTILES, QUANTILE_ROW_COUNT = (0.01, 0.99), 1 << 14
MAX_STEP_CHANGE = 1.25  # in one refit, since the slope of an untrained network means nothing


class SumArchitecture(HeadArchitecture):
    """The value is the sum of `term_count` numbers of `term_bits` bits."""

    @property
    def max_depth(self) -> int:
        return 4 if self.term_count > 2 else 6

    def count_planes(self, class_count: int) -> int:
        return PLANE_COUNT

    def estimate_area(self, class_count: int, fan_in: int) -> int:
        bit_count = self.term_count * self.term_bits
        if self.term_count == 1:
            return 0
        if bit_count <= fan_in:
            return (self.term_count * (2**self.term_bits - 1)).bit_length()
        return round(bit_count * (0.85 if fan_in > 4 else 1.6))


SUM_ARCHITECTURES = tuple(
    SumArchitecture(*sizes)
    for sizes in ((2, 3), (3, 2), (3, 3), (6, 2), (6, 3), (12, 2), (18, 2), (24, 2), (36, 2), (54, 2), (72, 2))
)
HEAD_FRACTIONS = (0.6, 0.4, 0.25)  # of the budget, for the terms and their counters


def select_sums(budget: int, fan_in: int) -> list[SumArchitecture]:
    """One term, which suits targets that saturate, and the sums whose area is closest to the usual fractions."""
    fractions = {head: (head.count_roots(1) + head.estimate_area(1, fan_in)) / budget for head in SUM_ARCHITECTURES}
    sums = [head for head in SUM_ARCHITECTURES if fractions[head] < 0.8]
    closest = (min(sums, key=lambda head: abs(np.log(fractions[head] / goal))) for goal in HEAD_FRACTIONS if sums)
    return [SumArchitecture(1, min(budget, 3 if budget < 32 else 4)), *dict.fromkeys(closest)]


class SumAnnealer(Annealer):
    """The prediction is `offset + step * sum`. It has one score, so `class_count` is 1."""

    def initialise_scale(self, data: DistillationSet, step_unit: float | None) -> None:
        """Starts each term at its part of the mean. With a `step_unit`, the step stays a power of two times that."""
        (term_count, term_bits), targets = self.architecture, data.targets[0, :QUANTILE_ROW_COUNT]
        low, high = np.quantile(targets, RANGE_QUANTILES).tolist()
        if low == high:
            low, high = float(targets.min()), float(targets.max())
        max_value, span = 2**term_bits - 1, high - low or 1
        self.offset, self.is_step_fixed = 0.0, step_unit is not None
        self.step = span / 2**term_bits / term_count**TERM_RANGE_EXPONENT
        if step_unit is not None:
            self.step = step_unit * 2.0 ** round(np.log2(self.step / step_unit))
        mean_value = max_value * float(np.clip((targets.mean() - low) / span, 0, 1))
        values = np.diff(np.round(mean_value * np.arange(term_count + 1))).astype(np.int64)
        is_set = (values[:, None] >> np.arange(term_bits) & 1).ravel()
        self.network.init[self.network.first_root + np.flatnonzero(is_set)] = ALL_ONES

    def finish(self, data: DistillationSet) -> None:
        super().finish(data)
        self._load_batch(data, int(MIN_BATCH_SIZES[1]))  # refits the scale to the last sweep's changes
        self.release_batch()

    def compute_agreement(self, data: DistillationSet) -> float:
        """1 less the squared error from the teacher, as a fraction of the targets' variance."""
        batch = self._create_batch(data.row_count)
        batch.bits[: len(data.bits)] = data.bits
        simulate_sum(self.network, self.head, batch)
        return 1 - float(np.mean((self.offset + self.step * batch.scores[TRIAL] - data.targets[0]) ** 2, dtype=float))

    def _simulate(self, batch: Batch) -> None:
        """Also refits the step and the offset by least squares."""
        simulate_sum(self.network, self.head, batch)
        sums, targets = batch.scores[TRIAL], batch.targets[0]
        mean_sum = float(sums.mean(dtype=float))
        centred = sums - np.float32(mean_sum)
        if not self.is_step_fixed and (variance := float(centred @ centred)):
            slope = float(centred @ targets) / variance
            self.step = float(np.clip(slope, self.step / MAX_STEP_CHANGE, self.step * MAX_STEP_CHANGE))
        self.offset = float(targets.mean(dtype=float)) - self.step * mean_sum
        batch.scores[COMMITTED] = (targets - self.offset) / self.step - sums

    def _improve(self, batch: Batch, constraints: AreaConstraints, pass_count: int, seed: int, sharpen: float) -> None:
        batch.gains[COUNT_PLANE] = 1
        constraints = constraints._replace(penalty=constraints.penalty / self.step**2)
        network, estimators = self.network, self.inputs.estimators
        run_sum_sweep(network, self.head, batch, estimators, constraints, pass_count, INSERTION_PROBABILITY, seed)
