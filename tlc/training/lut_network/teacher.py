"""The model that labels augmented rows: a mixture of a neural network and two forests, far larger than any circuit."""

from concurrent.futures import Executor
from itertools import product

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor

from tlc.data.dataset import Dataset
from tlc.training.kernel import kernel
from tlc.training.lut_network.augmentation import LABEL_PRESERVING, Augmenter
from tlc.training.lut_network.encoding import Matrix

HIDDEN_LAYER_SIZES = (128, 128)
EPOCH_ROWS = 40_000  # unless the dataset has more, or far fewer
EPOCH_COUNT, AVERAGED_EPOCH_COUNT, QUICK_EPOCH_COUNT = 10, 4, 2
MAX_FOREST_ELEMENTS = 1 << 22  # a forest on a larger matrix would take longer than the search
MIXTURE_STEPS = 6
UNIFORM_PRIOR = 1.5  # in squared error over all validation rows, for the squared distance from equal weights
LANE_COUNT = 16  # rows that descend a tree together, so that their cache misses overlap


class _NeuralNetwork:
    """For smooth boundaries. A second `fit` continues from the first."""

    def __init__(self, random: np.random.Generator, epoch_count: int) -> None:
        self.random, self.epoch_count = random, epoch_count
        state = np.random.RandomState(random.integers(2**31))
        self.network = MLPClassifier(HIDDEN_LAYER_SIZES, learning_rate_init=3e-3, alpha=1e-3, random_state=state)

    def fit(self, augmenter: Augmenter) -> None:
        labels, network = augmenter.dataset.labels, self.network
        size = min(max(EPOCH_ROWS, len(labels)), 40 * len(labels), 4 * EPOCH_ROWS)
        network.batch_size = min(int(np.clip(size // 100, 32, 256)), size)
        history = []
        for _ in range(self.epoch_count):
            rows, origins = augmenter.sample_rows(size, LABEL_PRESERVING, self.random)
            classes = np.arange(len(augmenter.dataset.classes))
            network.partial_fit(augmenter.encoder.normalise(rows), labels[origins], classes=classes)
            history.append([array.copy() for array in (*network.coefs_, *network.intercepts_)])
        average_parameters(network, history)
        self.epoch_count = AVERAGED_EPOCH_COUNT

    def predict_proba(self, rows: Matrix) -> Matrix:
        return self.network.predict_proba(rows)


def average_parameters(network: MLPClassifier | MLPRegressor, history: list[list[np.ndarray]]) -> None:
    """Sets the weights and biases to their means over the last epochs of `history`."""
    recent = zip(*history[-AVERAGED_EPOCH_COUNT:], strict=True)
    for array, values in zip((*network.coefs_, *network.intercepts_), recent, strict=True):
        array[:] = np.mean(values, axis=0)


class _Forest:
    """For sharp boundaries. scikit-learn fits it, and a kernel evaluates it several times faster."""

    def __init__(self, forest: ExtraTreesClassifier | RandomForestClassifier) -> None:
        self.forest = forest

    def fit(self, augmenter: Augmenter) -> None:
        dataset, class_count = augmenter.dataset, len(augmenter.dataset.classes)
        self.forest.fit(augmenter.encoder.normalise(augmenter.matrix), dataset.labels, dataset.weights)
        # Leaves are pure whatever the rows' weights, so each class's mean weight scales its votes.
        counts = np.maximum(np.bincount(dataset.labels, minlength=class_count), 1)
        self.class_weights = (np.bincount(dataset.labels, augmenter.probabilities, class_count) / counts).astype("f")
        self.trees = []
        for tree in (estimator.tree_ for estimator in self.forest.estimators_):
            is_leaf, labels = tree.children_left < 0, self.forest.classes_[tree.value[:, 0].argmax(axis=1)]
            children = np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right])
            nodes = np.column_stack([*children, np.maximum(tree.feature, 0), labels]).astype(np.uint32)
            self.trees.append((nodes, tree.threshold.astype(np.float32)))

    def predict_proba(self, rows: Matrix) -> Matrix:
        votes = np.zeros((len(rows), len(self.class_weights)), np.float32)
        for nodes, thresholds in self.trees:
            _add_tree_votes(nodes, thresholds, rows, votes)
        votes *= self.class_weights
        return votes / votes.sum(axis=1, keepdims=True)


@kernel
def _add_tree_votes(nodes: NDArray[np.uint32], thresholds: Matrix, rows: Matrix, votes: Matrix) -> None:
    """A node holds its two children, its feature and its class. A leaf is its own child."""
    current = np.zeros(LANE_COUNT, np.uint32)
    for start in range(0, len(rows), LANE_COUNT):
        block, is_moving = rows[start : start + LANE_COUNT], True
        current[:] = 0
        while is_moving:
            is_moving = False
            for lane in range(len(block)):
                node = current[lane]
                child = nodes[node, np.uint64(block[lane, nodes[node, 2]] > thresholds[node])]
                is_moving |= child != node
                current[lane] = child
        for lane in range(len(block)):
            votes[start + lane, nodes[current[lane], 3]] += 1


class Ensemble:
    def __init__(self, element_count: int, random: np.random.Generator, is_quick: bool = False) -> None:
        """`element_count` is the size of the training matrix. `is_quick` leaves out a forest and most epochs."""
        network = _NeuralNetwork(random.spawn(1)[0], QUICK_EPOCH_COUNT if is_quick else EPOCH_COUNT)
        self.members: list[_NeuralNetwork | _Forest] = [network]
        if element_count <= MAX_FOREST_ELEMENTS:
            seed = int(random.integers(2**31))
            self.members.append(_Forest(ExtraTreesClassifier(40, max_features=0.4, random_state=seed)))
            if not is_quick:
                self.members.append(_Forest(RandomForestClassifier(16, max_features=0.6, random_state=seed)))
        self.weights = [1 / len(self.members)] * len(self.members)

    def fit(self, augmenter: Augmenter, executor: Executor) -> None:
        self.encoder = augmenter.encoder
        list(executor.map(lambda member: member.fit(augmenter), self.members))

    def select_weights(self, validation: Dataset) -> None:
        """Takes the mixture with the lowest Brier score on `validation`, and drops the members that it omits."""
        rows = self.encoder.normalise(self.encoder.encode_rows(validation.rows))
        errors = np.array([member.predict_proba(rows) for member in self.members], float)
        errors[:, np.arange(len(rows)), validation.labels] -= 1
        row_weights = np.ones(len(rows)) if validation.weights is None else validation.weights
        products = np.einsum("arc,brc,r->ab", errors, errors, row_weights / row_weights.mean())
        grid = np.array(list(product(range(MIXTURE_STEPS + 1), repeat=len(errors))))
        mixtures = grid[grid.sum(axis=1) == MIXTURE_STEPS] / MIXTURE_STEPS
        best = mixtures[((mixtures @ products + UNIFORM_PRIOR * mixtures) * mixtures).sum(axis=1).argmin()]
        self.members = [member for member, weight in zip(self.members, best, strict=True) if weight]
        self.weights = best[best > 0].tolist()

    def estimate_errors(self, matrix: Matrix) -> Matrix:
        """How hard each row is, judged without its label."""
        return 1 - self.predict_proba(matrix).max(axis=1)

    def predict_proba(self, matrix: Matrix) -> Matrix:
        rows = self.encoder.normalise(matrix)
        terms = [weight * member.predict_proba(rows) for member, weight in zip(self.members, self.weights, strict=True)]
        return sum(terms[1:], terms[0])
