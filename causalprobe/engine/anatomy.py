"""Where a model keeps its sites, found by a short table of names and by watching one pass."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from causalprobe.engine.sites import Site
from causalprobe.engine.twin import twin

# What the families call each sublayer's last matrix. Heads and neurons are what it is given.
_ATTENTION = (
    *("attention.output.dense", "attention.out_lin", "attention.dense", "self_attention.dense"),
    *("attn.Wo", "attn.c_proj", "attn.out_proj", "attn.attention.out_proj", "attention.attn.o"),
    *("self_attn.o_proj", "self_attn.out_proj", "self_attn.dense"),
)
_MLP = (
    *("output.dense", "ffn.lin2", "fc2", "mlp.fc2", "mlp.fc_out"),
    *("mlp.Wo", "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.down_proj", "ffn.down_proj"),
)
_EXPERTS = ("mlp", "block_sparse_moe")  # they have an output, but no one set of neurons
_MODULES = {"attn": _ATTENTION, "head": _ATTENTION, "mlp": (*_MLP, *_EXPERTS), "neuron": _MLP}
WATCHED_TOKENS = 7


def main(output: Any) -> Any:
    """A module's first input or output."""
    return output[0] if isinstance(output, tuple | list) and output else output


def some_tokens(network: Any, *shape: int) -> Tensor:
    """Always the same, and from the part of the vocabulary that holds no special token."""
    size = network.config.get_text_config().vocab_size
    return torch.randint(size // 4, size // 2, shape, generator=torch.Generator().manual_seed(0))


@dataclass(frozen=True)
class Point:
    """The input or output of a module. One that serves several layers is called several times."""

    module: str
    is_input: bool = False
    call: int = 1
    transposed: bool = False  # the width comes before the tokens


def _stream_point(state: Tensor, seen: dict[Point, Tensor]) -> Point | None:
    state, length = state.nan_to_num(), state.shape[1]  # some models pad the tokens beyond it
    hits = [point for point, x in seen.items() if torch.equal(x[:, :length].nan_to_num(), state)]
    if not (outputs := [point for point in hits if not point.is_input]):
        return next(iter(hits), None)  # as for embeddings that are summed in no module
    # The outermost module around the first hit: a later hit may feed only one branch.
    return [x for x in outputs if f"{outputs[0].module}.".startswith(f"{x.module}.")][-1]


class Anatomy:
    def __init__(self, network: Any, device: torch.device) -> None:
        self.layers = int(network.config.get_text_config().num_hidden_layers)
        lists = (
            name
            for name, module in network.named_modules()
            if isinstance(module, nn.ModuleList) and len(module) == self.layers
        )
        self.blocks = next(lists, None)  # the name of their list
        self.extras: tuple[None, ...] | None = None  # what a block returns beside the stream
        self.points: dict[Site, Point] = {}
        self._watch(twin(network), some_tokens(network, 1, WATCHED_TOKENS).to(device))
        if self.blocks is not None:
            self._look_inside(network.get_submodule(self.blocks))

    def _look_inside(self, blocks: nn.ModuleList) -> None:
        for number, block in enumerate(blocks):
            modules = dict(block.named_modules())
            for kind, names in _MODULES.items():
                if name := next((x for x in names if x in modules), None):
                    path = f"{self.blocks}.{number}.{name}"
                    self.points[Site(kind, number)] = Point(path, kind in ("head", "neuron"))

    @torch.no_grad()
    def _watch(self, network: Any, ids: Tensor) -> None:
        """Find the modules that put out the stream."""
        seen: dict[Point, Tensor] = {}
        calls: dict[str, int] = {}
        blocks = [f"{self.blocks}.{number}" for number in range(self.layers)]

        def before(name: str, _module: Any, inputs: Any) -> None:
            calls[name] = calls.get(name, 0) + 1
            if isinstance(x := main(inputs), Tensor) and x.ndim == 3:
                seen[Point(name, True, calls[name])] = x.to("cpu", copy=True)

        def after(name: str, _module: Any, _inputs: Any, output: Any) -> None:
            if isinstance(x := main(output), Tensor) and x.ndim == 3:
                x = seen[Point(name, False, calls[name])] = x.to("cpu", copy=True)
                seen[Point(name, False, calls[name], transposed=True)] = x.mT
                if name == blocks[-1]:
                    self.extras = None if isinstance(output, Tensor) else (None,) * len(output[1:])

        for name, module in network.named_modules():
            module.register_forward_pre_hook(partial(before, name))
            module.register_forward_hook(partial(after, name))
        output = network(input_ids=ids, output_hidden_states=True)
        borders = [*(Point(name, is_input=True) for name in blocks), Point(blocks[-1])]
        if all(point in seen and seen[point].shape[:2] == ids.shape for point in borders):
            states = [seen[point] for point in borders]
        else:  # as where one block serves every layer
            states = [x.cpu() for x in output.get("hidden_states") or ()][: self.layers + 1]
        for layer, state in enumerate(states):
            if state.shape[:2] == ids.shape and (point := _stream_point(state, seen)):
                self.points[Site("resid", layer - 1)] = point
