"""CPU time and peak memory of `tlc import` and `tlc compile` for 500 XGBoost trees of depth 6.

python tests/benchmarks/import_speed.py
"""

import tempfile

from harness import measure_process
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

if __name__ == "__main__":
    rows, labels = make_classification(10_000, 20, n_informative=12, flip_y=0.3, random_state=0)
    fitted = XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.1, min_child_weight=0, n_jobs=1)
    with tempfile.TemporaryDirectory() as directory:
        fitted.fit(rows, labels).save_model(f"{directory}/booster.json")
        for arguments in (["import", "booster.json"], ["compile", "model.json"]):
            seconds, memory = measure_process("-m", "tlc", *arguments, cwd=directory)
            print(f"{arguments[0]}: {seconds:.1f} s, {memory} MiB", flush=True)
