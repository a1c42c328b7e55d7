"""Yggdrasil Decision Forests, against its own predictions."""

import numpy as np
import pytest
import ydf

import tlc
from tests.helpers.imported_models import import_bytes, make_category_rows
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")
OBLIQUE = {"split_axis": "SPARSE_OBLIQUE", "sparse_oblique_weights": "CONTINUOUS"}


def make_frame(class_count):
    frame, labels = make_category_rows()
    frame = frame.astype({"zone": float}).assign(soil=frame["soil"].astype(object).fillna(""), is_wet=labels == 2)
    frame.loc[::9, "depth"] = np.nan
    return frame.assign(label=np.minimum(labels, class_count - 1) if class_count else labels + frame["zone"] / 100)


def train_model(learner, frame, **options):
    return learner(label="label", num_trees=4, max_depth=4, num_threads=1, **options).train(frame, verbose=0)


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (ydf.GradientBoostedTreesLearner, {}),
        (ydf.GradientBoostedTreesLearner, OBLIQUE),
        (ydf.RandomForestLearner, {}),
        (ydf.RandomForestLearner, {"winner_take_all": False, **OBLIQUE}),
    ],
)
def test_model_matches_source(learner, options, class_count):
    frame = make_frame(class_count)
    source = train_model(
        learner, frame, task=ydf.Task.CLASSIFICATION if class_count else ydf.Task.REGRESSION, **options
    )
    model = tlc.from_estimator(source, frame)
    frame.loc[::11, "soil"] = "granite"
    actual = model.predict_proba(frame) if class_count else model.predict(frame)
    assert (actual[:, 1] if class_count == 2 else actual) == pytest.approx(source.predict(frame), abs=1e-5)


def test_saved_isolation_forest_matches_source(tmp_path):
    frame = make_frame(2)[["depth", "zone"]].dropna()
    source = ydf.IsolationForestLearner(num_trees=5, num_threads=1).train(frame, verbose=0)
    source.save(str(tmp_path))
    model = tlc.import_model(tmp_path)
    assert model == import_bytes(source.serialize())
    scores = 2 ** (model.decision_function(frame) + model.result.score_offset)
    assert scores == pytest.approx(source.predict(frame), abs=1e-6)


def test_link_function_is_refused_by_name():
    source = train_model(ydf.GradientBoostedTreesLearner, make_frame(0), task=ydf.Task.REGRESSION, loss="POISSON")
    with pytest.raises(InputError, match="POISSON"):
        tlc.from_estimator(source)
