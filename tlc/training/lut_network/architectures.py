"""The output heads that a network may have, their area, and which of them suit a budget."""

from typing import NamedTuple

import numpy as np

from tlc.training.lut_network.head import DECODER, VOTE, Head
from tlc.training.lut_network.network import LUT_ENTRY_COUNT, Network

TIE_VOTES = 0.5  # the first class wins a tie, so the objective gives it this lead over the last


class HeadArchitecture(NamedTuple):
    """Each class sums `term_count` numbers of `term_bits` bits. With no terms, one decoder gives the class."""

    term_count: int
    term_bits: int

    @property
    def max_depth(self) -> int:
        """In LUTs, up to the roots. More gains little accuracy and costs delay."""
        return 4 if self.term_count else 7

    def count_roots(self, class_count: int) -> int:
        """With two classes, only the second has a sum."""
        return self.term_count * self.term_bits * (class_count if class_count > 2 else 1) or 1

    def count_planes(self, class_count: int) -> int:
        return 2**self.term_bits - 1 if self.term_count else class_count

    def estimate_area(self, class_count: int, fan_in: int) -> int:
        """The LUTs after the roots, as fitted to the compiler's counters and argmax."""
        if not self.term_count:
            return (class_count - 1).bit_length() - 1
        voter_count = self.term_count * self.term_bits
        width = (self.term_count * (2**self.term_bits - 1)).bit_length()
        counter = width if voter_count <= fan_in else voter_count * (1.0 if fan_in > 4 else 1.7)
        counter *= self.term_count > 1
        if class_count == 2:
            return round(counter * (voter_count > fan_in) + 1)
        match = {1: 1.35, 2: 2.5}.get(width, width + width // 2 + 1) if fan_in > 4 else 2 * width + 0.7
        return round(class_count * counter + (class_count - 1) * match)

    def create_head(self, network: Network, class_count: int) -> Head:
        """Also groups the roots of `network` into terms."""
        class_scores = np.zeros((LUT_ENTRY_COUNT, class_count), np.float32)
        votes = np.tile(2 ** np.arange(self.term_bits), self.term_count)
        voters = np.zeros((class_count, len(votes)), np.int64)
        if not self.term_count:
            return Head(DECODER, voters, votes, np.zeros(class_count), np.ones(1), class_scores)
        indices = np.arange(network.root_count)
        network.width[network.first_root + indices] = np.where(indices % self.term_bits, 0, self.term_bits)
        voters[class_count == 2 :] = network.first_root + indices.reshape(-1, len(votes))
        base_votes = -TIE_VOTES * np.arange(class_count) / class_count
        if class_count == 2:
            base_votes = np.array([votes.sum() // 2 + 0.5, 0])
        return Head(VOTE, voters, votes, base_votes, np.array([3 / votes.sum() ** 0.7]), class_scores)


DECODER_ARCHITECTURE = HeadArchitecture(0, 0)
VOTE_ARCHITECTURES = tuple(
    HeadArchitecture(*sizes) for sizes in ((1, 1), (1, 2), (3, 1), (6, 1), (3, 2), (5, 2), (15, 1), (31, 1), (63, 1))
)
HEAD_FRACTIONS = (0.45, 0.3, 0.2)  # of the budget: about what the best vote's roots, counters and argmax take
MAX_DECODER_BUDGET = 256  # above it, a vote wins
LARGE_BUDGET, LARGE_HEAD_FRACTIONS = 600, (0.42, 0.27)  # each candidate then takes minutes


def select_architectures(budget: int, class_count: int, fan_in: int) -> list[HeadArchitecture]:
    """The decoder, and the votes whose area comes closest to the usual fractions of `budget`.

    A vote with fewer roots than a LUT has inputs is left out, since the decoder can learn it.
    """
    fractions = {
        vote: (vote.count_roots(class_count) + vote.estimate_area(class_count, fan_in)) / budget
        for vote in VOTE_ARCHITECTURES
    }
    votes = [vote for vote in VOTE_ARCHITECTURES if fractions[vote] < 0.8 and vote.count_roots(class_count) >= fan_in]
    goals = LARGE_HEAD_FRACTIONS if budget > LARGE_BUDGET else HEAD_FRACTIONS
    closest = [min(votes, key=lambda vote: abs(np.log(fractions[vote] / goal))) for goal in goals if votes]
    return [DECODER_ARCHITECTURE] * (budget <= MAX_DECODER_BUDGET or not votes) + list(dict.fromkeys(closest))
