"""Adding each direction at each site and dose, and measuring the effect and the damage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Add, Logits
from causalprobe.engine.sites import Site
from causalprobe.prompts.donors import PatchItem, Prompt
from causalprobe.prompts.scoring import Scoring

TAKEN_OUT = -1e9  # a logit with no probability; −∞ would give NaN in a product


def steered_positions(item: PatchItem, regions: Sequence[str]) -> list[int]:
    return sorted({at for name in regions for at in item.base.regions.get(name, ())})


def _damage(prompts: Sequence[Prompt], clean: Tensor, prompt: np.ndarray) -> Callable[..., Tensor]:
    """From some passes' logits to KL(clean ‖ steered), without the answers' first tokens."""
    firsts = [[answer[0] for side in own.answers for answer in side] for own in prompts]
    answers = sent(np.array([np.resize(own, max(map(len, firsts))) for own in firsts]), clean)
    p = clean.scatter(1, answers, TAKEN_OUT).softmax(1)
    p /= p.sum(1, keepdim=True)  # `softmax` adds up more coarsely
    entropy = torch.special.entr(p).sum(1)

    def divergence(logits: Tensor, passes: np.ndarray) -> Tensor:
        rows = sent(prompt[passes], logits)
        logits.scatter_(1, answers[rows], TAKEN_OUT)  # in place, since copies are slow
        expected = p[rows].mul_(logits.sub_(logits.amax(1, keepdim=True))).sum(1)
        return (logits.exp_().sum(1).log() - expected - entropy[rows]).clamp(min=0)

    return divergence


@dataclass(frozen=True, eq=False)
class SteerJob:
    arms: dict[Site, np.ndarray]  # (directions, width)
    doses: np.ndarray
    regions: Sequence[str]

    def sampler(self, model: LanguageModel) -> Callable[[Sequence[PatchItem]], pa.Table]:
        return partial(self._sample, model)

    def _sample(self, model: LanguageModel, items: Sequence[PatchItem]) -> pa.Table:
        prompts = [item.base for item in items]
        readouts = np.array([prompt.readout for prompt in prompts])
        clean, logits = Scoring(model, prompts).run(reads=[Logits(range(len(items)), readouts)])

        dosed = np.flatnonzero(self.doses)  # a dose of 0 is the clean pass itself
        directions = len(next(iter(self.arms.values())))
        passes = np.arange(len(items) * len(dosed) * directions).reshape(len(items), -1)
        prompt, row = np.divmod(passes.ravel(), passes.shape[1])
        positions = [steered_positions(item, self.regions) for item in items]
        edited = passes.repeat([*map(len, positions)], axis=0)
        scoring = Scoring(model, prompts, prompt)
        read = Logits(passes.ravel(), readouts[prompt], reduce=_damage(prompts, logits, prompt))

        measured = np.zeros((len(items), len(self.arms), len(self.doses), directions, 2), "f4")
        for number, (site, vectors) in enumerate(self.arms.items()):
            added = sent(np.kron(self.doses[dosed, None], vectors).astype("f4"), clean)
            edit = Add(site, edited, np.concatenate(positions)[:, None], added, rows=row[edited])
            steered, damage = scoring.run([edit], [read])
            both = torch.stack([steered - clean[sent(prompt, clean)], damage], 1).cpu().numpy()
            measured[:, number, dosed] = both.reshape(len(items), len(dosed), directions, 2)
        labels = [x.pair.text for x in items], [*map(str, self.arms)], self.doses, range(directions)
        index = pd.MultiIndex.from_product(labels, names=["item", "site", "dose", "direction"])
        samples = pd.DataFrame(measured.reshape(-1, 2), index, ["effect", "damage"])
        return pa.Table.from_pandas(samples.reset_index())
