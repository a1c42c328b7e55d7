"""conifer's JSON and TMVA's XML, and the formats that are refused by name."""

import io
import json
import zipfile

import numpy as np
import pytest

from tests.helpers.imported_models import import_bytes
from tlc.support.errors import InputError

ROWS = np.array([[0.0, 0.0], [0.5, 1.0], [1.0, 0.0], [2.0, 2.0]])


def make_conifer_tree(weights, threshold, left, right):
    return {
        "feature": [0, -2, -2],
        "weight": [weights, [0, 0], [0, 0]],
        "threshold": [threshold, -2, -2],
        "value": [0, left, right],
        "children_left": [1, -1, -1],
        "children_right": [2, -1, -1],
    }


def import_conifer(weights=(0, 1), **fields):
    document = {
        "n_classes": 2,
        "n_features": 2,
        "n_trees": 2,
        "max_depth": 1,
        "init_predict": [0.25],
        "norm": 2,
        "splitting_convention": "<=",
        "feature_map": {"eta": 1, "pt": 0},
        "trees": [[make_conifer_tree([1, 0], 0.5, -1, 1)], [make_conifer_tree(list(weights), 1.5, -0.5, 0.125)]],
    }
    return import_bytes(json.dumps(document | fields).encode(), ROWS if weights != (0, 1) else None)


def test_conifer_scores_follow_convention_and_norm():
    model = import_conifer()
    assert [feature.name for feature in model.features] == ["pt", "eta"]
    assert model.decision_function(ROWS).tolist() == [-2.5, -2.5, 1.5, 2.75]
    assert import_conifer(splitting_convention="<").decision_function(ROWS).tolist() == [-2.5, 1.5, 1.5, 2.75]
    assert import_conifer(n_classes=1, norm=-2).predict(ROWS) == pytest.approx([2.5, 2.5, -1.5, -2.75], abs=1e-5)


@pytest.mark.parametrize(("convention", "expected"), [("<=", -2.5), ("<", 2.75)])
def test_conifer_oblique_tie_follows_convention(convention, expected):
    model = import_conifer((-1, 2), splitting_convention=convention)
    assert model.decision_function(ROWS).tolist() == [-2.5, expected, 1.5, 2.75]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"link": "exp"}, "conifer field.*link"),
        ({"init_predict": [0, 0]}, "random forest"),
        ({"n_trees": 3}, "n_trees"),
    ],
)
def test_invalid_conifer_model_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        import_conifer(**fields)


def make_tmva_tree(weight, split):
    leaf = '<Node pos="{}" NCoef="0" IVar="-1" Cut="0" cType="1" res="{}" purity="{}" nType="{}"/>'
    leaves = leaf.format("r", 0.5, 0.875, 1) + leaf.format("l", -0.25, 0.25, -1)
    return f'<BinaryTree boostWeight="{weight}"><Node pos="s" {split} nType="0">{leaves}</Node></BinaryTree>'


def import_tmva(analysis="Classification", split='IVar="1" Cut="1" cType="0"', extra="", data=None, **options):
    entries = "".join(f'<Option name="{name}">{value}</Option>' for name, value in options.items())
    trees = make_tmva_tree(3, 'IVar="0" Cut="0.5" cType="1"') + make_tmva_tree(1, split)
    text = f"""<?xml version="1.0"?><MethodSetup Method="BDT::BDT">
        <GeneralInfo><Info name="AnalysisType" value="{analysis}"/></GeneralInfo><Options>{entries}</Options>
        <Variables NVar="2"><Variable VarIndex="0" Expression="pt"/>
        <Variable VarIndex="1" Expression="eta"/></Variables>
        <Classes NClass="2"><Class Name="e" Index="0"/><Class Name="mu" Index="1"/></Classes>{extra}
        <Weights NTrees="2" AnalysisType="{int(options["BoostType"] == "Grad")}">{trees}</Weights></MethodSetup>"""
    return import_bytes(text.encode(), data)


def test_tmva_responses_follow_boost_type():
    sums = np.array([0.25, 0.25, 1, 0.25])
    assert import_tmva(BoostType="Grad").predict_proba(ROWS)[:, 1] == pytest.approx((1 + np.tanh(sums)) / 2)
    assert import_tmva("Regression", BoostType="Grad").predict(ROWS) == pytest.approx(sums + 3)
    assert import_tmva("Multiclass", BoostType="Grad").predict(ROWS).tolist() == ["mu", "e", "e", "e"]
    model = import_tmva(BoostType="AdaBoost", UseYesNoLeaf="True")
    assert model.decision_function(ROWS).tolist() == [-0.5, 0.5, 1, 0.5]
    assert model.predict(ROWS).tolist() == ["Background", "Signal", "Signal", "Signal"]
    purities = [0.40625, 0.71875, 0.875, 0.71875]
    assert import_tmva(BoostType="RealAdaBoost").predict_proba(ROWS)[:, 1] == pytest.approx(purities)


def test_tmva_fisher_cut_is_oblique():
    split = 'NCoef="3" fC0="1" fC1="-1" fC2="0.25" IVar="2" Cut="0.5" cType="1"'
    assert import_tmva(split=split, data=ROWS, BoostType="AdaBoost").decision_function(ROWS).tolist() == [
        -1,
        0.5,
        1,
        0.5,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"BoostType": "AdaBoostR2"}, "AdaBoostR2"),
        ({"DoPreselection": "True"}, "DoPreselection=True"),
        ({"NewOption": "1"}, "TMVA option.*NewOption"),
        ({"extra": '<Transformations><Transform Name="Decorrelation"/></Transformations>'}, "Decorrelation"),
        ({"extra": "<Unclosed>"}, "invalid TMVA file"),
    ],
)
def test_unsupported_tmva_model_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        import_tmva(**{"BoostType": "Grad"} | arguments)


def make_archive(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"CBM1\0\0", "CatBoost"),
        (b'{"oblivious_trees": []}', "CatBoost"),
        (b"\x89HDF\r\n", "Keras or other HDF5"),
        (make_archive("model.weights.h5"), "Keras"),
        (make_archive("net/data.pkl"), "PyTorch"),
        (b'<?xml version="1.0"?>\n<PMML version="4.4">', "PMML"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\4\0\0\0\3\0\0\0\0\0\0\0", "Treelite"),
        (b'\x08\1\0\0\0\0\0\0{"', "safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_known_format_is_refused_by_name(content, name):
    with pytest.raises(InputError, match=f"does not read {name} files"):
        import_bytes(content)
