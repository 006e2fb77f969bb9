"""Logistic decoders of a noun's number (A1, A4), cross-fitted by lemma."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from causalprobe.progress import progress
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

    def __call__(self, items: Sequence[Item], x: Tensor) -> dict[str, Tensor]:
        """x (items, n, W) -> for each space, the probability (items, n) of the distractor's number."""
        own = [self.weights[self.folds[i.subject], self.folds[i.distractor]] for i in items]
        signs = np.array([-1 if item.plural else 1 for item in items])[:, None, None]
        w = sent(signs * np.array(own), x)
        log_odds = w[..., :-1] @ x.mT + w[..., -1:]
        return dict(zip(SPACES, torch.sigmoid(log_odds).unbind(1), strict=True))


class _Seen:
    """The nouns x as a decoder sees them, x·viewᵀ. Every fold takes its rows from here."""

    def __init__(self, x: np.ndarray, view: np.ndarray | None = None) -> None:
        self.view, self.features = view, x if view is None else x @ view.T


def _logistic(seen: _Seen, rows: np.ndarray, plural: np.ndarray) -> np.ndarray:
    """Fit on those rows, standardised, and return the weights and intercept for x itself."""
    view, features = seen.view, seen.features[rows]
    scaler = StandardScaler().fit(features)
    fitted = LogisticRegression(max_iter=5000).fit(scaler.transform(features), plural)
    w = fitted.coef_[0] / scaler.scale_
    return np.append(w if view is None else w @ view, fitted.intercept_[0] - w @ scaler.mean_)


def _views(space: Subspace) -> dict[str, np.ndarray]:
    """The matrices through which a probe's own two decoders see a vector."""
    outside = space.complement(torch.eye(space.read.shape[1], dtype=torch.float64)).numpy().T
    # A standardised decoder would blow rounding noise up where the subspace holds a whole axis.
    outside[np.linalg.norm(outside, axis=1) < 1e-6] = 0
    return {"subspace": space.read.numpy(), "complement": outside}


def fit_decoders(
    items: Sequence[Item],
    nouns: Tensor,
    folds: dict[str, int],
    spaces: Sequence[Subspace],
    seed: int,
) -> list[Decoders]:
    """Decoders for each of `spaces`, which share the fits that do not depend on the subspace.

    `nouns` are as `clean_nouns` gives them.
    """
    x = nouns.flatten(0, 1).numpy()
    plural = np.array([[i.plural, not i.plural, not i.plural, i.plural] for i in items]).ravel()
    fold = np.repeat([[folds[i.subject], folds[i.distractor]] for i in items], 2)
    width = x.shape[1]
    whole = _Seen(x)
    own_views = [{name: _Seen(x, view) for name, view in _views(s).items()} for s in spaces]
    random_views = {
        rank: _Seen(x, generator(seed, "decoder subspace").standard_normal((rank, width)))
        for rank in {space.rank for space in spaces}
    }

    def fit(pair: tuple[int, ...]) -> np.ndarray:
        known = ~np.isin(fold, pair)
        if not known.any():
            return np.full((len(spaces), len(SPACES), width + 1), np.nan)
        labels = plural[known]
        shuffled = generator(seed, "shuffle", *pair).permutation(labels)
        shared = {
            "hidden": _logistic(whole, known, labels),
            "shuffled": _logistic(whole, known, shuffled),
        }
        random = {rank: _logistic(view, known, labels) for rank, view in random_views.items()}
        by_space = []
        for space, views in zip(spaces, own_views, strict=True):
            own = {name: _logistic(view, known, labels) for name, view in views.items()}
            fitted = shared | own | {"random": random[space.rank]}
            by_space.append([fitted[name] for name in SPACES])
        return np.array(by_space)

    weights = np.empty((len(spaces), FOLDS, FOLDS, len(SPACES), width + 1))
    pairs = list(combinations_with_replacement(range(FOLDS), 2))
    with progress("Fitting number decoders (folds)", len(pairs)) as advance:
        fits = map_threads(fit, pairs, torch.get_num_threads())
        for (a, b), fitted in zip(pairs, fits, strict=True):
            weights[:, a, b] = weights[:, b, a] = fitted
            advance(1)
    return [Decoders(of_space, folds) for of_space in weights]


def held_out_accuracy(
    decoders: Mapping[str, Decoders], items: Sequence[Item], nouns: Tensor
) -> dict[str, float]:
    """The share of clean nouns that each decoder gets right, for spaces that have one.

    `decoders` are by probe, and an item is read by those of its own.
    """
    truth = torch.tensor([0.0, 1.0, 1.0, 0.0])
    errors = torch.stack(
        [
            (torch.cat(list(decoders[item.probe]([item], x[None]).values())) - truth).abs()
            for item, x in zip(items, nouns, strict=True)
        ]
    )
    errors = errors[errors.isfinite().all(2).all(1)]
    shares = (errors < 0.5).double().mean((0, 2)).tolist()
    return dict(zip(SPACES, shares, strict=True)) if len(errors) else {}
