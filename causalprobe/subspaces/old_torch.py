"""Reading a file from before torch 1.6, such as Hewitt's published probes, and running nothing in it.

Newer torch opens that format only by unpickling freely.
"""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import torch

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}


@dataclass(frozen=True)
class _View:
    """A tensor whose storage comes later in the file. Offset and strides count elements."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _WeightsOnly(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *fields: _View(*fields[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            **{f"torch.{storage}": dtype for storage, dtype in _STORAGES.items()},
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, identifier: Any) -> str:
        _, dtype, key, *_ = identifier
        self.dtypes[key] = np.dtype(dtype)
        return str(key)


def read_old_torch(file: IO[bytes]) -> dict[str, torch.Tensor]:
    """Five pickles (magic, protocol, system, state, storage keys), then each storage's bytes."""
    if _WeightsOnly(file).load() != _MAGIC:
        raise pickle.UnpicklingError("torch did not write it")
    readers = [_WeightsOnly(file) for _ in range(4)]
    _, _, state, keys = (reader.load() for reader in readers)
    rest, storages = memoryview(file.read()), {}
    for key in keys:
        count = int.from_bytes(rest[:8], "little")
        storages[key] = np.frombuffer(rest, readers[2].dtypes[key], count, offset=8)
        rest = rest[8 + storages[key].nbytes :]
    tensors = {}
    for name, view in (state if isinstance(state, dict) else {"": state}).items():
        if isinstance(view, _View):
            data = storages[view.storage]
            strides = [step * data.itemsize for step in view.strides]
            # Unlike as_strided, this constructor checks that the view stays inside its buffer.
            array = np.ndarray(view.shape, data.dtype, data, view.offset * data.itemsize, strides)
            tensors[name] = torch.tensor(array)
    return tensors
