"""Changing the precision of a model's weights without holding them twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parametrize

PRECISIONS = ("float32", "float16", "bfloat16")
COARSE = 0.1  # a `precision_error` that is as large as the effects under study


class _Widen(torch.nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        return weight.float()


@contextmanager
def widened(network: Any) -> Iterator[None]:
    """Run half-precision weights in float32, widening each only while it is in use."""
    halves = [
        (module, name)
        for module in network.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight.dtype in (torch.float16, torch.bfloat16)
    ]
    for module, name in halves:
        parametrize.register_parametrization(module, name, _Widen(), unsafe=True)
    try:
        yield
    finally:
        for module, name in halves:
            parametrize.remove_parametrizations(module, name, leave_parametrized=False)


def convert(network: Any, precision: str, device: torch.device) -> None:
    """One weight at a time. Buffers, such as the rotary rates, keep all their bits."""
    stored = network.dtype
    for weight in network.parameters():
        if weight.dtype == stored:
            weight.data = weight.data.to(device, getattr(torch, precision))
    network.to(device)
