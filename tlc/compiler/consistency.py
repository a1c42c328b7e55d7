"""Checks that the files of a build directory agree. Any of them may have been edited, or come from another build."""

from itertools import accumulate

from tlc.compiler.manifest import Manifest
from tlc.hardware.ports import PORT_SPECS, Port, PortRole, list_core_ports, make_port
from tlc.model.definition import ModelDefinition, format_label
from tlc.model.features import CategoryFeature
from tlc.model.input_layout import InputLayout


def has_consistent_ports(manifest: Manifest) -> bool:
    wrapper, ports, row_ports = manifest.wrapper, manifest.core_ports, manifest.row_ports
    widths = {port.role: port.bits for port in ports}
    is_clocked = bool(manifest.latency or wrapper)
    inputs = manifest.data_input_ports + (manifest.configuration.ports if manifest.configuration else [])
    expected = list_core_ports(inputs, manifest.result_ports, is_clocked, PortRole.ENABLE in widths)
    if ports != expected or len({port.name for port in ports}) != len(ports) or not all(map(_matches_role, ports)):
        return False
    row_positions = [0, *accumulate(port.bits for port in row_ports)][:-1]
    if not row_ports or [port.row_lsb for port in row_ports] != row_positions:
        return False
    if widths.get(PortRole.VALUE) != (manifest.output and manifest.output.bits):
        return False
    if (PortRole.CLASS in widths) == bool(manifest.output):
        return False
    if PortRole.SATURATED in widths and not manifest.codes:
        return False
    if widths.get(PortRole.SCORES, 0) != (manifest.score_bits or 0) * len(manifest.classes):
        return False
    if widths.keys() & {PortRole.SCORE, PortRole.THRESHOLD} and len(manifest.classes) != 2:
        return False
    threshold = manifest.scoring.threshold if manifest.scoring else None
    if any(port.default != (threshold if port.role is PortRole.THRESHOLD else None) for port in ports):
        return False
    if manifest.score_bits and manifest.score_offset is None:
        return False
    return not wrapper or (wrapper.is_consistent() and manifest.ports == wrapper.export_ports())


def _matches_role(port: Port) -> bool:
    if port.role is PortRole.FEATURE:
        return port.direction == "input" and port.row_lsb is not None and port.feature is not None
    spec = PORT_SPECS.get(port.role)
    return spec is not None and port == make_port(port.role, min(port.bits, spec.max_bits or port.bits), port.default)


def has_matching_row_ports(manifest: Manifest, layout: InputLayout) -> bool:
    slices = [(port.feature, port.bits) for port in manifest.row_ports]
    return slices in (
        [(None, layout.bits)],
        [(field.feature.name, field.bits) for field in layout.fields if field.bits],
    )


def has_same_classes(manifest: Manifest, model: ModelDefinition) -> bool:
    return list(map(format_label, manifest.classes)) == list(map(format_label, model.classes))


def has_same_schema(first: ModelDefinition, second: ModelDefinition) -> bool:
    """Whether two models have the same features and classes, regardless of their codes."""
    columns = [
        [(feature.name, isinstance(feature, CategoryFeature) and feature.categories) for feature in model.features]
        for model in (first, second)
    ]
    return columns[0] == columns[1] and first.classes == second.classes
