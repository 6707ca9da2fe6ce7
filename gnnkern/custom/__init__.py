"""Fused kernels, with gradients, for message functions written in torch."""

from gnnkern.custom._aggregate import aggregate

__all__ = ["aggregate"]
