"""Files of every format version open. Never regenerate a fixture: add a directory for each new version."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tlc

MODELS = sorted((Path(__file__).parents[1] / "fixtures").glob("v*/*.json"))
parametrize_models = pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")


def assert_predictions(cli, source, model, column):
    rows = model.with_name("rows.csv")
    result = json.loads(cli("predict", source, rows, "--json").out)
    assert (result.get("values") or result["classes"]) == pytest.approx(pd.read_csv(rows)[column].tolist())


def read_without_migrated_keys(path):
    return json.loads(
        path.read_text(), object_hook=lambda entry: entry | dict.fromkeys(["version", "crowding", "lut_inputs"])
    )


def test_current_versions_have_fixtures(cli):
    tlc.load(MODELS[0]).save("model.json")
    cli("compile", "model.json")
    for written, pattern in (("model.json", "v*/*.json"), ("build/manifest.json", "v*/*/manifest.json")):
        stored = {json.loads(path.read_text())["version"] for path in MODELS[0].parents[1].glob(pattern)}
        assert json.loads(Path(written).read_text())["version"] in stored


@parametrize_models
@pytest.mark.slow
def test_stored_model_round_trips_and_compiles(cli, model):
    assert_predictions(cli, model, model, model.stem)
    tlc.load(model).save("resaved.json")
    assert read_without_migrated_keys(Path("resaved.json")) == read_without_migrated_keys(model)
    assert tlc.load("resaved.json") == tlc.load(model)
    cli("compile", model)
    cli("sim", "build")


@parametrize_models
@pytest.mark.slow
def test_stored_build_predicts_simulates_proves_and_is_replaceable(cli, model):
    shutil.copytree(model.with_suffix(""), "build")
    assert_predictions(cli, "build", model, f"{model.stem} build")
    cli("sim", "build")
    cli("prove", "build")
    cli("compile", model, "--target", "c")
    assert not list(Path("build").glob("*.v"))
