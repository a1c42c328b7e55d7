"""Reduces a reloadable build to a fixed one: its core, with ROMs that hold the contents of its image."""

from msgspec import structs

from tlc.compiler.directory import MANIFEST_FILE, BuildDirectory, BuildModels
from tlc.compiler.reloading import get_image_name, get_memories_name
from tlc.prove.errors import UndecidedError
from tlc.support.files import write_files

ROM_FILE = "loaded-contents.v"


def replace_memories_with_roms(build: BuildDirectory) -> BuildDirectory:
    """Raises `UndecidedError` unless the image and the memories' source both have the manifest's contents."""
    manifest, core = build.manifest, build.manifest.interface.core
    assert manifest.configuration
    image_path, memories_name = build.path / get_image_name(manifest), get_memories_name(manifest)
    mismatch = f"does not have the contents in {MANIFEST_FILE}: it was edited, or is from another build; compile again"
    if not image_path.is_file() or image_path.read_bytes() != core.image:
        raise UndecidedError(f"{image_path.name} {mismatch}")
    if build.read_text(memories_name) != manifest.configuration.render_memories(core.name, manifest.family):
        raise UndecidedError(f"{memories_name} {mismatch}")
    rom_path = build.get_log_path(ROM_FILE)
    write_files({rom_path: manifest.configuration.render_memories(core.name, manifest.family, is_writable=False)})
    sources = [manifest.sources[0], rom_path.relative_to(build.path).as_posix()]
    core_manifest = structs.replace(manifest.remove_wrapper(), sources=sources)
    return BuildDirectory(build.path, core_manifest, models=BuildModels(build.source_model, build.model))
