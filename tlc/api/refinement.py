"""`tlc.refine`."""

from tlc.api.arguments import Data, Labels, RefineArguments
from tlc.api.datasets import apply_class_weights, read_dataset_for_model
from tlc.api.model import Model, check_output, resolve_model, save_output, wrap_model
from tlc.api.results import RefineResult
from tlc.api.signatures import accept_arguments
from tlc.data.dataset import Dataset
from tlc.training.accuracy import evaluate_model
from tlc.training.tree.refinement import check_refinable, refine_tree


@accept_arguments(RefineArguments)
def refine(arguments: RefineArguments) -> Model[RefineResult]:
    """Fine-tune a single tree by back-propagation, on its own training rows or on new ones.

    The model is returned unchanged if its validation accuracy would fall. Raises `InputError` for another kind of
    model, and `CheckError` if the result predicts only one class.
    """
    check_output(arguments.output, arguments.data, arguments.validation)
    model = resolve_model(arguments.model)
    check_refinable(model)

    def read_dataset(data: Data, labels: Labels | None) -> Dataset:
        return apply_class_weights(read_dataset_for_model(model, data, arguments.label, labels), arguments.class_weight)

    dataset = read_dataset(arguments.data, arguments.labels)
    validation = (
        None if arguments.validation is None else read_dataset(arguments.validation, arguments.validation_labels)
    )
    refined = refine_tree(model, dataset, validation, arguments.seed, arguments.all_weights)
    hint = 'try `class_weight="balanced"` if a class is rare, `all_weights=True`, or training a new model'
    evaluate_model(refined.model, dataset).check_not_constant(refined.model, hint)
    result = RefineResult(
        model=save_output(refined.model, arguments.output),
        kept=refined.is_accepted,
        accuracy_before=refined.accuracy_before,
        accuracy_after=refined.accuracy_after,
        validation_accuracy=refined.validation.accuracy,
        validation_recall=refined.validation.compute_recall(refined.model),
    )
    return wrap_model(refined.model, result)
