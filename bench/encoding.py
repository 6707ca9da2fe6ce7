"""Measure the encodings on all of NCI1, beside NetworkX and PyG applied graph by graph.

Prints Markdown. Graphs come from the folder GNNKERN_DATA (default ../shared/data). Needs NetworkX
and PyG, whose graphs are built before the clock starts, as ours is.
"""

import gc
from functools import partial
from itertools import pairwise

import networkx as nx
import numpy as np
import torch
from measuring import DATA, measure_time, table, table_line
from torch_geometric.data import Data
from torch_geometric.transforms import AddLaplacianEigenvectorPE, AddRandomWalkPE

import gnnkern as gk
from gnnkern.bench._case import Case, Entrant, WrongResultError

ITERATIONS, VECTORS, STEPS = 3, 8, 16


class Molecules:
    """The same graphs in each library's form."""

    def __init__(self, path):
        arrays = np.load(path)
        edges, ptr = torch.from_numpy(arrays["edge_index"]).long(), arrays["graph_ptr"]
        self.batch = gk.Graph.from_edge_index(edges, ptr=torch.from_numpy(ptr))
        self.atoms = torch.from_numpy(arrays["x"].argmax(1))
        self.sizes = np.diff(ptr).tolist()
        self.pyg, self.networkx = [], []
        own_edges = edges.tensor_split(np.searchsorted(edges[0], ptr[1:-1]).tolist(), 1)
        for own, (first, end) in zip(own_edges, pairwise(ptr.tolist()), strict=True):
            self.pyg.append(Data(edge_index=own - first, num_nodes=end - first))
            graph = nx.Graph()
            # Labels of one width, because NetworkX joins them without a separator.
            labels = ({"atom": f"{atom:02}"} for atom in self.atoms[first:end].tolist())
            graph.add_nodes_from(enumerate(labels))
            graph.add_edges_from((own - first).T.tolist())
            self.networkx.append(graph)


def wl_hashes(molecules):
    def per_graph():
        options = {"node_attr": "atom", "iterations": ITERATIONS, "digest_size": 8}
        return [nx.weisfeiler_lehman_graph_hash(graph, **options) for graph in molecules.networkx]

    def first_of_its_class(hashes):
        _, first, classes = np.unique(np.asarray(hashes), return_index=True, return_inverse=True)
        return torch.from_numpy(first[classes])

    ours = partial(gk.encodings.wl_hash, molecules.batch, ITERATIONS, molecules.atoms)
    return Entrant("", ours, first_of_its_class), Entrant("NetworkX", per_graph, first_of_its_class)


def distances(molecules, edges):
    def per_graph():
        return [dict(nx.all_pairs_shortest_path_length(graph)) for graph in molecules.networkx]

    def flat(members):
        rows = ((row, len(member)) for member in members for row in member.values())
        lengths = (row.get(node, -1) for row, size in rows for node in range(size))
        return torch.from_numpy(np.fromiter(lengths, np.int32))

    ours = partial(gk.encodings.shortest_paths, molecules.batch, edges=edges)
    return Entrant("", ours, lambda paths: paths.distance), Entrant("NetworkX", per_graph, flat)


def eigenvectors(molecules):
    # PyG fails when asked for more vectors than a graph has.
    transforms = [
        AddLaplacianEigenvectorPE(min(VECTORS, size - 1), "pe", is_undirected=True)
        for size in molecules.sizes
    ]
    for transform in transforms:
        transform.SPARSE_THRESHOLD = torch.inf  # its dense solver suits graphs this small

    def per_graph():
        return [add(data).pe for add, data in zip(transforms, molecules.pyg, strict=True)]

    def padded(members):
        return torch.cat([torch.nn.functional.pad(v, (0, VECTORS - v.shape[1])) for v in members])

    source, destination = molecules.batch.edge_index
    scale = molecules.batch.in_degree().clamp(min=1).rsqrt()[:, None]
    member = torch.repeat_interleave(torch.tensor(molecules.sizes))
    connected = torch.tensor([nx.is_connected(graph) for graph in molecules.networkx])

    def eigenvalues(vectors):
        """Rayleigh quotients ignore signs and bases. PyG keeps a split graph's null vectors."""
        jumps = ((vectors * scale)[source] - (vectors * scale)[destination]).square() / 2
        return torch.zeros(len(connected), VECTORS).index_add_(0, member[source], jumps)[connected]

    ours = partial(gk.encodings.laplacian, molecules.batch, VECTORS, normalized=True)
    return (
        Entrant("", ours, lambda pairs: eigenvalues(pairs.vectors)),
        Entrant("PyG", per_graph, lambda members: eigenvalues(padded(members))),
    )


def random_walks(molecules):
    transform = AddRandomWalkPE(STEPS, "pe")
    ours = partial(gk.encodings.return_probabilities, molecules.batch, STEPS)
    return (
        Entrant("", ours, lambda probabilities: probabilities),
        Entrant("PyG", lambda: [transform(data).pe for data in molecules.pyg], torch.cat),
    )


# The entrants, and the speed-up to reach.
ENCODINGS = {
    f"`wl_hash`, {ITERATIONS} rounds from atom types": (wl_hashes, 50),
    "`shortest_paths`, distances": (partial(distances, edges=False), 20),
    "`shortest_paths`, with edges (peer: distances only)": (partial(distances, edges=True), 20),
    f"`laplacian`, {VECTORS} vectors, normalised": (eigenvectors, 5),
    f"`return_probabilities`, {STEPS} steps": (random_walks, 5),
}


def compare(ours, theirs):
    if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=0, atol=1e-5):
        raise WrongResultError("the results differ")


def main():
    torch.set_num_threads(2)
    gc.disable()  # collections would charge the peers for the many objects that they return
    molecules = Molecules(DATA / "graph/nci1.npz")
    print(table(["Encoding", "Ours, ms", "Peer", "Peer, ms", "Speed-up", "Target"], []))
    for label, (entrants, target) in ENCODINGS.items():
        first, peer = entrants(molecules)
        ours, peers = measure_time(Case(label, first, [peer], compare, torch.device("cpu")))
        theirs = peers[peer.name]
        figures = f"{theirs:,.0f}", f"{theirs / ours:.1f}x", f"{target}x"
        print(table_line([label, f"{ours:.1f}", peer.name, *figures]), flush=True)


if __name__ == "__main__":
    main()
