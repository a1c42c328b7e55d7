"""Corrupted models either load and work, or raise an `InputError`. TLC_FUZZ=20000 runs that many cases per test."""

import json
import os
import re
from functools import cache
from random import Random

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.helpers.imported_models import load_real_rows, make_category_rows
from tests.helpers.models import make_random_model
from tests.helpers.onnx_models import make_ensemble_node, make_onnx_model
from tlc.hardware.lowering.circuit import lower_model
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_bytes
from tlc.model.evaluator import ModelEvaluator
from tlc.model.reader import parse_model
from tlc.model.writer import serialise_model
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import quantise_model
from tlc.support.errors import InputError

pytestmark = pytest.mark.slow

FUZZ = settings(
    max_examples=int(os.environ.get("TLC_FUZZ", 150)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
ODD_NUMBERS = st.sampled_from([-1, 0, 1, 2, 3, 64, 2**31, 2**63, 10**400, 0.5, 1e308, 5e-324, np.inf, np.nan])
ODD_VALUES = st.recursive(
    ODD_NUMBERS
    | st.none()
    | st.booleans()
    | st.sampled_from(["", "0", "-1", "99999999999", "f0", "c1", "\ud800", "[]"]),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["f0", "c0", "x"]), values),
    max_leaves=3,
)
PLACES = st.integers(0, 2**32).map(Random)


def corrupt_document(document, random, value):
    """One value is replaced, dropped or swapped for another from the same document."""
    document = json.loads(json.dumps(document))
    holders, places = [document], []
    for holder in holders:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        holders += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    if (chance := random.random()) < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(other[other_key])) if chance < 0.4 else value
    return json.dumps(document).encode()


def corrupt_bytes(content, random, patch):
    start = random.randrange(len(content))
    end = random.choice([start + len(patch)] * 6 + [start, start + 9, len(content)])
    return content[:start] + patch + content[end:]


def assert_works_or_is_refused(load):
    try:
        model = load()
        ModelEvaluator(model).classify_rows(np.zeros((2, len(model.features))))
        assert serialise_model(parse_model(text := serialise_model(model))) == text
        lower_model(quantise_model(model, Precision(), np.zeros((2, len(model.features)))).model, "top")
    except InputError as error:
        assert str(error)


def assert_imports_or_is_refused(content, ranges=None):
    assert_works_or_is_refused(lambda: convert_source(parse_bytes(content), ranges=ranges).model)


@cache
def serialise(kind):
    if kind in ("json", "ubj"):
        fitted = xgboost.XGBClassifier(n_estimators=1, max_depth=2, booster="dart", enable_categorical=True, n_jobs=1)
        return bytes(fitted.fit(*make_category_rows()).get_booster().save_raw(kind))
    if kind == "lightgbm":
        fitted = lightgbm.LGBMClassifier(n_estimators=1, num_leaves=4, zero_as_missing=True, verbose=-1, n_jobs=1)
        text = fitted.fit(*make_category_rows()).booster_.model_to_string()
        return re.sub(r"\n\[(?!categorical_feature).*", "", text).encode()
    if kind == "onnx-ensemble":
        return make_onnx_model(
            [make_ensemble_node("BRANCH_MEMBER", 1, np.float32, output="label")], 5
        ).SerializeToString()
    rows, labels = load_real_rows(3)
    last = LogisticRegression() if kind == "onnx-linear" else GradientBoostingClassifier(n_estimators=1, random_state=0)
    graph = to_onnx(make_pipeline(StandardScaler(), last).fit(rows, labels), rows[:1].astype(np.float32))
    graph.graph.name = "model"
    return graph.SerializeToString()


@FUZZ
@given(PLACES, ODD_VALUES)
def test_model_reader(random, value):
    assert_works_or_is_refused(lambda: parse_model(corrupt_document(make_random_model(random), random, value)))


@FUZZ
@given(PLACES, ODD_VALUES, st.sampled_from([None, (-9, 9)]))
def test_xgboost_json(random, value, ranges):
    assert_imports_or_is_refused(corrupt_document(json.loads(serialise("json")), random, value), ranges)


@FUZZ
@given(PLACES, ODD_NUMBERS.map(str) | st.sampled_from(["", "x", "1 1", "\n"]))
def test_lightgbm_tokens(random, word):
    text = serialise("lightgbm").decode()
    start, end = random.choice([match.span() for match in re.finditer(r"[^\s=]+", text)])
    assert_imports_or_is_refused((text[:start] + word + text[end:]).encode())


@pytest.mark.parametrize("kind", ["json", "ubj", "lightgbm", "onnx-trees", "onnx-linear", "onnx-ensemble"])
def test_valid_files_import(kind):
    assert convert_source(parse_bytes(serialise(kind)), ranges=(-9, 9)).model.units


@pytest.mark.parametrize("kind", ["ubj", "lightgbm", "onnx-trees", "onnx-linear", "onnx-ensemble"])
@FUZZ
@given(PLACES, st.binary(max_size=2))
def test_corrupted_bytes(kind, random, patch):
    assert_imports_or_is_refused(corrupt_bytes(serialise(kind), random, patch), (-9, 9))
