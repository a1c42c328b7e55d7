"""The budget search under `max_fpr`: its candidates have a score head, and compete on their ROC curves."""

from collections.abc import Sequence

from tlc.training.lut_network.anneal import Annealer
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.score_head import ScoreAnnealer, ScoreArchitecture, select_score_architectures
from tlc.training.lut_network.trainer import LutNetworkTrainer, Search


class ScoreSearch(Search):
    def _select_architectures(self) -> Sequence[HeadArchitecture]:
        return select_score_architectures(self.area, self.inputs.fan_in)

    def _create_annealer(self, architecture: HeadArchitecture, max_depth: int) -> Annealer:
        if not isinstance(architecture, ScoreArchitecture):  # the last resort of a tight budget
            return super()._create_annealer(architecture, max_depth)
        assert self.options.max_fpr
        area = max(self.area - architecture.estimate_area(2, self.inputs.fan_in), 1)
        annealer = ScoreAnnealer(self.inputs, 2, architecture, area, max_depth, self.random.spawn(1)[0])
        annealer.max_fpr = self.options.max_fpr
        return annealer

    def _score_candidate(self, annealer: Annealer) -> float:
        """The validation rows have too few false positives to rank candidates by."""
        return annealer.compute_agreement(self.evaluation_set)


class LutScoreTrainer(LutNetworkTrainer):
    """The second class of the data set is the positive one."""

    @property
    def search_type(self) -> type[Search]:
        return ScoreSearch
