"""The output directory of `explore`. Each point is saved as it finishes, so that an interrupted run can resume."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from tlc.data.dataset import Dataset
from tlc.report.pareto_points import ParetoPoint, format_model_name
from tlc.support.errors import InputError
from tlc.support.files import check_writable, commit_files, lock_directory
from tlc.training.options import LutNetworkOptions, TrainOptions

RECORD_FILE, CSV_FILE, PLOT_FILE = "front.json", "front.csv", "front.svg"


class SavedPoint(msgspec.Struct):
    point: ParetoPoint
    sha256: str  # of its model file


class FrontRecord(msgspec.Struct):
    source: str  # a hash of the rows and the options
    points: dict[int, SavedPoint]  # by budget


class ExploreDirectory:
    def __init__(self, directory: Path, dataset: Dataset, options: TrainOptions) -> None:
        self.path, self.source = directory, _compute_fingerprint(dataset, options)
        if not (directory / RECORD_FILE).exists():
            check_writable(directory / RECORD_FILE)
        with lock_directory(directory):
            if not (directory / RECORD_FILE).exists():
                for name in (CSV_FILE, PLOT_FILE):
                    self._check_absent(name)
                self.record = FrontRecord(self.source, {})
                commit_files({directory / RECORD_FILE: self._serialise_record()})
            self._load_record()

    def _load_record(self) -> None:
        path = self.path / RECORD_FILE
        try:
            self.record = msgspec.json.decode(path.read_bytes(), type=FrontRecord)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is not a front of tlc's ({error}): give `output` another directory") from error
        if self.record.source != self.source:
            raise InputError(f"{self.path} holds a front for other data or options: give `output` another directory")

    def find_point(self, budget: int) -> ParetoPoint | None:
        """Return the saved point, if its model file is unchanged."""
        path, saved = self.path / format_model_name(budget), self.record.points.get(budget)
        if saved and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == saved.sha256:
            return saved.point
        self._check_absent(path.name)
        return None

    def add_point(self, point: ParetoPoint, model_text: str) -> None:
        with lock_directory(self.path):
            self._load_record()  # a concurrent run may have added points
            self.record.points[point.budget] = SavedPoint(point, hashlib.sha256(model_text.encode()).hexdigest())
            commit_files({self.path / RECORD_FILE: self._serialise_record(), self.path / point.file_name: model_text})

    def _serialise_record(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.record)).decode() + "\n"

    def _check_absent(self, name: str) -> None:
        if (self.path / name).exists():
            raise InputError(
                f"{self.path / name} is not as tlc explore left it: move it, or give `output` another directory"
            )


def _compute_fingerprint(dataset: Dataset, options: TrainOptions) -> str:
    # Options at their defaults are left out, so that a new option does not invalidate stored directories.
    changed = [(name, getattr(options, name)) for name in options.list_changed(LutNetworkOptions) if name != "family"]
    changed += [("output_format", options.output_format)] if options.output_format else []
    digest = hashlib.sha256(
        repr((dataset.features, dataset.classes, dataset.label, options.family, options.seed, *changed)).encode()
    )
    for array in (dataset.rows.T, dataset.labels, dataset.weights, dataset.targets):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    digest.update("\0".join(options.input_formats).encode())
    return digest.hexdigest()
