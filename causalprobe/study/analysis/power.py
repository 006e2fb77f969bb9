"""How many levels, items and draws the gap rule needs, by simulation from a pilot's own noise.

A verdict needs both scales, so both are simulated, with the α ratio asked about on each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.hypotheses import residual
from causalprobe.study.analysis.verdicts import Missing, testable
from causalprobe.study.samples.schema import FACTORS
from causalprobe.study.simulation.simulator import in_turns

MORE_LEVELS = (0.5, 1, 2, 4)  # of every factor at once
MORE_ITEMS = (0.25, 0.5, 1, 2, 4, 8, 16)
MORE_DRAWS = (1, 4)
MAX_SIMULATED_ITEMS = 20_000
ENOUGH = 0.97  # more items than reach this are not tried


@dataclass(frozen=True)
class Noise:
    """What an arm's gap less its control's is made of. Each array's first axis is the scales."""

    effect: np.ndarray
    factors: dict[str, np.ndarray]  # variances
    item: np.ndarray
    draws: np.ndarray  # the part that more draws would remove, at the pilot's number of draws
    shape: np.ndarray  # (scales, items): standardised residuals, with their skew and tails


def _draw_variance(e: Evidence, arm: str) -> float:
    """The controls' scatter about each item's curve in δ.

    A targeted arm's own scatter is partly its position, so it is counted as the item's, which
    understates what more draws would gain.
    """
    gaps = np.concatenate([e.gaps(name, control=True) for name in e.controlled])
    delta = np.concatenate(
        [e.by_radius(e.means.delta, name, control=True) for name in e.controlled]
    )
    kept = np.isfinite(gaps + delta)
    freedom = np.maximum(kept.sum(0) - 2, 0).sum()
    return float((residual(gaps, [delta], kept) ** 2).sum() / max(freedom, 1) / len(e.radii(arm)))


def _at_ratio(e: Evidence, arm: str, ratio: float) -> np.ndarray:
    """Each item's gap less its control's, had the arm that ratio."""
    observed = testable(contrasts.alpha_ratio(e, arm))
    if observed.value <= 0:
        raise Missing(Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name=f"the gap under {arm}"))
    own, control = e.paired_gaps(arm)
    return own * ratio / observed.value - control


def _factor_variances(r: np.ndarray, factors: Mapping[str, np.ndarray]) -> np.ndarray:
    """By moments: E[rᵢ·rⱼ] is the sum of the variances of the factors that two items share."""
    if not factors:
        return np.zeros(0)

    def pairs(a: np.ndarray, b: np.ndarray) -> int:
        return int((np.unique(a * (b.max() + 1) + b, return_counts=True)[1] ** 2).sum()) - len(r)

    codes = list(factors.values())
    shared = np.array([[pairs(a, b) for b in codes] for a in codes], float)
    products = np.array([(np.bincount(a, r) ** 2).sum() - r @ r for a in codes])
    scale = np.maximum(np.diag(shared), 1)
    levels = np.array([len(np.unique(a)) for a in codes])
    return nnls(shared / scale[:, None], products / scale)[0] * levels / np.maximum(levels - 1, 1)


def pilot_noise(e: Evidence, arm: str, ratio: float) -> Noise:
    scales = [e.on(scale) for scale in e.scales]
    y = np.stack([_at_ratio(scale, arm, ratio) for scale in scales])
    kept = np.isfinite(y).all(0)
    clusters = e.clusters.take(kept)
    r = np.stack([clusters.centred(x) for x in y[:, kept]])
    factors = {name: clusters.factors[name] for name in clusters.crossing.factors}
    variances = np.stack([_factor_variances(x, factors) for x in r])
    rest = np.maximum(r.var(1) - variances.sum(1), 0.1 * r.var(1))
    draws = np.minimum([_draw_variance(scale, arm) for scale in scales], rest)
    return Noise(
        y[:, kept] @ clusters.crossing.weights,
        dict(zip(factors, variances.T, strict=True)),
        rest - draws,
        draws,
        r / r.std(1, keepdims=True),
    )


def _power(
    noise: Noise,
    clusters: Clusters,
    more_draws: int,
    level: float,
    simulations: int,
    rng: np.random.Generator,
) -> float:
    scales = np.eye(len(noise.effect))
    # A factor's effects on the two scales are taken to go together as the items' do.
    values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(noise.shape)))
    together = vectors * np.sqrt(np.maximum(values, 0))
    item_sd = np.sqrt(noise.item + noise.draws / more_draws)[:, None]
    detected = 0
    for _ in range(simulations):
        y = noise.effect[:, None] + item_sd * rng.choice(noise.shape, len(clusters.strata), axis=1)
        for name, codes in clusters.factors.items():
            effects = together @ rng.standard_normal((len(scales), codes.max() + 1))
            y += np.sqrt(noise.factors[name])[:, None] * effects[:, codes]
        means = zip(map(clusters.moments(*y).combine, scales), noise.effect, strict=True)
        detected += all(m.value * effect > 0 and m.p_two_sided() < level for m, effect in means)
    return detected / simulations


def power_rows(
    e: Evidence, arm: str, ratio: float, simulations: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Power over a grid of sizes around the pilot's, at Holm's strictest level."""
    noise, rng = pilot_noise(e, arm, ratio), np.random.default_rng(seed)
    datasets = e.items["dataset"].nunique()
    counts = e.means.counts[[row for a, row in e.means.arms.items() if a.intervention == arm]]
    draws = int(np.median(counts[counts > 0]))
    own = {name: e.items[name].nunique() if name in e.items else 1 for name in FACTORS}
    for more_levels in MORE_LEVELS if noise.factors else (1,):
        levels = {n: max(2, round(more_levels * e.items[n].nunique())) for n in noise.factors}
        for more_draws in MORE_DRAWS:
            for more_items in MORE_ITEMS:
                items = max(2, round(more_items * len(e.items) / datasets))
                if items * datasets > MAX_SIMULATED_ITEMS and more_items > 1:
                    break
                clusters = Clusters(
                    np.repeat(np.arange(datasets), items),
                    {name: in_turns(n, [items] * datasets, rng) for name, n in levels.items()},
                )
                level = LEVEL / len(e.targeted)
                power = _power(noise, clusters, more_draws, level, simulations, rng)
                yield {
                    "intervention": arm,
                    "ratio": ratio,
                    **{f"{name}s": count for name, count in (own | levels).items()},
                    "items": items,
                    "draws": draws * more_draws,
                    "power": power,
                    "mc_error": np.sqrt(power * (1 - power) / simulations),
                    "pilot": more_levels == more_draws == more_items == 1,
                }
                if power >= ENOUGH and more_items >= 1:
                    break
