"""ONNX files and `ModelProto` objects."""

from dataclasses import replace
from functools import partial
from typing import Any

from tlc.importers.registry import FILE_PARSERS, OBJECT_PARSERS, FileFormat, import_extra
from tlc.importers.source import FittedObject, InputContainer, SourceModel
from tlc.importers.sources.onnx.projection import predict_projected


@FILE_PARSERS.register(FileFormat("ONNX", rb"\x08"))
def _load_file(content: bytes) -> Any:
    onnx = import_extra("onnx", "onnx")
    try:
        return onnx.load_model_from_string(content)
    except import_extra("google.protobuf.message", "onnx").DecodeError as error:
        raise ValueError(error) from error


@OBJECT_PARSERS.register("onnx.ModelProto")
def _parse_model(model: Any, _container: InputContainer) -> SourceModel:
    from tlc.importers.sources.onnx.graph import parse_graph  # imports the optional onnx package

    source = parse_graph(model)
    if source.has_oblique_splits or not source.is_projected:
        return source
    return replace(source, fitted=FittedObject(partial(_parse_model, model), partial(predict_projected, source)))
