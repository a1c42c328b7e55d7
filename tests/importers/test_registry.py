"""Discovery of source modules, and selection of a parser by file signature."""

import re
import sys

import pytest

from tlc.importers import registry, sources
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_bytes

STUMP_SOURCE = """
from tlc.importers.registry import JSON_PARSERS
from tlc.importers.source import NumericSplit, SourceModel
from tlc.model.definition import Leaf


@JSON_PARSERS.register("stump_threshold")
def parse_stump(document):
    nodes = [NumericSplit(0, document["stump_threshold"], False, 1, 2), Leaf(1), Leaf(0)]
    return SourceModel("Stump", 1, None, ["low", "high"], [nodes])
"""


def test_new_source_module_is_discovered(tmp_path, monkeypatch):
    (tmp_path / "stump.py").write_text(STUMP_SOURCE)
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    try:
        model = convert_source(parse_bytes(b'{"stump_threshold": 2.5}'), ranges=(0, 7)).model
    finally:
        registry.JSON_PARSERS.pop("stump_threshold", None)
        sys.modules.pop("tlc.importers.sources.stump", None)
    assert (model.origin.estimator, model.units[0].bias) == ("Stump", -2)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"learner"', "JSON model"),
        (b"\n {\n", "JSON model"),
        (b"{L\x00", "XGBoost"),
        (b"booster[0]:", "XGBoost dump"),
        (b"tree\r\nversion", "LightGBM"),
        (b"\x08\x0a", "ONNX"),
        (b"PK\x03\x04", "skops"),
        (b"\x80\x05", "pickle"),
        (b"\x5d\x00", "pickle"),
    ],
)
def test_signature_matches_exactly_one_format(content, expected):
    registry.import_submodules()
    assert [entry.name for entry in registry.FILE_PARSERS if re.match(entry.signature, content)] == [expected]
