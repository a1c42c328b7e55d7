"""A trigger for the magic data set at 2% false positives: its ROC curve, area and clock rate, against the targets."""

import argparse
from tempfile import TemporaryDirectory

from area import load_input_words
from harness import add_data_argument, print_table

import tlc

POSITIVE, NEGATIVE, MAX_FPR = "g", "h", 0.02
MAX_LUTS, LATENCY, CLOCK_MHZ = 100, 4, 240
MIN_AUC, MIN_TPR = 0.924, 0.33
MIN_THRESHOLD_COUNT, THRESHOLD_RANGE = 8, (0.005, 0.05)


def measure_trigger(data_directory, seed):
    """Returns a row for each figure: its name, its value, its target and whether it meets that."""
    train, test, formats = load_input_words(data_directory / "magic")
    model = tlc.train(train, positive=POSITIVE, max_fpr=MAX_FPR, max_luts=MAX_LUTS, input_format=formats, seed=seed)
    ports = {"scores": True, "threshold_port": True}
    with TemporaryDirectory() as directory:
        luts = tlc.compile(model, output=directory, pipeline=0, **ports).synthesise(family="xc7").luts
        build = tlc.compile(model, output=directory, pipeline=LATENCY, family="ecp5", clock_mhz=CLOCK_MHZ, **ports)
        simulation, fmax_mhz = build.simulate(test), build.synthesise(family="ecp5").fmax_mhz
    assert simulation.passed and simulation.latency == LATENCY
    curve, recall = simulation.class_metrics.roc[POSITIVE], simulation.class_metrics.recall
    best_tpr = max(tpr for fpr, tpr in zip(curve.fpr, curve.tpr, strict=True) if fpr <= MAX_FPR)
    threshold_count = len({fpr for fpr in curve.fpr if THRESHOLD_RANGE[0] <= fpr <= THRESHOLD_RANGE[1]})
    return [
        ("xc7 LUTs, with the score and threshold ports", luts, MAX_LUTS, luts <= MAX_LUTS),
        (f"MHz on ECP5 at latency {LATENCY}, with those ports", f"{fmax_mhz:.1f}", CLOCK_MHZ, fmax_mhz >= CLOCK_MHZ),
        ("Test AUC", f"{curve.auc:.4f}", MIN_AUC, curve.auc >= MIN_AUC),
        ("Test true positives within 2% false positives", f"{best_tpr:.1%}", f"{MIN_TPR:.0%}", best_tpr >= MIN_TPR),
        ("Thresholds from 0.5% to 5%", threshold_count, MIN_THRESHOLD_COUNT, threshold_count >= MIN_THRESHOLD_COUNT),
        ("Test true positives at the model's threshold", f"{recall[POSITIVE]:.1%}", "", ""),
        ("Test false positives at the model's threshold", f"{1 - recall[NEGATIVE]:.2%}", "", ""),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_table(
        "Operating point", ["figure", "value", "target", "met"], measure_trigger(arguments.data, arguments.seed)
    )
