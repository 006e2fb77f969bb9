"""Whether a fit's chains can be trusted."""

from typing import Any

from causalprobe.study.settings import POSTERIOR_DRAWS

MAX_R_HAT = 1.01
MIN_ESS = 400


def has_converged(max_r_hat: float, min_ess: float, divergences: int) -> bool:
    return max_r_hat <= MAX_R_HAT and min_ess >= MIN_ESS and not divergences


def needs_longer_chains(d: dict[str, Any]) -> bool:
    """Length does not mend divergences, and whoever asks for few draws wants a quick answer."""
    return not d["converged"] and not d["divergences"] and d["draws"] >= POSTERIOR_DRAWS
