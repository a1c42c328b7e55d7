"""Test values for `threshold_i`."""

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.support.arrays import Ints


def sample_thresholds(build: BuildDirectory, patterns: Ints) -> Ints | None:
    """Return a threshold for each row, or None without the port. Most are the row's score or one above it."""
    if not (bits := build.manifest.core_port_widths.get("threshold_i")):
        return None
    assert build.scores.binary
    scores = build.scores.compute_words(build.input_layout.decode_inputs(patterns))[:, 0]
    generator, maximum = np.random.default_rng(0), 2**bits - 1
    uniform, above = generator.integers(maximum + 1, size=len(scores)), np.minimum(scores + 1, maximum)
    choices = (scores, above, scores, above, uniform, build.scores.binary.threshold, 0, maximum)
    return np.choose(generator.permutation(len(scores)) % len(choices), np.broadcast_arrays(*choices))
