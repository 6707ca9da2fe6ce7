"""The smallest non-zero eigenpairs of the Laplacian of one large connected graph.

Two solvers cover each other's weakness. Graphs with narrow cuts (roads, meshes, trees) have tiny,
crowded eigenvalues that stall an iteration, but their factors stay sparse. Graphs without (social
networks) fill a factorisation in, but an iteration converges quickly on them.

Importing this module imports SciPy.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

Pairs = tuple[np.ndarray, np.ndarray]

_SPARE_VECTORS = 4  # keep the k-th vector converging when the next eigenvalue is close
_RESIDUAL = 1e-5
_ROUNDS, _STEPS_PER_ROUND = 20, 60
_LANCZOS_TOLERANCE = 1e-7  # relative to the eigenvalue
_CHEAP_CUT = 500  # nodes whose dense block is factorised in no time


def fewest_nodes(k: int) -> int:
    """At or below this size LOBPCG's search space is too large a part of the whole."""
    return 5 * (k + _SPARE_VECTORS) + 1


def smallest_eigenpairs(matrix: Any, null: np.ndarray, k: int) -> Pairs:
    """Values `[k]` and vectors `[n,k]`, given the vector that spans the null space."""
    null = (null / np.linalg.norm(null))[:, None]
    iterated = None if _has_narrow_cuts(matrix) else _lobpcg(matrix, null, k)
    return iterated or _inverse_lanczos(matrix, null, k)


def _has_narrow_cuts(matrix: Any) -> bool:
    """Guesses whether the dense block that elimination ends in is about as small as the matrix.

    Every level of a breadth-first search is a cut. Near-trees have wide levels, but few cycles.
    """
    links = abs(matrix)
    far = csgraph.breadth_first_order(links, 0, return_predecessors=False)[-1]
    levels = csgraph.dijkstra(links, indices=far, unweighted=True).astype(np.int64)
    cycles = (matrix.nnz - 3 * len(levels)) // 2 + 1
    return bool(min(np.bincount(levels).max(), cycles) <= max(_CHEAP_CUT, 2 * matrix.nnz**0.5))


def _lobpcg(matrix: Any, null: np.ndarray, k: int) -> Pairs | None:
    """None if it stalls. A block of random vectors finds every copy of a repeated eigenvalue."""
    block = np.random.default_rng(0).standard_normal((len(null), k + _SPARE_VECTORS))
    jacobi = sparse.diags(1 / matrix.diagonal(), format="csr")
    tolerance = _RESIDUAL
    for _ in range(_ROUNDS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the spare vectors, which need not converge
            values, block = linalg.lobpcg(
                matrix, block, M=jacobi, Y=null, tol=tolerance / 2,
                maxiter=_STEPS_PER_ROUND, largest=False,
            )  # fmt: skip
        best = values.argsort()[:k]
        values, vectors = values[best], block[:, best]
        # A residual says little about an eigenvalue that is not well above it.
        tolerance = min(_RESIDUAL, values[0] / 1000)
        if np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() <= tolerance:
            return values, vectors
    return None


def _inverse_lanczos(matrix: Any, null: np.ndarray, k: int) -> Pairs:
    """Lanczos on the pseudo-inverse, whose largest eigenvalues are the ones wanted."""
    # Holding one node at zero leaves a positive definite system: no shift, and no pivoting.
    free = np.delete(np.arange(len(null)), np.diff(matrix.indptr).argmax())
    factors = linalg.splu(
        matrix[free][:, free].tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    rng = np.random.default_rng(0)

    def invert(x: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Applies the inverse within the complement of the orthonormal columns of `known`."""
        solution = np.zeros_like(x)
        solution[free] = factors.solve((x - known @ (known.T @ x))[free])
        return solution - known @ (known.T @ solution)

    def largest(count: int, known: np.ndarray) -> Pairs:
        inverse = linalg.LinearOperator(matrix.shape, lambda x: invert(x, known), dtype=float)
        start = rng.standard_normal(len(null))
        values, vectors = linalg.eigsh(inverse, count, which="LA", v0=start, tol=_LANCZOS_TOLERANCE)
        return values, vectors

    # One start vector reaches only one direction of each eigenspace. So look for missed copies
    # in the complement of what was found, until the best there is no better than the worst here.
    values, vectors = largest(k, null)
    while True:
        (value,), vector = largest(1, np.hstack([null, vectors]))
        worst = values.argmin()
        if value <= values[worst] * (1 + 10 * _LANCZOS_TOLERANCE):
            break
        values[worst], vectors[:, worst] = value, vector[:, 0]

    # A hub's degree magnifies what error is left; one more inversion damps just that part.
    basis, _ = np.linalg.qr(invert(vectors, null))
    values, rotation = np.linalg.eigh(basis.T @ (matrix @ basis))
    return values, basis @ rotation
