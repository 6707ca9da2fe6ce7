"""Two ways to live with the arbitrary sign of an eigenvector: randomise it, or be blind to it."""

from collections.abc import Callable

import torch
from torch import Tensor

from gnnkern import _checks
from gnnkern.graph._graph import Graph, num_nodes_of


class RandomSignFlip(torch.nn.Module):
    """In training, negates each column of `vectors [N,k]` in each member with probability ½."""

    def forward(self, vectors: Tensor, graph: Graph) -> Tensor:
        """`[N, k]`: `vectors` itself in evaluation."""
        member, num_members = _members("RandomSignFlip", vectors, graph)
        if not self.training:
            return vectors
        flip = torch.rand(num_members, vectors.shape[1], device=vectors.device) < 0.5
        return torch.where(flip[member], -vectors, vectors)


class SignNet(torch.nn.Module):
    """SignNet (Lim et al. 2022): `rho` of the concatenated `phi(u) + phi(-u)` of each vector `u`.

    `phi` maps `[rows,1]` to `[rows,F]`, and `rho` takes `[N, k F]`. With `message_passing`, `phi`
    is called as `phi(x, graph)`, on a batch with one copy of the graph per vector and sign.
    """

    def __init__(
        self,
        phi: Callable[..., Tensor],
        rho: Callable[[Tensor], Tensor],
        *,
        message_passing: bool = False,
    ) -> None:
        super().__init__()
        self.phi, self.rho, self.message_passing = phi, rho, message_passing

    def forward(self, vectors: Tensor, graph: Graph, mask: Tensor | None = None) -> Tensor:
        """Where `mask [G,k]` is False, the vector is ignored and `rho` gets zeros in its place."""
        op = "SignNet"
        member, num_members = _members(op, vectors, graph)
        num_nodes, k = vectors.shape
        _checks.positive(op, "the number of vectors", k)
        if mask is not None:
            _checks.tensor(op, "mask", mask, (torch.bool,), graph.device)
            _checks.shape(op, "mask", mask, (num_members, k))
            mask = mask[member]
            vectors = vectors.where(mask, 0)

        oriented = _oriented(vectors, member, num_members).T
        x = torch.cat([oriented, -oriented]).reshape(-1, 1)
        x = self.phi(x, Graph.batch([graph] * (2 * k))) if self.message_passing else self.phi(x)
        _checks.shape(op, "the result of phi", x, (2 * k * num_nodes, "F"))
        even = x.unflatten(0, (2, k, num_nodes)).sum(0).transpose(0, 1)
        if mask is not None:
            even = even.where(mask[:, :, None], 0)
        return self.rho(even.flatten(1))


def _members(op: str, vectors: Tensor, graph: Graph) -> tuple[Tensor, int]:
    """Checks the arguments, and returns each node's member and the number of members."""
    num_nodes = num_nodes_of(op, graph)
    _checks.tensor(op, "vectors", vectors, _checks.FLOATS, graph.device)
    _checks.shape(op, "vectors", vectors, (num_nodes, "k"))
    sizes = graph.ptr.diff()
    return torch.repeat_interleave(sizes, output_size=len(vectors)), len(sizes)


def _oriented(vectors: Tensor, member: Tensor, num_members: int) -> Tensor:
    """Makes the first non-zero entry of each member's vectors positive.

    `phi(u) + phi(-u)` is the same either way on paper. But now `phi` gets the very same input
    whatever the signs were, so that dropout, batch statistics and rounding cannot reveal them.
    """
    num_nodes, k = vectors.shape
    node = torch.arange(num_nodes, device=vectors.device)[:, None].where(
        vectors != 0, num_nodes - 1
    )
    first = node.new_full((num_members, k), num_nodes - 1)
    first = first.scatter_reduce(0, member[:, None].expand(-1, k), node, "amin")
    negative = vectors.gather(0, first[member]) < 0
    return torch.where(negative, -vectors, vectors) + 0.0  # turns -0.0 into 0.0
