"""Choosing where a model goes, and keeping a GPU's arithmetic exact."""

import shutil
import warnings
from typing import Any

import torch
from psutil import virtual_memory

from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

WEIGHT_SHARE = 0.85  # of a device's free memory; the rest is for the batches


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


def switch_off_rounding() -> None:
    """TF32 keeps 10 bits of a float32, and is the default for convolutions."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.fp32_precision = "ieee"  # type: ignore[attr-defined]  # newer torch falls back on it
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def choose_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    is_numbered = kind in ("cpu", "cuda") and index.isdigit()
    if name not in ("auto", "cpu", "cuda", "mps") and not is_numbered:
        raise InputError(f"The device is {name!r}; choose auto, cpu, cuda, cuda:N or mps.")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" and torch.backends.mps.is_available():
        return torch.device("mps")
    if kind == "mps":
        raise InputError("The device mps was asked for, but torch finds no Apple GPU.")
    gpu = torch.device("cuda", int(index)) if index else torch.device("cuda")
    fault = _gpu_fault(gpu)
    if fault is None and torch.cuda.is_available():
        switch_off_rounding()
        return gpu
    if name != "auto":
        if fault is None or 0 < torch.cuda.device_count() <= int(index or 0):
            raise InputError(f"The device {name} was asked for, but torch finds no such GPU.")
        raise InputError(f"The device {name} was asked for, but torch cannot use it ({fault}).")
    if fault is not None:
        note(f"torch cannot use the GPU ({fault}), so this runs on the CPU.")
    return torch.device("cpu")


def placement(device: torch.device, size: int, *, any_gpu: bool, spill: bool) -> dict[str, Any]:
    """transformers' arguments that send weights of `size` bytes straight to where they will run.

    With `any_gpu` that is the first GPU that holds them, or else all. With `spill`, what the GPUs
    cannot hold stays in the CPU's memory.
    """
    if device.type != "cuda" or not spill:
        return {"device_map": {"": device}}
    torch.cuda.empty_cache()  # or an earlier copy's memory would count as taken
    gpus = range(torch.cuda.device_count()) if any_gpu else [device.index or 0]
    room: dict[int | str, int] = {}
    for gpu in gpus:  # in turn, since to ask a GPU is to take some of its memory
        room[gpu] = int(WEIGHT_SHARE * torch.cuda.mem_get_info(gpu)[0])
        if size <= room[gpu]:
            return {"device_map": {"": torch.device("cuda", gpu)}}
    room["cpu"] = int(WEIGHT_SHARE * virtual_memory().available)
    return {"device_map": "auto", "max_memory": room}


def embeddings(network: Any) -> torch.Tensor:
    """Their matrix, whose device and precision stand for the model's."""
    table = network.get_input_embeddings()
    return getattr(table, "weight", table)


def input_device(network: Any) -> torch.device:
    """accelerate takes the inputs of offloaded embeddings from any device."""
    weight = embeddings(network)
    return torch.device("cpu") if weight.is_meta else weight.device


def is_offloaded(network: Any) -> bool:
    """Whether accelerate keeps some weights aside, and fetches them for each pass."""
    return any(weight.is_meta for weight in network.parameters())


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU or an Apple GPU torch raises a plain RuntimeError, and NumPy a MemoryError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in str(error) for sign in ("DefaultCPUAllocator", "MPS backend out of memory")
    )
