"""How many lemmas, items and draws the gap rule needs, by simulation from a pilot's own noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study import contrasts
from causalprobe.study.evidence import Evidence
from causalprobe.study.hypotheses import residual
from causalprobe.study.verdicts import (
    Missing,
)

LEMMA_FACTORS = (0.5, 1, 2, 4)
ITEM_FACTORS = (0.25, 0.5, 1, 2, 4, 8, 16)
DRAW_FACTORS = (1, 4)
MAX_SIMULATED_ITEMS = 20_000
ENOUGH = 0.97  # more items than reach this are not tried


@dataclass(frozen=True)
class Noise:
    """What an arm's gap less its control's is made of, if its α ratio were the one asked about."""

    effect: float
    subject: float  # variances
    distractor: float
    item: float
    draws: float  # the part that more draws would remove, at the pilot's number of draws
    shape: np.ndarray  # the pilot's standardised residuals, with their skew and tails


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


def pilot_noise(e: Evidence, arm: str, ratio: float) -> Noise:
    """Variance components by the method of moments."""
    observed = contrasts.alpha_ratio(e, arm)
    if observed.problem or observed.value <= 0:
        raise Missing(
            observed.problem
            or Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name=f"the gap under {arm}")
        )
    own, control = e.paired_gaps(arm)
    y = own * ratio / observed.value - control
    kept = np.isfinite(y)
    y, dataset = y[kept], e.clusters.strata[kept]
    subject, distractor = (
        e.clusters.factors["subject"][kept],
        e.clusters.factors["distractor"][kept],
    )
    r = y - (np.bincount(dataset, y) / np.maximum(np.bincount(dataset), 1))[dataset]

    def products(codes: np.ndarray) -> np.ndarray:
        """The sum of rᵢ·rⱼ over the pairs of items in one cluster, and their number."""
        return np.array([(np.bincount(codes, r) ** 2).sum(), (np.bincount(codes) ** 2).sum()])

    both = products(
        np.unique(np.stack([subject, distractor]), axis=1, return_inverse=True)[1].ravel()
    )
    lemma = []
    for codes in (subject, distractor):
        total, pairs = products(codes) - both
        groups = len(np.unique(codes))
        lemma.append(max(0.0, total / max(pairs, 1)) * groups / (groups - 1))
    # Items that share both nouns vary together; what they share is counted as each one's own.
    rest = max((both[0] - sum(lemma) * both[1]) / len(r), 0.1 * r.var())
    draws = min(_draw_variance(e, arm), rest)
    return Noise(
        (ratio - 1) * observed.bottom.value, lemma[0], lemma[1], rest - draws, draws, r / r.std()
    )


def _power(
    noise: Noise,
    size: tuple[int, int, int, int],
    more_draws: int,
    level: float,
    simulations: int,
    rng: np.random.Generator,
) -> float:
    datasets, items, *lemmas = size
    codes = [
        np.concatenate(
            [rng.permutation(np.resize(rng.permutation(n), items)) for _ in range(datasets)]
        )
        for n in lemmas
    ]
    clusters = Clusters(
        np.repeat(np.arange(datasets), items),
        dict(zip(("subject", "distractor"), codes, strict=True)),
        as_released=True,
    )
    found = 0
    for _ in range(simulations):
        y = noise.effect + np.sqrt(noise.item + noise.draws / more_draws) * rng.choice(
            noise.shape, len(codes[0])
        )
        for variance, count, code in zip(
            (noise.subject, noise.distractor), lemmas, codes, strict=True
        ):
            y += rng.normal(0, np.sqrt(variance), count)[code]
        mean = clusters.mean(y)
        found += mean.p_two_sided() < level and mean.value * noise.effect > 0
    return found / simulations


def power_rows(e: Evidence, arm: str, ratio: float, simulations: int, seed: int) -> Iterator[dict]:
    """Power over a grid of sizes around the pilot's, at Holm's strictest level."""
    noise, rng = pilot_noise(e, arm, ratio), np.random.default_rng(seed)
    datasets = e.items["dataset"].nunique()
    counts = e.means.counts[[row for a, row in e.means.arms.items() if a.intervention == arm]]
    draws = int(np.median(counts[counts > 0]))
    for more_lemmas in LEMMA_FACTORS:
        lemmas = [
            max(2, round(more_lemmas * e.items[role].nunique()))
            for role in ("subject", "distractor")
        ]
        for more_draws in DRAW_FACTORS:
            for more_items in ITEM_FACTORS:
                items = max(2, round(more_items * len(e.items) / datasets))
                if items * datasets > MAX_SIMULATED_ITEMS and more_items > 1:
                    break
                size = (datasets, items, lemmas[0], lemmas[1])
                power = _power(noise, size, more_draws, LEVEL / len(e.targeted), simulations, rng)
                yield {
                    "intervention": arm,
                    "ratio": ratio,
                    "subjects": lemmas[0],
                    "distractors": lemmas[1],
                    "items": items,
                    "draws": draws * more_draws,
                    "power": power,
                    "mc_error": np.sqrt(power * (1 - power) / simulations),
                    "pilot": more_lemmas == more_draws == more_items == 1,
                }
                if power >= ENOUGH and more_items >= 1:
                    break
