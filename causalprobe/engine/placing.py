"""Bringing a checkpoint to its device, in the first precision that serves."""

import gc
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from causalprobe.engine.checkpoints import Checkpoint
from causalprobe.engine.devices import choose_device, is_offloaded, is_out_of_memory, placement
from causalprobe.engine.fingerprint import fingerprint, first_fingerprint
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.networks import Unpatchable, check_single_stack
from causalprobe.engine.precision import ON_A_GPU, PRECISIONS, convert, precision_of
from causalprobe.engine.trial import FailsInHalf, in_float32, runnable, scorable
from causalprobe.errors import InputError
from causalprobe.progress import note
from causalprobe.settings import one_of

# Files with the first fingerprint count these families' layers from the first block's output.
_RENUMBERED = ("mamba", "falcon_mamba", "rwkv")


def _identity(network: Any, tokenizer: Any) -> Identity:
    first = None if network.config.model_type in _RENUMBERED else first_fingerprint(network)
    return Identity(network, fingerprint(network, tokenizer), first, is_checkpoint=True)


def _first_that_serves(
    checkpoint: Checkpoint, where: torch.device, precisions: Sequence[str], *, any_gpu: bool
) -> LanguageModel:
    """In the first precision that is fine enough, or else the last. One copy is held at a time."""
    name, tokenizer = checkpoint.name, checkpoint.tokenizer

    def read(precision: str, *, spill: bool) -> Any:
        size = checkpoint.size(precision) if where.type == "cuda" else 0
        return checkpoint.read(precision, placement(where, size, any_gpu=any_gpu, spill=spill))

    # The fingerprint and the reference need every bit that is stored.
    stored = "float32" if precisions[0] == "float32" else checkpoint.precision
    identity = _identity(read(stored, spill=True), tokenizer)
    exact = in_float32(name, identity, tokenizer)
    if precision_of(identity.network) == precisions[0]:
        is_at_hand = any_gpu or not is_offloaded(identity.network)
    else:
        is_at_hand = convert(identity.network, precisions[0])

    def model_in(precision: str) -> LanguageModel:
        if not (is_at_hand and precision == precisions[0]):
            identity.network = None
            gc.collect()
            identity.network = read(precision, spill=any_gpu)
        return runnable(name, checkpoint.commit, identity, tokenizer, exact)

    for precision, following in pairwise(precisions):
        try:
            if not (model := model_in(precision)).caution:
                return model
            note(
                f"{name} is off by {model.precision_error:.2g} in {precision}, so {following} is tried."
            )
            del model
        except FailsInHalf as problem:
            note(f"{problem}, so {following} is tried.")
    return model_in(precisions[-1])


def read_model(
    name: str | Path, device: str, precision: str, revision: str | None, *, patchable: bool = True
) -> LanguageModel:
    """`load_model` of a name, for use within one call. To be scored, it need not be `patchable`."""
    one_of("precision", precision, ("auto", *PRECISIONS))
    where = choose_device(device)
    checkpoint = Checkpoint(name, revision)
    if precision == "auto" and where.type == "cpu":
        precision = "float32"
    try:
        check_single_stack(checkpoint.name, checkpoint.config)
        precisions = ON_A_GPU if precision == "auto" else [precision]
        model = _first_that_serves(checkpoint, where, precisions, any_gpu=device == "auto")
    except FailsInHalf as problem:
        raise InputError(f"{problem}; use --precision float32.") from problem
    except Unpatchable:
        if patchable or precision != "float32" or not (whole := scorable(checkpoint, where)):
            raise
        note(
            f"{whole.name} cannot be intervened on, but it can be scored, on the slower hooks rung."
        )
        return whole
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        halves = "--precision bfloat16, " if precision in ("auto", "float32") else ""
        raise InputError(
            f"{checkpoint.name} does not fit in the memory of {where}; try {halves}a smaller "
            "model or another --device."
        ) from error
    if is_offloaded(model.network):
        note(
            f"{model.name} does not fit on the GPUs, so part of it waits on the CPU, which is slow."
        )
    if model.caution:
        note(f"Warning: {model.caution}")
    return model
