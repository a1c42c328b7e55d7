"""Trees with scores in their leaves: the path that a row takes addresses a ROM, and each class adds its ROM outputs.

One bit per step of the path costs a third of a LUT per node. Each score bit is then one LUT on those steps, where an
OR of leaves would take one LUT for every few leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlc.hardware.lowering.trees import format_class_identifier
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Value, get_max_value
from tlc.model.definition import Branch, ModelDefinition, Tree
from tlc.model.scores import NormalisedScores, TreeScores
from tlc.support.fpga import LUT_INPUTS


class Subtree(NamedTuple):
    """A subtree that is shallow enough for one ROM."""

    address: tuple[Value, ...]  # one bit per step of the path, LSB first
    leaves: list[int]  # the node index at each address


class ScoreRom(NamedTuple):
    address: tuple[Value, ...]
    votes: np.ndarray
    prefix: str  # of its signal name, which lists its trees


def lower_leaf_scores(builder: NetlistBuilder, model: ModelDefinition, units: Sequence[Value]) -> list[Value]:
    """One score per class. All differ from the classes' total votes by the same amount."""
    scores = NormalisedScores.from_model(model)
    if len(scores.bases) != 2:
        return lower_score_sums(builder, model, units, scores)
    total = lower_score_sums(builder, model, units, scores._replace(bases=[0, 0]))[1]
    threshold = scores.bases[0] - scores.bases[1]
    return [threshold, total] if threshold >= 0 else [0, 1]


def lower_score_sums(
    builder: NetlistBuilder, model: ModelDefinition, units: Sequence[Value], scores: NormalisedScores
) -> list[Value]:
    """For each class, the sum of its addends and its base in `scores`."""
    lowering = _TreeLowering(builder, units)
    builder.layer = CircuitLayer.PATH
    subtrees = [lowering.lower_subtrees(tree, f"tree{index}") for index, tree in enumerate(model.trees)]
    builder.layer = CircuitLayer.SCORE_SUM
    totals = []
    for index, addends in enumerate(scores.addends):
        identifier, words, roms = format_class_identifier(model, index), [], []
        name = f"votes_{identifier}"
        for addend in addends:
            if 0 in subtrees[addend.tree]:
                roms.append(_make_rom(subtrees[addend.tree][0], addend))
            else:
                words.append(lowering.lower_deep_tree(model.trees[addend.tree], subtrees[addend.tree], addend, name))
        words += [lowering.lower_rom(rom, name) for rom in _merge_roms(roms)]
        totals.append(add_adder_tree(builder, words, scores.bases[index], f"score_{identifier}"))
    return totals


def _make_rom(subtree: Subtree, addend: TreeScores) -> ScoreRom:
    votes = np.array([addend.votes[leaf] for leaf in subtree.leaves], dtype=np.int64)
    return ScoreRom(subtree.address, votes, f"tree{addend.tree}_")


def _merge_roms(roms: list[ScoreRom]) -> list[ScoreRom]:
    """First-fit packing. Shallow trees share a ROM, which stores their sums and saves an adder."""
    merged: list[ScoreRom] = []
    for rom in sorted(roms, key=lambda rom: -len(rom.address)):
        for index, other in enumerate(merged):
            if len(other.address) + len(rom.address) <= LUT_INPUTS:
                votes = np.add.outer(rom.votes, other.votes).ravel()
                merged[index] = ScoreRom(other.address + rom.address, votes, other.prefix + rom.prefix)
                break
        else:
            merged.append(rom)
    return merged


def add_adder_tree(builder: NetlistBuilder, words: list[Value], base: int, name: str) -> Value:
    """Each level adds operands of similar magnitude, which keeps the adders narrow."""
    words = [*words, base] if base or not words else words
    while len(words) > 1:
        words.sort(key=get_max_value)
        sums = [builder.add_sum(first, second, name) for first, second in zip(words[::2], words[1::2], strict=False)]
        words = sums + words[2 * len(sums) :]
    return words[0]


@dataclass(frozen=True)
class _TreeLowering:
    builder: NetlistBuilder
    units: Sequence[Value]

    def lower_subtrees(self, tree: Tree, name: str) -> dict[int, Subtree]:
        """The maximal subtrees that fit one ROM, by root node."""
        heights: dict[int, int] = {}
        roots = {0}
        for index in reversed(tree.topological_order):
            node = tree.nodes[index]
            children = (node.false, node.true) if isinstance(node, Branch) else ()
            heights[index] = 1 + max((heights[child] for child in children), default=-1)
            if heights[index] > LUT_INPUTS:
                roots.update(children)
        return {
            root: self._lower_path(tree, root, f"{name}_node{root}" if root else name)
            for root in sorted(roots)
            if heights[root] <= LUT_INPUTS
        }

    def _lower_path(self, tree: Tree, root: int, name: str) -> Subtree:
        level: list[int] = [root]
        steps: list[Value] = []
        while any(nodes := [node if isinstance(node := tree.nodes[index], Branch) else None for index in level]):
            decisions = [self.units[node.unit] if node else None for node in nodes]
            steps.append(self._select_decision(decisions, steps, f"{name}_step{len(steps)}"))
            level = [
                (node.true if side else node.false) if node else index
                for side in (False, True)
                for index, node in zip(level, nodes, strict=True)
            ]
        return Subtree(tuple(steps), level)

    def _select_decision(self, decisions: list[Value | None], steps: list[Value], name: str) -> Value:
        """A mux tree on the previous `steps`. None is a don't-care, for a path that has reached a leaf."""
        for step in reversed(steps):
            half = len(decisions) // 2
            mux_name = f"{name}_part" if half > 1 else name
            decisions = [
                high if low is None else low if high is None else self.builder.add_mux(step, high, low, mux_name)
                for low, high in zip(decisions[:half], decisions[half:], strict=True)
            ]
        assert decisions[0] is not None
        return decisions[0]

    def lower_rom(self, rom: ScoreRom, name: str) -> Value:
        return self.builder.add_lookup(rom.address, rom.votes.tolist(), rom.prefix + name)

    def lower_deep_tree(self, tree: Tree, subtrees: dict[int, Subtree], addend: TreeScores, name: str) -> Value:
        """One ROM per subtree, and one mux per node above them."""
        words = {root: self.lower_rom(_make_rom(subtrees[root], addend), f"{name}_node{root}") for root in subtrees}
        for index in reversed(tree.topological_order):
            node = tree.nodes[index]
            if index not in words and isinstance(node, Branch) and node.true in words and node.false in words:
                mux_name = f"tree{addend.tree}_{name}" + f"_node{index}" * bool(index)
                words[index] = self.builder.add_mux(
                    self.units[node.unit], words[node.true], words[node.false], mux_name
                )
        return words[0]
