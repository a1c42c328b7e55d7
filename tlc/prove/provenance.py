"""Checks that the quantised model is the one that was compiled from the build's source model."""

import hashlib
import re

from tlc.compiler.directory import MANIFEST_FILE, QUANTISED_MODEL_FILE, SOURCE_MODEL_FILE, BuildDirectory
from tlc.prove.errors import UndecidedError

MODEL_HASH_COMMENT = re.compile(r"^// Model: SHA-256 (\w+)", re.MULTILINE)


def check_provenance(build: BuildDirectory) -> None:
    """A version 1 manifest may have no file hashes. Then only the model hash in the Verilog header is compared."""
    manifest = build.manifest
    if manifest.sha256 is not None or manifest.version > 1:
        for name in (QUANTISED_MODEL_FILE, SOURCE_MODEL_FILE):
            if hashlib.sha256(build.read_text(name).encode()).hexdigest() != (manifest.sha256 or {}).get(name):
                raise UndecidedError(
                    f"{name} does not match its SHA-256 in {MANIFEST_FILE}: it was edited, or is from another build; "
                    "compile again"
                )
    for name in manifest.sources:
        if set(MODEL_HASH_COMMENT.findall(build.read_text(name))) - {manifest.model_sha256}:
            raise UndecidedError(f"the model SHA-256 in {name} is not model_sha256 of {MANIFEST_FILE}; compile again")
