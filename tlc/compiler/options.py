"""The options of the compiler."""

from typing import TYPE_CHECKING, Any, Literal

from tlc.compiler.targets import TARGETS
from tlc.quantisation.precision import Precision
from tlc.support.circuit_options import FamilyOptions, InputOptions, OutputFormatOptions
from tlc.support.errors import InputError
from tlc.support.identifiers import check_module_name
from tlc.support.limits import MAX_BUS_WIDTH, MAX_LATENCY, MAX_USER_BITS
from tlc.support.options import Options, option

if TYPE_CHECKING:
    from tlc.hardware.interfaces.base import Wrapper

INTERFACES = ("plain", "axis", "axi-lite", "uart")
DEFAULT_CLOCK_MHZ = 200.0
MAX_CLOCK_MHZ = 10_000


class PortOptions(Options, help_group="Ports"):
    """The optional ports, and the bus interface."""

    feature_ports: bool = option("Replace x_i with one input port per feature, x_NAME_i.", default=False)
    clock_enable: bool = option("Add enable_i, which stalls the pipeline while it is 0.", default=False)
    scores: bool = option("Add scores_o, the score of each class, and for two classes score_o.", default=False)
    threshold_port: bool = option("Add threshold_i, the lowest score that gives the positive class.", default=False)
    margin: bool = option("Add margin_o, the difference between the two highest scores.", default=False)
    saturation_flag: bool = option("Add saturated_o, for an input word outside its feature's range.", default=False)
    reloadable: bool = option("Make a LUT network's contents and threshold writable at run time.", default=False)
    interface: str = option("The bus interface; axis is AXI4-Stream.", default="plain", choices=INTERFACES)
    bus_width: int | None = option("The width of s_axis_tdata. Default: a row per beat.", default=None, metavar="BITS")
    user_bits: int | None = option(
        "The width of TUSER. Default: 1.", default=None, minimum=1, maximum=MAX_USER_BITS, metavar="BITS"
    )
    baud: int | None = option("The UART's bit rate. Default: 1000000.", default=None, minimum=1, metavar="N")
    active_low_reset: bool = option("Give an AXI interface aresetn instead of rst_i.", default=False)


class BuildOptions(OutputFormatOptions, PortOptions, InputOptions, Precision, FamilyOptions):
    """All that determines a build, apart from its model and its rows."""

    target: str = option("The output language.", default="verilog", kw_only=False, choices=TARGETS)
    name: str = option("The top module's name.", default="model")
    pipeline: int | Literal["auto"] = option(
        "The latency in clock cycles; 0 is combinational.",
        default="auto",
        metavar="0|N|auto",
        parse=lambda text: text if text == "auto" else int(text),
    )
    clock_mhz: float | None = option(
        "The clock rate that synthesis must meet. Automatic pipelining aims at it, or else at 200.",
        default=None,
        flags=("--clock",),
        metavar="MHZ",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is not None:  # `tlc.compile` derives a name that is left out
            check_module_name(self.name, self.target)
        if self.pipeline != "auto" and not (isinstance(self.pipeline, int) and 0 <= self.pipeline <= MAX_LATENCY):
            raise InputError(f"`pipeline` must be auto or a latency from 0 to {MAX_LATENCY}, got {self.pipeline!r}")
        check_clock(self.clock_mhz)
        if self.bus_width is not None and self.bus_width not in range(8, MAX_BUS_WIDTH + 1, 8):
            raise InputError(f"`bus_width` must be a multiple of 8 up to {MAX_BUS_WIDTH}, got {self.bus_width!r}")
        self._check_combination()

    @property
    def precision(self) -> Precision:
        return self.convert_to(Precision)

    @property
    def target_clock_mhz(self) -> float:
        return float(self.clock_mhz or DEFAULT_CLOCK_MHZ)

    @property
    def wrapper_type(self) -> type[Wrapper[Any]] | None:
        from tlc.hardware.interfaces.registry import WRAPPERS  # imports numpy

        return WRAPPERS.get(self.interface)

    @property
    def wrapper_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.wrapper_type.option_names} if self.wrapper_type else {}

    def _check_interface(self) -> None:
        from tlc.hardware.interfaces.registry import WRAPPERS

        for name in self.list_changed(PortOptions):
            owners = [f'`interface="{key}"`' for key, wrapper in WRAPPERS.items() if name in wrapper.option_names]
            if owners and name not in self.wrapper_options:
                raise InputError(f"`{name}` needs {' or '.join(owners)}")
        if self.wrapper_type:
            if self.clock_enable:
                raise InputError(f'`interface="{self.interface}"` controls the pipeline: leave out `clock_enable`')
            self.wrapper_type.check_options(self.target_clock_mhz, **self.wrapper_options)

    def _check_combination(self) -> None:
        clocked = f'`interface="{self.interface}"`' if self.wrapper_type else self._find_enabled("clock_enable")
        registered = clocked or ("`pipeline`" if self.pipeline not in (0, "auto") else self._find_enabled("clock_mhz"))
        if registered and not TARGETS[self.target].is_hardware:
            raise InputError(f"`target={self.target!r}` has no registers: leave out {registered}")
        if clocked and self.pipeline == 0:
            raise InputError(f"{clocked} needs registers: leave out `pipeline=0`")
        output = self._find_enabled("scores", "threshold_port", "margin", "saturation_flag")
        if self.target == "netlist" and output:
            raise InputError(f'`target="netlist"` has one output per class and no optional port: leave out {output}')
        if self.feature_ports and not TARGETS[self.target].is_hardware:
            raise InputError(f"`target={self.target!r}` takes a packed row: leave out `feature_ports`")
        if self.feature_ports and self.interface != "plain":
            raise InputError(f"`interface={self.interface!r}` takes a packed row: leave out `feature_ports`")
        if self.reloadable:
            self._check_reloadable()
        self._check_interface()

    def _check_reloadable(self) -> None:
        if self.target != "verilog":
            raise InputError(f'`reloadable` needs `target="verilog"`, got {self.target!r}')
        if not (self.wrapper_type and self.wrapper_type.supports_reloading):
            raise InputError('`reloadable` needs `interface="axi-lite"` or `interface="uart"`')
        if port := self._find_enabled("scores", "threshold_port", "margin", "saturation_flag"):
            raise InputError(f"`reloadable` cannot be combined with {port}")

    def _find_enabled(self, *names: str) -> str | None:
        return next((f"`{name}`" for name in names if getattr(self, name)), None)


def check_clock(clock_mhz: float | None) -> None:
    if clock_mhz is not None and not 0 < clock_mhz < MAX_CLOCK_MHZ:
        raise InputError(f"`clock_mhz` must be a rate in MHz, such as 200, got {clock_mhz}")
