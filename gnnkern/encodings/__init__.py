"""Structural and positional encodings. Each takes a whole batch of graphs in one call."""

from gnnkern.encodings._laplacian import laplacian

__all__ = ["laplacian"]
