"""Clean data with the defects of real logs. On unseen rows, the stated accuracy and disagreement bound must hold."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import tlc
from tlc import TLUTreeClassifier
from tlc.api.circuit_meter import CompilerMeter
from tlc.data.dataset_builder import make_dataset, read_dataset
from tlc.support.errors import InputError
from tlc.training.lut_network import teacher, trainer
from tlc.training.lut_network.validation import split_dataset
from tlc.training.options import METHODS
from tlc.training.tree import fit
from tlc.training.tree.distinct_rows import find_distinct_rows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")]

TRAINING_ROW_COUNT, TEST_ROW_COUNT = 1500, 6000
SENTINELS = (999999, -9999, 2147483647)


def make_frame(row_count, random, noise=0.3):
    """An oblique boundary with a bend. At the default noise, no model exceeds about 94%."""
    values = random.normal(size=(row_count, 4))
    score = values[:, 0] + values[:, 1] - 0.8 * np.abs(values[:, 2]) + 0.6 + noise * random.normal(size=row_count)
    return pd.DataFrame(values).add_prefix("x").assign(label=np.where(score > 0, "a", "b"))


# Each takes the training and the test frame, and returns both.


def add_one_sentinel(training, test, random):
    training.loc[random.integers(len(training)), "x0"] = random.choice(SENTINELS)
    return training, test


def add_sentinels(training, test, random):
    for name, sentinel in zip(["x0", "x1", "x3"], random.permutation(SENTINELS), strict=True):
        for frame in (training, test):
            frame.loc[random.random(len(frame)) < 0.02, name] = sentinel
    return training, test


def add_heavy_tails(training, test, random):
    """In 3% of the rows a value keeps its sign and grows by up to six orders of magnitude."""
    for frame in (training, test):
        for name in ("x0", "x2"):
            frame[name] *= 10 ** (random.uniform(0, 6, len(frame)) * (random.random(len(frame)) < 0.03))
        frame["x3"] = np.exp(3 * random.normal(size=len(frame)))
    return training, test


def add_duplicates(training, test, random):
    return training[training.index < 600].sample(3000, replace=True, random_state=random, ignore_index=True), test


def add_rare_class(training, test, random):
    for frame in (training, test):
        frame.loc[:3, ["x3", "label"]] = [[-50 - random.random(), "fault"] for _ in range(4)]
    return training, test


def add_identifier(training, test, random):
    training, test = (frame.assign(unit_id=random.permutation(10**6)[: len(frame)]) for frame in (training, test))
    return training, test


def sort_with_timestamp(training, test, random):
    times = 1_700_000_000 + random.integers(1, 90, len(training) + len(test)).cumsum()
    training = training.sort_values("label", kind="stable")
    return training.assign(logged=times[: len(training)]), test.assign(logged=times[len(training) :])


def scale_extremely(training, test, random):
    factors = dict(zip(["x0", "x1"], random.permutation([1e-299, 1e160]), strict=True))
    return [frame.assign(**{name: frame[name] * factors[name] for name in factors}) for frame in (training, test)]


CORRUPTIONS = (
    add_heavy_tails,
    add_sentinels,
    add_one_sentinel,
    add_rare_class,
    scale_extremely,
    add_identifier,
    sort_with_timestamp,
    add_duplicates,
)


def make_corrupted_frames(corruptions, seed):
    random = np.random.default_rng(seed)
    frames = make_frame(TRAINING_ROW_COUNT, random), make_frame(TEST_ROW_COUNT, random)
    for corrupt in corruptions:
        frames = corrupt(*frames, random)
    return frames


def train_model(cli, frame, *options):
    frame.to_csv("train.csv", index=False)
    return json.loads(cli("train", "train.csv", "--label", "label", "--json", *options).out)


def measure_accuracy(frame, path="model.json"):
    return np.mean(tlc.load(path).predict(frame) == frame["label"])


def check_stated_accuracy(cli, corruptions, seed, method):
    training, test = make_corrupted_frames(corruptions, seed)
    options = ["--method", method]
    if sort_with_timestamp in corruptions and add_duplicates in corruptions:  # resampling shuffles the time stamps
        training.to_csv("train.csv", index=False)
        assert "--ignore logged" in cli("train", "train.csv", "--label", "label", status=2).err
        options += ["--ignore", "logged"]
    summary = train_model(cli, training, *options)
    stated, actual = summary["validation_accuracy"], measure_accuracy(test)
    distinct_count = len(training.drop_duplicates())
    assert abs(stated - actual) < 3.5 * np.sqrt(actual * (1 - actual) * (1 / distinct_count + 1 / len(test)))
    assert actual > 0.84
    if add_rare_class in corruptions:
        assert summary["training_recall"]["fault"] >= 0.75
    return test


def check_stated_disagreement(cli, test):
    cli("compile", "model.json", "--target", "verilog")
    bound = json.loads(Path("build/manifest.json").read_text())["fidelity"]["max_disagreement"]
    test.to_csv("test.csv", index=False)
    expected, actual = (np.array(cli("predict", source, "test.csv").out.split()) for source in ("model.json", "build"))
    assert np.mean(expected != actual) <= bound + 3 * np.sqrt(bound / len(test))


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_stated_figures_hold_under_each_corruption(cli, corrupt):
    check_stated_disagreement(cli, check_stated_accuracy(cli, [corrupt], 0, "auto"))


@pytest.mark.parametrize("seed", range(len(METHODS)))
def test_stated_figures_hold_under_combined_corruptions(cli, seed):
    selected = np.random.default_rng(seed).random(len(CORRUPTIONS)) < 0.6
    corruptions = [CORRUPTIONS[index] for index in np.flatnonzero(selected)]
    check_stated_disagreement(cli, check_stated_accuracy(cli, corruptions, seed, METHODS[seed]))


@pytest.mark.parametrize("options", [*({"method": method} for method in METHODS), {"components": 4}], ids=str)
def test_outliers_in_training_cost_no_accuracy(options):
    def score_model(corruptions):
        training, clean_test = make_corrupted_frames(corruptions, 1)[0], make_corrupted_frames([], 1)[1]
        tree = TLUTreeClassifier(**options).fit(training.drop(columns="label"), training["label"])
        return tree.score(clean_test.drop(columns="label"), clean_test["label"])

    clean_accuracy = score_model([])
    losses = [clean_accuracy - score_model([corrupt]) for corrupt in (add_one_sentinel, add_sentinels, add_heavy_tails)]
    assert max(losses[:2]) < 0.025
    assert losses[2] < (0.04 if options == {"method": "auto"} else 0.025)  # a tail widens the words, and so the terms


@pytest.fixture
def short_search(monkeypatch):
    """Counts LUTs in place of synthesis."""
    monkeypatch.setattr(trainer, "MAX_SWEEP_COUNT", 40)
    monkeypatch.setattr(trainer, "MAX_CANDIDATE_COUNT", 2)
    monkeypatch.setattr(trainer, "MIN_SET_SIZE", 1 << 15)
    monkeypatch.setattr(teacher, "EPOCH_ROWS", 4000)
    monkeypatch.setattr(CompilerMeter, "measure_luts", CompilerMeter.estimate_luts)


@pytest.mark.parametrize(
    "corruptions",
    [[add_heavy_tails], [add_sentinels, add_duplicates], [add_rare_class, scale_extremely, sort_with_timestamp]],
)
def test_budget_trainer_under_corruptions(cli, short_search, corruptions):
    training, test = make_corrupted_frames(corruptions, 0)
    summary = train_model(cli, training, "--max-luts", 16)
    actual, held_out_count = measure_accuracy(test), len(training.drop_duplicates()) // 10
    assert actual > 0.86
    assert abs(summary["validation_accuracy"] - actual) < 3 * np.sqrt(actual * (1 - actual) / held_out_count)
    assert summary["training_recall"].get("fault", 1) == 1
    test.to_csv("test.csv", index=False)
    cli("compile", "model.json", "--target", "verilog")
    assert cli("predict", "model.json", "test.csv").out == cli("predict", "build", "test.csv").out


def test_refine_and_shrink_under_outliers(cli, short_search):
    training, test = make_corrupted_frames([add_heavy_tails, add_sentinels], 0)
    train_model(cli, training[:400])
    training[400:].to_csv("new.csv", index=False)
    refined = json.loads(cli("refine", "model.json", "new.csv", "--json").out)
    assert measure_accuracy(test, "refined.json") > max(0.86, measure_accuracy(test) - 0.01)
    shrunk = json.loads(cli("shrink", "refined.json", "new.csv", "--max-luts", 16, "--json").out)
    assert measure_accuracy(test, "shrunk.json") > 0.85
    assert min(*refined["validation_recall"].values(), *shrunk["recall_after"].values()) > 0.75


@pytest.mark.parametrize(
    ("outliers", "labels", "expected_range"),
    [
        ([999999], [0], (0, 100)),
        ([-9999, 999999, 2147483647] * 10, [0, 1] * 15, (0, 100)),
        ([300], [0], (0, 300)),
        ([150 * 2**power for power in range(20)], [0, 1] * 10, (0, 150 * 2**19)),  # a heavy tail
        ([-9999] * 20, [1] * 20, (-100, 100)),  # it predicts the class, so it stays apart from 0
        ([5000, 9000] * 10, [2, 3] * 10, (0, 9000)),
    ],
)
def test_range_excludes_isolated_sentinels(outliers, labels, expected_range):
    values, labels = np.append(np.arange(1010) % 101, outliers), np.append(np.arange(1010) % 2, labels)
    [feature] = make_dataset(values[:, None], (0, 1, 2, 3), labels).features
    assert (feature.low, feature.high) == expected_range


def test_copies_stay_in_one_fold():
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 3))[random.integers(300, size=1500)]
    dataset = make_dataset(rows, (0, 1), random.integers(2, size=1500))  # copies even differ in their labels
    distinct = find_distinct_rows(dataset)
    for fractions in distinct.generate_folds(random):
        values = distinct.dataset.rows[:, 0]
        assert fractions.any() and not set(values[fractions > 0]) & set(values[fractions < 1])
    _, training, held_out = split_dataset(dataset, random)
    assert len(held_out.labels) and not set(training.rows[:, 0]) & set(held_out.rows[:, 0])


@pytest.mark.parametrize("one_hot", [False, True])
def test_repeats_of_few_possible_inputs_are_independent_samples(one_hot):
    codes = np.random.default_rng(0).integers(30, size=1500)
    rows = np.eye(30)[codes] if one_hot else codes[:, None]
    tree = TLUTreeClassifier().fit(rows, codes % 3 == 0)
    assert tree.score(rows, codes % 3 == 0) == tree.validation_accuracy_ == 1


def test_collapsed_final_tree_is_replaced(monkeypatch):
    train_tree = fit.TreeFitter.train_tree

    def collapse_final_tree(self, examples, penalty, description):
        return train_tree(self, examples, np.inf if description == "growing" else penalty, description)

    monkeypatch.setattr(fit.TreeFitter, "train_tree", collapse_final_tree)
    training, test = make_corrupted_frames([], 0)
    tree = TLUTreeClassifier(method="cg").fit(training.drop(columns="label"), training["label"])
    assert tree.score(test.drop(columns="label"), test["label"]) == pytest.approx(tree.validation_accuracy_, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_separable_rare_class_survives_pruning(method):
    frame = make_frame(6000, np.random.default_rng(0), noise=1.5)
    frame.loc[:2, ["x3", "label"]] = [[9, "fault"], [10, "fault"], [11, "fault"]]
    rows = frame.drop(columns="label")
    predictions = TLUTreeClassifier(method=method).fit(rows, frame["label"]).predict(rows)
    assert np.flatnonzero(predictions == "fault").tolist() == [0, 1, 2]


def test_rare_class_survives_compression_of_a_large_table():
    frame = make_frame(80_000, np.random.default_rng(0), noise=0)
    frame.loc[:2, ["x3", "label"]] = [[40, "fault"], [41, "fault"], [42, "fault"]]
    rows = frame.drop(columns="label")
    predictions = TLUTreeClassifier().fit(rows, frame["label"]).predict(rows)
    assert np.flatnonzero(predictions == "fault").tolist() == [0, 1, 2]


def test_constant_model_is_a_failure(cli):
    random = np.random.default_rng(0)
    frame = make_frame(2000, random).assign(label=random.random(2000) < 0.01)
    frame.to_csv("train.csv", index=False)
    assert "--class-weight balanced" in cli("train", "train.csv", status=1).err
    assert not Path("model.json").exists()
    with pytest.warns(ConvergenceWarning, match="constant.*class_weight"):
        TLUTreeClassifier().fit(frame.drop(columns="label"), frame["label"])


def test_recall_is_printed_for_each_class(cli):
    frame = make_frame(300, np.random.default_rng(0))
    summary = train_model(cli, frame)
    expected = (tlc.load("model.json").predict(frame) == frame["label"]).groupby(frame["label"]).mean().to_dict()
    assert summary["training_recall"] == pytest.approx(expected)
    lines = [line.split() for line in cli("train", "train.csv").out.splitlines()]
    assert ["'b'", f"{expected['b']:.2%}", f"{summary['validation_recall']['b']:.2%}"] in lines


def make_sorted_frame(name, values):
    frame = make_frame(len(values), np.random.default_rng(0)).sort_values("label")
    frame.insert(0, name, values)
    return frame


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Time (s)", np.arange(200) / 8),
        ("EventNumber", np.random.default_rng(0).permutation(200) * 3),
        ("x", 1_700_000_000_000 + np.arange(200) // 4),
        ("day", [f"2024-03-{1 + index // 20:02}" for index in range(200)]),
        ("name", [f"part {index}" for index in range(200)]),
    ],
)
def test_identifier_is_left_out_unless_kept(cli, name, values):
    frame = make_sorted_frame(name, values)
    frame.to_csv("train.csv", index=False)
    assert f"{name!r} is left out" in cli("train", "train.csv").err
    assert name not in [feature.name for feature in tlc.load("model.json").features]
    assert read_dataset("train.csv", keep=[name])[0].features[0].name == name
    with pytest.warns(UserWarning, match="is left out"):
        tree = TLUTreeClassifier().fit(frame.drop(columns="label"), frame["label"])
    assert 0 not in tree.model_.used_features


@pytest.mark.parametrize("values", [np.arange(200), np.random.default_rng(0).random(200).cumsum()])
def test_ambiguous_sorted_column_needs_an_option(cli, values):
    frame = make_sorted_frame("level", values)
    frame.to_csv("train.csv", index=False)
    error = cli("train", "train.csv", status=2).err
    assert "--ignore level" in error and "--keep level" in error
    assert train_model(cli, frame, "--keep", "level")["training_accuracy"] == 1
    rows = frame.drop(columns="label")
    with pytest.raises(InputError, match=r"keep=\['level'\]"):
        TLUTreeClassifier().fit(rows, frame["label"])
    assert TLUTreeClassifier(keep=[0]).fit(rows, frame["label"]).model_.used_features == {0}


@pytest.mark.parametrize("columns", [["x0"], ["label", "x0"]])
def test_feature_that_sorts_the_file_is_kept(tmp_path, columns):
    frame = make_frame(500, np.random.default_rng(0))
    frame.assign(x0=frame["x0"] + 10).sort_values(columns).to_csv(tmp_path / "train.csv", index=False)
    dataset, notes = read_dataset(tmp_path / "train.csv")
    assert len(dataset.features) == 4 and not notes
