"""Training a LUT network within an area budget."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.models import save_rows
from tlc.api.circuit_meter import CompilerMeter
from tlc.api.datasets import apply_class_weights
from tlc.data.dataset import Dataset
from tlc.data.dataset_builder import infer_features_and_rows
from tlc.data.input_words import assign_word_codes, record_input_formats
from tlc.model.evaluator import ModelEvaluator
from tlc.model.writer import serialise_model
from tlc.support.errors import InputError
from tlc.training.accuracy import compute_accuracy
from tlc.training.lut_network import teacher, trainer
from tlc.training.lut_network.anneal import Annealer
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.augmentation import DEFAULT_AUGMENTATION, Augmenter
from tlc.training.lut_network.distillation import DistillationSet, Distiller
from tlc.training.lut_network.encoding import Encoder
from tlc.training.lut_network.export import export_model
from tlc.training.lut_network.head import COMMITTED, compute_max_inverse_temperature
from tlc.training.lut_network.inputs import PrimaryInputs
from tlc.training.lut_network.moves import AreaConstraints
from tlc.training.lut_network.sweep import run_sweep, simulate_batch
from tlc.training.options import TrainOptions

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def shorten_search(monkeypatch):
    monkeypatch.setattr(trainer, "MAX_SWEEP_COUNT", 40)
    monkeypatch.setattr(trainer, "MAX_CANDIDATE_COUNT", 2)
    monkeypatch.setattr(trainer, "MIN_SET_SIZE", 1 << 15)
    monkeypatch.setattr(teacher, "EPOCH_ROWS", 2000)


@dataclass
class MockMeter:
    """Counts truth tables instead of synthesising them."""

    factor: float = 1
    overhead: int = 0

    def estimate_luts(self, model):
        return len(model.tables)

    def measure_luts(self, model):
        return int(self.factor * len(model.tables)) + self.overhead


def train_network(dataset, max_luts, meter=None, external_teacher=None, **options):
    options = TrainOptions(max_luts=max_luts, **options)
    return trainer.LutNetworkTrainer(options, meter or MockMeter(), external_teacher).fit(dataset)


def make_dataset(values, labels):
    features, rows = infer_features_and_rows(values)
    classes, indices = np.unique(labels, return_inverse=True)
    return Dataset(features, tuple(classes.tolist()), rows, indices)


def make_sectors(row_count, class_count=3, seed=0):
    """The class is the direction of the first two features. The third is noise."""
    points = np.random.default_rng(seed).normal(size=(row_count, 3))
    angles = (np.arctan2(points[:, 0], points[:, 1]) / np.pi + 1) / 2
    return make_dataset(points, (angles * class_count).astype(int))


def generate_mixed_rows(count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        size, site = random.normal(1e9, 3), random.choice(list("abcde"))
        is_missing = random.random() < 0.2
        label = "unsized" if is_missing else "large" if size > 1e9 + (2 if site in "ab" else -2) else "small"
        yield {"size": "" if is_missing else size, "site": site, "fixed": 1, "class": label}


def make_distillation_set(dataset, fan_in):
    """The primary inputs, and the rows of `dataset` with their own labels."""
    encoder = Encoder(assign_word_codes(dataset))
    matrix = encoder.encode_rows(dataset.rows)
    inputs = PrimaryInputs(encoder, matrix, fan_in)
    labels, targets = np.zeros((2, len(matrix)), np.int16), np.zeros((2, len(matrix)), np.float32)
    labels[0], targets[0] = dataset.labels, 1
    return inputs, DistillationSet(inputs.pack_rows(matrix), labels, targets)


def classify_rows(model, rows):
    return ModelEvaluator(model).classify_rows(np.array(rows, float))


@pytest.mark.parametrize("family", ["xc7", "ice40"])
def test_circuit_with_categories_and_missing_values_is_exact_and_within_budget(cli, family):
    save_rows(list(generate_mixed_rows(400, 0)), "train.csv")
    save_rows(test_rows := list(generate_mixed_rows(400, 1)), "test.csv")
    summary = json.loads(cli("train", "train.csv", "--max-luts", 14, "--family", family, "--json").out)
    cli("compile", "model.json", "--pipeline", 0, "-o", "build")
    synthesis = json.loads(cli("synth", "build", "--family", family, "--area-only", "--json").out)
    assert synthesis["luts"] == summary["luts"] <= 14
    cli("sim", "build", "test.csv", "--simulator", "icarus")
    predictions = cli("predict", "model.json", "test.csv").out
    assert predictions == cli("predict", "build", "test.csv").out
    assert np.mean(np.array(predictions.split()[1:]) == [row["class"] for row in test_rows]) > 0.93


@pytest.mark.parametrize("fan_in", [4, 6])
@pytest.mark.parametrize(("class_count", "terms"), [(2, (0, 0)), (5, (0, 0)), (2, (5, 2)), (3, (1, 2)), (3, (6, 1))])
def test_exported_model_equals_network(class_count, terms, fan_in):
    dataset = make_sectors(4096, class_count)
    dataset.rows[::9, 0] = np.nan
    dataset = make_dataset(dataset.rows, dataset.labels)
    inputs, data = make_distillation_set(dataset, fan_in)
    annealer = Annealer(inputs, class_count, HeadArchitecture(*terms), 30, 4, np.random.default_rng(0))
    for progress in np.linspace(0, 1, 30):
        annealer.anneal(data, progress)
    annealer.finish(data)
    model = export_model(annealer.network, annealer.head, inputs, dataset)
    assert annealer.current_area <= 30 and annealer.depth <= 4
    assert max(len(table.inputs) for table in model.tables) <= fan_in
    assert (classify_rows(model, dataset.rows) == annealer.predict(data)).all()
    assert annealer.compute_agreement(data) > 0.8


@pytest.mark.parametrize("terms", [(1, 1), (1, 2), (3, 1)])
def test_incremental_vote_scores_equal_recomputed_scores_at_the_sharpest_objective(terms):
    inputs, data = make_distillation_set(make_sectors(4096, 5), 6)
    annealer = Annealer(inputs, 5, HeadArchitecture(*terms), 30, 4, np.random.default_rng(0))
    for _ in range(10):
        annealer.anneal(data, 0)
    network, head, batch = annealer.network, annealer.head, annealer._load_batch(data, 4096)
    head.inverse_temperature[0] = compute_max_inverse_temperature(head)
    simulate_batch(network, head, batch)
    run_sweep(network, head, batch, inputs.estimators, AreaConstraints(1e-3, 30.0, 36, 4, 2), 2, 0.2, 0)
    incremental = batch.scores[COMMITTED].copy()
    simulate_batch(network, head, batch)
    assert np.abs(incremental - batch.scores[COMMITTED]).mean() < 1e-3


@pytest.mark.parametrize("fan_in", [4, 6])
def test_wide_comparators_are_exact_and_cost_their_lut_count(fan_in):
    values = np.unique(np.round(2 ** np.linspace(0, 14, 300)))[:, None].astype(int)
    dataset = make_dataset(values, values[:, 0] > 40)
    encoder = Encoder(assign_word_codes(dataset))
    inputs = PrimaryInputs(encoder, encoder.encode_rows(dataset.rows), fan_in)
    comparators = {signal: item for signal, item in enumerate(inputs.items) if item.mask < 0}
    assert len(comparators) > 5
    words = np.arange(2**14)[:, None]
    for signal, item in comparators.items():
        annealer = Annealer(inputs, 2, HeadArchitecture(1, 1), 1, 1, np.random.default_rng(0))
        network = annealer.network
        network.order[0], network.totals[0], network.fanout[signal] = network.first_root, 1, 1
        network.inputs[network.first_root, 0], network.init[network.first_root] = signal, 0b10
        model = export_model(network, annealer.head, inputs, dataset)
        assert len(model.tables) == item.cost + 1
        assert (classify_rows(model, words) == (words[:, 0] >= item.threshold)).all()


def test_only_bits_of_a_saturating_word_have_a_cost():
    values = np.random.default_rng(0).integers([0, -30, 0], [64, 20, 60], (100, 3))
    dataset = make_dataset(values, values[:, 0] > 50)
    formats = [f"{feature.name}={word}" for feature, word in zip(dataset.features, ["u6", "s6", "u12"], strict=True)]
    encoder = Encoder(assign_word_codes(record_input_formats(dataset, formats)))
    inputs = PrimaryInputs(encoder, encoder.encode_rows(dataset.rows), 6)
    assert {(item.column, item.cost) for item in inputs.items[1:]} == {(0, 0), (1, 0), (2, 1)}


def test_values_above_the_training_range_act_as_the_maximum():
    rows = np.random.default_rng(0).integers(91, size=(1500, 2))
    model = train_network(make_dataset(rows, (rows[:, 0] // 16 % 2 == 1) ^ (rows[:, 1] > 31)), 12).model
    above = np.column_stack([np.arange(200) % 50 + 91, np.arange(200) % 91])
    assert np.mean(classify_rows(model, above) == (above[:, 1] <= 31)) > 0.95


def test_larger_budget_is_used_and_more_accurate():
    meter = MockMeter()
    small, large = (train_network(make_sectors(600, 5), budget, meter) for budget in (7, 40))
    test = make_sectors(2000, 5, seed=1)
    small_error, large_error = (1 - compute_accuracy(result.model, test) for result in (small, large))
    assert large_error < min(0.1, 0.7 * small_error)
    assert large.luts >= 36


@pytest.mark.parametrize("class_count", [4, 5], ids=["axis-aligned", "oblique"])
def test_small_dataset_is_no_less_accurate_than_a_tree(class_count):
    training, test = make_sectors(300, class_count), make_sectors(3000, class_count, seed=1)
    tree = DecisionTreeClassifier(random_state=0).fit(training.rows, training.labels)
    assert compute_accuracy(train_network(training, 30).model, test) > tree.score(test.rows, test.labels) - 0.015


def test_seed_gives_one_model_on_any_core_count(monkeypatch):
    texts = []
    for core_count, seed in ((1, 0), (4, 0), (1, 1)):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=core_count: count)
        texts.append(serialise_model(train_network(make_sectors(200), 10, seed=seed).model))
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize("factor", [3, 1000])
def test_budget_holds_when_synthesis_exceeds_the_estimate(factor):
    result = train_network(make_sectors(100), 24, MockMeter(factor))
    assert result.luts == factor * len(result.model.tables) <= 24
    assert (compute_accuracy(result.model, make_sectors(100)) > 0.7) == (factor == 3)


def test_infeasible_budget_is_refused():
    with pytest.raises(InputError, match="even a constant model takes 9 LUTs"):
        train_network(make_sectors(40), 4, MockMeter(overhead=9))


def test_one_lut_separates_two_of_many_classes():
    dataset = make_sectors(300, 9)
    assert len(set(classify_rows(train_network(dataset, 1, MockMeter(0.5)).model, dataset.rows))) == 2


@pytest.mark.parametrize(
    ("rows", "labels", "expected_accuracy"),
    [
        ([[1.0], [2.0]], ["a", "a"], 1),
        ([[1.0], [1.0], [1.0]], ["a", "b", "b"], 2 / 3),
        ([[0.0], [1.0]], ["a", "b"], 1),
        ([[-1e200], [1e200], [-2e200], [2e200]], ["a", "b", "a", "b"], 1),
        ([[1e-300], [2e-300]], ["a", "b"], 1),
        ([[np.nan], [5.0]], ["a", "b"], 1),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "b", "b", "a"], 1),
    ],
)
def test_tiny_and_extreme_datasets(rows, labels, expected_accuracy):
    dataset = make_dataset(np.array(rows), labels)
    result = train_network(dataset, 100_000)
    assert compute_accuracy(result.model, dataset) == pytest.approx(expected_accuracy)
    assert result.validation_accuracy is None


def test_rare_class_is_predicted_under_balanced_weights():
    points = np.random.default_rng(0).normal(size=(1000, 2))
    points[:15] += 1.5
    dataset = apply_class_weights(make_dataset(points, np.arange(1000) < 15), "balanced")
    model = train_network(dataset, 2).model
    assert classify_rows(model, np.random.default_rng(1).normal(1.5, size=(500, 2))).mean() > 0.5


def test_rows_of_zero_weight_are_ignored():
    dataset, is_weighted = make_sectors(120), np.arange(120) >= 60
    mislabelled = replace(dataset, labels=dataset.labels * is_weighted, weights=is_weighted * 1.0)
    assert compute_accuracy(train_network(mislabelled, 12).model, dataset) > 0.85


def test_external_teacher_contributes_to_the_labels():
    dataset = make_sectors(100)
    result = train_network(dataset, 8, external_teacher=lambda rows: np.tile([3.0, 0, 0], (len(rows), 1)))
    assert not classify_rows(result.model, dataset.rows).any()


def test_teacher_weights_follow_validation_rows():
    """A checkerboard's sharp edges suit the forests, and one oblique plane suits the neural network."""
    points = np.random.default_rng(0).random((2000, 6))
    network_weights = []
    for labels in (points.sum(axis=1) > 3, (points[:, 0] * 12).astype(int) % 2):
        training, validation = make_dataset(points[:1000], labels[:1000]), make_dataset(points[1000:], labels[1000:])
        encoder = Encoder(assign_word_codes(training))
        inputs = PrimaryInputs(encoder, encoder.encode_rows(training.rows), 6)
        with ThreadPoolExecutor(1) as executor:
            distiller = Distiller(inputs, None, None, np.random.default_rng(0), executor)
            distiller.fit(training)
        network = distiller.ensemble.members[0]
        distiller.tune(validation)
        network_weights.append(
            dict(zip(distiller.ensemble.members, distiller.ensemble.weights, strict=True)).get(network, 0)
        )
    assert network_weights[0] > 0.6 > 0.3 > network_weights[1]


def make_bars(row_count, seed):
    """Images of 8 by 10 pixels with one horizontal or vertical bar."""
    random, images = np.random.default_rng(seed), np.zeros((row_count, 8, 10))
    for index, image in enumerate(images):
        (image.T if index % 2 else image)[random.integers(2, 6), 1:7] = random.integers(200, 256)
    return make_dataset(images.reshape(row_count, -1), np.arange(row_count) % 2)


def test_image_distortion_is_the_identity_at_strength_zero():
    dataset, random = make_bars(50, 0), np.random.default_rng(0)
    augmenter = Augmenter(dataset, Encoder(assign_word_codes(dataset)), (8, 10, 1), random)
    rows, origins = augmenter.sample_rows(100, DEFAULT_AUGMENTATION.scale(0), random)
    assert (rows == augmenter.matrix[origins]).all()
    rows, origins = augmenter.sample_rows(100, DEFAULT_AUGMENTATION, random)
    assert (rows != augmenter.matrix[origins]).any(axis=1).all()


def test_image_shape_trains_on_distorted_images():
    assert compute_accuracy(train_network(make_bars(100, 0), 10, image_shape="8x10").model, make_bars(200, 1)) > 0.97


@pytest.mark.parametrize(
    ("image_shape", "message"), [("8x9", "72 pixels, but the data has 80 features"), ("80", "must be HxW or HxWxC")]
)
def test_invalid_image_shape_is_refused(image_shape, message):
    with pytest.raises(InputError, match=message):
        train_network(make_bars(20, 0), 10, image_shape=image_shape)


def test_max_latency_bounds_the_pipeline_depth():
    dataset, meter = make_sectors(600, 5), MockMeter()
    meter.estimate_latency = CompilerMeter(TrainOptions(max_luts=40, max_latency=2, clock_mhz=400)).estimate_latency
    unbounded, bounded = (train_network(dataset, 40, meter, max_latency=limit).model for limit in (None, 2))
    assert meter.estimate_latency(bounded) <= 2 < meter.estimate_latency(unbounded)
    assert compute_accuracy(bounded, dataset) > 0.8
