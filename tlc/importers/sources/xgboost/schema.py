"""Every XGBoost parameter and model file field, from release 1.0 to 3.4. Any other is refused."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from tlc.importers.sources.field_table import FieldTable, UnknownFieldError

PARAMETERS = FieldTable(
    supported="""
        base_score booster early_stopping_rounds enable_categorical feature_types missing multi_strategy normalize_type
        num_class num_parallel_tree num_target objective one_drop rate_drop sample_type skip_drop
    """,
    harmless="""
        alpha boost_from_average callbacks colsample_bylevel colsample_bynode colsample_bytree debug_synchronize
        default_direction device disable_default_eval_metric eta eval_metric extmem_single_page fail_on_invalid_gpu_id
        feature_weights gamma grow_policy importance_type interaction_constraints lambda learning_rate max_bin
        max_cached_hist_node max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves min_child_weight
        min_split_loss monotone_constraints n_estimators n_jobs nthread num_feature num_trees opt_dense_col process_type
        random_state refresh_leaf reg_alpha reg_lambda rng_state sampling_method scale_pos_weight seed
        seed_per_iteration sparse_threshold specified_updater subsample tree_method updater updater_seq use_rmm
        validate_parameters verbosity huber_slope quantile_alpha

        deterministic_histogram gpu_id predictor silent single_precision_histogram sketch_eps use_label_encoder verbose
    """,  # the second paragraph is from earlier releases
)

Index = Annotated[int, Meta(ge=0)]
Harmless = Any  # a training statistic or setting, or a value that other fields determine


class StrictStruct(Struct, forbid_unknown_fields=True):
    pass


class TreeParameters(StrictStruct):
    size_leaf_vector: Index
    num_deleted: Harmless = None
    num_feature: Harmless = None
    num_nodes: Harmless = None


class TreeEntry(StrictStruct):
    tree_param: TreeParameters
    left_children: list[int]
    right_children: list[int]
    split_indices: list[Index]
    split_conditions: list[float]
    default_left: list[bool]
    split_type: list[Literal[0, 1]] = []  # numerical or categorical
    base_weights: list[float] = []
    leaf_weights: list[float] | None = None
    categories: list[Index] = []
    categories_nodes: list[Index] = []
    categories_segments: list[Index] = []
    categories_sizes: list[Index] = []
    id: Index | None = None
    leaf_child_counts: Harmless = None
    loss_changes: Harmless = None
    parents: Harmless = None
    sum_hessian: Harmless = None


class CategoryNames(StrictStruct):
    values: list[int]
    offsets: list[Index] | None = None  # present where `values` are the bytes of strings
    type: int | None = None  # present where they are integers


class CategoryTable(StrictStruct):
    enc: list[CategoryNames] = []
    feature_segments: Harmless = None
    sorted_idx: Harmless = None


class ForestParameters(StrictStruct):
    num_parallel_tree: Index = 1
    num_trees: Harmless = None
    size_leaf_vector: Harmless = None


class Forest(StrictStruct):
    trees: list[TreeEntry]
    tree_info: list[Index]
    iteration_indptr: list[Index] = []
    gbtree_model_param: ForestParameters = field(default_factory=ForestParameters)
    cats: CategoryTable = field(default_factory=CategoryTable)
    weight_drop: list[float] = []


class Booster(StrictStruct):
    name: str
    model: Forest | None = None
    gbtree: Booster | None = None  # this and `weight_drop` are the earlier layout of dart
    weight_drop: list[float] = []


class Parameters(StrictStruct):
    base_score: str
    num_class: Index
    num_feature: Index
    num_target: Index = 1
    boost_from_average: Harmless = None


class LossParameters(StrictStruct):
    num_class: Harmless = None
    scale_pos_weight: Harmless = None
    huber_slope: Harmless = None
    quantile_alpha: Harmless = None


class Objective(StrictStruct):
    name: str
    reg_loss_param: LossParameters | None = None
    pseudo_huber_param: LossParameters | None = None
    quantile_loss_param: LossParameters | None = None
    softmax_multiclass_param: LossParameters | None = None


class Attributes(Struct):
    """Other keys are allowed: they are the user's, from `Booster.set_attr`."""

    best_iteration: Index | None = None
    scikit_learn: str | None = None


class Learner(StrictStruct):
    gradient_booster: Booster
    learner_model_param: Parameters
    objective: Objective
    attributes: Attributes = field(default_factory=Attributes)
    feature_names: list[str] = []
    feature_types: Harmless = None


class Document(StrictStruct):
    learner: Learner
    version: tuple[Index, Index, Index]


def decode_document(document: Any) -> Document:
    try:
        return msgspec.convert(document, Document, strict=False)
    except msgspec.ValidationError as error:
        _, is_unknown, location = str(error).partition("Object contains unknown field ")
        if is_unknown:
            raise UnknownFieldError(f"the XGBoost field {location.replace(' - at ', ' at ')}") from error
        raise
