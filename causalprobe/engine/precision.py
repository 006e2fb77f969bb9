"""Changing the precision of a model's weights without holding them twice."""

from typing import Any

import torch

from causalprobe.engine.devices import embeddings, is_offloaded
from causalprobe.engine.twin import HALVES, twin

PRECISIONS = ("float32", "float16", "bfloat16")
ON_A_GPU = ("float16", "bfloat16", "float32")  # what `auto` tries, in turn
COARSE = 0.1  # a `precision_error` that is as large as the effects under study


def precision_of(network: Any) -> str:
    return str(embeddings(network).dtype).removeprefix("torch.")


class _Widening(dict):
    """A module's parameters, each widened only while it is in use."""

    def __getitem__(self, name: str) -> Any:
        weight = super().__getitem__(name)
        return weight.float() if weight is not None and weight.dtype in HALVES else weight


def widened(network: Any) -> Any:
    """A twin that runs half-precision weights in float32."""
    wide = twin(network)
    for module in wide.modules():
        module._parameters = _Widening(module._parameters)
    return wide


def convert(network: Any, precision: str) -> bool:
    """One weight at a time, if they are all at hand and would need no more room than they have."""
    if (
        precision == "float32"
        or is_offloaded(network)
        or hasattr(network.config, "quantization_config")
    ):
        return False
    stored = embeddings(network).dtype
    for weight in network.parameters():  # buffers, such as the rotary rates, keep all their bits
        if weight.dtype == stored:
            weight.data = weight.data.to(getattr(torch, precision))
    return True
