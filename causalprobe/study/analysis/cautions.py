"""Signs that a table does not hold what its reader thinks it does, as warnings."""

from collections.abc import Iterator

import numpy as np

from causalprobe.inference.crossing import levels_by_stratum
from causalprobe.inference.estimates import Mean
from causalprobe.reporting.phrases import counted, listed
from causalprobe.study.analysis.evidence import Evidence, by_dataset, headline, over_radii, scopes
from causalprobe.study.analysis.verdicts import Missing, measured
from causalprobe.study.arms import IDENTITY
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.settings import LOW_MASS

NAMED = 10  # templates
# A slip in a table is a fact about that table, so it need not generalise over these.
FIXED = ("template", "probe")


def _pull(e: Evidence) -> Mean:
    """The gap with no move; failing that, under the controls."""
    try:
        return e.mean(e.gap(IDENTITY))
    except Missing:
        if not e.controlled:
            raise
        return e.mean(over_radii(np.stack([e.gap(arm, control=True) for arm in e.controlled])))


def pulls_backwards(e: Evidence) -> bool:
    """Whether the distractor clearly pulls the verb toward the right number, on either scale."""
    own = e.holding_fixed(*FIXED).on(e.means.metric)
    return any(measured(_pull, own.on(scale)).interval()[1] < 0 for scale in own.scales)


def _of_outcome(evidence: dict[str, Evidence]) -> Iterator[str]:
    e = headline(evidence).holding_fixed(*FIXED)
    # The error is that under `identity`; failing that, under whichever arm moves least.
    least = min(
        e.means.arms, key=lambda arm: (arm.intervention != IDENTITY, arm.swapped, arm.radius)
    )
    error = e.mean(e.means.values[e.outcome][e.means.arms[least], e.rows])
    if pulls_backwards(e):
        slip = (
            "the outcome is that of the right answer, where the wrong one's is needed "
            f"(its mean is {error.value:.2f})"
            if error.value > 0.5
            else "the column swapped is inverted: it should be true where the twin's vector is put in"
        )
        yield f"The distractor's pull is clearly negative, so no verdict on α is given. Probably {slip}."
    elif backwards := [own.dataset for own in by_dataset(evidence) if pulls_backwards(own)]:
        yield (
            f"In {listed(backwards)} the distractor's pull is clearly negative, so no verdict on α "
            "is given there. Check that the outcome is the wrong number's share there too."
        )
    elif error.interval()[0] > 0.5:
        yield (
            f"The mean error is {error.value:.2f}, worse than chance. If the outcome is that "
            "of the right answer, every verdict is reversed: it should be the wrong one's."
        )


def _of_mass(means: ItemMeans) -> Iterator[str]:
    if "mass" not in means.items:
        return
    medians = means.items.groupby("template")["mass"].median()
    if len(low := medians[medians < LOW_MASS].sort_values()):
        named = [f"“{template or 'all items'}” ({mass:.2f})" for template, mass in low.items()]
        if len(named) > NAMED:
            named[NAMED:] = [f"{len(named) - NAMED} more"]
        yield (
            f"In {len(low)} of {counted(len(medians), 'template')} the verb list gets a median mass "
            f"under {LOW_MASS}, so the model mostly wants another word and prob is a ratio of "
            f"leftovers: {listed(named)}."
        )


def _of_sizes(e: Evidence) -> Iterator[str]:
    """A dataset counts as much as any other, so a small one weakens or stops the pooled tests."""
    names, clusters, crossing = e.items["dataset"].unique(), e.clusters, e.clusters.crossing
    sizes = np.bincount(clusters.strata)
    if crossing.problem and len(names) > 1:
        factor = crossing.problem.facts.get("factor")
        levels = levels_by_stratum(clusters.strata, clusters.factors[factor]) if factor else sizes
        way_out = f", or leave {factor} out of --clusters" if factor else ""
        yield (
            f"The dataset {names[levels.argmin()]} has only one {factor or 'item'}, so nothing can be "
            f"tested over all datasets. Enlarge it or leave it out{way_out}."
        )
    for factor, grouping in crossing.factors.items():
        levels = levels_by_stratum(clusters.strata, grouping.codes)
        if grouping.df < (grouping.levels - 1) / 2 and 2 * levels.min() < levels.max():
            weakest = levels.argmin()
            yield (
                f"The dataset {names[weakest]} has only {sizes[weakest]} items, with {levels[weakest]} "
                f"levels of {factor}, but counts as much as any other. That takes the pooled tests' "
                f"degrees of freedom for {factor} from {grouping.levels - 1} to {grouping.df:.1f}; "
                "enlarge it or leave it out."
            )
            return


def cautions(means: ItemMeans) -> list[str]:
    evidence = scopes(means, means.probability)
    return [*_of_outcome(evidence), *_of_mass(means), *_of_sizes(headline(evidence))]
