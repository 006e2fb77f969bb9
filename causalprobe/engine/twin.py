"""A copy of a model's modules that shares its weights.

The engine hooks and tunes only twins, so a user's model is never touched.
"""

import copy
from collections import OrderedDict
from functools import partial
from types import MethodType
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.activations import GELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from causalprobe.engine.matrices import affine

HALVES = (torch.float16, torch.bfloat16)


def _copied(x: Any, copies: dict[int, Any]) -> Any:
    """Unlike `deepcopy`, it shares whatever it does not know, such as offloaded weights."""
    if id(x) in copies:
        return copies[id(x)]
    if isinstance(x, nn.Module):
        copies[id(x)] = object.__new__(type(x))
        vars(copies[id(x)]).update(_copied(vars(x), copies), _compiled_call_impl=None)
    elif isinstance(x, nn.Parameter) and x.requires_grad:
        copies[id(x)] = nn.Parameter(x.detach(), requires_grad=False)
    elif isinstance(x, transformers.PreTrainedConfig):
        config = copy.deepcopy(x, copies)
        config.use_cache = config.output_hidden_states = config.output_attentions = False
        config.return_dict = True
    elif type(x) in (dict, OrderedDict):
        return type(x)((key, _copied(value, copies)) for key, value in x.items())
    elif type(x) in (list, set):
        return type(x)(_copied(value, copies) for value in x)
    elif isinstance(x, MethodType):
        return MethodType(x.__func__, _copied(x.__self__, copies))
    elif isinstance(x, partial):  # as accelerate wraps a module's `forward`
        return partial(_copied(x.func, copies), *_copied(list(x.args), copies), **x.keywords)
    return copies.get(id(x), x)


def twin(network: nn.Module) -> Any:
    copied = _copied(network, {}).eval()
    for module in copied.modules():
        if isinstance(module, transformers.PreTrainedModel):  # its check waits for the device
            vars(module)["warn_if_padding_and_no_attention_mask"] = lambda *_: None
    return copied


def set_attention(network: nn.Module, implementation: str) -> None:
    for module in network.modules():
        if isinstance(config := vars(module).get("config"), transformers.PreTrainedConfig):
            config._attn_implementation = implementation


def is_plain(module: nn.Module, *kinds: type) -> bool:
    """Not a subclass, and with no wrapper around its `forward`."""
    return type(module) in kinds and "forward" not in vars(module)


def _multiply(layer: Any, x: Tensor) -> Tensor:
    return affine(x, layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias)


def _gelu(approximate: str, x: Tensor) -> Tensor:
    """In one step, and in place, because this is a block's largest array."""
    gelu = torch.ops.aten.gelu if x.requires_grad else torch.ops.aten.gelu_
    return gelu(x, approximate=approximate)


def quicken(network: nn.Module) -> None:
    """The same arithmetic in fewer, faster steps."""
    for module in network.modules():
        if is_plain(module, nn.Linear, Conv1D) and module.weight.is_cpu:
            module.forward = partial(_multiply, module)
        elif is_plain(module, GELUActivation, NewGELUActivation):
            module.forward = partial(_gelu, "none" if type(module) is GELUActivation else "tanh")


def _cast(dtype: torch.dtype, x: Any) -> Any:
    if type(x) is tuple:
        return tuple(_cast(dtype, y) for y in x)
    return x.to(dtype) if isinstance(x, Tensor) and x.is_floating_point() else x


def widen(network: nn.Module, *, products: bool) -> None:
    """Keep the stream and the norms in float32, and the outputs of matrices too if `products`."""
    output_matrix = network.get_output_embeddings()  # type: ignore[operator]
    for module in network.modules():
        halves = {n: x for n, x in module.named_parameters(recurse=False) if x.dtype in HALVES}
        if not halves or (module is output_matrix and is_plain(module, nn.Linear)):
            continue
        dtype = next((x.dtype for x in halves.values() if x.ndim > 1), torch.float32)
        if dtype == torch.float32:
            for name, weight in halves.items():
                setattr(module, name, nn.Parameter(weight.float(), requires_grad=False))
        module.register_forward_pre_hook(lambda _, inputs, dtype=dtype: _cast(dtype, inputs))
        if products or isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda _m, _inputs, output: _cast(torch.float32, output))
