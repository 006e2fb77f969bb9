"""Digests that tell one model from another, wherever and in whichever precision it is held."""

import copy
import hashlib
import json
import re
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn
from transformers import PreTrainedModel
from xxhash import xxh3_64, xxh3_64_hexdigest

from causalprobe.engine.devices import is_offloaded
from causalprobe.engine.twin import twin

VERSION = "2"
PARTS = ("weights", "config or modules", "tokenizer")  # they follow the version, with dashes
HOOKED = "hooked"  # the second part begins so if the model runs code that no digest can cover
CHUNK = 2**21  # values that are copied at a time
THREADS = 8

# Settings that change no output of a model that is not being trained.
_IDLE = re.compile(
    r"_.*|transformers_version|architectures|auto_map|(torch_)?dtype|tokenizer_class"
    r"|use_cache|return_dict|output_(attentions|hidden_states|past)|task_specific_params"
    r"|id2label|label2id|initializer_range|gradient_checkpointing|.*(dropout|pdrop).*"
)
_BOOKKEEPING = {*vars(nn.Module()), "gradient_checkpointing", "_is_hf_initialized"}
_UNKNOWN = "<a tensor without values>"
_LIBRARIES = ("torch", "transformers", "accelerate", "peft")


def _digest(content: object) -> str:
    return xxh3_64_hexdigest(json.dumps(content, sort_keys=True, default=str).encode())


def _narrowest(values: Tensor) -> Tensor:
    """In the first type that holds them exactly, so that widening a model keeps its digest."""
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        if values.dtype == dtype:
            break
        if all(torch.equal(x.to(dtype).to(x.dtype), x) for x in (values[:16], values)):
            return values.to(dtype)
    return values


def _values(x: Any) -> object:
    """What stands for an entry of a state dict. Quantisers keep tensors inside other things."""
    if isinstance(x, tuple):
        return [_values(part) for part in x]
    if hasattr(x, "__tensor_flatten__"):
        return [_values(getattr(x, name)) for name in x.__tensor_flatten__()[0]]
    if not isinstance(x, Tensor):
        return x
    rows = torch.atleast_1d(x.dequantize() if x.is_quantized else x.detach())
    digest = xxh3_64(str(tuple(x.shape)).encode())
    for chunk in rows.split(max(1, CHUNK // max(1, rows.shape[1:].numel()))):
        values = chunk.contiguous().flatten()
        values = _narrowest(values) if values.is_floating_point() else values
        digest.update(str(values.dtype).encode())
        digest.update(values.cpu().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _own_weights(module: nn.Module) -> dict[str, object]:
    with align_module_device(module):  # fetches those that accelerate has offloaded
        state: dict[str, Any] = {}
        if scales := getattr(module._parameters.get("weight"), "quant_state", None):
            # On a CPU, bitsandbytes alters a 4-bit layer that is asked for its state.
            state = dict(module._parameters) | scales.as_dict(packed=True)
        else:
            module._save_to_state_dict(state, "", keep_vars=True)
        for name, buffer in module.named_buffers(recurse=False):
            # One that is never saved, such as the rotary rates, rounds by the device that made it.
            if name not in state and buffer.is_floating_point():
                state[name] = buffer.bfloat16()
        return {name: _values(x) for name, x in state.items()}


def _weights(network: Any) -> str:
    head = network.get_output_embeddings()  # which versions of transformers name differently
    named = network.named_modules(remove_duplicate=False)
    modules = {"<head>" if module is head else name: module for name, module in named}
    threads = 1 if is_offloaded(network) else min(THREADS, torch.get_num_threads())
    with ThreadPoolExecutor(threads) as pool:
        digests = zip(modules, pool.map(_own_weights, modules.values()), strict=True)
        return _digest({name: own for name, own in digests if own})


def _changed(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Defaults are left out, since each version of transformers adds some."""
    return {
        str(key): _changed(value, {}) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value != defaults.get(key, ...) and not _IDLE.fullmatch(str(key))
    }


def _config(config: Any) -> dict[str, Any]:
    return _changed(config.to_dict(), type(config)().to_dict()) | {"model_type": config.model_type}


def _plain(x: Any) -> object:
    if isinstance(x, dict):
        return {str(key): _plain(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_plain(value) for value in x]
    if isinstance(x, set):
        return sorted(map(str, x))
    if isinstance(x, Tensor):
        return _UNKNOWN if x.is_meta else _values(x)
    return x if isinstance(x, int | float | str) else getattr(x, "__qualname__", None)


def _attributes(module: nn.Module) -> dict[str, object]:
    own = {key: _plain(x) for key, x in vars(module).items() if key not in _BOOKKEEPING}
    return own | {"class": type(module).__name__}


def _surgery(network: nn.Module) -> dict[str, object]:
    """How its modules differ from those that its config describes: adapters, say, or one cut out."""
    kind = next(x for x in type(network).__mro__ if x.__module__.startswith("transformers."))
    with torch.device("meta"):
        described = dict(kind(copy.deepcopy(network.config)).named_modules())
    changes: dict[str, object] = {}
    for name, module in network.named_modules():
        if isinstance(module, PreTrainedModel):  # its attributes tell only how it was loaded
            continue
        found = _attributes(module)
        if type(module) is type(described.get(name)):
            expected = _attributes(described[name])
            known = (key for key, value in expected.items() if _UNKNOWN not in str(value))
            found = {key: found.get(key) for key in known if found.get(key) != expected[key]}
        if found:
            changes[name] = found
    return changes


def _code(module: nn.Module) -> Iterator[Any]:
    """What runs with the module, beside its class's own methods."""
    yield from chain(module._forward_pre_hooks.values(), module._forward_hooks.values())
    yield from (x for x in vars(module).values() if callable(x))


def _has_own_code(network: nn.Module) -> bool:
    """Hooks, or methods that were replaced. They can act on any state of the user's program."""
    homes = (
        getattr(getattr(code, "func", code), "__module__", None) or "torch"
        for module in network.modules()
        for code in _code(module)
    )
    return any(home.partition(".")[0] not in _LIBRARIES for home in homes)


def _tokenizer(tokenizer: Any) -> str:
    """Without its padding and truncation, which each call sets anew."""
    steps = json.loads(tokenizer.backend_tokenizer.to_str())
    splitting = [steps[key] for key in ("added_tokens", "normalizer", "pre_tokenizer", "model")]
    roles = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "mask", "unk")]
    return _digest([splitting, roles, tokenizer.split_special_tokens, tokenizer("a")["input_ids"]])


def fingerprint(network: nn.Module, tokenizer: Any) -> str:
    if _has_own_code(network):
        structure = HOOKED + secrets.token_hex(5)
    else:
        structure = _digest([_config(network.config), _surgery(network)])
    return "-".join([VERSION, _weights(twin(network)), structure, _tokenizer(tokenizer)])


def first_fingerprint(network: Any) -> str:
    """Version 1, by which older files name their model: a slice of each weight below the head."""
    body = network.base_model
    digest = hashlib.sha256()
    for path in sorted(dict(body.named_parameters())):
        owner, _, name = path.rpartition(".")
        with align_module_device(module := body.get_submodule(owner)):
            flat = getattr(module, name).flatten()
            digest.update(flat[:: max(1, len(flat) // 1021)].float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
