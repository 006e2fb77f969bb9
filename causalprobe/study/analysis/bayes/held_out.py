"""Which variant of A6 best predicts items whose template, or whose lemmas, it has not seen.

Each predicts an item's arms from the item's own floor, and is scored in probability. Without that
anchor, the scale of the score would choose the winner. Parameters are the plain estimates from the
other folds, which the posteriors sit on, so that no fold needs the sampler.

The score is of the arms that move no farther than the targeted ones, where α and γ are measured.
Random moves beyond them get a score of their own: their noise is many times the pull, and would bury it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from causalprobe.prompts.agreement import LEMMAS
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes import measures
from causalprobe.study.analysis.bayes.equation import Variant, a6
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.bayes.observations import dataset_means
from causalprobe.study.analysis.evidence import Evidence, where_known
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import BASELINE, IDENTITY, SWAP_SUBSPACE
from causalprobe.study.samples.means import Arm

FOLDS = 5
MAX_ITEMS = 1000  # whose predictions are kept
MODELS = ("variant", "held_out", "score", "difference", "ci_low", "ci_high", "items", "far_score")
PREDICTIONS = ("dataset", "item", "statistic", "variant", "floor", "observed", "predicted")
FLOOR = Arm(SWAP_SUBSPACE, 0.0, control=False, swapped=True)


@dataclass(frozen=True)
class Folds:
    fold: np.ndarray  # each item's
    training: np.ndarray  # (folds, items): those that share no held-out level with a fold's items

    @classmethod
    def of(cls, factors: list[np.ndarray], rng: np.random.Generator) -> "Folds":
        groups = np.array([rng.permutation(codes.max() + 1)[codes] % FOLDS for codes in factors])
        combinations, fold = np.unique(groups, axis=1, return_inverse=True)
        return cls(fold.ravel(), (groups != combinations.T[:, :, None]).all(1))

    def means(self, y: np.ndarray, dataset: np.ndarray) -> np.ndarray:
        """(folds, datasets)."""
        return np.array(
            [dataset_means(np.where(kept, y, np.nan), dataset) for kept in self.training]
        )


def _schemes(e: Evidence, rng: np.random.Generator) -> dict[str, Folds]:
    varying = {name: e.clusters.factors[name] for name in e.clusters.crossing.factors}
    wanted = {"template": ["template"], "lemma": LEMMAS}
    factors = {
        scheme: codes
        for scheme, names in wanted.items()
        if (codes := [varying[name] for name in names if name in varying])
    }
    factors = factors or {"item": [np.arange(len(e.items))]}
    return {scheme: Folds.of(codes, rng) for scheme, codes in factors.items()}


def _divide(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return y / np.where(x != 0, x, np.nan)


class Predictor:
    """One variant, with each item's parameters from its dataset's training items."""

    def __init__(self, e: Evidence, variant: Variant, folds: Folds) -> None:
        self.e, self.variant, self.folds = e, variant, folds
        self.deltas = measures.baseline_radii(e)
        self._own = folds.fold, e.clusters.strata
        self.alpha = self._estimate(Key("alpha"))[self._own]
        self.gamma = self._estimate(Key("gamma"))[self._own]
        floor = contrasts.floor(e)
        self.epsilon = floor if variant.logistic else _divide(floor, 1 - self.alpha)
        estimated = variant.relaxed and self.deltas
        self.ceiling = self._estimate(Key("ceiling"))[self._own] if estimated else 1.0
        self.Delta = np.zeros((*folds.training.shape[:1], e.clusters.strata.max() + 1, 1))
        if self.deltas:
            plain = np.stack([self._estimate(Key("Delta", radius=r)) for r in self.deltas], axis=-1)
            self.Delta = np.dstack([self.Delta, plain])
        self.ratios = {arm: self._ratio(arm) for arm in e.targeted}

    def _means(self, key: Key) -> tuple[np.ndarray, np.ndarray]:
        y, x = measures.contrast(self.e, key, self.variant, list(self.deltas))
        dataset = self.e.clusters.strata
        if x is None:
            return self.folds.means(y, dataset), np.ones(1)
        return tuple(self.folds.means(where_known(z, y + x), dataset) for z in (y, x))  # type: ignore[return-value]

    def _estimate(self, key: Key) -> np.ndarray:
        return _divide(*self._means(key))

    def _ratio(self, arm: str) -> np.ndarray | float:
        """Pooled over datasets, since one dataset's gap may be near 0; 1 where it is not measured."""
        try:
            y, x = (np.nansum(z, axis=1) for z in self._means(Key("alpha_ratio", arm)))
        except Missing:
            return 1.0
        theta = np.nan_to_num(_divide(y, x)).clip(-1.5, 1.5)  # ratios from 1/7 to 7
        return ((2 + theta) / (2 - theta))[self.folds.fold]

    def __call__(self, arm: Arm) -> np.ndarray:
        """Each item's error under the arm, as a probability."""
        e, name, radii = self.e, arm.intervention, [arm.radius]
        moved = name not in (IDENTITY, SWAP_SUBSPACE)
        delta = e.average(e.values(e.means.delta, name, radii, control=arm.control)) if moved else 0
        knots = [0, *self.deltas.values()]
        weights = [np.interp(delta, knots, corner) for corner in np.eye(len(knots))]
        M = a6(
            alpha=self.alpha * (1 if arm.control else self.ratios.get(name, 1)),
            gamma=self.gamma,
            epsilon=self.epsilon,
            c=self.ceiling,
            Delta=(self.Delta @ weights)[self._own],
            N=contrasts.number(e, name, radii, arm.control)[0] if moved else name == IDENTITY,
            k=not arm.swapped,
            logistic=self.variant.logistic,
        )
        return expit(M) if self.variant.logistic else M.clip(0, 1)


def _observed(e: Evidence, arm: Arm) -> np.ndarray:
    return e.M(arm.intervention, [arm.radius], control=arm.control, swapped=arm.swapped)


def _near_and_far(e: Evidence) -> tuple[list[Arm], list[Arm]]:
    covered = {IDENTITY, SWAP_SUBSPACE, BASELINE, *e.targeted}
    arms = [arm for arm in e.means.arms if arm.intervention in covered and arm != FLOOR]
    deltas = measures.baseline_radii(e)
    if not deltas:
        return arms, []
    delta = e.means.values[e.means.delta][:, e.rows]
    targeted = [e.average(delta[e.means.arms[a]]) for a in arms if a.intervention in e.targeted]
    reach = np.nanmax([0, *targeted])
    far = [a for a in arms if a.intervention == BASELINE and deltas.get(a.radius, 0) > reach]
    return [arm for arm in arms if arm not in far], far


def _scores(
    e: Evidence, predictors: dict[str, Predictor], arms: list[Arm]
) -> dict[str, np.ndarray]:
    """Each item's mean squared error, negated, over the arms that every variant predicts."""
    sums, counts = np.zeros((len(predictors), len(e.items))), np.zeros(len(e.items))
    for arm in arms:
        try:
            errors = np.array([predict(arm) for predict in predictors.values()]) - _observed(e, arm)
        except Missing:
            continue  # an arm with only swapped rows has no δ or N to predict from
        known = np.isfinite(errors).all(0)
        sums -= np.where(known, errors, 0) ** 2
        counts += known
    return dict(zip(predictors, _divide(sums, counts), strict=True))


def _ranking(e: Evidence, predictors: dict[str, Predictor], scheme: str) -> Iterator[tuple]:
    scores, far = (_scores(e, predictors, arms) for arms in _near_and_far(e))
    means = {name: e.average(score) for name, score in scores.items()}
    ranked = sorted(means, key=means.__getitem__, reverse=True)
    for name in ranked:
        behind = e.mean(scores[name] - scores[ranked[0]], of_outcome=False)
        if behind.n:
            interval = (0.0, 0.0) if name == ranked[0] else behind.interval()
            yield name, scheme, means[name], behind.value, *interval, behind.n, e.average(far[name])


def _predictions(
    e: Evidence, predictors: dict[str, Predictor], rng: np.random.Generator
) -> pd.DataFrame:
    usual, swapped = (Arm(IDENTITY, 0.0, control=False, swapped=k) for k in (False, True))
    gaps = {"gap(identity)": (usual, swapped)}
    if radii := list(measures.baseline_radii(e)):
        middle = Arm(BASELINE, radii[len(radii) // 2], control=False, swapped=False)
        gaps[f"gap(baseline {middle.radius:g})"] = middle, middle._replace(swapped=True)
    shown = np.sort(rng.permutation(len(e.items))[:MAX_ITEMS])
    items, tables = e.items[["dataset", "item"]].assign(floor=contrasts.floor(e)), []
    for (statistic, (a, b)), (name, predict) in product(gaps.items(), predictors.items()):
        if a in e.means.arms and b in e.means.arms:
            values = {
                "observed": _observed(e, a) - _observed(e, b),
                "predicted": predict(a) - predict(b),
            }
            tables.append(items.assign(statistic=statistic, variant=name, **values).iloc[shown])
    if not tables:
        return pd.DataFrame(columns=PREDICTIONS)
    return pd.concat(tables).dropna().reset_index(drop=True)[list(PREDICTIONS)]


def compare_variants(
    e: Evidence, variants: list[Variant], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores, and some items' predictions. Both are empty for a table that lacks the swaps."""
    rng, predictions = np.random.default_rng(seed), pd.DataFrame(columns=PREDICTIONS)
    rows: list[tuple] = []
    for scheme, folds in _schemes(e, rng).items():
        try:
            predictors = {
                variant.name: Predictor(e.on("logit") if variant.logistic else e, variant, folds)
                for variant in variants
            }
        except Missing:
            break
        rows += _ranking(e, predictors, scheme)
        if predictions.empty:
            predictions = _predictions(e, predictors, rng)
    return pd.DataFrame(rows, columns=MODELS), predictions
