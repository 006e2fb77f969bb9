"""What the rivals take from a run's other items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations
from causalprobe.engine.portions import read_portions
from causalprobe.hashing import generator
from causalprobe.study.items import Item
from causalprobe.subspaces.probes.training import principal_components

MOST_LENDERS = 1200  # more would not sharpen a mean, and each worker is sent their vectors


class Taken(NamedTuple):
    """Stored with a run, so that it makes the same moves when resumed, and on every worker."""

    nouns: np.ndarray  # (lenders, 2, W): each one's subject and distractor
    components: np.ndarray  # (rank, W): the top principal components of their tokens


class Lenders:
    """The items that lend: all of a run's, or a random part of a large one."""

    def __init__(self, items: Sequence[Item], seed: int) -> None:
        chosen = generator(seed, "lenders").permutation(len(items))[:MOST_LENDERS]
        own = [items[index] for index in sorted(chosen)]
        self.seed, self.sentences = seed, [item.sentence for item in own]
        self.plural = np.array([item.plural for item in own])
        self.lemmas = np.array([(item.subject, item.distractor) for item in own]).T
        self.templates = np.array([item.template for item in own])
        self.templates_vary = len({item.template for item in items}) > 1

    def others(self, item: Item) -> tuple[np.ndarray, np.ndarray]:
        """Those that share no lemma and no template with it: of its number, and of the other."""
        apart = ((self.lemmas != item.subject) & (self.lemmas != item.distractor)).all(0)
        if self.templates_vary:
            apart &= self.templates != item.template
        same = self.plural == item.plural
        return np.flatnonzero(apart & same), np.flatnonzero(apart & ~same)

    def can_lend(self, item: Item) -> bool:
        return all(map(len, self.others(item)))

    def lend(self, items: Sequence[Item], nouns: np.ndarray) -> np.ndarray:
        """(I, 2, W): a distractor that has the item's subject's number, and the mean of s − d."""
        weights, distractors = np.zeros((len(items), len(nouns))), []
        for row, item in zip(weights, items, strict=True):
            same, opposite = self.others(item)
            row[same], row[opposite] = 0.5 / len(same), 0.5 / len(opposite)
            rng = generator(self.seed, item.dataset, item.name, "other item")
            distractors.append(nouns[rng.choice(opposite), 1])
        return np.stack([distractors, weights @ (nouns[:, 0] - nouns[:, 1])], axis=1)

    def take(self, model: LanguageModel, layer: int, rank: int) -> Taken:
        """Special tokens, and a causal model's first, are no words and would lead the components."""
        prompts = [sentence.ids for sentence in self.sentences]

        def reads(portion: np.ndarray) -> list[Activations]:
            passes, positions = np.array(
                [(i, at) for i, own in enumerate(portion) for at in range(len(prompts[own]))]
            ).T
            return [Activations(model.engine.layer(layer), passes, positions)]

        tokens: dict[int, torch.Tensor] = {}
        for portion, (x,) in read_portions(model, prompts, reads):
            tokens.update(zip(portion, x.split([len(prompts[i]) for i in portion]), strict=True))
        nouns, words, special = [], [], model.tokenizer.all_special_ids
        for index, sentence in enumerate(self.sentences):
            nouns.append(tokens[index][[sentence.subject, sentence.distractor]].numpy())
            words.append(tokens[index][1:][[token not in special for token in sentence.ids[1:]]])
        components = principal_components(words, rank) if rank else np.empty((0, model.width))
        return Taken(np.stack(nouns), components.astype(np.float32))
