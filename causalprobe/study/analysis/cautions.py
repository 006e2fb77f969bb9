"""Signs that a table does not hold what its reader thinks it does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalprobe.inference.crossing import levels_by_stratum
from causalprobe.inference.estimates import Mean
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import Evidence, by_dataset, headline, scopes
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import IDENTITY
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.settings import LOW_MASS
from causalprobe.study.wording.cautions import Caution


def _in_these_templates(e: Evidence) -> Evidence:
    """A slip in a table is a fact about that table, so it need not generalise."""
    return replace(e, clusters=e.clusters.holding_fixed(["template", "probe"]))


def pulls_backwards(e: Evidence) -> bool:
    """Whether the distractor clearly pulls the verb toward the right number, on either scale."""
    own = _in_these_templates(e)
    scales = [own.on(scale) for scale in (e.means.metric, e.means.second_scale) if scale]
    try:
        return any(scale.mean(contrasts.pull(scale)).interval()[1] < 0 for scale in scales)
    except Missing:
        return False


def _clean_error(e: Evidence) -> Mean:
    """Under `identity`; failing that, under whichever arm moves least."""
    rows = [
        (arm.intervention != IDENTITY, arm.swapped, arm.radius, row)
        for arm, row in e.means.arms.items()
    ]
    *_, row = min(rows)
    return e.mean(e.means.values[e.outcome][row, e.rows])


def _of_outcome(evidence: dict[str, Evidence]) -> Iterator[Reason]:
    main = headline(evidence)
    error = _clean_error(_in_these_templates(main))
    backwards = [e.dataset for e in by_dataset(evidence) if pulls_backwards(e)]
    if pulls_backwards(main):
        yield Reason(Caution.NEGATIVE_PULL, error=error.value, datasets=None)
    elif backwards:
        yield Reason(Caution.NEGATIVE_PULL, error=error.value, datasets=tuple(backwards))
    elif error.interval()[0] > 0.5:
        yield Reason(Caution.MOSTLY_WRONG, error=error.value)


def _of_mass(means: ItemMeans) -> Iterator[Reason]:
    if "mass" in means.items:
        medians = means.items.groupby("template")["mass"].median()
        if len(low := medians[medians < LOW_MASS].sort_values()):
            yield Reason(Caution.LOW_MASS, masses=low.to_dict(), of=len(medians), limit=LOW_MASS)


def _of_sizes(e: Evidence) -> Iterator[Reason]:
    """A dataset counts as much as any other, so a small one weakens or stops the pooled tests."""
    names, clusters, crossing = e.items["dataset"].unique(), e.clusters, e.clusters.crossing
    if len(names) == 1:
        return
    sizes = np.bincount(clusters.strata)
    if crossing.problem:
        factor = crossing.problem.facts.get("factor")
        levels = levels_by_stratum(clusters.strata, clusters.factors[factor]) if factor else sizes
        yield Reason(Caution.UNTESTABLE_DATASET, dataset=names[levels.argmin()], factor=factor)
        return
    for factor, grouping in crossing.factors.items():
        levels = levels_by_stratum(clusters.strata, grouping.codes)
        if grouping.df < (grouping.levels - 1) / 2 and 2 * levels.min() < levels.max():
            weakest = levels.argmin()
            yield Reason(
                Caution.SMALL_DATASET,
                dataset=names[weakest],
                items=sizes[weakest],
                levels=levels[weakest],
                factor=factor,
                df=grouping.df,
                otherwise=grouping.levels - 1,
            )
            return


def cautions(means: ItemMeans) -> list[Reason]:
    evidence = scopes(means, means.probability)
    return [*_of_outcome(evidence), *_of_mass(means), *_of_sizes(headline(evidence))]
