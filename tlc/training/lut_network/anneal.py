"""Anneals one network. Small batches are noisy, which serves as temperature; they grow along the schedule."""

import numpy as np

from tlc.support.arrays import Ints
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.batch import ROW_ALIGNMENT, Batch, create_batch
from tlc.training.lut_network.distillation import DistillationSet
from tlc.training.lut_network.head import COMMITTED, VOTE, compute_max_inverse_temperature
from tlc.training.lut_network.inputs import PrimaryInputs
from tlc.training.lut_network.moves import AreaConstraints
from tlc.training.lut_network.network import create_network
from tlc.training.lut_network.simd import WORD
from tlc.training.lut_network.sweep import run_sweep, simulate_batch

CANDIDATE_SLOT_COUNT = 128
# The batch sizes at the start and at the end of the schedule: rows for each LUT, within limits.
BATCH_ROWS_PER_LUT, MIN_BATCH_SIZES, MAX_BATCH_SIZE = np.array([24, 1536]), np.array([2048, 1 << 18]), 1 << 20
SCHEDULE_POWER = 3
MIN_PENALTY = 1e-7  # for a LUT, in score per row
OVERSHOOT = 1.2
SHRINK_START, SHRINK_END = 0.6, 0.9  # of the schedule
TEMPERATURE_STEP = 1.05
INSERTION_PROBABILITY = 0.2
CHUNK_COUNT = 2
SHARPENING, SHARPENING_START = 1.7, 0.8  # from there on, the objective is that much closer to accuracy itself
MIN_SWEEP_VISITS = 30
MIN_RESIZE_SWEEP_COUNT = 2


class Annealer:
    def __init__(
        self,
        inputs: PrimaryInputs,
        class_count: int,
        architecture: HeadArchitecture,
        area: int,
        max_depth: int,
        random: np.random.Generator,
    ) -> None:
        """`area` is the network's own, without the counters and the argmax."""
        self.inputs, self.class_count, self.architecture = inputs, class_count, architecture
        self.random, self.penalty = random, 0.02 / area
        root_count, slot_count = architecture.count_roots(class_count), area * 3 // 2 + CANDIDATE_SLOT_COUNT
        self.network = create_network(inputs.costs, root_count, slot_count, inputs.fan_in)
        self.head = architecture.create_head(self.network, class_count)
        self.max_depth = max_depth
        self.resize(area)
        self._batch: Batch | None = None

    @property
    def current_area(self) -> int:
        return int(self.network.totals[1])

    @property
    def depth(self) -> int:
        return int(self.network.depth[self.network.first_root :].max())

    def anneal(self, data: DistillationSet, progress: float) -> None:
        """One sweep, at `progress` from 0 to 1 along the schedule. The network overshoots its area, then shrinks."""
        first_size, last_size = np.clip(BATCH_ROWS_PER_LUT * self.area, MIN_BATCH_SIZES, MAX_BATCH_SIZE)
        octaves = np.log2(last_size / first_size) * (1 - progress**SCHEDULE_POWER)
        size = last_size / 2 ** (round(2 * octaves) / 2)  # in steps, so that a batch's memory is reused
        target_area = self.area * float(np.interp(progress, [SHRINK_START, SHRINK_END], [OVERSHOOT, 1]))
        max_area = self.area if progress >= SHRINK_END else int(1.2 * target_area + 2)
        is_sharpened = progress > SHARPENING_START and self.class_count > 2  # with two classes it lost accuracy
        self._sweep(data, int(size), target_area, max_area, SHARPENING if is_sharpened else 1)
        self.is_finished = progress == 1

    def resize(self, area: int) -> None:
        """Sets the area that the next `finish` shrinks the network to, or lets it grow to."""
        self.area, self.is_finished = max(area, self.network.root_count), False

    def finish(self, data: DistillationSet) -> None:
        """Brings the network within its area and to the end of the schedule, from any point on it."""
        if not self.is_finished or self.current_area > self.area:
            for _ in range(MIN_RESIZE_SWEEP_COUNT):
                self.anneal(data, SHRINK_END)
            while self.current_area > self.area:
                self.anneal(data, SHRINK_END)
            self.anneal(data, 1)
        if self.head.kind != VOTE:
            self._load_batch(data, int(MIN_BATCH_SIZES[1]))  # refits the decoder to the last sweep's changes
        self.release_batch()

    def predict(self, data: DistillationSet) -> Ints:
        """The class of each row. Unlike a sweep, this leaves the decoder as it is."""
        head = self.head._replace(class_scores=self.head.class_scores.copy())
        batch = self._create_batch(data.row_count)
        batch.bits[: len(data.bits)] = data.bits
        simulate_batch(self.network, head, batch)
        if head.kind == VOTE:
            return batch.logits[: self.class_count].argmax(axis=0)
        return self.head.class_scores.argmax(axis=1)[batch.addresses]

    def compute_agreement(self, data: DistillationSet) -> float:
        """The accuracy that the teacher expects on `data`."""
        return float((data.targets * (data.labels == self.predict(data))).sum(dtype=float)) / data.row_count

    def release_batch(self) -> None:
        """The batch is far larger than the network."""
        self._batch = None

    def _create_batch(self, size: int) -> Batch:
        plane_count = self.architecture.count_planes(self.class_count)
        return create_batch(len(self.network.state), size, self.class_count, plane_count, self.random)

    def _load_batch(self, data: DistillationSet, size: int) -> Batch:
        """Simulates the network on `size` consecutive rows of `data`, from a random start."""
        # An odd multiple, or the same word of every signal would compete for one cache set.
        size = (min(size, data.row_count) // ROW_ALIGNMENT - 1 | 1) * ROW_ALIGNMENT
        if self._batch is None or len(self._batch.addresses) != size:
            self.release_batch()
            self._batch = self._create_batch(size)
        batch, word = self._batch, int(self.random.integers((data.row_count - size) // WORD + 1))
        batch.bits[: len(data.bits)] = data.bits[:, word : word + size // WORD]
        batch.labels[:], batch.targets[:] = (array[:, word * WORD :][:, :size] for array in (data.labels, data.targets))
        self._simulate(batch)
        return batch

    def _simulate(self, batch: Batch) -> None:
        simulate_batch(self.network, self.head, batch)

    def _tune_temperature(self, batch: Batch) -> None:
        """Moves a vote's inverse temperature one step towards its optimum."""
        parameter, score = self.head.inverse_temperature, batch.scores[COMMITTED].sum(dtype=float)
        parameter *= TEMPERATURE_STEP
        simulate_batch(self.network, self.head, batch)
        if batch.scores[COMMITTED].sum(dtype=float) <= score:
            parameter /= TEMPERATURE_STEP**2
        np.clip(parameter, 0.05, compute_max_inverse_temperature(self.head) / TEMPERATURE_STEP, out=parameter)

    def _improve(self, batch: Batch, constraints: AreaConstraints, pass_count: int, seed: int, sharpen: float) -> None:
        head = self.head
        if head.kind == VOTE:
            self._tune_temperature(batch)
            sharpen = min(sharpen, compute_max_inverse_temperature(head) / head.inverse_temperature[0])
        head = head._replace(inverse_temperature=head.inverse_temperature * sharpen)
        simulate_batch(self.network, head, batch)
        run_sweep(
            self.network, head, batch, self.inputs.estimators, constraints, pass_count, INSERTION_PROBABILITY, seed
        )

    def _sweep(self, data: DistillationSet, size: int, target_area: float, max_area: int, sharpen: float) -> None:
        batch = self._load_batch(data, size)
        constraints = AreaConstraints(self.penalty, target_area, max_area, self.max_depth, CHUNK_COUNT)
        pass_count, seed = max(1, MIN_SWEEP_VISITS // self.area), int(self.random.integers(2**31))
        self._improve(batch, constraints, pass_count, seed, sharpen)
        excess = self.current_area / target_area - 1
        change = 0.3 * np.sign(excess) if max_area <= target_area else np.clip(3 * excess, -0.3, 0.3)
        self.penalty = max(self.penalty * float(np.exp(change)), MIN_PENALTY)
