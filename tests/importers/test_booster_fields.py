"""XGBoost and LightGBM fields and parameters: each is classified, and an unknown one is refused by name."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import xgboost
from lightgbm.basic import _ConfigAliases

import tlc
from tests.helpers.boosters import make_lightgbm, make_xgboost
from tests.helpers.imported_models import assert_same_scores, import_bytes, load_real_rows, make_category_rows
from tlc.importers.files import parse_bytes
from tlc.importers.sources.lightgbm.parameters import PARAMETERS as LIGHTGBM_PARAMETERS
from tlc.importers.sources.xgboost.schema import PARAMETERS as XGBOOST_PARAMETERS
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")


def import_document(document):
    return import_bytes(json.dumps(document).encode())


def save_document(fitted):
    return json.loads(fitted.get_booster().save_raw("json"))


def walk_objects(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk_objects(child)


def test_every_xgboost_parameter_is_classified():
    names = {*xgboost.XGBClassifier().get_params(), *xgboost.XGBRFClassifier().get_params()}
    variants = [{"tree_method": method} for method in ("hist", "approx", "exact")] + [{"booster": "dart"}]
    for class_count, settings in zip([2, 3, 2, 3], variants, strict=True):
        config = json.loads(make_xgboost(**settings).fit(*load_real_rows(class_count)).get_booster().save_config())
        names |= {key for entry in walk_objects(config) for key, value in entry.items() if isinstance(value, str)}
    assert "rate_drop" in names
    assert names - XGBOOST_PARAMETERS.names == {"name"}  # of a section


def test_every_lightgbm_parameter_is_classified():
    names = {*_ConfigAliases._get_all_param_aliases(), *lightgbm.LGBMClassifier().get_params()}
    assert "pred_early_stop" in names
    assert names - _ConfigAliases.get(*LIGHTGBM_PARAMETERS.names) == set()


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (make_xgboost(new_option=1), "new_option"),
        (make_lightgbm(new_option=1), "new_option"),
        (make_lightgbm(pred_early_stop=True), "pred_early_stop"),
    ],
)
def test_unknown_parameter_is_refused(estimator, name):
    with pytest.raises(InputError, match=f"parameter '{name}'"):
        tlc.from_estimator(estimator.fit(*load_real_rows(2)))


def test_new_field_in_any_xgboost_object_is_refused():
    document = save_document(make_xgboost(n_estimators=1, enable_categorical=True).fit(*make_category_rows()))
    entries = [entry for entry in walk_objects(document) if entry is not document["learner"]["attributes"]]
    assert len(entries) > 10
    for entry in entries:
        entry["new_field"] = 1
        with pytest.raises(InputError, match="does not know the XGBoost field `new_field`"):
            import_document(document)
        del entry["new_field"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": [3', '"version": [4', "XGBoost version 4"),
        ('"type": 15', '"type": 7', "category type 7"),
        ('"split_type": [1', '"split_type": [2', "split_type"),
        ('"split_type": [1', '"split_type": [0', "split_type"),
        ('"id": 0', '"id": 1', "`id`"),
    ],
)
def test_unknown_xgboost_value_is_refused(old, new, message):
    text = json.dumps(save_document(make_xgboost(n_estimators=1, enable_categorical=True).fit(*make_category_rows())))
    with pytest.raises(InputError, match=message):
        parse_bytes(text.replace(old, new).encode())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\nlabel_index", "\nnew_field=1\nlabel_index", "LightGBM header field 'new_field'"),
        ("\nshrinkage", "\nnew_field=1\nshrinkage", "tree 0 field 'new_field'"),
        ("\n[seed", "\n[new_option: 1]\n[seed", "parameter 'new_option'"),
        ("sigmoid:1", "sigmoid:1 offset:2", "'offset:2'"),
        ("version=v4", "version=v5", "'v5'"),
        ("decision_type=2", "decision_type=18", "decision_type 18"),
        ("tree_sizes=", "tree_sizes=9 ", "5 entries for 4 trees"),
    ],
)
def test_unknown_lightgbm_field_or_value_is_refused(old, new, message):
    text = make_lightgbm().fit(*load_real_rows(2)).booster_.model_to_string()
    with pytest.raises(InputError, match=message):
        parse_bytes(text.replace(old, new).encode())


def test_dropout_weights_parse_in_each_layout():
    rows, labels = load_real_rows(2)
    document = save_document(make_xgboost(rate_drop=0.5, one_drop=1).fit(rows, labels))
    forest = document["learner"]["gradient_booster"]["model"]
    forest["weight_drop"][-2:] = [1.0, 1.0]
    booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    del forest["weight_drop"][-2:]  # XGBoost 3.4.1 loads a short list, but its predict reads past the end
    model = import_document(document)
    assert_same_scores(model, lambda rows: booster.predict(xgboost.DMatrix(rows), output_margin=True), rows)
    weights = forest.pop("weight_drop")
    inner = {"name": "gbtree", "model": forest}
    document["learner"]["gradient_booster"] = {"name": "dart", "gbtree": inner, "weight_drop": weights}
    assert import_document(document).trees == model.trees


@pytest.mark.parametrize(("version", "probability"), [([3, 1, 1], 1e-9), ([3, 2, 0], 1e-6)])
def test_base_score_is_clamped_from_xgboost_3_2(version, probability):
    document = save_document(make_xgboost(base_score=1e-9).fit(*load_real_rows(2))) | {"version": version}
    assert parse_bytes(json.dumps(document).encode()).base_scores[1] == pytest.approx(np.log(probability))


def test_truncated_category_names_of_earlier_xgboost_are_refused():
    frame, labels = make_category_rows()
    frame["soil"] = frame["soil"].cat.rename_categories({"silt": "löss"})
    document = save_document(make_xgboost(enable_categorical=True).fit(frame, labels))
    assert "löss" in import_document(document).features[1].categories
    with pytest.raises(InputError, match="non-ASCII"):
        import_document(document | {"version": [3, 1, 1]})


def test_logistic_regressor_file_is_refused(cli):
    xgboost.XGBRegressor(objective="reg:logistic", n_estimators=1).fit(*load_real_rows(2)).save_model("regressor.json")
    assert "it has a link function" in cli("import", "regressor.json", status=2).err


def test_lightgbm_file_without_end_marker_imports():
    content = (Path(__file__).parents[1] / "fixtures/boosters/lightgbm_2_1_1.txt").read_bytes()
    generator = np.random.default_rng(0)
    rows = np.c_[generator.normal(size=200), generator.integers(5, size=200)]
    booster = lightgbm.Booster(model_str=content.decode())
    assert_same_scores(import_bytes(content), lambda rows: booster.predict(rows, raw_score=True), rows)
    with pytest.raises(InputError, match="truncated"):
        parse_bytes(content[: content.index(b"Tree=1")])
