"""The slow path for any other masked language model: whole passes with a forward hook."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from causalprobe.errors import InputError
from causalprobe.models.encoder import Encoder, Paused, patched


def _main(output: Any) -> Any:
    return output[0] if isinstance(output, tuple) and output else output


class General(Encoder):
    """Its features are the logits themselves, since heads differ too much to take apart."""

    fast = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._sites: dict[int, tuple[torch.nn.Module, int]] = {}

    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        states = self.model.base_model(input_ids=ids, output_hidden_states=True).hidden_states
        return [states[layer] for layer in layers]

    def features(self, ids: Tensor, verb: Tensor) -> Tensor:
        return self.model(input_ids=ids).logits[torch.arange(len(ids)), verb]

    def resume(self, paused: Paused, position: int, vectors: Tensor) -> Tensor:
        if paused.layer not in self._sites:
            self._sites[paused.layer] = self._find_site(paused)
        module, wanted = self._sites[paused.layer]
        x = patched(paused, position, vectors)
        calls = 0

        def replace(_module: Any, _inputs: Any, output: Any) -> Any:
            nonlocal calls
            calls += 1
            if calls != wanted:
                return None
            return (x, *output[1:]) if isinstance(output, tuple) else x

        with module.register_forward_hook(replace):
            return self.model(input_ids=paused.ids.expand(len(x), -1)).logits[:, paused.verb]

    def _find_site(self, paused: Paused) -> tuple[torch.nn.Module, int]:
        """The module, and which of its calls, that puts out `hidden_states[layer]`.

        Found by watching one pass, since models name and share their blocks in many ways.
        """
        seen: list[tuple[str, Any]] = []

        def watch(name: str, _module: Any, _inputs: Any, output: Any) -> None:
            x = _main(output)
            seen.append((name, x.clone() if isinstance(x, Tensor) else None))

        modules = dict(self.model.base_model.named_modules())
        with ExitStack() as hooks:
            for name, module in modules.items():
                hooks.enter_context(module.register_forward_hook(partial(watch, name)))
            (target,) = self.hidden_states(paused.ids[None], [paused.layer])
        hits = [i for i, (_, x) in enumerate(seen) if x is not None and torch.equal(x, target)]
        if not hits:
            raise InputError(
                f"No module of this {self.model.config.model_type} model puts out layer "
                f"{paused.layer} as it stands, so it cannot be intervened on."
            )
        # The outermost module around the first hit: a later hit may feed only one branch.
        inner = seen[hits[0]][0] + "."
        last = max(i for i in hits if inner.startswith(seen[i][0] + "."))
        name = seen[last][0]
        return modules[name], sum(other == name for other, _ in seen[: last + 1])
