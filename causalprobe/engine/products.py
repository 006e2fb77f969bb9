"""Matrix products, which are nine tenths of sampling on a CPU (docs/speed.md)."""

import platform
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D


def _is_intel() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return "GenuineIntel" in (cpuinfo.read_text() if cpuinfo.exists() else platform.processor())


# Torch's BLAS is Intel's, which beats NumPy's on Intel's processors and loses on AMD's. Timing the
# two would let a resumed run round differently.
NUMPY_IS_FASTER = not (torch.backends.mkl.is_available() and _is_intel())


def is_cpu_float32(x: Tensor) -> bool:
    return not x.is_cuda and x.dtype == torch.float32


def product(a: Tensor, b: Tensor) -> Tensor:
    if NUMPY_IS_FASTER and is_cpu_float32(a):
        return torch.from_numpy(a.numpy() @ b.numpy())
    return a @ b


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x·weightᵀ + bias in the weight's precision: (..., in), (out, in), (out,) -> (..., out)."""
    rounded = x.to(weight.dtype)
    if x.is_cuda:
        bias = None if bias is None else bias.to(weight.dtype)
        return torch.nn.functional.linear(rounded, weight, bias).to(x.dtype)
    # Few CPUs multiply halves quickly. A GPU too sums in float32 and then rounds.
    y = product(rounded.float().reshape(-1, x.shape[-1]), weight.float().T)
    y = y if bias is None else y.add_(bias)
    return y.view(*x.shape[:-1], -1).to(weight.dtype).to(x.dtype)


def linear(layer: Any, x: Tensor) -> Tensor:
    return affine(x, layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias)


def soft_cap(x: Tensor, cap: float | None) -> Tensor:
    """cap·tanh(x/cap), in place."""
    return x if cap is None else x.div_(cap).tanh_().mul_(cap)
