"""Estimators behind a `ColumnTransformer` of scalers, imputers and encoders."""

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

import tlc
from tests.helpers.imported_models import import_bytes, make_category_rows, simulate_labels
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")


def make_frame():
    frame, labels = make_category_rows()
    frame = frame.astype({"soil": object, "zone": int}).assign(note="unused", slope=np.sin(np.arange(400)) + labels)
    frame.loc[::7, "depth"] = np.nan
    return frame, labels


def make_one_hot_transformer():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["depth"]),
        (OneHotEncoder(handle_unknown="ignore"), ["soil"]),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=9, drop="first"), ["zone"]),
        ("passthrough", ["slope"]),
    )


def make_ordinal_transformer():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="most_frequent"), encoder, MinMaxScaler()), ["soil"]),
        (SimpleImputer(strategy="median"), ["depth", "zone"]),
        (StandardScaler(), ["depth", "slope"]),
    )


@pytest.mark.parametrize(
    ("make_transformer", "estimator"),
    [
        (make_one_hot_transformer, RandomForestClassifier(5, max_depth=5, random_state=0)),
        (make_one_hot_transformer, LogisticRegression()),
        (make_one_hot_transformer, Ridge()),
        (make_one_hot_transformer, GradientBoostingRegressor(n_estimators=5)),
        (make_one_hot_transformer, xgboost.XGBClassifier(n_estimators=3, n_jobs=1)),
        (make_ordinal_transformer, RandomForestClassifier(5, max_depth=5, random_state=0)),
        (make_ordinal_transformer, HistGradientBoostingClassifier(max_iter=3)),
    ],
)
def test_pipeline_matches_source_with_missing_and_unknown_values(make_transformer, estimator):
    frame, labels = make_frame()
    pipeline = make_pipeline(make_transformer(), estimator).fit(frame, labels)
    model = tlc.from_estimator(pipeline, frame)
    assert [feature.name for feature in model.features] == ["depth", "soil", "zone", "slope"]
    frame.loc[::5, "soil"], frame.loc[::9, "zone"] = "granite", 15
    assert model.predict(frame) == pytest.approx(pipeline.predict(frame), abs=1e-5)


def test_strict_encoder_refuses_unknown_category():
    frame, labels = make_frame()
    transformer = make_column_transformer((OneHotEncoder(), ["zone"]))
    pipeline = make_pipeline(transformer, RandomForestClassifier(3, random_state=0)).fit(frame, labels)
    model = import_bytes(skops.io.dumps(pipeline))
    assert model.predict(frame).tolist() == pipeline.predict(frame).tolist()
    with pytest.raises(InputError, match="15"):
        model.predict(pd.DataFrame({"zone": [15]}))


@pytest.mark.slow
def test_linear_pipeline_circuit_matches_source(tmp_path):
    frame, labels = make_frame()
    pipeline = make_pipeline(make_one_hot_transformer(), LogisticRegression()).fit(frame, labels)
    features = frame.drop(columns="note")
    actual, _ = simulate_labels(tlc.from_estimator(pipeline, frame), features, tmp_path, data=features)
    assert actual.tolist() == pipeline.predict(frame).tolist()


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (FunctionTransformer(np.exp), "FunctionTransformer"),
        (PCA(1), "PCA together with"),
        (SimpleImputer(missing_values=0), "missing_values=0"),
    ],
)
def test_unsupported_branch_is_refused_by_name(transformer, message):
    frame, labels = make_frame()
    pipeline = make_pipeline(make_column_transformer((transformer, ["slope"])), RandomForestClassifier(2))
    with pytest.raises(InputError, match=message):
        tlc.from_estimator(pipeline.fit(frame, labels))
