"""Taking a model from a hub name, a folder or a network in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from causalprobe.arguments import checks_types
from causalprobe.engine.devices import input_device, switch_off_rounding
from causalprobe.engine.fingerprint import fingerprint
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.networks import (
    check_single_stack,
    check_tokenizer,
    predicts_next,
    unwrapped,
)
from causalprobe.engine.placing import read_model
from causalprobe.engine.precision import PRECISIONS, precision_of
from causalprobe.engine.trial import FailsInHalf, in_float32, runnable
from causalprobe.errors import InputError
from causalprobe.progress import note
from causalprobe.settings import in_range


def _in_memory(name: str, revision: str | None, network: Any, tokenizer: Any) -> LanguageModel:
    check_single_stack(name, network.config)
    check_tokenizer(name, tokenizer, network.config, predicts_next(network))
    if precision_of(network) not in PRECISIONS:
        raise InputError(f"{name} is in {precision_of(network)}, not in {', '.join(PRECISIONS)}.")
    if input_device(network).type == "cuda":
        switch_off_rounding()
    identity = Identity(network, fingerprint="")
    try:
        model = runnable(name, revision, identity, tokenizer, in_float32(name, identity, tokenizer))
    except FailsInHalf as problem:
        raise InputError(f"{problem}; convert it with `.float()`.") from problem
    # Only now, since a quantised layer may repack its weights in its first pass.
    identity.fingerprint = fingerprint(network, tokenizer)
    if model.caution:
        note(f"Warning: {model.caution}")
    return model


def _as_it_is_now(model: LanguageModel) -> LanguageModel:
    """Its user may have edited, moved or converted it since it was loaded."""
    if model.identity.held is None:
        return model
    network, held = model.network, fingerprint(model.network, model.tokenizer)
    is_in_place = (input_device(network), precision_of(network)) == (model.device, model.precision)
    if held == model.identity.held and is_in_place:
        return replace(model, identity=replace(model.identity, held=None))
    name = f"{model.name} (edited)" if model.identity.is_checkpoint else model.name
    edited = _in_memory(name, model.revision, network, model.tokenizer)
    edited = batched(edited, model.engine.chosen_tokens)
    return starting(edited, model.start_token, model.start_text)


def batched(model: LanguageModel, batch_tokens: int | None) -> LanguageModel:
    """The model with batches of that size; or with its own, where none is asked for."""
    in_range("batch_tokens", batch_tokens, 1, 2**30)
    return (
        replace(model, engine=model.engine.in_batches_of(batch_tokens)) if batch_tokens else model
    )


def starting(model: LanguageModel, start_token: bool, start: str | None) -> LanguageModel:
    """The model with that start; or with its own, where neither argument asks for another."""
    if start is None:
        return model if start_token else replace(model, start_token=False, start_text=None)
    if not start_token:
        raise InputError("Give --start or --no-start-token, not both.")
    if not model.causal:
        raise InputError(f"--start is for causal models, and {model.name} is a masked one.")
    ids = model.tokenizer.encode(start, add_special_tokens=False)
    is_unknown = ids == [model.tokenizer.unk_token_id] and start != model.tokenizer.unk_token
    if len(ids) != 1 or is_unknown:
        tokens = model.tokenizer.convert_ids_to_tokens(ids)
        raise InputError(f"--start takes one token, and to {model.name} {start!r} is {tokens}.")
    model.check_known(ids)
    return replace(model, start_token=True, start_text=start)


@checks_types
def load_model(
    name: str | Path | torch.nn.Module,
    *,
    tokenizer: Any = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    revision: str | None = None,
    start_token: bool = True,
    start: str | None = None,
) -> LanguageModel:
    """Load a masked or a causal language model by hub name or from a folder, or take one in memory.

    One in memory needs its `tokenizer`. It runs where it is, in its own precision, and is never
    changed. Otherwise `precision` is that of the weights and their products: float32 on a CPU and
    float16 on a GPU unless given; or bfloat16. `revision` is a branch, tag or commit on the hub;
    the model's own `revision` is the commit that was loaded. With `start_token`, a causal model's
    prompts get a start token where its tokenizer adds none. `start` chooses that token, by its text.
    `batch_tokens` is about how many tokens run at once; by default it follows the free memory.

    Example:
        load_model("gpt2")  # or load_model(network, tokenizer=tokenizer)
    """
    if isinstance(name, torch.nn.Module) == (tokenizer is None):
        raise InputError("Give a tokenizer with a model in memory, and none with a name or folder.")
    if isinstance(name, torch.nn.Module):
        if (device, precision, revision) != ("auto", "auto", None):
            raise InputError(
                "A model in memory runs where it is and as it is, so it takes no device, precision "
                "or revision."
            )
        network = unwrapped(name)
        label = f"{network.name_or_path or type(network).__name__} (in memory)"
        model = _in_memory(label, None, network, tokenizer)
        model.identity.held = model.fingerprint
    else:
        model = read_model(name, device, precision, revision)
        is_exact = model.precision == "float32"
        model.identity.held = (
            model.fingerprint if is_exact else fingerprint(model.network, model.tokenizer)
        )
    return starting(batched(model, batch_tokens), start_token, start)


def as_model(
    model: str | Path | LanguageModel,
    device: str = "auto",
    revision: str | None = None,
    *,
    precision: str = "auto",
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    patchable: bool = True,
) -> LanguageModel:
    """The model as it is now. By name, it is float32 on any device unless told otherwise."""
    if isinstance(model, LanguageModel):
        loaded = _as_it_is_now(model)
    else:
        precision = "float32" if precision == "auto" else precision
        loaded = read_model(model, device, precision, revision, patchable=patchable)
    return starting(batched(loaded, batch_tokens), start_token, start)
