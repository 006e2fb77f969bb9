"""A subspace in a file: a vector or matrix of the user's, or one that `patch` learned."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from causalprobe.errors import InputError, first_line
from causalprobe.files.text import existing_file
from causalprobe.files.writing import atomic
from causalprobe.subspaces.old_torch import read_old_torch
from causalprobe.subspaces.subspace import Subspace

SUBSPACE_VERSION = 1
PROBE_VERSION = 2  # the first had no components
OF_TORCH = {"container": "torch"}  # stands for the metadata that torch's files lack

Matrix: TypeAlias = str | os.PathLike[str] | np.ndarray | torch.Tensor
Arrays: TypeAlias = dict[str, np.ndarray]


def check_matrix(name: str, x: np.ndarray) -> None:
    if x.ndim not in (1, 2) or x.dtype.kind not in "fiu":
        raise InputError(
            f"{name} holds {x.dtype} of shape {x.shape}, not a vector or matrix of numbers."
        )
    if not np.isfinite(x).all() or not x.any():
        raise InputError(f"{name} is all zeros or holds values that are not finite.")


@dataclass(frozen=True, eq=False)
class Given:
    """A subspace as the user gave it, before the model's width is known."""

    name: str
    read: np.ndarray  # a vector, or a matrix either way round
    write: np.ndarray | None = None  # only for an oblique one
    layer: int | None = None  # these three are None where the file does not say
    component: str | None = None
    fingerprint: str | None = None
    caution: str | None = None  # what every result that rests on it must say

    def __post_init__(self) -> None:
        check_matrix(self.name, self.read)
        if self.write is not None:
            check_matrix(self.name, self.write)

    @property
    def sha256(self) -> str:
        parts = (x.astype(np.float32).tobytes() for x in (self.read, self.write) if x is not None)
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def _rows(self, matrix: np.ndarray, width: int) -> np.ndarray:
        if width not in matrix.shape:
            raise InputError(
                f"{self.name} has shape {matrix.shape}, but the model's vectors have width {width}."
            )
        return np.atleast_2d(matrix if matrix.shape[-1] == width else matrix.T)

    def subspace(self, width: int) -> Subspace:
        write = None if self.write is None else self._rows(self.write, width).T
        return Subspace.of(self._rows(self.read, width), write, self.name)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A safetensors file's tensors and metadata."""
    with safetensors.safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def _arrays(path: Path) -> tuple[Arrays, dict[str, str]]:
    with path.open("rb") as file:
        head = file.read(9)
        file.seek(0)
        if head.startswith(b"\x93NUMPY"):
            return {"": np.load(file, allow_pickle=False)}, {}
        if head[8:] == b"{":
            loaded, metadata = read_tensors(path)
        elif head.startswith(b"PK"):
            loaded, metadata = torch.load(file, "cpu", weights_only=True), OF_TORCH
        else:
            loaded, metadata = read_old_torch(file), OF_TORCH
    arrays = {
        str(name): (x.double() if x.is_floating_point() else x).detach().numpy()
        for name, x in (loaded if isinstance(loaded, Mapping) else {"": loaded}).items()
        if isinstance(x, Tensor)
    }
    return arrays, metadata


@contextmanager
def opened(path: Path, what: str) -> Iterator[tuple[Arrays, dict[str, str]]]:
    """A file's arrays and metadata. If anything fails within, the file is no such `what`."""
    try:
        yield _arrays(path)
    except InputError:
        raise
    except Exception as error:  # each reader has errors of its own
        raise InputError(
            f"{path} is not a {what} in .npy, safetensors or weights-only torch format "
            f"({first_line(error).split('. ')[0]})."
        ) from error


def holds_probe(arrays: Arrays, metadata: dict[str, str]) -> bool:
    return "B" in arrays or "kind" in metadata


def subspace_in(path: Path, arrays: Arrays, metadata: dict[str, str]) -> Given:
    """One array, a linear layer, `read` and `write`, or a probe."""
    is_probe = holds_probe(arrays, metadata)
    if int(metadata.get("format_version", 1)) > (PROBE_VERSION if is_probe else SUBSPACE_VERSION):
        raise InputError(f"{path} was written by a newer causalprobe; upgrade to open it.")
    beside = ("bias", "components") if is_probe else "bias"
    names = ["read"] if "read" in arrays else [name for name in arrays if not name.endswith(beside)]
    if len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} arrays ({', '.join(names[:6]) or 'none'}); save the "
            "subspace alone, or as two named read and write."
        )
    fingerprint = metadata.get("fingerprint", "null").strip('"')  # a probe's is in JSON
    caution = (
        f"{path.stem} was learned from all the items of an earlier run, so on those items, or "
        "others with their words, its effect is not held out."
    )
    return Given(
        path.stem,
        arrays[names[0]],
        arrays.get("write") if names == ["read"] else None,
        int(metadata["layer"]) if "layer" in metadata else None,
        metadata.get("component"),
        None if fingerprint == "null" else fingerprint,
        caution if "run" in metadata else None,
    )


def read_subspace(path: str | Path) -> Given:
    path = existing_file(path, max_bytes=2**30)
    with opened(path, "subspace") as content:
        return subspace_in(path, *content)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    own = {
        name: x.cpu().clone(memory_format=torch.contiguous_format) for name, x in tensors.items()
    }
    with atomic(path) as scratch:
        scratch.write_bytes(
            safetensors.torch.save(own, {"format_version": str(SUBSPACE_VERSION), **metadata})
        )


def open_matrix(matrix: Matrix, name: str) -> Given:
    """From a file, or from an array, which then gets `name`."""
    if isinstance(matrix, torch.Tensor):
        matrix = matrix.detach().cpu().double().numpy()
    return Given(name, matrix) if isinstance(matrix, np.ndarray) else read_subspace(Path(matrix))
