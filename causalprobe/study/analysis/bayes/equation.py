"""A6 and its variants, and the map from the scale that priors are normal on to its parameters.

    linear:    M = Δ·c + (1 − Δ)·[(1 − α_a)·ε + α_a·(γ·N + (1 − γ)·k)]
    logistic:  M = Δ·c + (1 − Δ)·ε + α_a·(γ·N + (1 − γ)·k), with M, c and ε in log-odds

`lib` is NumPy or pytensor.tensor. A variant enters as two numbers, so one compiled model serves all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalprobe.prompts.agreement import BINARY
from causalprobe.study.samples.means import ItemMeans

LEVELS = ("alpha", "epsilon", "ceiling", "gamma")
MAX_KNOTS = 8
LOG_ODDS_PER_UNIT = 4  # at M = ½; it lets one prior on α serve both links
_LOG_OF_NOTHING = -50.0


class Variant(NamedTuple):
    name: str
    relaxed: bool  # ε and c are estimated, and not the paper's 0 and 1
    logistic: bool


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("relaxed", relaxed=True, logistic=False),
        Variant("literal", relaxed=False, logistic=False),
        Variant("logistic", relaxed=True, logistic=True),
    )
}


def variants_for(means: ItemMeans) -> list[Variant]:
    """The logistic link needs log-odds, which a 0/1 metric or rounded probabilities lack."""
    has_log_odds = means.metric not in BINARY and "logit" in means.values
    return [variant for variant in VARIANTS.values() if has_log_odds or not variant.logistic]


def times(matrix: Any, x: Any) -> Any:
    """matrix @ x. In the model it is spelled out, since Numba is slow to compile calls to BLAS."""
    return matrix @ x if isinstance(x, np.ndarray) else (x[None] * matrix[:, :, None]).sum(1)


def either(flag: Any, if_set: Any, otherwise: Any) -> Any:
    """An `if` on a flag of 1 or 0, which may be a variable of the compiled model."""
    return flag * if_set + (1 - flag) * otherwise


def a6(
    *, alpha: Any, gamma: Any, epsilon: Any, c: Any, Delta: Any, N: Any, k: Any, logistic: Any
) -> Any:
    pull = alpha * (gamma * N + (1 - gamma) * k)
    without_pull = Delta * c + (1 - Delta) * epsilon
    # Only one of these is not 0. On the linear link the pull fades with damage, and displaces ε.
    logistic_term = logistic * pull
    linear_term = (1 - logistic) * ((1 - Delta) * (pull - alpha * epsilon))
    return without_pull + logistic_term + linear_term


@dataclass(frozen=True)
class ParameterAxis:
    """The model's `parameter` dimension: α, ε, c, γ, each arm's ratio and each knot of Δ."""

    arms: int
    knots: int

    @property
    def names(self) -> list[str]:
        return [*LEVELS, *["alpha_ratio"] * self.arms, *["Delta"] * self.knots]

    def of(self, name: str) -> slice:
        start = self.names.index(name) if name in self.names else 0
        return slice(start, start + self.names.count(name))


class Parameters(NamedTuple):
    """Each is (..., 1, datasets), or has a row for each arm or each δ."""

    alpha: Any
    epsilon: Any
    ceiling: Any
    gamma: Any
    alpha_ratio: Any
    Delta: Any


class Interpolation(NamedTuple):
    """How to read Δ at some δs from its knots.

    log(−log(1 − Δ)) is linear in log δ between knots, and has slope 2 before the first. Over the
    last stretch Δ is linear in δ², since it may end at exactly 1.
    """

    weights: Any  # (δs, knots)
    offset: Any  # (δs, 1)
    last_stretch: Any  # (δs, 1): the share of it that is covered

    @classmethod
    def at(cls, deltas: Sequence[float], knots: Sequence[float]) -> "Interpolation":
        *inner, last = knots
        delta = np.array(deltas, float)
        weights = np.zeros((len(delta), len(knots)))
        offset = np.full(len(delta), _LOG_OF_NOTHING)
        if inner:
            log_delta = np.log(np.maximum(delta, inner[0] * np.exp(_LOG_OF_NOTHING / 2)))
            for knot, corner in enumerate(np.eye(len(inner))):
                weights[:, knot] = np.interp(log_delta, np.log(inner), corner)
            offset = 2 * np.minimum(log_delta - np.log(inner[0]), 0)
        start = max(inner, default=0.0) ** 2
        covered = np.clip((delta**2 - start) / (last**2 - start), 0, 1)
        return cls(weights, offset[:, None], covered[:, None])


def choose_knots(deltas: Sequence[float]) -> list[float]:
    """The δs, thinned where they crowd: the data cannot tell the steps between those apart."""
    knots = sorted(set(deltas))
    while len(knots) > MAX_KNOTS:
        spans = {at: knots[at + 1] / knots[at - 1] for at in range(1, len(knots) - 2)}
        del knots[min(spans, key=spans.__getitem__)]
    return knots or [np.inf]  # with no `baseline`, no δ is far enough to do damage


def parameters(
    link: Any,
    rows: ParameterAxis,
    interpolation: Interpolation,
    relaxed: Any,
    logistic: Any,
    lib: Any = np,
) -> Parameters:
    """`link` is (..., parameter, dataset). The data show only Δ·(c − base), so a free c ends Δ at 1."""
    odds = lib.exp(link)
    share = odds / (1 + odds)

    def take(x: Any, name: str) -> Any:
        return x[..., rows.of(name), :]

    def level(name: str, literal: float) -> Any:
        probability = either(relaxed, take(share, name), literal)
        return either(logistic, take(link, name), probability)

    alpha_in_log_odds = LOG_ODDS_PER_UNIT * take(odds, "alpha")
    # 1 − Δ is the share that survives: to the last inner knot, and then over the last stretch.
    hazard_at_knots = times(np.tri(rows.knots), lib.log1p(take(odds, "Delta")))
    hazard = lib.exp(times(interpolation.weights, lib.log(hazard_at_knots)) + interpolation.offset)
    survives_inner_knots = lib.exp(-hazard)
    lost_in_last_stretch = relaxed + (1 - relaxed) * take(share, "Delta")[..., -1:, :]
    survives_last_stretch = 1 - interpolation.last_stretch * lost_in_last_stretch
    return Parameters(
        alpha=either(logistic, alpha_in_log_odds, take(share, "alpha")),
        epsilon=level("epsilon", 0),
        ceiling=level("ceiling", 1),
        gamma=take(link, "gamma"),
        alpha_ratio=take(odds, "alpha_ratio"),
        Delta=1 - survives_inner_knots * survives_last_stretch,
    )
