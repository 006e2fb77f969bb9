"""Bringing a checkpoint to its device, in the first precision that serves."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch

from causalprobe.engine.checkpoints import Checkpoint
from causalprobe.engine.devices import is_offloaded, placement
from causalprobe.engine.fingerprint import fingerprint, first_fingerprint
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.precision import can_convert, convert, precision_of
from causalprobe.engine.preparing import FailsInHalf, in_float32, runnable
from causalprobe.errors import InputError
from causalprobe.progress import note

# Files with the first fingerprint count these families' layers from the first block's output.
_RENUMBERED = ("mamba", "falcon_mamba", "rwkv")


class Placing:
    """A checkpoint on its way to a device. Only one copy of its weights is held at a time."""

    def __init__(
        self, checkpoint: Checkpoint, device: str, where: torch.device, exact: str
    ) -> None:
        """It is first read in the precision `exact`, which must hold every bit of it."""
        self._checkpoint, self._where, self._any_gpu = checkpoint, where, device == "auto"
        network = self._read(exact, spill=True)
        is_renumbered = network.config.model_type in _RENUMBERED
        self._identity = Identity(
            network,
            fingerprint(network, checkpoint.tokenizer),
            is_checkpoint=True,
            first_fingerprint=None if is_renumbered else first_fingerprint(network),
        )
        self._reference = in_float32(checkpoint.name, self._identity, checkpoint.tokenizer)
        self._is_exact = True

    def _read(self, precision: str, *, spill: bool) -> Any:
        size = self._checkpoint.size(precision) if self._where.type == "cuda" else 0
        options = placement(self._where, size, any_gpu=self._any_gpu, spill=spill)
        return self._checkpoint.read(precision, options)

    def model(self, precision: str) -> LanguageModel:
        checkpoint = self._checkpoint
        if not (self._is_exact and self._becomes(precision)):
            self._identity = replace(self._identity, network=None)
            gc.collect()
            network = self._read(precision, spill=self._any_gpu)
            self._identity = replace(self._identity, network=network)
        self._is_exact = False
        return runnable(
            checkpoint.name,
            checkpoint.commit,
            self._identity,
            checkpoint.tokenizer,
            self._reference,
        )

    def _becomes(self, precision: str) -> bool:
        """Whether the copy at hand can serve. If so it is converted."""
        network = self._identity.network
        if precision_of(network) == precision:
            return self._any_gpu or not is_offloaded(network)
        if not can_convert(network, precision):
            return False
        convert(network, precision)
        return True


def first_that_serves(placing: Placing, precisions: Sequence[str]) -> LanguageModel:
    """In the first of `precisions` that is fine enough, or else in the last."""
    for precision, following in pairwise(precisions):
        try:
            model = placing.model(precision)
        except FailsInHalf as problem:
            note(f"{problem}, so {following} is tried.")
            continue
        if not model.caution:
            return model
        note(
            f"{model.name} is off by {model.precision_error:.2g} in {precision}, so {following} is tried."
        )
        del model
    try:
        return placing.model(precisions[-1])
    except FailsInHalf as problem:
        raise InputError(f"{problem}; use --precision float32.") from problem
