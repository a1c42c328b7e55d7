"""Coordinate ascent on the entries of a model's truth tables, whose wiring and votes are fixed."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tlc.model.definition import ModelDefinition
from tlc.training.lut_network.architectures import TIE_VOTES
from tlc.training.lut_network.encoding import Matrix

Bytes = NDArray[np.uint8]

MIN_LOG_ODDS = -30  # the square of smaller odds would be a subnormal float32, which is slow
TEMPERATURE_FACTORS = (0.8, 1, 1.25)
MAX_PAIRED_GROUP = 8  # tables with the same inputs


class ContentsSearch:
    """Maximises the spherical score of the softmax of the votes. Arrays have a row per signal, table or class."""

    def __init__(self, model: ModelDefinition, random: np.random.Generator) -> None:
        self.model, self.random, self.first_table = model, random, len(model.units)
        self.entries = [table.entries.astype(np.uint8) for table in model.tables]
        class_count = len(model.classes)
        self.base_votes = np.array([model.base_votes.get(index, 0) for index in range(class_count)])
        self.tie_votes = np.linspace(TIE_VOTES, 0, class_count)
        self.inverse_temperature = 2 / np.sqrt(sum(v**2 for t in model.tables for v in t.votes.values()) / class_count)
        groups: dict[tuple[int, ...], list[int]] = {}
        for index, table in enumerate(model.tables):
            groups.setdefault(table.inputs, []).append(index)
        # Tables with the same inputs are often the bits of one number, and a carry changes two of them.
        self.moves: list[tuple[int, ...]] = [(index,) for index in range(len(model.tables))]
        self.moves += [p for group in groups.values() if len(group) <= MAX_PAIRED_GROUP for p in combinations(group, 2)]

    def run_sweep(self, units: Bytes, targets: Matrix, sharpening: float, flip_penalty: float) -> None:
        """Try every move on a batch of unit outputs and class probabilities.

        `sharpening` multiplies the fitted inverse temperature. An entry changes if it gains over `flip_penalty`.
        """
        self._simulate_batch(units, targets)
        factor = max(TEMPERATURE_FACTORS, key=lambda f: self._score_rows(self.votes, f).sum(dtype=float))
        self.inverse_temperature *= factor
        self._fit_threshold(sharpening)
        scores = self._score_rows(self.votes, sharpening)
        for index in self.random.permutation(len(self.moves)):
            move = self.moves[index]
            signal_flips, address_flips, vote_changes = self._propagate_flips(move)
            gains = self._score_rows(self.votes + vote_changes, sharpening) - scores
            addresses = self.addresses[move[0]].astype(np.intp)
            entry_flips = (np.bincount(addresses, gains, len(self.entries[move[0]])) > flip_penalty).view(np.uint8)
            if not entry_flips.any():
                continue
            is_flipped = entry_flips.take(addresses)  # rows are independent, so the trial's results hold for these
            for table in move:
                self.entries[table] ^= entry_flips
            for signal, flips in signal_flips.items():
                self.signals[signal] ^= flips & is_flipped
            for table, flips in address_flips.items():
                self.addresses[table] ^= flips * is_flipped
            factors = is_flipped.astype(np.float32)
            self.votes += vote_changes * factors
            scores += gains * factors

    def export_model(self) -> ModelDefinition:
        tables = tuple(
            replace(table, init=sum(bit << address for address, bit in enumerate(entries.tolist())))
            for table, entries in zip(self.model.tables, self.entries, strict=True)
        )
        if len(self.base_votes) != 2:
            return replace(self.model, tables=tables)
        base_votes = enumerate((self.base_votes - self.base_votes.min()).tolist())
        return replace(self.model, tables=tables, base_votes={index: count for index, count in base_votes if count})

    def _simulate_batch(self, units: Bytes, targets: Matrix) -> None:
        self.signals, self.addresses, self.targets = [unit.copy() for unit in units], list[Bytes](), targets
        self.votes = np.repeat((self.base_votes + self.tie_votes).astype(np.float32)[:, None], units.shape[1], axis=1)
        for table, entries in zip(self.model.tables, self.entries, strict=True):
            addresses = np.zeros(units.shape[1], np.uint8)
            for source in reversed(table.inputs):
                addresses += addresses + self.signals[source]
            self.addresses.append(addresses)
            self.signals.append(entries.take(addresses))
            for label, count in table.votes.items():
                self.votes[label] += np.float32(count) * self.signals[-1]

    def _score_rows(self, votes: Matrix, sharpening: float) -> Matrix:
        odds = votes - votes.max(axis=0)
        odds *= np.float32(self.inverse_temperature * sharpening)
        np.exp(np.maximum(odds, MIN_LOG_ODDS, out=odds), out=odds)
        return np.einsum("cr,cr->r", odds, self.targets) / np.sqrt(np.einsum("cr,cr->r", odds, odds))

    def _fit_threshold(self, sharpening: float) -> None:
        """Only the base votes of two classes are reloadable."""
        if len(self.base_votes) == 2:
            changes = [np.array([[step], [0]], np.float32) for step in (0, -1, 1)]
            change = max(changes, key=lambda c: self._score_rows(self.votes + c, sharpening).sum(dtype=float))
            self.base_votes[0] += int(change[0, 0])
            self.votes += change

    def _propagate_flips(self, move: tuple[int, ...]) -> tuple[dict[int, Bytes], dict[int, Bytes], Matrix]:
        """The XOR of each signal and address, and the change in votes, if the tables of `move` were inverted."""
        signal_flips: dict[int, Bytes] = {}
        address_flips: dict[int, Bytes] = {}
        vote_changes = np.zeros_like(self.votes)
        for index, table in enumerate(self.model.tables[move[0] :], move[0]):
            old = self.signals[self.first_table + index]
            if index in move:
                new = old ^ 1
            elif pins := [signal_flips[s] * (1 << pin) for pin, s in enumerate(table.inputs) if s in signal_flips]:
                address_flips[index] = sum(pins[1:], pins[0])
                new = self.entries[index].take(self.addresses[index] ^ address_flips[index])
            else:
                continue
            signal_flips[self.first_table + index] = new ^ old
            for label, count in table.votes.items():
                vote_changes[label] += np.float32(count) * (new - old).view(np.int8)
        return signal_flips, address_flips, vote_changes
