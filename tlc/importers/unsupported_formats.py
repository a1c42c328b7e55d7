"""Recognises the model formats that tlc does not read, so that the error names them."""

import io
import re
import zipfile

from tlc.support.errors import InputError

SIGNATURES = {  # a regular expression for the start of the file
    "CatBoost": rb"CBM1",
    "Keras or other HDF5": rb"\x89HDF",
    "PyTorch": rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46",
    "TensorFlow Lite": rb".{4}TFL3",
    "ONNX Runtime (.ort)": rb".{4}ORTM",
    "safetensors": rb'.{4}\0{4}\{"',
    "GGUF": rb"GGUF",
    "Treelite": rb"[\x02-\x04]\0{3}.\0{3}.\0{3}",
    "ROOT": rb"root\0",
    "legacy binary XGBoost": rb"binf|.{136,160}(?:binary|multi|reg):[a-z]+.{8}(?:gbtree|dart|gblinear)",
    "PMML": rb"\s*(?:<[?!][^>]*>\s*)*<(?:\w+:)?PMML",
}
ZIP_MEMBERS = {"data.pkl": "PyTorch", "model.weights.h5": "Keras", "model.ini": "H2O MOJO", "bundle.json": "MLeap"}
JSON_KEYS = {
    "oblivious_trees": "CatBoost",
    "features_info": "CatBoost",
    "keras_version": "Keras",
    "class_name": "Keras",
    "modelTopology": "TensorFlow.js",
    "task_type": "Treelite",
}
DIRECTORY_MEMBERS = {"saved_model.pb": "TensorFlow SavedModel", "MLmodel": "MLflow"}


def refuse_format(name: str | None) -> None:
    """Raises `InputError` unless `name` is None."""
    if name:
        raise InputError(
            f"tlc does not read {name} files; export the model to ONNX, which `tlc shrink` takes whatever its layers"
        )


def detect_format(content: bytes) -> str | None:
    if content.startswith(b"PK"):
        try:
            members = {name.rpartition("/")[2] for name in zipfile.ZipFile(io.BytesIO(content)).namelist()}
        except zipfile.BadZipFile, NotImplementedError, ValueError:
            return None
        return next((name for member, name in ZIP_MEMBERS.items() if member in members), None)
    return next((name for name, signature in SIGNATURES.items() if re.match(signature, content, re.DOTALL)), None)
