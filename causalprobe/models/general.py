"""The slow path for any other masked language model: whole passes with a forward hook."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from causalprobe.errors import InputError
from causalprobe.models.encoder import Encoder
from causalprobe.models.patch import Patch, Paused


def _main(output: Any) -> Any:
    return output[0] if isinstance(output, tuple) and output else output


def _stream(output: Tensor, length: int, transposed: bool) -> Tensor:
    """A view of a module's output as (n, T, W). Some models pad it, and some put W first."""
    return (output.transpose(1, 2) if transposed else output)[:, :length]


@dataclass(frozen=True)
class Site:
    """Where a layer is put out. A module that serves several layers is called several times."""

    module: torch.nn.Module
    call: int
    transposed: bool


class General(Encoder):
    """Its features are the logits themselves, since heads differ too much to take apart."""

    fast = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._sites: list[Site] = []

    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        states = self.model.base_model(input_ids=ids, output_hidden_states=True).hidden_states
        return [states[layer] for layer in layers]

    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        return self.model(input_ids=ids).logits[torch.arange(len(ids)), readout]

    def resume(self, paused: Paused, patch: Patch, readout: int) -> Tensor:
        self._sites = self._sites or self._find_sites(paused.ids)
        site = self._sites[paused.layer]
        x = patch.applied_to(paused.hidden)
        calls = 0

        def replace(_module: Any, _inputs: Any, output: Any) -> Any:
            nonlocal calls
            calls += 1
            if calls != site.call:
                return None
            patched = _main(output).clone()
            _stream(patched, len(paused.ids), site.transposed).copy_(x)
            return (patched, *output[1:]) if isinstance(output, tuple) else patched

        with site.module.register_forward_hook(replace):
            return self.model(input_ids=paused.ids.expand(len(x), -1)).logits[:, readout]

    def _find_sites(self, ids: Tensor) -> list[Site]:
        """The site of each layer that has a block after it.

        Found by watching one pass, since models name and share their blocks in many ways.
        """
        calls: list[str] = []
        outputs: dict[int, Tensor] = {}

        def watch(name: str, _module: Any, _inputs: Any, output: Any) -> None:
            x = _main(output)
            if isinstance(x, Tensor) and x.ndim == 3:
                outputs[len(calls)] = x.clone()
            calls.append(name)

        modules = dict(self.model.base_model.named_modules())
        with ExitStack() as hooks:
            for name, module in modules.items():
                hooks.enter_context(module.register_forward_hook(partial(watch, name)))
            states = self.hidden_states(ids[None], range(self.model.config.num_hidden_layers))

        def site(layer: int, state: Tensor) -> Site:
            if state.shape[1] != len(ids):
                raise InputError(f"layer {layer} does not hold one vector for each piece")
            hits = {
                index: transposed
                for index, x in outputs.items()
                for transposed in (True, False)
                if torch.equal(_stream(x, len(ids), transposed), state)
            }
            if not hits:
                raise InputError(f"none of its modules puts out layer {layer} as it stands")
            # The outermost module around the first hit: a later hit may feed only one branch.
            inner = calls[min(hits)] + "."
            outer = max(index for index in hits if inner.startswith(calls[index] + "."))
            name = calls[outer]
            return Site(modules[name], calls[: outer + 1].count(name), hits[outer])

        return [site(layer, state) for layer, state in enumerate(states)]
