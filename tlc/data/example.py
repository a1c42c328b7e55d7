"""The data set of `tlc demo`, as a training table and a test table."""

from pathlib import Path

from tlc.support.files import write_files

TRAIN_FILE, TEST_FILE = "breast-cancer-train.csv", "breast-cancer-test.csv"
ATTRIBUTION = "Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, as scikit-learn ships it"
TEST_STRIDE = 4


def write_example(directory: Path) -> None:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    header = ",".join([*data.feature_names, "diagnosis"])
    labels = data.target_names[data.target]
    lines = [",".join([*map(str, row), label]) for row, label in zip(data.data.tolist(), labels, strict=True)]
    parts = {
        TRAIN_FILE: [line for index, line in enumerate(lines) if index % TEST_STRIDE],
        TEST_FILE: lines[::TEST_STRIDE],
    }
    write_files({directory / name: "\n".join([header, *part, ""]) for name, part in parts.items()})
