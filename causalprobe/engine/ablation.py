"""Ablating many heads, neurons or sublayers at once, to the mean of other prompts' activations."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, Edit, Passes
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError

Prompts = tuple[tuple[int, ...], ...]
Marks = Mapping[Site, np.ndarray]  # for whole sites, (passes, T, units): what each pass ablates


class _ReplaceGiven(Edit):
    """Where a value is NaN, the activation stays. An entry for each neuron would be far slower."""

    def change(self, x: Tensor, values: Tensor) -> Tensor:
        return (values - x).where(~values.isnan(), 0)


def mean_activations(model: LanguageModel, sites: Sequence[Site], prompts: Prompts) -> list[Tensor]:
    """Each site's (T, d), over prompts of one length."""
    length, sums = len(prompts[0]), [torch.zeros(())] * len(sites)
    size = model.engine.batch_tokens // length + 1
    for own in (prompts[start : start + size] for start in range(0, len(prompts), size)):
        reads = [Activations(x, np.arange(len(own))[:, None], np.arange(length)) for x in sites]
        read = model.engine.run(Passes(own, reads=reads))
        sums = [total + x.sum(0) for total, x in zip(sums, read, strict=True)]
    if not torch.stack([x.sum() for x in sums]).isfinite().all():
        raise InputError(f"In {model.precision}, the activations of {model.name} are not finite.")
    return [total / len(prompts) for total in sums]


def distinct(marks: Marks) -> tuple[Marks, np.ndarray]:
    """Without repeated passes, which rounding could part; and each pass's index among the rest."""
    keys = [b"".join(map(np.ndarray.tobytes, own)) for own in zip(*marks.values(), strict=True)]
    first, index = np.unique([keys.index(key) for key in keys], return_inverse=True)
    return {site: own[first] for site, own in marks.items()}, index


def ablations(marks: Marks, sources: Sequence[Sequence[Tensor]]) -> Iterator[Edit]:
    """All the passes for each of `sources` in turn. A source is as `mean_activations` gives it."""
    for (site, own), source in zip(marks.items(), zip(*sources, strict=True), strict=True):
        passes, positions = np.nonzero(own.any(2))
        values = torch.stack(source)[:, positions].unflatten(2, (own.shape[2], -1))
        values = values.where(sent(own[passes, positions, :, None], values), torch.nan)
        passes = passes + len(own) * np.arange(len(sources))[:, None]
        yield _ReplaceGiven(site, passes, positions, values.flatten(2))
