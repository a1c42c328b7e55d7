"""Small XGBoost and LightGBM classifiers."""

from functools import partial

import lightgbm
import numpy as np
import xgboost

make_xgboost = partial(xgboost.XGBClassifier, n_estimators=4, max_depth=3, learning_rate=0.5, n_jobs=1)
make_lightgbm = partial(
    lightgbm.LGBMClassifier, n_estimators=4, num_leaves=7, learning_rate=0.5, min_child_samples=5, n_jobs=1, verbose=-1
)
LIGHTGBM_ZERO_THRESHOLD = float(np.float32(1e-35))
