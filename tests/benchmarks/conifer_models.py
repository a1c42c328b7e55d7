"""Imports the 19 models that conifer 1.11's tests build, directly and through conifer's JSON.

Each line has the largest score error, as a fraction of the scores' range: against the source for a direct import, and
against conifer's Python backend for the JSON. Run: python tests/benchmarks/conifer_models.py
"""

import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import conifer
import numpy as np
import xgboost
import ydf
from skl2onnx import to_onnx
from sklearn.datasets import load_diabetes, load_iris, make_hastie_10_2
from sklearn.ensemble import GradientBoostingClassifier

import tlc

ROW_COUNT = 2000
OBLIQUE = {"split_axis": "SPARSE_OBLIQUE", "sparse_oblique_weights": "CONTINUOUS"}


def iter_models():
    """Yields each model's name, library, object, rows and raw scores."""
    rows, labels = make_hastie_10_2(ROW_COUNT, random_state=0)
    datasets = {"hastie": (rows, (labels > 0).astype(int)), "iris": load_iris(return_X_y=True)}
    for name, (rows, labels) in datasets.items():
        rows = rows.astype(np.float32)
        model = GradientBoostingClassifier(n_estimators=20, learning_rate=1.0, random_state=0).fit(rows, labels)
        yield name, "sklearn", model, rows, model.decision_function(rows)
        yield name, "onnx", to_onnx(model, rows), rows, model.decision_function(rows)
    datasets["diabetes"] = load_diabetes(return_X_y=True)
    for name, options in (
        ("hastie", {"objective": "binary:logistic"}),
        ("hastie", {"objective": "binary:logistic", "updater": "grow_histmaker"}),
        ("iris", {"objective": "multi:softprob", "num_class": 3}),
    ):
        matrix = xgboost.DMatrix(*datasets[name])
        model = xgboost.train({"max_depth": 3, "eta": 1, "nthread": 1} | options, matrix, 20)
        yield f"{name}, Booster", "xgboost", model, datasets[name][0], model.predict(matrix, output_margin=True)
    for name, (rows, labels) in datasets.items():
        wrapper = xgboost.XGBRegressor if name == "diabetes" else xgboost.XGBClassifier
        model = wrapper(n_estimators=10, max_depth=3, n_jobs=1).fit(rows, labels)
        yield f"{name}, {wrapper.__name__}", "xgboost", model, rows, model.predict(rows, output_margin=True)
    boosting = partial(ydf.GradientBoostedTreesLearner, label="y", apply_link_function=False, num_threads=1)
    for name, (rows, labels) in datasets.items():
        task = ydf.Task.REGRESSION if name == "diabetes" else ydf.Task.CLASSIFICATION
        for kind, options in (("axis-aligned", {}), ("oblique", OBLIQUE)):
            model = boosting(num_trees=5, max_depth=6, task=task, **options).train({"x": rows, "y": labels})
            yield f"{name}, {kind}", "ydf", model, rows, model.predict({"x": rows})
        if name != "diabetes":
            model = ydf.IsolationForestLearner(num_trees=5, max_depth=6).train({"x": rows})
            yield f"{name}, isolation forest", "ydf", model, rows, np.log2(model.predict({"x": rows}))
    rows = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    model = boosting(num_trees=1, max_depth=4, min_examples=1).train({"x": rows, "y": np.array([0, 0, 0, 1])})
    yield "four nodes", "ydf", model, rows, model.predict({"x": rows})


def measure_error(model, rows, expected):
    actual = model.decision_function(rows) + model.result.score_offset if model.classes else model.predict(rows)
    return np.abs(actual - expected).max() / np.ptp(expected)


def main():
    ydf.verbose(0)
    logging.disable()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "conifer.json")
        for name, library, source, rows, scores in iter_models():
            direct_error = measure_error(tlc.from_estimator(source, rows), rows, scores)
            converted = getattr(conifer.converters, f"convert_from_{library}")(source)
            converted.save(str(path))
            json_error = measure_error(tlc.import_model(path, rows), rows, converted.decision_function(rows))
            print(f"{library:8}{name:28}{direct_error:10.1e}{json_error:10.1e}")


if __name__ == "__main__":
    main()
