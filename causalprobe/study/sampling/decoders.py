"""Logistic decoders of a noun's number (A1, A4), cross-fitted by lemma."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.engine.compute import map_threads
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations
from causalprobe.engine.portions import read_portions
from causalprobe.hashing import generator
from causalprobe.progress import progress, tracked
from causalprobe.study.items import Item
from causalprobe.subspaces.subspace import Subspace

FOLDS = 5
# `random` reads a random subspace of the probe's rank; `shuffled` learned from shuffled labels.
SPACES = ("subspace", "complement", "hidden", "random", "shuffled")


def clean_nouns(model: LanguageModel, items: Sequence[Item], layer: int) -> Tensor:
    """(items, 4, W) in float64: the subject, its twin, the distractor and its twin."""
    sentences = [sentence for item in items for sentence in item.sentences]
    positions = np.array([(x.subject, x.distractor) for x in sentences])

    def reads(portion: np.ndarray) -> list[Activations]:
        passes = np.arange(len(portion))[:, None]
        return [Activations(model.engine.layer(layer), passes, positions[portion])]

    nouns = torch.empty(len(sentences), 2, model.width)
    with progress("Reading clean nouns (sentences)", len(sentences)) as advance:
        for portion, (vectors,) in read_portions(model, [x.ids for x in sentences], reads):
            nouns[portion] = vectors
            advance(len(portion))
    own, twin, subject_twin = nouns.double().unflatten(0, (-1, 3)).unbind(1)
    return torch.stack([own[:, 0], subject_twin[:, 0], own[:, 1], twin[:, 1]], dim=1)


def assign_folds(items: Sequence[Item], seed: int) -> dict[str, int]:
    lemmas = sorted({lemma for item in items for lemma in (item.subject, item.distractor)})
    order = generator(seed, "folds").permutation(len(lemmas))
    return {lemma: int(place) % FOLDS for lemma, place in zip(lemmas, order, strict=True)}


@dataclass(frozen=True)
class Decoders:
    """Log-odds of plural as affine maps of the hidden vector; NaN where nothing was left to fit.

    `weights[a, b]`, (spaces, W + 1), saw no lemma of folds a and b. Both of an item's nouns must
    be unseen, because `match-subject` puts the subject's vector in the distractor's place.
    """

    weights: np.ndarray
    folds: dict[str, int]

    def __call__(self, items: Sequence[Item], x: Tensor) -> Tensor:
        """x (items, n, W) -> the probability (items, spaces, n) of the distractor's number."""
        own = [self.weights[self.folds[i.subject], self.folds[i.distractor]] for i in items]
        signs = np.array([-1 if item.plural else 1 for item in items])[:, None, None]
        w = sent(signs * np.array(own), x)
        return torch.sigmoid(w[..., :-1] @ x.mT + w[..., -1:])


def _logistic(features: np.ndarray, view: np.ndarray | None, plural: np.ndarray) -> np.ndarray:
    """Fit on the features x·viewᵀ, standardised, and return the weights and intercept for x itself."""
    scaler = StandardScaler().fit(features)
    fitted = LogisticRegression(max_iter=5000).fit(scaler.transform(features), plural)
    w = fitted.coef_[0] / scaler.scale_
    return np.append(w if view is None else w @ view, fitted.intercept_[0] - w @ scaler.mean_)


def _complement(space: Subspace) -> np.ndarray:
    """The view that leaves the subspace out."""
    outside = space.complement(torch.eye(space.read.shape[1], dtype=torch.float64)).numpy().T
    # A standardised decoder would blow rounding noise up where the subspace holds a whole axis.
    outside[np.linalg.norm(outside, axis=1) < 1e-6] = 0
    return outside


def fit_decoders(
    items: Sequence[Item],
    nouns: Tensor,
    folds: dict[str, int],
    spaces: Sequence[Subspace],
    seed: int,
) -> np.ndarray:
    """The weights of `Decoders` for each of `spaces`. `nouns` are as `clean_nouns` gives them."""
    x = nouns.flatten(0, 1).numpy()
    plural = np.array([[i.plural, not i.plural, not i.plural, i.plural] for i in items]).ravel()
    fold = np.repeat([[folds[i.subject], folds[i.distractor]] for i in items], 2)
    pairs, width = list(combinations_with_replacement(range(FOLDS), 2)), x.shape[1]

    def fit(view: np.ndarray | None = None, *, shuffle: bool = False) -> np.ndarray:
        features = x if view is None else x @ view.T
        weights = np.full((FOLDS, FOLDS, width + 1), np.nan)

        def leave_out(pair: tuple[int, int]) -> None:
            if (known := ~np.isin(fold, pair)).any():
                rng = generator(seed, "shuffle", *pair)
                labels = rng.permutation(plural[known]) if shuffle else plural[known]
                weights[pair] = weights[pair[::-1]] = _logistic(features[known], view, labels)

        list(map_threads(leave_out, pairs, torch.get_num_threads()))
        return weights

    @cache
    def random(rank: int) -> np.ndarray:
        return fit(generator(seed, "decoder subspace").standard_normal((rank, width)))

    hidden, shuffled, by_space = fit(), fit(shuffle=True), []
    for space in tracked("Fitting number decoders (probes)", spaces):
        own = fit(space.read.numpy()), fit(_complement(space))
        by_space.append(np.stack([*own, hidden, random(space.rank), shuffled], axis=2))
    return np.array(by_space)


def held_out_accuracy(
    decoders: Mapping[str, Decoders], items: Sequence[Item], nouns: Tensor
) -> dict[str, float]:
    """The share of clean nouns that each decoder gets right, for spaces that have one.

    `decoders` are by probe, and an item is read by those of its own.
    """
    decoded = [decoders[item.probe]([item], x[None]) for item, x in zip(items, nouns, strict=True)]
    errors = (torch.cat(decoded) - torch.tensor([0.0, 1.0, 1.0, 0.0])).abs()
    errors = errors[errors.isfinite().all(2).all(1)]
    shares = (errors < 0.5).double().mean((0, 2)).tolist()
    return dict(zip(SPACES, shares, strict=True)) if len(errors) else {}
