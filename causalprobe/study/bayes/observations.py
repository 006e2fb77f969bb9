"""What the fit is given: per-dataset means of paired contrasts, with the paired test's variances.

The cost of fitting therefore does not grow with the number of rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import stdtrit

from causalprobe.arms import BASELINE, IDENTITY
from causalprobe.inference.reasons import Reason
from causalprobe.study import contrasts
from causalprobe.study.bayes.priors import Shape
from causalprobe.study.bayes.reasons import Fitted
from causalprobe.study.evidence import Evidence, by_dataset, headline, where_known
from causalprobe.study.verdicts import Missing

Contrast = Callable[[Evidence], np.ndarray]
RatioContrast = Callable[[Evidence], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Statistic:
    """A6 predicts y = x·(a parameter) in each dataset; x is 1 unless the parameter is a ratio."""

    y: np.ndarray
    x: np.ndarray
    s: np.ndarray  # each dataset's standard error
    used: np.ndarray
    se: float = 1.0  # of the mean over datasets, which share lemmas
    df: float = 30.0
    problem: Reason | None = None

    @classmethod
    def absent(cls, datasets: int, problem: Reason) -> "Statistic":
        zeros, ones = np.zeros(datasets), np.ones(datasets)
        return cls(zeros, ones, ones, zeros, problem=problem)

    @property
    def weights(self) -> np.ndarray:
        """Each dataset's weight in the pooled parameter: a ratio pools by its denominator."""
        w = np.maximum(self.x, 0) * self.used
        return w / w.sum() if w.sum() > 0 else np.full(len(w), 1 / len(w))


def _measure(evidence: dict[str, Evidence], pair: RatioContrast, bottom: str | None) -> Statistic:
    pooled, datasets = headline(evidence), by_dataset(evidence)
    try:
        y, x = pair(pooled)
    except Missing as missing:
        return Statistic.absent(len(datasets), missing.reason)
    plain = pooled.ratio(y, x, bottom) if bottom else pooled.mean(y)
    if plain.problem:
        return Statistic.absent(len(datasets), plain.problem)
    # The error of y − ratio·x, which allows for the correlation of y and x.
    error = y - plain.value * x
    whole = pooled.mean(error)
    low, high = whole.interval()
    own, means = [], []
    for e in datasets:
        own.append(e.mean(error[e.rows]))
        means.append([e.mean(where_known(z, error)[e.rows]).value for z in (y, x)])
    n = np.array([m.n for m in own])
    variance = np.array([(m.se * stdtrit(m.df, 0.975) / 1.96) ** 2 if m.n else 0 for m in own])
    # Halfway to the pooled variance: small means have small errors and would otherwise dominate.
    shared = (variance * n).sum() / np.count_nonzero(n) / np.maximum(n, 1)
    y_k, x_k = np.array(means).T
    return Statistic(
        y=np.nan_to_num(y_k),
        x=np.nan_to_num(x_k, nan=1.0),
        s=np.sqrt((variance + shared) / 2),
        used=(n > 0).astype(float),
        se=(high - low) / (2 * stdtrit(whole.df, 0.975)),  # with the guard against skew
        df=whole.df,
    )


def _level(evidence: dict[str, Evidence], contrast: Contrast) -> Statistic:
    return _measure(evidence, lambda e: (contrast(e), np.ones(len(e.items))), None)


@dataclass(frozen=True)
class Observations:
    kind: str  # "contrasts", or "arms" for a table with no swapped rows
    datasets: list[str]
    arms: list[str]
    deltas: dict[float, float]  # baseline radius -> δ
    relaxed: bool
    statistics: list[Statistic]
    design: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return Shape(len(self.datasets), len(self.arms), len(self.deltas))


def _gap_change(e: Evidence, arm: str) -> tuple[np.ndarray, np.ndarray]:
    """D = θ·C, where α_a/α = (2 + θ)/(2 − θ)."""
    own, control = e.paired_gaps(arm)
    if problem := contrasts.alpha_ratio(e, arm).problem:
        raise Missing(problem)
    return own - control, (own + control) / 2


def _contrasts(evidence: dict[str, Evidence], radii: list[float], relaxed: bool) -> list[Statistic]:
    """One statistic for each row of the parameter matrix."""
    e, count = headline(evidence), len(evidence) - 1
    fixed = Statistic.absent(count, Reason(Fitted.FIXED))
    farthest = radii[-1] if relaxed and radii else None

    def far(e: Evidence) -> np.ndarray:
        return e.M(BASELINE, list(contrasts.baseline_radii(e))[-1:], swapped=True)

    return [
        _level(evidence, contrasts.attraction),
        _level(evidence, contrasts.floor) if relaxed else fixed,
        _level(evidence, far) if relaxed else fixed,
        _measure(evidence, lambda e: (contrasts.inside(e), contrasts.attraction(e)), "α"),
        *(_measure(evidence, partial(_gap_change, arm=arm), "the gap") for arm in e.targeted),
        *(
            fixed
            if radius == farthest
            else _measure(
                evidence,
                partial(contrasts.damage, radius=radius, farthest=farthest),
                "the damage at the farthest radius",
            )
            for radius in radii
        ),
    ]


def _difference(e: Evidence, arm: str, radius: float) -> np.ndarray:
    return e.M(arm, [radius]) - e.M(IDENTITY)


def _arm_means(
    evidence: dict[str, Evidence], deltas: dict[float, float]
) -> tuple[list[Statistic], dict[str, np.ndarray]]:
    """`identity` and each arm's difference from it, with the N and δ that A6 needs for them."""
    e, datasets = headline(evidence), by_dataset(evidence)
    cells = [(BASELINE, r) for r in deltas] + [(arm, r) for arm in e.targeted for r in e.radii(arm)]
    statistics = [_level(evidence, lambda e: e.M(IDENTITY))]
    number = np.ones((1 + len(cells), len(datasets)))
    knots = np.zeros((*number.shape, len(deltas)))
    for row, (arm, radius) in enumerate(cells, start=1):
        statistics.append(_level(evidence, partial(_difference, arm=arm, radius=radius)))
        if statistics[-1].problem:
            continue
        for k, scope in enumerate(datasets):
            number[row, k] = scope.mean(contrasts.number(scope, arm, [radius])[0]).value
            delta = scope.mean(scope.values(e.means.delta, arm, [radius])).value
            # Δ between two baseline radii is interpolated.
            knots[row, k] = [
                np.interp(delta, [0, *deltas.values()], corner)
                for corner in np.eye(1 + len(deltas))[1:]
            ]
    which = [[arm == name for name in e.targeted] for arm, _ in [(IDENTITY, 0.0), *cells]]
    design = {"number": np.nan_to_num(number, nan=1.0), "knots": np.nan_to_num(knots)}
    return statistics, design | {"which": np.array(which, float)}


def observe(evidence: dict[str, Evidence], relaxed: bool) -> Observations:
    e = headline(evidence)
    try:
        deltas = contrasts.baseline_radii(e)
    except Missing:
        deltas = {}
    names: Sequence[str] = [scope.dataset for scope in by_dataset(evidence)]
    if any(arm.swapped for arm in e.means.arms):
        statistics = _contrasts(evidence, list(deltas), relaxed)
        return Observations("contrasts", list(names), e.targeted, deltas, relaxed, statistics)
    return Observations(
        "arms", list(names), e.targeted, deltas, relaxed, *_arm_means(evidence, deltas)
    )
