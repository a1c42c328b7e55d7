"""The trainer behind the `like` option of `tlc.train`."""

from tlc.api.arguments import TrainArguments
from tlc.model.contents import is_lut_network
from tlc.model.definition import ModelDefinition, format_label
from tlc.support.errors import InputError
from tlc.support.messages import quote_value
from tlc.training.operating_point import OperatingPointTrainer, find_positive_class
from tlc.training.options import TrainOptions, TreeOptions
from tlc.training.trainer import Trainer


def create_retrainer(reference: ModelDefinition, arguments: TrainArguments) -> Trainer:
    """Return a trainer that keeps the bus of `reference`, its operating point, and the wiring of a LUT network."""
    if reference.value_output:
        raise InputError("`like` supports classifiers only, and this model is a regressor")
    if is_lut_network(reference) and (names := arguments.list_changed(TreeOptions)):
        raise InputError(f"`{names[0]}` applies to trees, but the model of `like` is a LUT network")
    point, positive = reference.operating_point, arguments.positive
    if positive is not None and find_positive_class(reference.classes, positive) != reference.positive_class:
        label = format_label(reference.classes[reference.positive_class])
        raise InputError(f"`like` keeps the positive class, {quote_value(label)}")
    options = arguments.convert_to(TrainOptions, max_luts=len(reference.tables) if is_lut_network(reference) else None)
    if point and positive is None:
        options = options.convert_to(TrainOptions, positive=reference.classes[point.positive], max_fpr=point.max_fpr)

    def create_trainer(options: TrainOptions) -> Trainer:
        """Each trainer is imported on demand, since it loads compiled kernels."""
        if is_lut_network(reference):
            from tlc.training.lut_network.refit import ContentsTrainer

            return ContentsTrainer(reference, options.seed)
        from tlc.training.bus_layout import SameBusTrainer
        from tlc.training.tree.trainer import TreeTrainer

        return SameBusTrainer(TreeTrainer(options), reference)

    return create_trainer(options) if options.positive is None else OperatingPointTrainer(create_trainer, options)
