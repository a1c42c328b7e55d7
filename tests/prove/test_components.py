"""The prover's components against exhaustive simulation and Icarus. In whole builds, signatures would mask a bug."""

from random import Random

import pytest

from tests.helpers.builds import compile_verilog, replace_module_body
from tests.helpers.hardware import run_words
from tests.helpers.models import make_staircase
from tlc.prove.cells import Addition
from tlc.prove.design import read_core
from tlc.prove.graph import TRUE, Graph, to_terms
from tlc.prove.linear_forms import WEIGHT_SCALE
from tlc.prove.rewriting import Rewriter
from tlc.prove.sat import CutPoints, SatQuery, SatResult
from tlc.prove.truth_tables import make_input_tables
from tlc.prove.unrolling import Unrolling

INPUT_COUNT = 8
MAJORITY, PARITY = 0xE8, 0x96


def evaluate_exhaustively(graph, inputs, terms):
    literals = [literal for literal, _ in terms]
    values = graph.simulate_cone(
        literals,
        {bit >> 1: table for bit, table in zip(inputs, make_input_tables(INPUT_COUNT), strict=True)},
        2**INPUT_COUNT,
    )
    return [
        sum(weight * (values.get_literal(literal) >> row & 1) for literal, weight in terms)
        for row in range(2**INPUT_COUNT)
    ]


def make_random_circuit(random):
    """Sums of slices of earlier words, counters and tables. All signatures are 0, so every MSB appears to be unused."""
    graph, additions = Graph(), []
    inputs = [graph.make_input(bit, 0) for bit in range(INPUT_COUNT)]
    words = [inputs[:3], inputs[3:6], inputs[6:]]

    def choose_operand():
        word = random.choice(words)
        part = word[random.choice([0, 0, 1]) : len(word) - random.choice([0, 0, 1])]
        return [0] * random.choice([0, 0, 2]) + [bit ^ flip for flip in [random.getrandbits(1)] for bit in part]

    for _ in range(8):
        if random.random() < 0.7:
            first, second = choose_operand(), choose_operand()
            words.append(total := graph.make_sum(to_terms(first) + to_terms(second)))
            additions.append(Addition(first, second, total))
        else:
            bits = [random.choice(random.choice(words) or [TRUE]) for _ in range(3)]
            tables = random.choice([(PARITY, MAJORITY), (random.getrandbits(8), random.getrandbits(8))])
            words.append([graph.make_gate(table, bits) for table in tables])
    return graph, inputs, words, additions


@pytest.mark.parametrize("seed", range(60))
def test_rewriting_preserves_values_and_gives_sound_bounds(seed):
    random = Random(seed)
    graph, inputs, words, additions = make_random_circuit(random)
    rewriter = Rewriter(graph)
    if seed % 2:
        for word in words[:6]:
            rewriter.add_upper_bound(word, max(evaluate_exhaustively(graph, inputs, to_terms(word))))
        rewriter.propagate_upper_bounds(additions)
    for _ in range(5):
        terms = [term for word in random.sample(words, 2) for term in to_terms(word, random.randint(-3, 3))]
        values = evaluate_exhaustively(graph, inputs, terms)
        low, high = rewriter.bound_terms(terms, target=(0, 0))
        assert low <= min(values) <= max(values) <= high
        assert evaluate_exhaustively(graph, inputs, rewriter.rewrite_terms(terms).to_terms(graph)) == [
            WEIGHT_SCALE * v for v in values
        ]


def test_comparison_equivalence_is_sound():
    proved_count = 0
    for seed in range(40):
        random = Random(seed)
        graph, inputs, words, _ = make_random_circuit(random)
        rewriter, terms = Rewriter(graph), to_terms(words[-1]) + to_terms(words[-2])
        total, shift = graph.make_sum(terms), random.randrange(3)
        median = sorted(evaluate_exhaustively(graph, inputs, terms))[2**INPUT_COUNT // 2] >> shift
        coarse = graph.make_non_negative([*to_terms(total[shift:]), (TRUE, -median)])
        for delta in range(-2, 3):
            fine = graph.make_non_negative([*terms, (TRUE, delta - (median << shift))])
            assert evaluate_exhaustively(graph, inputs, [(fine, 1)]) == [
                value + delta >= median << shift for value in evaluate_exhaustively(graph, inputs, terms)
            ]
            if rewriter.prove_comparisons_equal(fine, coarse):
                proved_count += 1
                assert not any(evaluate_exhaustively(graph, inputs, [(fine, 1), (coarse, -1)]))
    assert proved_count >= 25


@pytest.mark.parametrize("seed", range(30))
def test_sat_agrees_with_brute_force(seed):
    random = Random(seed)
    graph, inputs, words, _ = make_random_circuit(random)
    cut_points, literals = CutPoints(random.sample(range(len(graph.nodes)), 10)), []
    for scale in (1, -2, 3, -1):
        terms = [*to_terms(words[-1], scale), (TRUE, -scale * random.randrange(8) + random.randint(-1, 1))]
        literals.append(graph.make_non_negative(terms))
        cut_points.add(literals[-1] >> 1)
        cut_points.add_comparison(literals[-1], terms)
    for _ in range(8):
        goal = graph.make_and(bit ^ random.getrandbits(1) for bit in random.sample(literals + words[-2], 3))
        query, values = SatQuery(graph, goal, cut_points), evaluate_exhaustively(graph, inputs, [(goal, 1)])
        assert query.solve_with_refinement(10**6) is (SatResult.SAT if any(values) else SatResult.UNSAT)
        if any(values):
            assignment = query.get_assignment()
            assert values[sum(assignment.get(bit >> 1, 0) << index for index, bit in enumerate(inputs))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "expression",
    [
        "{a < b, a <= b, a > b, a >= b, a == b, a != b, a && b, a || b}",
        "{s < t, s <= t, s > t, s >= t, s == t, s != t, s < b, a == t}",
        "{&a, |a, ^a, ~^a, !a, ~&b, a ? b[1] : b[0], ~|b}",
        *(f"{first} {operator} {second}" for first, second in ("ab", "st") for operator in ("+", "-", "~^")),
        "~s & t | s ^ t",
        "{x_i[b], TABLE[a], TABLE[b ^ {b[1:0], 1'b0} +: 2], rom2(b[1:0]), rom3(b)}",
    ],
)
def test_cell_semantics_match_icarus(expression, tmp_path):
    cases = [f"{address}: rom3 = {address * 5 // 3 % 4};" for address in range(8)]
    body = f"""
        wire [4:0] a = x_i[4:0]; wire [2:0] b = x_i[7:5]; wire signed [4:0] s = a; wire signed [2:0] t = b;
        localparam [31:0] TABLE = 32'h9e3779b9;
        function [1:0] rom2(input [1:0] address); case (address) 0: rom2 = 2; 1: rom2 = 3; 2: rom2 = 0; 3: rom2 = 3;
        endcase endfunction
        function [1:0] rom3(input [2:0] address); case (address) {" ".join(cases)} endcase endfunction
        assign class_o = {expression};
    """
    build = replace_module_body(compile_verilog(make_staircase(255, 256), tmp_path, pipeline=0), body)
    unrolling = Unrolling(read_core(build), [{}])
    inputs, output = unrolling.get_port("x_i", 0), unrolling.get_port("class_o", 0)
    assert evaluate_exhaustively(unrolling.graph, inputs, to_terms(output)) == run_words(build.path, range(256))
    assert not unrolling.evaluator.has_undefined
