"""The port attributes from which Vivado's IP integrator infers a wrapper's clock, reset and AXI buses."""

from collections.abc import Sequence

from tlc.hardware.interfaces.ports import CLOCK_PORT, RESET_PORT
from tlc.hardware.interfaces.rtl import RtlModule


def add_vivado_attributes(module: RtlModule, bus_type: str, bus_names: Sequence[str]) -> None:
    """Follows "List of Supported X_ Attributes" in AMD's UG994. A bus's ports are named BUS_SIGNAL."""
    reset = module.ports[1].name
    module.port_attributes[CLOCK_PORT] = {
        "X_INTERFACE_INFO": f"xilinx.com:signal:clock:1.0 {CLOCK_PORT} CLK",
        "X_INTERFACE_PARAMETER": f"ASSOCIATED_BUSIF {':'.join(bus_names)}, ASSOCIATED_RESET {reset}",
    }
    module.port_attributes[reset] = {
        "X_INTERFACE_INFO": f"xilinx.com:signal:reset:1.0 {reset} RST",
        "X_INTERFACE_PARAMETER": f"POLARITY ACTIVE_{'HIGH' if reset == RESET_PORT else 'LOW'}",
    }
    for port in module.ports:
        bus_name, _, signal = port.name.rpartition("_")
        if bus_name in bus_names:
            info = f"xilinx.com:interface:{bus_type}:1.0 {bus_name} {signal.upper()}"
            module.port_attributes[port.name] = {"X_INTERFACE_INFO": info}
