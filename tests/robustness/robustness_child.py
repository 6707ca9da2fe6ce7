"""Runs calls that are endless or exhaust memory, one for each name on standard input.

It answers with the exception that ended the call, once a later call has given the right result.
"""

import os
import resource
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import torch

import gnnkern as gk

LEAVES = 10_000
PATH = 200_000  # nodes of a directed path, which PPR walks in some milliseconds
leaves = torch.arange(1, LEAVES + 1)
STAR = gk.Graph.from_edge_index(torch.stack([leaves, 0 * leaves]))


def path_and_tangle():
    """From node 0, PPR ends with the path. From node PATH, it is as good as endless."""
    path = torch.arange(PATH - 1)
    tangle = PATH + torch.randint(2000, (2, 100_000), generator=torch.Generator().manual_seed(0))
    return gk.Graph.from_edge_index(torch.cat([torch.stack([path + 1, path]), tangle], 1))


def announce_next_call():
    """Prints from a second thread once this one stands still: so only if the GIL is released."""

    def announce():
        places = []
        while len(places) < 10 or len(set(places[-10:])) > 1:
            time.sleep(0.01)
            frame = sys._current_frames()[threading.main_thread().ident]
            places.append((frame.f_code, frame.f_lasti))
        print("running", flush=True)

    threading.Thread(target=announce, daemon=True).start()


@contextmanager
def little_memory():
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def endless_ppr(*roots):
    graph = path_and_tangle()
    gk.extract.khop(graph, torch.tensor([0]))  # sorts the rows
    announce_next_call()
    gk.extract.ppr(graph, torch.tensor(roots), alpha=1e-6, eps=1e-15)


def endless_sddmm():
    graph = gk.Graph.from_edge_index(torch.zeros(2, 8_000_000, dtype=torch.int32))
    x = torch.ones(1, 1 << 18)
    announce_next_call()
    gk.sddmm(graph, x, x)


def copies_of_the_star(count):
    roots = torch.zeros(count, dtype=torch.int64)
    with little_memory():
        gk.extract.khop(STAR, roots)


def most_nodes():
    with little_memory():
        gk.Graph.from_edge_index(torch.tensor([[0], [1]]), 2**31 - 1)


CALLS = {
    "one root": lambda: endless_ppr(PATH),
    "every thread": lambda: endless_ppr(PATH, PATH, PATH),
    "only another thread": lambda: endless_ppr(0, PATH),
    "numeric kernel": endless_sddmm,
    "past the address space": lambda: copies_of_the_star(2000),
    "past the memory": lambda: copies_of_the_star(800_000),
    "past the node limit": lambda: copies_of_the_star(1_000_000),
    "most nodes": most_nodes,
}


def still_works():
    subgraphs = gk.extract.khop(STAR, torch.tensor([0, 1, 0]))
    sums = gk.spmm(subgraphs.graph, subgraphs.node_id.double())[subgraphs.root]
    return sums.tolist() == [int(leaves.sum()), 0, int(leaves.sum())]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start deaf
    torch.set_num_threads(2)
    assert still_works()  # starts the threads
    for name in sys.stdin:
        try:
            CALLS[name.strip()]()
            outcome = "returned"
        except (KeyboardInterrupt, Exception) as error:
            outcome = f"{type(error).__name__}: {error}"
        assert still_works()
        print(outcome.splitlines()[0], flush=True)
