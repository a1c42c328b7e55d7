"""The ROC curve, precision and recall of `sim` and `report`, against scikit-learn's."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve

import tlc
from tests.helpers.models import make_integer_feature, make_stump, save_document, save_rows
from tests.helpers.scored_models import ROWS, make_model
from tlc.model.roc import MAX_CURVE_POINTS, ScoreHistogram


@pytest.mark.parametrize(("class_count", "scored_classes"), [(2, ["c0"]), (3, ["c0", "c1", "c2"])])
def test_metrics_equal_those_of_scikit_learn(cli, class_count, scored_classes):
    build = tlc.compile(save_document(make_model("boosted", class_count, 0 if class_count == 2 else None)))
    classes, scores = build.predict(ROWS), build.predict_scores(ROWS).reshape(64, -1)
    labels = np.where(np.arange(64) % 3, classes, np.random.default_rng(0).choice(build.model.classes, 64))
    data = save_rows([{"a": a, "b": b, "y": y} for (a, b), y in zip(ROWS, labels, strict=True)])
    metrics = json.loads(cli("sim", "build", data, "--label", "y", "--json").out)["class_metrics"]
    for key, function in (("precision", precision_score), ("recall", recall_score)):
        assert list(metrics[key].values()) == pytest.approx(function(labels, classes, average=None))
    assert list(metrics["roc"]) == scored_classes
    for (label, curve), column in zip(metrics["roc"].items(), scores.T, strict=True):
        fpr, tpr, thresholds = roc_curve(labels == label, column, drop_intermediate=False)
        assert curve["auc"] == pytest.approx(roc_auc_score(labels == label, column))
        assert (curve["fpr"], curve["tpr"], curve["thresholds"][1:]) == (list(fpr), list(tpr), list(thresholds[1:]))
    for command in (["sim"], ["report", "--no-area"]):
        assert f"AUC: {metrics['auc']:.4f}" in cli(*command, "build", data, "--label", "y").out
    assert Path("build/report.html").read_text().count('<polyline style="stroke') == 2 * len(scored_classes)


def test_coarsened_histogram_gives_exact_points():
    random, histogram = np.random.default_rng(0), ScoreHistogram(1000)
    is_positive = random.random(20_000) < 0.3
    scores = random.integers(1 << 30, size=20_000) + is_positive * (1 << 28)
    for part in np.split(np.arange(20_000), 4):
        histogram.add_rows(scores[part], is_positive[part])
    curve = histogram.compute_curve()
    assert len(histogram.levels) <= 1000 and len(curve.fpr) <= MAX_CURVE_POINTS
    assert curve.auc == pytest.approx(roc_auc_score(is_positive, scores), abs=1e-4)
    assert curve.fpr == pytest.approx([(scores[~is_positive] >= threshold).mean() for threshold in curve.thresholds])


def test_report_ranks_features_by_their_effect(tmp_path):
    features = [make_integer_feature(name, 0, 7) for name in "abc"]
    path = save_document(make_stump(features, {"a": 1, "b": 8}, -28), tmp_path / "model.json")
    importances = tlc.compile(path, output=tmp_path / "build").write_report(no_area=True).feature_importances
    assert list(importances) == ["b", "a"]
    assert list(importances.values()) == pytest.approx([0.49, 0.06], abs=0.03)
