"""Loads the component of an Amaranth build."""

import runpy
from pathlib import Path
from typing import Any

from amaranth.hdl import ClockDomain, Fragment, Module

from tlc.compiler.directory import BuildDirectory
from tlc.support.errors import InputError


def load_component(build: BuildDirectory, directory: Path) -> tuple[Module, dict[str, Any]]:
    """A top module around the component in `directory`, and its signals by the manifest's port names."""
    manifest = build.manifest
    try:
        component = runpy.run_path(str(directory / manifest.sources[0]))[manifest.top]()
        design = Fragment.get(component, None)  # elaborates here, so that its errors are caught
        top = Module()
        top.domains.sync = domain = ClockDomain()
        top.submodules.dut = design
        signals = {"clk_i": domain.clk, "rst_i": domain.rst}
        return top, {
            p.name: signals[p.name] if p.name in signals else getattr(component, p.name) for p in manifest.ports
        }
    except Exception as error:  # the file is Python, and may have been edited
        raise InputError(f"{build.path / manifest.sources[0]} does not load: {error!r}") from error
