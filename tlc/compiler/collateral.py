"""The files that integrate a build into a user's flow: its datasheet, clock constraints and FuseSoC core."""

from functools import partial

from tlc.compiler.manifest import Manifest
from tlc.compiler.targets import TARGETS
from tlc.support.rendering import render_template


def render_collateral(manifest: Manifest, clock_mhz: float) -> dict[str, str]:
    """The text of each file, by name."""
    target, top = TARGETS[manifest.target], manifest.top
    render = partial(render_template, manifest=manifest, target=target, clock_mhz=clock_mhz)
    texts = {f"{top}.md": render("datasheet.md.j2")}
    if target.is_hardware:
        texts |= {f"{top}.{suffix}": render("clock.sdc.j2", suffix=suffix) for suffix in ("sdc", "xdc")}
    if target.file_type:
        texts[f"{top}.core"] = render("fusesoc.core.j2")
    return texts | (manifest.wrapper.render_collateral(top, manifest.target) if manifest.wrapper else {})
