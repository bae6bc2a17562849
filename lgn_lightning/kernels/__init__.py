"""The fused kernels of `ops/`, their registration as torch ops, and a plain PyTorch twin of each."""

from .build import release_memory

__all__ = ["release_memory"]
