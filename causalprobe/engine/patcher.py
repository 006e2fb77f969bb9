"""Clean and edited passes for one component, by the fastest path that the model has.

An edit inside a block changes that block's output at the edited positions alone. So a hook runs
the one block, and the rest is an edit of the residual stream.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor

from causalprobe.engine.edits import Edit, Prompt, Trace
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.patch import Patch, Paused
from causalprobe.engine.stairs import Stairs, stairs
from causalprobe.engine.taps import Taps

T = TypeVar("T", Prompt, Edit)
R = TypeVar("R")


def layers_of(model: LanguageModel, component: str) -> range:
    """The general path needs a block after a patch of the residual stream."""
    if component == "residual":
        return range(model.layers + model.encoder.fast)
    return range(1, model.layers + 1)


def _length(case: Prompt | Edit) -> int:
    return len((case.trace.prompt if isinstance(case, Edit) else case).ids)


def _is_idle(edit: Edit) -> bool:
    clean = edit.trace.activations[edit.layer][list(edit.positions), edit.units]
    return torch.equal(clean, edit.vectors)


class Patcher:
    def __init__(self, model: LanguageModel, component: str, layers: Sequence[int]) -> None:
        self.model, self.component, self.layers = model, component, layers
        self._stairs = stairs(model.encoder)
        self._of_thread = threading.local()

    @property
    def taps(self) -> Taps:
        if not hasattr(self._of_thread, "taps"):
            self._of_thread.taps = Taps(self.model, self.component)
        return self._of_thread.taps

    def batched(
        self,
        work: Callable[[list[T]], Iterable[R]],
        cases: Sequence[T],
        key: Callable[[T], Hashable] = lambda _: None,
    ) -> list[R]:
        """`work`'s result for each case, from batches that fit in memory and share a `key`."""

        def of_rows(own: list[T], rows: slice) -> list[R]:
            return list(work(own[rows]))

        groups = defaultdict(list)
        for index, case in enumerate(cases):
            groups[key(case)].append(index)
        results: dict[int, R] = {}
        for indices in groups.values():
            own = [cases[index] for index in indices]
            parts = self.model.within_memory(
                partial(of_rows, own), len(own), max(map(_length, own))
            )
            results |= zip(indices, chain.from_iterable(parts), strict=True)
        return [results[index] for index in range(len(cases))]

    def _shape(self, case: Prompt | Edit) -> int | None:
        return None if self._stairs and self._stairs.mixes_lengths else _length(case)

    def _read(self, features: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        answers = torch.tensor([prompt.answers for prompt in prompts], device=features.device)
        tokens, columns = answers.unique(return_inverse=True)
        first, second = self.model.reader(tokens.tolist())(features).gather(1, columns).T
        return (second - first).tolist()

    def _clean(self, prompts: Sequence[Prompt]) -> Iterable[tuple[Sequence[Tensor], float]]:
        if self._stairs is not None:
            states = self._stairs.states(prompts)
            last = torch.stack([x[-1][p.readout] for x, p in zip(states, prompts, strict=True)])
            return zip(states, self._read(self._stairs.features(last), prompts), strict=True)
        encoder, device = self.model.encoder, self.model.device
        ids = torch.tensor([prompt.ids for prompt in prompts], device=device)
        features = encoder.features(ids, torch.tensor([p.readout for p in prompts], device=device))
        layers = (x.float() for x in encoder.hidden_states(ids, range(self.model.layers)))
        return zip(zip(*layers, strict=True), self._read(features, prompts), strict=True)

    def trace(self, prompts: Sequence[Prompt]) -> list[Trace]:
        # A sentence that comes twice is run once, so that its two passes agree to the last bit.
        distinct = {(p.ids, p.readout, p.answers): p for p in prompts}
        clean = self.batched(self._clean, list(distinct.values()), self._shape)
        if self.component == "residual":
            inside = [{layer: states[layer] for layer in self.layers} for states, _ in clean]
        else:
            inside = self.batched(
                lambda batch: self.taps.activations(batch, self.layers), list(distinct.values())
            )
        passes = {
            key: (log_odds, dict(enumerate(states)), activations)
            for key, (states, log_odds), activations in zip(distinct, clean, inside, strict=True)
        }
        return [Trace(p, *passes[p.ids, p.readout, p.answers]) for p in prompts]

    def _in_stream(self, edits: list[Edit], stairs: Stairs) -> Iterable[Edit]:
        layer, outputs = edits[0].layer, self.taps.block_outputs(edits)
        if layer == self.model.layers:
            outputs = stairs.last_layer(outputs)
        for edit, x in zip(edits, outputs, strict=True):
            yield Edit(edit.trace, layer, edit.positions, x[list(edit.positions)])

    def _climb(self, edits: list[Edit], stairs: Stairs) -> list[float]:
        below = [edit for edit in edits if edit.layer < self.model.layers]
        last = [stairs.climb(below)] if below else []
        last += [edit.stream[None, edit.trace.prompt.readout] for edit in edits[len(below) :]]
        return self._read(stairs.features(torch.cat(last)), [edit.trace.prompt for edit in edits])

    def _resume(self, edits: list[Edit]) -> list[float]:
        trace, layer, prompt = edits[0].trace, edits[0].layer, edits[0].trace.prompt
        ids = torch.tensor(prompt.ids, device=self.model.device)
        paused = Paused(ids, trace.hidden[layer], layer, prompt.readout + self.model.causal)
        streams = torch.stack([edit.stream for edit in edits]).to(self.model.encoder.model.dtype)
        features = self.model.encoder.resume(
            paused, Patch(tuple(range(len(ids))), streams), prompt.readout
        )
        return self._read(features, [prompt] * len(edits))

    def _run(self, edits: list[Edit]) -> list[float]:
        """The edits come lowest first."""
        stairs, inside = self._stairs, self.component != "residual"
        if stairs is None and inside:
            return self.batched(lambda b: self.taps.log_odds(b).tolist(), edits, lambda e: e.layer)
        if stairs is None:
            return self.batched(self._resume, edits, lambda edit: (edit.trace, edit.layer))
        if inside:
            edits = self.batched(lambda b: self._in_stream(b, stairs), edits, lambda e: e.layer)
        return self.batched(lambda batch: self._climb(batch, stairs), edits, self._shape)

    def _cannot_reach(self, edit: Edit) -> bool:
        """After the last block's attention, no position hears from another."""
        last = self._stairs is not None and edit.layer == self.model.layers
        return last and edit.trace.prompt.readout not in edit.positions

    def log_odds(self, edits: Sequence[Edit]) -> list[float]:
        """After each edit. One that changes nothing is not run, so its effect is exactly 0."""
        live = [edit for edit in edits if not (self._cannot_reach(edit) or _is_idle(edit))]
        live.sort(key=lambda edit: edit.layer)
        patched = dict(zip(live, self._run(live), strict=True))
        return [patched.get(edit, edit.trace.log_odds) for edit in edits]
