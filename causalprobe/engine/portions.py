"""Reading any number of prompts with no edits, a few batches at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Logits, Passes, Read
from causalprobe.errors import InputError

Prompts = Sequence[Sequence[int]]


def _portions(model: LanguageModel, prompts: Prompts, tokens: int) -> Iterator[np.ndarray]:
    """Prompts that are alike stay together, since the engine runs what they share once."""
    shares_beginnings = model.causal and model.engine.rung(max(map(len, prompts))) == "branches"
    keys = [(0 if shares_beginnings else len(ids), tuple(ids)) for ids in prompts]
    portion: list[int] = []
    size = 0
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        is_repeat = portion and keys[index] == keys[portion[-1]]
        size += 1 if is_repeat else len(prompts[index])
        portion.append(index)
        if size >= tokens:
            yield np.array(portion)
            portion, size = [], 0
    if portion:
        yield np.array(portion)


def read_portions(
    model: LanguageModel,
    prompts: Prompts,
    reads: Callable[[np.ndarray], Sequence[Read]],
    batches: int = 4,
) -> Iterator[tuple[np.ndarray, list[Tensor]]]:
    """Each portion's indices in `prompts`, and its results on the host.

    `reads` is given those indices, and its pass i is of the i-th of them.
    """

    def run(portion: np.ndarray) -> tuple[np.ndarray, list[Tensor]]:
        passes = Passes([prompts[index] for index in portion], reads=reads(portion))
        results = [x.cpu() for x in model.engine.run(passes)]
        if any(x.isnan().any() for x in results):  # which every comparison would pass over
            raise InputError(
                f"In {model.precision}, the output of {model.name} is not finite for some sentences."
            )
        return portion, results

    if len(prompts):
        portions = _portions(model, prompts, batches * model.engine.batch_tokens)
        with closing(map_threads(run, portions, model.threads)) as results:
            yield from results


def read_words(
    model: LanguageModel,
    prompts: Prompts,
    words: Sequence[int],
    tokens: ArrayLike,
    kind: type[Logits] = Logits,
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Indices of prompts, with what the model gives `tokens` at each one's word, (m, K).

    `tokens` is (K,), or (prompts, K).
    """
    positions, asked = np.array([model.reads_at(word) for word in words]), np.asarray(tokens)

    def reads(portion: np.ndarray) -> list[Read]:
        own = asked if asked.ndim == 1 else asked[portion]
        return [kind(np.arange(len(portion)), positions[portion], own)]

    return ((portion, x) for portion, (x,) in read_portions(model, prompts, reads))
