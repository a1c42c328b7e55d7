"""Reads and writes a build directory. It may also contain the user's own files, which are left unchanged."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from tlc.compiler.consistency import has_consistent_ports, has_matching_row_ports, has_same_classes, has_same_schema
from tlc.compiler.manifest import FORMAT, READABLE_VERSIONS, VERSION, Manifest, migrate_manifest
from tlc.compiler.scores import CircuitScores
from tlc.compiler.values import describe_value_port
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature
from tlc.model.fixed_point import RawInputLayout
from tlc.model.input_layout import InputLayout
from tlc.model.reader import load_model
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.files import (
    JOURNAL_FILE,
    check_writable,
    commit_files,
    encode_content,
    lock_directory,
    read_model_file,
)
from tlc.support.limits import limit_number_length
from tlc.support.word_format import FixedPointFormat

MANIFEST_FILE = "manifest.json"
QUANTISED_MODEL_FILE = "tlc-quantised.json"
SOURCE_MODEL_FILE = "tlc-source.json"
LOG_DIRECTORY = "tlc-logs"


class BuildModels(NamedTuple):
    source: ModelDefinition
    quantised: ModelDefinition


@dataclass(frozen=True)
class BuildDirectory:
    """A build. Its model files are read, and checked against the manifest, on first use."""

    path: Path
    manifest: Manifest
    backup_paths: list[Path] = field(default_factory=list)  # copies of the edited files that compiling replaced
    removed_paths: list[Path] = field(default_factory=list)  # the previous build's files that compiling deleted
    models: BuildModels | None = field(default=None, repr=False, compare=False)  # if they are already in memory

    @cached_property
    def model(self) -> ModelDefinition:
        """The quantised model, which the circuit equals."""
        if self.models:
            return self.models.quantised
        model = self._load_model(QUANTISED_MODEL_FILE)
        numeric_features = (feature for feature in model.features if isinstance(feature, NumberFeature))
        if not all(feature.code or feature.encoding for feature in numeric_features):
            raise InputError(f"{self.path / QUANTISED_MODEL_FILE} is not a quantised model; compile again")
        mismatch = f"in {self.path / MANIFEST_FILE} are not those of {QUANTISED_MODEL_FILE}; compile again"
        if list_manifest_entries(InputLayout(model)) != (self.manifest.codes or self.manifest.inputs):
            raise InputError(f"the inputs {mismatch}")
        if not has_same_classes(self.manifest, model):
            raise InputError(f"the classes {mismatch}")
        if self.manifest.output != describe_value_port(model):
            raise InputError(f"the output's width and scale {mismatch}")
        return model

    @cached_property
    def source_model(self) -> ModelDefinition:
        """The model before quantisation."""
        if self.models:
            return self.models.source
        if not has_same_schema(source := self._load_model(SOURCE_MODEL_FILE), self.model):
            path = self.path / SOURCE_MODEL_FILE
            raise InputError(f"{path} has other features or classes than {QUANTISED_MODEL_FILE}; compile again")
        return source

    def _load_model(self, name: str) -> ModelDefinition:
        try:
            return load_model(self.path / name)
        except InputError as error:
            raise InputError(f"{error}; compile again") from error

    @cached_property
    def input_layout(self) -> InputLayout:
        """The position and encoding of each feature in a row."""
        manifest = self.manifest
        raw_entries = (entry for entry in manifest.inputs if "format" in entry)
        formats = {str(entry.get("name")): FixedPointFormat.parse(str(entry["format"])) for entry in raw_entries}
        layout = RawInputLayout(self.model, formats) if manifest.codes else InputLayout(self.model)
        if list_manifest_entries(layout) != manifest.inputs or not has_matching_row_ports(manifest, layout):
            path = self.path / MANIFEST_FILE
            raise InputError(f"the inputs in {path} do not fit their formats or the input ports; compile again")
        return layout

    def select_streaming_top(self) -> BuildDirectory:
        """This build if its interface is streaming, and otherwise the same files with the core as the top module."""
        if self.manifest.interface.is_streaming:
            return self
        return BuildDirectory(
            self.path, self.manifest.remove_wrapper(), models=BuildModels(self.source_model, self.model)
        )

    def classify_rows(self, rows: Floats) -> Ints:
        """The circuit's class index for each row. With raw inputs, a value is first rounded down to its word."""
        return self._evaluator.classify_inputs(self.input_layout.decode_inputs(self.input_layout.encode_rows(rows)))

    def compute_score_words(self, rows: Floats) -> Ints:
        """The circuit's scores, as `CircuitScores.compute_words` gives them."""
        return self.scores.compute_words(self.input_layout.decode_inputs(self.input_layout.encode_rows(rows)))

    @cached_property
    def scores(self) -> CircuitScores:
        scores = CircuitScores(self.model)
        if self.manifest.scoring not in (None, scores.to_manifest_entry()):
            path = self.path / MANIFEST_FILE
            raise InputError(f"the scores in {path} are not those of {QUANTISED_MODEL_FILE}; compile again")
        return scores

    @cached_property
    def _evaluator(self) -> ModelEvaluator:
        return ModelEvaluator(self.model)

    def read_text(self, name: str) -> str:
        """A file of the build, with CRLF line endings converted to LF."""
        if not (path := self.path / name).is_file():
            raise InputError(f"{path} is missing; compile again")
        return path.read_bytes().decode(errors="replace").replace("\r\n", "\n")

    def get_log_path(self, name: str) -> Path:
        return self.path / LOG_DIRECTORY / name

    @contextmanager
    def open_work_directory(self) -> Iterator[Path]:
        """A temporary copy of the sources, so that tools see relative names and write nothing into the build."""
        with TemporaryDirectory(prefix="tlc-") as directory:
            for name in self.manifest.sources:
                if not (self.path / name).is_file():
                    raise InputError(f"{self.path / name} is missing; compile again")
                (Path(directory) / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self.path / name, Path(directory) / name)
            yield Path(directory)


def list_manifest_entries(layout: InputLayout) -> list[dict[str, Any]]:
    return [input_field.to_manifest_entry() for input_field in layout.fields]


def open_build(directory: str | PathLike[str]) -> BuildDirectory:
    """Raises `InputError` if `directory` has no valid manifest."""
    path = Path(directory, MANIFEST_FILE)
    if not (manifest := _read_manifest(path.parent)):
        raise InputError(f"{directory} is not a build directory: there is no {path}; `tlc compile` writes one")
    if not has_consistent_ports(manifest):
        raise InputError(f"{path} leaves out a port, or has one that does not fit the rest; compile again")
    return BuildDirectory(path.parent, manifest)


def _read_manifest(directory: Path) -> Manifest | None:
    if (directory / JOURNAL_FILE).exists():
        with lock_directory(directory):  # completes an interrupted commit, or waits for a running one
            return _read_manifest(directory)
    if not (path := directory / MANIFEST_FILE).is_file():
        return None
    try:
        document = json.loads(
            read_model_file(path), parse_int=limit_number_length(int), parse_float=limit_number_length(float)
        )
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("not a tlc manifest")
        if document.get("version") not in READABLE_VERSIONS:
            raise ValueError(f"this tlc reads versions 1 to {VERSION}, not {document.get('version')}; upgrade tlc")
        return migrate_manifest(msgspec.convert(document, Manifest))
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}; remove that build, or compile into another directory") from error


def write_build(build: BuildDirectory, texts: Mapping[str, str | bytes]) -> BuildDirectory:
    """Writes `texts` by file name, and the manifest. Returns `build` with the files written, backed up and removed."""
    directory = build.path
    if directory.exists() and not directory.is_dir():
        raise InputError(f"cannot write the build to {directory}: it is a file")
    check_writable(directory / MANIFEST_FILE)
    hashes = {name: hashlib.sha256(encode_content(text)).hexdigest() for name, text in texts.items()}
    manifest = msgspec.structs.replace(build.manifest, files=list(texts), sha256=hashes)
    files = {directory / name: text for name, text in {**texts, MANIFEST_FILE: manifest.to_json()}.items()}
    with lock_directory(directory):  # from before the read, or a concurrent build's files would be orphaned
        previous_manifest = _read_manifest(directory)
        previous_paths = {directory / name for name in previous_manifest.files} if previous_manifest else set()
        for name, text in texts.items():
            if directory / name not in previous_paths:
                check_replaceable(directory / name, encode_content(text))
        backup_paths = _back_up_edited_files(directory, previous_manifest) if previous_manifest else []
        obsolete_paths = sorted(filter(Path.is_file, previous_paths - files.keys()))
        commit_files(files, obsolete_paths)
    return replace(build, manifest=manifest, backup_paths=backup_paths, removed_paths=obsolete_paths)


def check_replaceable(path: Path, content: bytes | None = None) -> None:
    """Raises `InputError` if `path`, which no manifest lists, is a file that differs from `content`."""
    if path.is_file() and path.read_bytes() != content:
        raise InputError(
            f"{path} is not from tlc and would be lost; choose another directory as `output`, or another `name`"
        )


def _back_up_edited_files(directory: Path, manifest: Manifest) -> list[Path]:
    backup_paths = []
    for name in manifest.files:
        expected_hash, path = (manifest.sha256 or {}).get(name), directory / name
        if expected_hash and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() != expected_hash:
            candidates = (directory / f"{name}.edited{index or ''}" for index in count())
            backup_paths.append(next(candidate for candidate in candidates if not os.path.lexists(candidate)))
            shutil.copyfile(path, backup_paths[-1])
    return backup_paths
