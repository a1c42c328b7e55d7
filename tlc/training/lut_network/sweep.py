"""The kernels that Python calls: simulation of a batch, and one sweep of the search over it.

numba's cache checks only this file, so delete `__pycache__/sweep.*.nb?` after editing a function that they call.
"""

import numpy as np

from tlc.training.kernel import kernel
from tlc.training.lut_network.batch import Batch, simulate_lut, transpose_bits
from tlc.training.lut_network.candidates import Estimators, sample_candidate_luts
from tlc.training.lut_network.head import Head, refit_head
from tlc.training.lut_network.moves import AreaConstraints, improve_lut, insert_buffer
from tlc.training.lut_network.network import LIVE, Network, update_topology

NEW_LUT_SWAP_COUNT = 4


@kernel
def simulate_batch(network: Network, head: Head, batch: Batch) -> None:
    """Computes every live LUT from the batch's primary inputs, then refits the head."""
    update_topology(network)
    for index in range(network.totals[0]):
        simulate_lut(network, batch, network.order[index])
    refit_head(network, head, batch)


@kernel
def run_sweep(
    network: Network,
    head: Head,
    batch: Batch,
    estimators: Estimators,
    constraints: AreaConstraints,
    pass_count: int,
    insertion_probability: float,
    seed: int,
) -> None:
    """Visits every LUT `pass_count` times in random order. After a visit, it may try a new LUT."""
    np.random.seed(seed)
    sample_candidate_luts(network, batch, estimators)
    transpose_bits(batch)
    for _ in range(pass_count):
        nodes = network.order[: network.totals[0]].copy()
        for index in range(len(nodes)):
            other = np.random.randint(index, len(nodes))
            node, nodes[other] = nodes[other], nodes[index]
            if network.state[node] == LIVE and network.width[node]:
                improve_lut(network, head, batch, constraints, node, 1)
            node = insert_buffer(network, batch, constraints) if np.random.random() < insertion_probability else -1
            if node >= 0:
                improve_lut(network, head, batch, constraints, node, NEW_LUT_SWAP_COUNT)
