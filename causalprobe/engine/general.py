"""The slow path for any other language model: whole passes with a forward hook."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from causalprobe.engine.devices import input_device
from causalprobe.engine.encoder import Encoder, Ids
from causalprobe.engine.patch import Patch, Paused
from causalprobe.errors import InputError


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
    as_input: bool = False  # no module puts the layer out, and this one is the first to take it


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

        if site.as_input:
            hook = site.module.register_forward_pre_hook(lambda m, inputs: replace(m, (), inputs))
        else:
            hook = site.module.register_forward_hook(replace)
        with hook:
            ids = paused.ids.expand(len(x), -1)
            return self.features(ids, ids.new_full((len(x),), readout))

    def _find_sites(self, ids: Tensor) -> list[Site]:
        """The site of each layer that has a block after it.

        Found by watching one pass, since models name and share their blocks in many ways.
        """
        calls: list[str] = []
        outputs: dict[int, Tensor] = {}
        inputs: dict[str, Tensor] = {}

        def watch(name: str, _module: Any, _inputs: Any, output: Any) -> None:
            x = _main(output)
            if isinstance(x, Tensor) and x.ndim == 3:
                outputs[len(calls)] = x.clone()
            calls.append(name)

        def watch_input(name: str, _module: Any, given: Any) -> None:
            if isinstance(x := _main(given), Tensor) and x.ndim == 3:
                inputs.setdefault(name, x.clone())

        modules = dict(self.model.base_model.named_modules())
        with ExitStack() as hooks:
            for name, module in modules.items():
                hooks.enter_context(module.register_forward_hook(partial(watch, name)))
                hooks.enter_context(module.register_forward_pre_hook(partial(watch_input, name)))
            layers = self.model.config.get_text_config().num_hidden_layers
            states = self.hidden_states(ids[None], range(layers))

        def site(layer: int, state: Tensor) -> Site:
            if state.shape[1] != len(ids):
                raise InputError(f"layer {layer} does not hold one vector for each token")
            hits = {
                index: transposed
                for index, x in outputs.items()
                for transposed in (True, False)
                if torch.equal(_stream(x, len(ids), transposed), state)
            }
            takers = [name for name, x in inputs.items() if torch.equal(x, state)]
            if not hits and layer == 0 and takers:  # embeddings that are summed in no module
                return Site(modules[takers[0]], 1, transposed=False, as_input=True)
            if not hits:
                raise InputError(f"none of its modules puts out layer {layer} as it stands")
            # The outermost module around the first hit: a later hit may feed only one branch.
            inner = calls[min(hits)] + "."
            outer = max(index for index in hits if inner.startswith(calls[index] + "."))
            name = calls[outer]
            return Site(modules[name], calls[: outer + 1].count(name), hits[outer])

        return [site(layer, state) for layer, state in enumerate(states)]


class GeneralDecoder(General):
    """The same for a causal model, which is asked for no cache and few logits."""

    causal = True

    def _logits(self, ids: Tensor, last: int) -> Tensor:
        """At the `last` positions, (n, last, vocabulary)."""
        accepted = inspect.signature(self.model.forward).parameters
        wanted = {"use_cache": False, "logits_to_keep": last}
        options = {name: value for name, value in wanted.items() if name in accepted}
        return self.model(input_ids=ids, **options).logits[:, -last:]

    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        first = int(readout.min())
        return self._logits(ids, ids.shape[1] - first)[torch.arange(len(ids)), readout - first]

    def log_probs(self, sentences: Sequence[Ids]) -> list[Tensor]:
        """The sentences must be of one length."""
        ids = torch.tensor(sentences, device=input_device(self.model))
        logits = self._logits(ids, ids.shape[1])
        return [
            of_sentence[:-1].float().log_softmax(1).gather(1, following[:, None])[:, 0]
            for of_sentence, following in zip(logits, ids[:, 1:], strict=True)
        ]


def general(model: Any, causal: bool) -> General:
    return GeneralDecoder(model) if causal else General(model)
