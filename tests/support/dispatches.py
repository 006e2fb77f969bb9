"""Counting what would starve a GPU, with none at hand."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# Each of these gives the host a value or a shape that only the device knows.
_WAITING = ("_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "is_nonzero")


class Dispatches(TorchDispatchMode):
    """It sees only the thread that enters it."""

    def __init__(self):
        super().__init__()
        self.count, self.waits, self.largest = 0, Counter(), 0

    def __torch_dispatch__(self, operation, _types, inputs=(), named=None):
        self.count += 1
        name = operation.overloadpacket.__name__
        indices = inputs[1] if name.startswith("index") and isinstance(inputs[1], list) else ()
        if name in _WAITING or any(x is not None and x.dtype == torch.bool for x in indices):
            self.waits[name] += 1
        result = operation(*inputs, **named or {})
        if isinstance(result, torch.Tensor) and not operation.is_view:
            self.largest = max(self.largest, result.numel())
        return result
