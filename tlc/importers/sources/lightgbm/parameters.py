"""Every LightGBM parameter, by its main name. Any other is refused."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tlc.importers.source import UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.support.messages import quote_value

DISABLED_VALUES = ("", "0", "false", "-")  # as LightGBM parses a Boolean or an empty path
REFUSAL_REASONS = {  # for parameters that must be disabled
    "linear_tree": "it makes linear trees, whose leaves are linear models",
    "parser_config_file": "a custom parser transforms the features",
    "pred_early_stop": "predict then skips trees, depending on the row; call set_params(pred_early_stop=False)",
}
PARAMETERS = FieldTable(
    supported=f"""
        boosting categorical_feature early_stopping_round num_class objective use_missing zero_as_missing
        {" ".join(REFUSAL_REASONS)}
    """,
    harmless="""
        alpha auc_mu_weights bagging_by_query bagging_fraction bagging_freq bagging_seed bin_construct_sample_cnt
        boost_from_average cat_l2 cat_smooth cegb_penalty_feature_coupled cegb_penalty_feature_lazy cegb_penalty_split
        cegb_tradeoff class_weight config convert_model convert_model_language data data_random_seed
        data_sample_strategy deterministic device_type drop_rate drop_seed early_stopping_min_delta enable_bundle
        eval_at extra_seed extra_trees fair_c feature_contri feature_fraction feature_fraction_bynode
        feature_fraction_seed feature_pre_filter first_metric_only force_col_wise force_row_wise forcedbins_filename
        forcedsplits_filename gpu_device_id gpu_device_id_list gpu_platform_id gpu_use_dp group_column header
        histogram_pool_size ignore_column importance_type input_model interaction_constraints is_enable_sparse
        is_provide_training_metric is_unbalance label_column label_gain lambda_l1 lambda_l2 lambdarank_norm
        lambdarank_position_bias_regularization lambdarank_truncation_level learning_rate linear_lambda
        local_listen_port machine_list_filename machines max_bin max_bin_by_feature max_cat_threshold max_cat_to_onehot
        max_delta_step max_depth max_drop metric metric_freq min_data_in_bin min_data_in_leaf min_data_per_group
        min_gain_to_split min_sum_hessian_in_leaf monotone_constraints monotone_constraints_method monotone_penalty
        multi_error_top_k n_estimators neg_bagging_fraction num_gpu num_grad_quant_bins num_iteration_predict
        num_iterations num_leaves num_machines num_threads objective_seed other_rate output_model output_result
        path_smooth poisson_max_delta_step pos_bagging_fraction pre_partition precise_float_parser pred_early_stop_freq
        pred_early_stop_margin predict_contrib predict_disable_shape_check predict_leaf_index predict_raw_score
        quant_train_renew_leaf refit_decay_rate reg_sqrt save_binary saved_feature_importance_type scale_pos_weight seed
        sigmoid skip_drop snapshot_freq start_iteration_predict stochastic_rounding task time_out top_k top_rate
        tree_learner tweedie_variance_power two_round uniform_drop use_quantized_grad valid verbosity weight_column
        xgboost_dart_mode

        enable_load_from_binary_file file_load_progress_interval_bytes initscore_filename lambdamart_norm
        max_conflict_rate max_position silent sparse_threshold valid_data_initscores
    """,  # the second paragraph is from earlier releases
)


def check_parameters(parameters: Mapping[str, Any], get_aliases: Callable[[str], Iterable[str]] = lambda _: ()) -> None:
    """A parameter whose value is None is unset."""
    main_names = {alias: name for name in PARAMETERS.names for alias in get_aliases(name)}
    for name, value in parameters.items():
        if value is not None:
            main_name = name if name in PARAMETERS.names else main_names.get(name, name)
            PARAMETERS.check_names([main_name], "LightGBM parameter")
            if main_name in REFUSAL_REASONS and str(value).lower() not in DISABLED_VALUES:
                raise UnsupportedModelError(f"LightGBM's parameter {quote_value(name)}: {REFUSAL_REASONS[main_name]}")
