"""Matrix products, which are nine tenths of the work on a CPU (docs/methods/speed.md)."""

import os
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# On x86, torch multiplies by Intel's BLAS, which runs at under half speed on AMD's processors.
# Its oneDNN is quick on both.
USE_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
# oneDNN and torch each keep the kernels of 1,024 shapes, and nearly every batch has new shapes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
WIDENED_ROWS = 8192  # of a half-precision output matrix at a time


class _OneDnn(torch.autograd.Function):
    """The weights are frozen, so only the input has a gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None, None]:
        return _OneDnn.apply(slope, context.weight.T, None), None, None


def _in_float32(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = _OneDnn.apply if USE_ONEDNN and x.is_cpu else functional.linear
    return product(x.float(), weight.float(), None if bias is None else bias.float())


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x·weightᵀ + bias on a CPU, few of which multiply halves quickly. A GPU too sums in float32."""
    if weight.dtype == torch.float64:
        return functional.linear(x, weight, bias)
    return _in_float32(x, weight, bias).to(weight.dtype)


def float32_logits(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """In half precision a logit of 100 would be rounded by as much as the effects under study."""
    if weight.dtype == torch.float32 and USE_ONEDNN and x.is_cpu and len(weight) > WIDENED_ROWS:
        # oneDNN's long sums round twice as much, so it gets only what the rows do not share.
        # A row that has overflowed must not spoil the rest.
        shared = x.detach().flatten(0, -2).float().nan_to_num(0, 0, 0).mean(0)
        return _in_float32(x - shared, weight, functional.linear(shared, weight, bias))
    if weight.dtype == torch.float32 or len(weight) <= WIDENED_ROWS:
        return _in_float32(x, weight, bias)
    parts = (slice(start, start + WIDENED_ROWS) for start in range(0, len(weight), WIDENED_ROWS))
    return torch.cat(
        [_in_float32(x, weight[rows], None if bias is None else bias[rows]) for rows in parts], -1
    )
