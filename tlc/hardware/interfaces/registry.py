"""The wrappers, by the value of the `interface` option. Each also has a field in the manifest, named `manifest_key`."""

from typing import Any

from tlc.hardware.interfaces.axi_lite import AxiLiteWrapper
from tlc.hardware.interfaces.axi_stream import AxiStreamWrapper
from tlc.hardware.interfaces.base import Wrapper
from tlc.hardware.interfaces.uart import UartWrapper

WRAPPERS: dict[str, type[Wrapper[Any]]] = {"axis": AxiStreamWrapper, "axi-lite": AxiLiteWrapper, "uart": UartWrapper}
