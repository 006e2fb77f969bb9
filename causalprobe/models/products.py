"""Matrix products, which are nine tenths of sampling on a CPU (docs/speed.md)."""

from typing import Any

import torch
from torch import Tensor


def in_numpy(x: Tensor) -> bool:
    """NumPy's BLAS beats torch's on the CPUs measured."""
    return not x.is_cuda and x.dtype == torch.float32


def product(a: Tensor, b: Tensor) -> Tensor:
    return torch.from_numpy(a.numpy() @ b.numpy()) if in_numpy(a) else a @ b


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x·weightᵀ + bias: (..., in), (out, in), (out,) -> (..., out)."""
    if not in_numpy(x):
        return torch.nn.functional.linear(x, weight, bias)
    y = product(x.reshape(-1, x.shape[-1]), weight.T).view(*x.shape[:-1], -1)
    return y if bias is None else y.add_(bias)


def linear(layer: Any, x: Tensor) -> Tensor:
    return affine(x, layer.weight, layer.bias)
