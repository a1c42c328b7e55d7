"""`positive`, `max_fpr` and `class_weight`."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tlc
from tests.helpers.models import save_document, save_rows
from tests.helpers.scored_models import KINDS, ROWS, make_model
from tlc.data.dataset import Dataset
from tlc.model.definition import OperatingPoint
from tlc.training.operating_point import set_threshold


def make_events(count, seed):
    """Two overlapping Gaussians. At 5% false positives, the best possible true-positive rate is 64%."""
    random = np.random.default_rng(seed)
    is_signal = random.random(count) < 0.5
    rows = random.normal(size=(count, 4)) + is_signal[:, None]
    return np.clip(rows * 24 + 116, 0, 255).astype(int), np.where(is_signal, "hit", "noise")


def save_events(count):
    return save_rows(
        [dict(zip("abcd", row, strict=True)) | {"y": y} for row, y in zip(*make_events(count, 0), strict=True)]
    )


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_threshold_is_the_lowest_within_the_rate(tmp_path, kind, positive):
    model = tlc.load(save_document(make_model(kind), tmp_path / "model.json"))
    model = replace(model, operating_point=OperatingPoint(positive, 0.4))
    negatives = Dataset(model.features, model.classes, ROWS.astype(float), np.full(64, 1 - positive))
    set_threshold(model, negatives).save(tmp_path / "tuned.json")
    tuned, scores = tlc.load(tmp_path / "tuned.json"), model.decision_function(ROWS)
    assert tuned.operating_point == model.operating_point
    cutoff = np.sort(scores)[::-1][int(0.4 * 65) - 1]
    assert ((tuned.predict(ROWS) == model.classes[positive]) == (scores > cutoff)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*outside the model's range")
@pytest.mark.parametrize("options", [{}, {"max_luts": 40, "effort": 0.2}], ids=str)
def test_trained_model_keeps_the_rate_on_new_rows(tmp_path, options):
    model = tlc.train(*make_events(6000, 0), positive="hit", max_fpr=0.05, **options)
    rows, labels = make_events(20_000, 1)
    is_selected = model.predict(rows) == "hit"
    assert is_selected[labels == "noise"].mean() < 0.07 and is_selected[labels == "hit"].mean() > 0.4
    build = tlc.compile(model, output=tmp_path, scores=True, threshold_port=True, pipeline=0)
    assert ((build.predict_scores(rows) >= build.manifest.scoring.threshold) == is_selected).all()
    if options:
        assert build.synthesise().luts == model.result.luts <= 40
        assert tlc.compile(model, output=tmp_path, pipeline=0).synthesise().luts <= 40
        assert len(np.unique(build.predict_scores(rows))) > 20


@pytest.mark.slow
def test_estimator_accepts_a_false_positive_label():
    rows, labels = make_events(2000, 0)
    estimator = tlc.TLUTreeClassifier(positive=False, max_fpr=0.1, max_depth=2).fit(rows, labels == "noise")
    assert estimator.model_.operating_point == OperatingPoint(0, 0.1)
    assert 0.8 < estimator.predict(rows)[labels == "noise"].mean() < 1


@pytest.mark.slow
def test_class_weight_flag_raises_the_recall_of_its_class(cli):
    path = save_events(1000)
    recalls = [
        json.loads(cli("train", path, "--max-depth", 1, "--json", *flags).out)["training_recall"]["hit"]
        for flags in ([], ["--class-weight", "hit=10"])
    ]
    assert recalls[0] + 0.05 < recalls[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max-fpr 2%", "without --positive"),
        ("--positive hit --max-fpr 2", "such as 0.02 or 2%"),
        ("--positive miss", "'hit' or 'noise', got 'miss'"),
        ("--positive hit --max-fpr 0.1%", "at least 3,000 rows of class 'noise'"),
        ("--positive hit --max-fpr 2% --class-weight hit=2", "cannot be combined with --class-weight"),
        ("--class-weight hit", "LABEL=WEIGHT"),
        ("--class-weight miss=2", "not one of the classes"),
        ("--class-weight hit=2 --class-weight balanced", "got both"),
    ],
)
def test_invalid_operating_point_is_rejected(cli, flags, cause):
    assert cause in cli("train", save_events(200), *flags.split(), status=2).err


@pytest.mark.slow
def test_duplicate_rows_do_not_hide_false_positives():
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(300, 3))
    labels = (rows[:, 0] + generator.normal(size=len(rows)) > 0).astype(int)
    # An unpruned tree memorises the rows, and its one score level has about 25% false positives on others.
    with pytest.raises(tlc.TlcError, match="no score level stays within"):
        tlc.train(np.tile(rows, (8, 1)), np.tile(labels, 8), positive=1, max_fpr=0.05, prune=False)
