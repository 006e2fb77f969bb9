"""Choosing the CPU or a GPU, and keeping a GPU's arithmetic exact."""

import shutil
import warnings

import torch

from causalprobe.errors import InputError, first_line
from causalprobe.progress import note


def _gpu_fault(device: torch.device) -> str | None:
    """Why torch cannot use a GPU that is there. None if it can, or if there is no GPU."""
    if not torch.backends.cuda.is_built():
        return "this build of torch has no CUDA" if shutil.which("nvidia-smi") else None
    # torch only warns of an old driver or an unsupported card.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            return first_line(Warning(warned[0].message)) if warned else None
        try:
            x = torch.ones(2, 2, device=device)
            (x @ x).sum().item()
        except RuntimeError as error:
            return first_line(error)
    return None


def _switch_off_rounding() -> None:
    """TF32 keeps 10 bits of a float32, and is the default for convolutions."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.fp32_precision = "ieee"  # type: ignore[attr-defined]  # newer torch falls back on it
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def choose_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "auto" and (kind not in ("cpu", "cuda") or (index and not index.isdigit())):
        raise InputError(f"The device is {name!r}; choose auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    gpu = torch.device("cuda", int(index)) if index else torch.device("cuda")
    fault = _gpu_fault(gpu)
    if fault is None and torch.cuda.is_available():
        _switch_off_rounding()
        return gpu
    if name != "auto":
        if fault is None or 0 < torch.cuda.device_count() <= int(index or 0):
            raise InputError(f"The device {name} was asked for, but torch finds no such GPU.")
        raise InputError(f"The device {name} was asked for, but torch cannot use it ({fault}).")
    if fault is not None:
        note(f"torch cannot use the GPU ({fault}), so this runs on the CPU.")
    return torch.device("cpu")


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, NumPy raises MemoryError and torch a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        "DefaultCPUAllocator" in str(error)
    )
