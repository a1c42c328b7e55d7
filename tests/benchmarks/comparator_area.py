"""The area of a tree with tlc's comparator layer, beside two others for the same integer weights.

    python tests/benchmarks/comparator_area.py MODEL.json... [--peers plain alkaid]

`plain` writes each term as `w * x`, in balanced sums of minimal width. `alkaid` is that library's adder graph for
the weight matrix, with a plain comparison after each sum. All three keep tlc's AND and OR layers, and must pass
`tlc sim` before they are counted.
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tlc
from tlc.hardware.netlist.cells import CircuitLayer
from tlc.simulation.check import simulate_build
from tlc.synthesis.flow import synthesise_build


def format_literal(number):
    return f"{'-' * (number < 0)}{abs(number).bit_length() + 1}'sd{abs(number)}"


def format_slice(field):
    return f"x_i[{field.lsb} +: {field.bits}]"


def emit_plain_layer(build):
    lines = []

    def declare_wire(expression, low, high):
        width = 1 + max(high, ~low).bit_length()
        lines.append(f"wire signed [{width - 1}:0] sum{len(lines)} = {expression};")
        return f"sum{len(lines) - 1}", low, high

    for index, unit in enumerate(build.model.units):
        sums = []
        for term, weight in unit.weights.items():
            field = build.input_layout.fields[term.feature]
            ends = sorted((0, weight * (2**field.bits - 1)))
            sums.append(declare_wire(f"{format_literal(weight)} * $signed({{1'b0, {format_slice(field)}}})", *ends))
        while len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=False)
            sums = [declare_wire(f"{a[0]} + {b[0]}", a[1] + b[1], a[2] + b[2]) for a, b in pairs] + sums[
                len(sums) & ~1 :
            ]
        lines.append(f"wire unit{index} = {sums[0][0] if sums else format_literal(0)} > {format_literal(-unit.bias)};")
    return lines, ""


def emit_alkaid_layer(build):
    from alkaid.codegen.rtl import verilog
    from alkaid.trace import FVArray, trace

    fields, units = build.input_layout.fields, build.model.units
    matrix = np.zeros((len(fields), len(units)))
    for column, unit in enumerate(units):
        matrix[[term.feature for term in unit.weights], column] = list(unit.weights.values())
    bits = np.array([field.bits for field in fields])
    inputs = FVArray.from_kif(0 * bits[bits > 0], bits[bits > 0], 0 * bits[bits > 0])
    graph = trace(inputs, inputs @ matrix[bits > 0])
    lines, lsb = [f"wire [{graph.out_kifs.sum() - 1}:0] sums;", "adders adders (x_i, sums);"], 0
    for index, (signed, integer, fraction) in enumerate(graph.out_kifs.T.tolist()):
        width = signed + integer + fraction
        word = f"sums[{lsb} +: {width}]" if signed else f"{{1'b0, sums[{lsb} +: {width}]}}"
        total = f"$signed({word})" if width else format_literal(0)
        lines.append(f"wire unit{index} = {total} > {format_literal(-units[index].bias >> -fraction)};")
        lsb += width
    library = Path(verilog.__file__).parent / "source"
    parts = [(library / f"{name}.v").read_text() for name in ("shift_adder", "negative", "ternary_adder")]
    modules = "\n".join([verilog.comb_logic_gen(graph, "adders"), *parts])
    return lines, re.sub(r"verilator\s+lint_\w+", "", modules)  # it names warnings that Debian's Verilator lacks


PEERS = {"plain": emit_plain_layer, "alkaid": emit_alkaid_layer}


def measure_area(path, peer=None):
    with TemporaryDirectory() as directory:
        build = tlc.compile(path, output=directory, pipeline=0)
        if peer:
            lines, modules = PEERS[peer](build)
            source = build.path / build.manifest.sources[0]
            head, rest = source.read_text().split(f"// ---- {CircuitLayer.COMPARATOR.value} ----")
            tail = re.sub(r"wire unused = [^;]*;", "", rest.split(f"// ---- {CircuitLayer.AND.value} ----")[1])
            source.write_text(head + "\n".join(lines) + tail + modules)
        assert simulate_build(build).mismatch is None
        return synthesise_build(build).luts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="single trees on numeric features without missing values")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    for path in arguments.models:
        tlc_luts = measure_area(path)
        print(f"{path.stem}: tlc {tlc_luts} LUTs", flush=True)
        for peer in arguments.peers:
            peer_luts = measure_area(path, peer)
            print(f"  {peer} {peer_luts} LUTs, {peer_luts / tlc_luts:.2f}x", flush=True)


if __name__ == "__main__":
    main()
