"""The output path of a report. A report in a build directory is listed in the manifest, so recompiling removes it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from tlc.compiler.directory import MANIFEST_FILE, BuildDirectory, open_build
from tlc.compiler.manifest import FileName
from tlc.support.errors import InputError
from tlc.support.files import commit_files, lock_directory

DEFAULT_NAME = "report.html"
SIGNATURE = "<!DOCTYPE html>\n<!-- Written by tlc report. -->\n"


@dataclass(frozen=True)
class ReportDestination:
    build: BuildDirectory
    path: Path

    @classmethod
    def from_build(cls, build: BuildDirectory, path: Path | None) -> ReportDestination:
        """Raises `InputError` for an unusable `path`, so call it before the simulation."""
        destination = cls(build, path or build.path / DEFAULT_NAME)
        destination._validate_path()
        return destination

    @property
    def is_in_build(self) -> bool:
        return self.path.parent.resolve() == self.build.path.resolve()

    def write_html(self, html: str) -> None:
        with lock_directory(self.path.parent):  # so that no concurrent compile changes the manifest
            self._validate_path()
            manifest = open_build(self.build.path).manifest
            if msgspec.structs.replace(manifest, files=self.build.manifest.files) != self.build.manifest:
                raise InputError(
                    f"{self.build.path} was recompiled during report generation; generate the report again"
                )
            contents = {}
            if self.is_in_build and self.path.name not in manifest.files:
                manifest.files.append(self.path.name)
                contents[self.build.path / MANIFEST_FILE] = manifest.to_json()
            commit_files(contents | {self.path: SIGNATURE + html})

    def _validate_path(self) -> None:
        if self.path.is_dir():
            raise InputError(f"{self.path} is a directory; `output` must be a file, such as {self.path / DEFAULT_NAME}")
        if self.path.is_file():
            with self.path.open("rb") as file:
                if file.read(len(SIGNATURE)) not in (b"", SIGNATURE.encode()):
                    raise InputError(f"{self.path} is not a tlc report and would be overwritten; change `output`")
        if self.is_in_build:
            try:
                msgspec.convert(self.path.name, FileName)
            except msgspec.ValidationError as error:
                raise InputError(
                    f"a manifest cannot list {self.path.name!r}: a file name in a build may have only letters, "
                    "digits, dots, hyphens and underscores"
                ) from error
