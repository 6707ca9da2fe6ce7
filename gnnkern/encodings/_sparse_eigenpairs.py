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
_TOLERANCE = 1e-7  # of Lanczos, relative to the eigenvalue
_SHIFTS, _RESTARTS = 3, 30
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
    A node linked to most others would hide the levels, and costs only one row of the block.
    """
    num_nodes = matrix.shape[0]
    ordinary = np.diff(matrix.indptr) <= num_nodes // 2
    links = abs(matrix[ordinary][:, ordinary])
    width = num_nodes - links.shape[0] + (_widest_level(links) if ordinary.any() else 0)
    cycles = (matrix.nnz - 3 * num_nodes) // 2 + 1
    return bool(min(width, cycles) <= max(_CHEAP_CUT, 2 * matrix.nnz**0.5))


def _widest_level(links: Any) -> int:
    """Of a search from a far end of every component, which a first search finds."""
    _, component = csgraph.connected_components(links, directed=False)
    levels = np.zeros(len(component))
    for _ in range(2):
        far_first = np.argsort(-levels, kind="stable")
        roots = far_first[np.unique(component[far_first], return_index=True)[1]]
        levels = csgraph.dijkstra(links, indices=roots, unweighted=True, min_only=True)
    return int(np.bincount(levels.astype(np.int64)).max())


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
    """Lanczos on the inverse, whose largest eigenvalues are the ones wanted.

    A node linked to all others lifts the spectrum and leaves it crowded. If Lanczos stalls, a shift
    to just below the smallest eigenvalue spreads it out again.
    """
    inverse = _Inverse(matrix, 0)
    for _ in range(_SHIFTS):
        try:
            return inverse.eigenpairs(null, k, _RESTARTS)
        except linalg.ArpackNoConvergence:
            (rough,), _ = inverse.largest(1, null, None, tolerance=1e-3)
            inverse = _Inverse(matrix, inverse.shift + 0.99 / rough)
    return inverse.eigenpairs(null, k, None)


class _Inverse:
    """The inverse of `matrix - shift`, on vectors orthogonal to the null vector."""

    def __init__(self, matrix: Any, shift: float) -> None:
        self.matrix, self.shift, self.rng = matrix, shift, np.random.default_rng(0)
        self.free = np.arange(matrix.shape[0])
        if shift == 0:  # singular, but positive definite with one node held at zero
            self.free = np.delete(self.free, np.diff(matrix.indptr).argmax())
        system = matrix[self.free][:, self.free] - shift * sparse.identity(len(self.free))
        # Pivoting would undo the ordering that keeps the factors sparse.
        self.factors = linalg.splu(
            system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def apply(self, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Stays within the complement of the orthonormal columns of `known`."""
        solution = np.zeros_like(x)
        solution[self.free] = self.factors.solve((x - known @ (known.T @ x))[self.free])
        return solution - known @ (known.T @ solution)

    def largest(
        self, count: int, known: np.ndarray, restarts: int | None, tolerance: float = _TOLERANCE
    ) -> Pairs:
        deflated = linalg.LinearOperator(
            self.matrix.shape, lambda x: self.apply(x, known), dtype=float
        )
        start = self.rng.standard_normal(len(known))
        values, vectors = linalg.eigsh(
            deflated, count, which="LA", v0=start, maxiter=restarts, tol=tolerance
        )
        return values, vectors

    def eigenpairs(self, null: np.ndarray, k: int, restarts: int | None) -> Pairs:
        """Those of the matrix itself."""
        # One start vector reaches only one direction of each eigenspace. So look for missed copies
        # in the complement of what was found, until none there beats the worst one here.
        values, vectors = self.largest(k, null, restarts)
        while True:
            (value,), vector = self.largest(1, np.hstack([null, vectors]), restarts)
            worst = values.argmin()
            if value <= values[worst] * (1 + 10 * _TOLERANCE):
                break
            values[worst], vectors[:, worst] = value, vector[:, 0]

        # A hub's degree magnifies what error is left; one more inversion damps just that part.
        basis, _ = np.linalg.qr(self.apply(vectors, null))
        values, rotation = np.linalg.eigh(basis.T @ (self.matrix @ basis))
        return values, basis @ rotation
