"""The logit difference of a prompt's answers, under any edits.

Answers that go on differently need passes of their own, so each pass is run in copies.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from causalprobe.engine.batch import Entries, sent
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Edit, Gradients, Logits, LogProbs, Passes, Read
from causalprobe.prompts.donors import Answers, Prompt


@lru_cache(maxsize=4096)
def _endings(answers: tuple[Answers, Answers]) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """What follows the prompt in each copy; and each token's side, answer, place, copy and id."""
    endings: list[tuple[int, ...]] = []
    tokens = []
    every = [(side, n, x) for side, own in enumerate(answers) for n, x in enumerate(own)]
    for side, number, answer in sorted(every, key=lambda x: -len(x[2])):
        copy = next((i for i, x in enumerate(endings) if x[: len(answer) - 1] == answer[:-1]), None)
        if copy is None:
            copy = len(endings)
            endings.append(answer[:-1])
        tokens += [(side, number, place, copy, token) for place, token in enumerate(answer)]
    return endings, np.array(tokens)


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count says, and 0, 1, … within each."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (counts.cumsum() - counts)[index]


class Scoring:
    """`prompt` is as in `Passes`. No position in an edit or a read may count from the end."""

    def __init__(
        self, model: LanguageModel, prompts: Sequence[Prompt], prompt: ArrayLike | None = None
    ) -> None:
        prompt = np.arange(len(prompts)) if prompt is None else np.asarray(prompt, dtype=int)
        endings, tokens = zip(*(_endings(x.answers) for x in prompts), strict=True)
        self.engine = model.engine
        self.ids = [
            x.ids + ending for x, own in zip(prompts, endings, strict=True) for ending in own
        ]
        copies, sizes = (np.array([len(x) for x in own]) for own in (endings, tokens))
        self.copies = copies[prompt]
        self.first = self.copies.cumsum() - self.copies  # each pass's first copy
        of_copy, number = _runs(self.copies)
        self.prompt = (copies.cumsum() - copies)[prompt][of_copy] + number

        passes, number = _runs(sizes[prompt])
        rows = (sizes.cumsum() - sizes)[prompt][passes] + number
        side, answer, place, copy, token = np.concatenate(tokens)[rows].T
        self.slots = np.stack([passes, side, answer, place])
        # Between single tokens, the sum over the vocabulary cancels.
        cancels = not place.any() and all(all(x.answers) for x in prompts)
        positions = np.array([x.readout for x in prompts])[prompt][passes] + place
        self.read = (Logits if cancels else LogProbs)(
            self.first[passes] + copy, positions, token[:, None]
        )

    def _difference(self, log_p: Tensor) -> Tensor:
        shape = len(self.copies), 2, *(self.slots[2:].max(1) + 1)
        is_absent = np.ones(shape[:3], bool)
        is_absent[tuple(self.slots[:3])] = False
        is_absent[..., 0] = False  # so that a side with no answer scores 0
        table = log_p.new_zeros(shape).index_put(tuple(sent(self.slots, log_p)), log_p[:, 0])
        sides = table.sum(3).masked_fill(sent(is_absent, log_p), -torch.inf).logsumexp(2)
        return sides[:, 0] - sides[:, 1]

    def _in_every_copy(self, edit: Edit) -> Edit:
        if len(self.prompt) == len(self.copies):
            return edit
        entries = Entries.flat(edit, edit.site)
        entry, copy = _runs(self.copies[entries.passes])
        x = entries[entry]
        passes = self.first[x.passes] + copy
        return replace(
            edit, passes=passes, positions=x.positions, units=x.units, values=x.table, rows=x.rows
        )

    def run(self, edits: Sequence[Edit] = (), reads: Sequence[Read] = ()) -> list[Tensor]:
        """Each pass's log p(answer) − log p(wrong), and then the `reads`, which are of the prompt."""
        reads = [self.read, *(replace(x, passes=self.first[np.asarray(x.passes)]) for x in reads)]
        edits = [self._in_every_copy(edit) for edit in edits]
        log_p, *others = self.engine.run(
            Passes(self.ids, prompt=self.prompt, edits=edits, reads=reads)
        )
        return [self._difference(log_p), *others]

    def slopes(self, reads: Sequence[Gradients]) -> list[Tensor]:
        """Of the logit difference. The reads share their passes and positions, which are flat."""
        (log_p,) = self.engine.run(Passes(self.ids, prompt=self.prompt, reads=[self.read]))
        with torch.enable_grad():
            (weights,) = torch.autograd.grad(self._difference(log_p.requires_grad_()).sum(), log_p)
        weighted = replace(self.read, reduce=lambda x, rows: x * weights[sent(rows, weights)].to(x))
        passes, positions = np.asarray(reads[0].passes), np.asarray(reads[0].positions)
        entry, copy = _runs(self.copies[passes])
        copied = [
            Gradients(x.site, self.first[passes[entry]] + copy, positions[entry]) for x in reads
        ]
        _, *slopes = self.engine.run(
            Passes(self.ids, prompt=self.prompt, reads=[weighted, *copied])
        )
        return [
            x.new_zeros(len(passes), x.shape[1]).index_add(0, sent(entry, x), x) for x in slopes
        ]
