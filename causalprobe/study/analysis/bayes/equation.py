"""A6 and its variants, and the links from the scales that priors are normal on to its parameters.

linear:    M = Δ·c + (1 − Δ)·[(1 − α_a)·ε + α_a·(γ·N + (1 − γ)·k)]
logistic:  M = Δ·c + (1 − Δ)·ε + α_a·(γ·N + (1 − γ)·k), with M, c and ε in log-odds
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from causalprobe.prompts.agreement import BINARY
from causalprobe.study.samples.means import ItemMeans

LEVELS = ("alpha", "epsilon", "ceiling", "gamma")
CURVE = "Delta_paper"
LOG_ODDS_PER_UNIT = 4  # at M = ½; it lets one prior serve both forms
SLIGHT_DAMAGE = 0.002  # the curve's link is linear below this, and logarithmic above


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

# Each takes a prior's scale to what a contrast measures. NumPy's functions take PyTensor's variables.
LINKS: dict[str, Callable[[Any], Any]] = {
    "itself": lambda x: x,
    "share": lambda x: (1 + np.tanh(x / 2)) / 2,
    "pull": lambda x: LOG_ODDS_PER_UNIT * np.exp(x),
    "ratio": lambda x: 2 * np.tanh(x / 2),  # log α_a/α -> 2·(α_a − α)/(α_a + α)
    "curve": lambda x: SLIGHT_DAMAGE * np.sinh(x),
}


def link_of(parameter: str, logistic: bool) -> str:
    own = {"gamma": "itself", "alpha_ratio": "ratio", CURVE: "curve"}
    in_log_odds = "pull" if parameter == "alpha" else "itself"
    return own.get(parameter, in_log_odds if logistic else "share")


def variants_for(means: ItemMeans) -> list[Variant]:
    """The logistic form needs log-odds, which a 0/1 metric or rounded probabilities lack."""
    has_log_odds = means.metric not in BINARY and "logit" in means.values
    return [variant for variant in VARIANTS.values() if has_log_odds or not variant.logistic]


def a6(
    *, alpha: Any, gamma: Any, epsilon: Any, c: Any, Delta: Any, N: Any, k: Any, logistic: bool
) -> Any:
    pull = alpha * (gamma * N + (1 - gamma) * k)
    if logistic:
        return Delta * c + (1 - Delta) * epsilon + pull
    return Delta * c + (1 - Delta) * ((1 - alpha) * epsilon + pull)
