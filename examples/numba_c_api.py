"""PageRank in a Numba `@njit` function, whose loop calls gnnkern's C API with no Python in between.

Every field of the API's structs takes eight bytes, so an int64 array can stand for one.
"""

import ctypes
from ctypes import c_char_p, c_int32, c_int64, c_void_p

import numpy as np
from numba import njit

import gnnkern as gk

FLOAT64, INT64, SUM, NULL = 2, 6, 0, 0  # from gnnkern.h
DAMPING = 0.85

library = ctypes.CDLL(gk.info()["library"])
library.gnnkern_last_error.restype = c_char_p
from_edges = library.gnnkern_graph_from_edges
from_edges.argtypes = [c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_void_p]
spmm = library.gnnkern_spmm
spmm.argtypes = [c_void_p, c_void_p, c_int32, c_void_p, c_void_p, c_void_p, c_void_p]
free = library.gnnkern_graph_free
free.argtypes, free.restype = [c_void_p, c_void_p], None


@njit
def describe(vector: np.ndarray, dtype: int, matrix: np.ndarray) -> int:
    """Fills in a gnnkern_matrix for a contiguous vector, and returns its address."""
    matrix[0], matrix[1], matrix[2:4], matrix[4] = vector.ctypes.data, len(vector), 1, dtype
    return matrix.ctypes.data


@njit(nogil=True)
def pagerank(
    source: np.ndarray,
    destination: np.ndarray,
    weight: np.ndarray,
    rank: np.ndarray,
    incoming: np.ndarray,
    structs: np.ndarray,
) -> int:
    """Iterates on `rank`, and returns a gnnkern_status.

    The caller holds every array: Numba frees its own at their last use, even if C has the address.
    """
    nodes, handle = len(rank), structs[3]
    sources, destinations = (
        describe(source, INT64, structs[0]),
        describe(destination, INT64, structs[1]),
    )
    status = from_edges(NULL, sources, destinations, nodes, nodes, handle.ctypes.data)
    x, out = describe(rank, FLOAT64, structs[0]), describe(incoming, FLOAT64, structs[1])
    weights, change = describe(weight, FLOAT64, structs[2]), 1.0
    while status == 0 and change > 1e-12:
        status, change = spmm(NULL, handle[0], SUM, x, weights, out, NULL), 0.0
        for node in range(nodes):
            updated = DAMPING * incoming[node] + (1 - DAMPING) / nodes
            change += abs(updated - rank[node])
            rank[node] = updated
    free(handle[0], NULL)
    return status


def main() -> None:
    nodes = 300
    source = np.arange(nodes).repeat(5)
    destination = np.random.default_rng(0).integers(nodes, size=len(source))
    weight = 1 / np.bincount(source)[source]
    rank = np.full(nodes, 1 / nodes)
    if pagerank(source, destination, weight, rank, np.zeros(nodes), np.zeros((4, 5), np.int64)):
        raise RuntimeError(library.gnnkern_last_error().decode())

    walk = np.zeros((nodes, nodes))
    np.add.at(walk, (destination, source), weight)
    exact = np.linalg.solve(np.eye(nodes) - DAMPING * walk, np.full(nodes, (1 - DAMPING) / nodes))
    np.testing.assert_allclose(rank, exact, rtol=1e-8)
    print(f"Highest rank: node {rank.argmax()}, with {rank.max():.5f}")


if __name__ == "__main__":
    main()
