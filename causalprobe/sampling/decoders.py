"""Logistic decoders of a noun's number (A1, A4), cross-fitted by lemma."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from causalprobe.interventions.draws import generator
from causalprobe.models.compute import map_threads
from causalprobe.stimuli.items import Item
from causalprobe.subspaces.subspace import Subspace

FOLDS = 5
# `random` reads a random subspace of the probe's rank; `shuffled` learned from shuffled labels.
SPACES = ("subspace", "complement", "hidden", "random", "shuffled")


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

    def __call__(self, item: Item, x: Tensor) -> dict[str, Tensor]:
        """x (n, W) -> for each space, the probability (n,) of the distractor's number."""
        w = torch.from_numpy(self.weights[self.folds[item.subject], self.folds[item.distractor]])
        w = w.to(x)
        log_odds = x @ w[:, :-1].T + w[:, -1]
        return dict(
            zip(SPACES, torch.sigmoid(-log_odds if item.plural else log_odds).T, strict=True)
        )


def _logistic(x: np.ndarray, plural: np.ndarray, view: np.ndarray | None) -> np.ndarray:
    """Fit on x·viewᵀ, standardised, and return the weights and intercept for x itself."""
    features = x if view is None else x @ view.T
    scaler = StandardScaler().fit(features)
    fitted = LogisticRegression(max_iter=5000).fit(scaler.transform(features), plural)
    w = fitted.coef_[0] / scaler.scale_
    return np.append(w if view is None else w @ view, fitted.intercept_[0] - w @ scaler.mean_)


def fit_decoders(
    items: Sequence[Item], nouns: Tensor, folds: dict[str, int], space: Subspace, seed: int
) -> Decoders:
    """`nouns` (items, 4, W) are each item's subject, its twin, the distractor and its twin."""
    x = nouns.flatten(0, 1).numpy()
    plural = np.array([[i.plural, not i.plural, not i.plural, i.plural] for i in items]).ravel()
    fold = np.repeat([[folds[i.subject], folds[i.distractor]] for i in items], 2)
    width = x.shape[1]
    outside = space.complement(torch.eye(width, dtype=torch.float64)).numpy()
    random = generator(seed, "decoder subspace").standard_normal((space.rank, width))
    # A standardised decoder would blow rounding noise up where the subspace holds a whole axis.
    outside[np.linalg.norm(outside, axis=1) < 1e-6] = 0

    def fit(pair: tuple[int, ...]) -> np.ndarray:
        seen = ~np.isin(fold, pair)
        if not seen.any():
            return np.full((len(SPACES), width + 1), np.nan)
        labels = plural[seen]
        views = (space.B.numpy(), outside, None, random)
        shuffled = _logistic(x[seen], generator(seed, "shuffle", *pair).permutation(labels), None)
        return np.stack([*(_logistic(x[seen], labels, view) for view in views), shuffled])

    weights = np.empty((FOLDS, FOLDS, len(SPACES), width + 1))
    pairs = list(combinations_with_replacement(range(FOLDS), 2))
    for (a, b), fitted in zip(pairs, map_threads(fit, pairs, torch.get_num_threads()), strict=True):
        weights[a, b] = weights[b, a] = fitted
    return Decoders(weights, folds)


def held_out_accuracy(decoders: Decoders, items: Sequence[Item], nouns: Tensor) -> dict[str, float]:
    """The share of clean nouns that each decoder gets right, for spaces that have one."""
    truth = torch.tensor([0.0, 1.0, 1.0, 0.0])
    errors = torch.stack(
        [
            (torch.stack(list(decoders(item, x).values())) - truth).abs()
            for item, x in zip(items, nouns, strict=True)
        ]
    )
    errors = errors[errors.isfinite().all(2).all(1)]
    shares = (errors < 0.5).double().mean((0, 2)).tolist()
    return dict(zip(SPACES, shares, strict=True)) if len(errors) else {}
