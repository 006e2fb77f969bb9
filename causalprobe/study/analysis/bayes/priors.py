"""Priors, each on the scale where it is normal."""

from dataclasses import dataclass, fields, replace

import numpy as np

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError


@checks_types
@dataclass(frozen=True)
class Prior:
    """Normal(mean, sd) for the datasets' centre, and Rayleigh(between) for their spread."""

    mean: float
    sd: float
    between: float

    def __post_init__(self) -> None:
        if not (
            np.isfinite([self.mean, self.sd, self.between]).all() and min(self.sd, self.between) > 0
        ):
            raise InputError("A prior needs a finite mean, and sd and between above 0.")


@checks_types
@dataclass(frozen=True)
class Priors:
    alpha: Prior = Prior(-3, 2, 1)  # on logit α, or on the log of a quarter of the logistic pull
    epsilon: Prior = Prior(-2.5, 2, 1)  # on logit ε
    ceiling: Prior = Prior(0, 1.5, 1)  # on logit c
    gamma: Prior = Prior(0.25, 0.5, 0.2)  # on γ itself, unbounded so that data can contradict A4
    alpha_ratio: Prior = Prior(0, 0.5, 0.2)  # on log α_a/α
    Delta_paper: Prior = Prior(3, 3, 1)  # on asinh(Δ/0.002) at each radius

    def scaled(self, factor: float) -> "Priors":
        """Every prior `factor` times as wide."""
        priors = {f.name: getattr(self, f.name) for f in fields(self)}
        return Priors(
            **{
                n: replace(p, sd=p.sd * factor, between=p.between * factor)
                for n, p in priors.items()
            }
        )
