"""Comparisons as the rows of comparisons.csv and rivals.csv, with the figures that qualify each."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from causalprobe.inference.conventional import conventional
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.rules import Outcome
from causalprobe.study.analysis.verdicts import Change, Coverage, Missing
from causalprobe.study.wording.reasons import Compared

COLUMNS = """
    dataset intervention radius rule estimate ci_low ci_high p_value p_adjusted verdict reason
    primary items se df detectable ratio ratio_low ratio_high p_equivalent p_equivalent_adjusted
    logit_ratio logit_ratio_low logit_ratio_high delta control_hidden_ratio a7_overturn
    t_ignoring_lemmas p_t_ignoring_lemmas p_wilcoxon_ignoring_lemmas p_mcnemar_ignoring_lemmas
    hedges_g_ignoring_lemmas logit_p_adjusted p_beyond_adjusted these_probes_low
    these_probes_high covers
""".split()
RIVAL_COLUMNS = """
    dataset rival ratio ratio_low ratio_high logit_ratio logit_ratio_low logit_ratio_high
    p_adjusted verdict reason
""".split()


def _a7_overturn(c: Comparison, o: Outcome) -> float:
    """How far N₁ would have to exceed N₀ to explain the effect: its lower bound over α·γ's upper."""
    most = c.evidence.mean(contrasts.inside(c.evidence)).interval()[1]
    return math.inf if most <= 0 else max(0.0, o.difference.interval()[0]) / most


def _context(c: Comparison, o: Outcome) -> Iterator[tuple[str, float]]:
    """Figures that qualify a result, as far as the table allows."""
    e = c.evidence

    def mean(column: str, control: bool = False) -> float:
        return e.average(e.values(column, c.intervention, c.radii, control=control))

    def hidden_ratio() -> float:
        own = mean("delta_hidden")
        return mean("delta_hidden", True) / own if own > 0 else math.nan

    wanted = {"delta": lambda: mean(e.means.delta)}
    if c.rule.against_control:
        wanted["control_hidden_ratio"] = hidden_ratio
    if c.rule.rests_on_a7 and c.verdict != Change.INCONCLUSIVE:
        wanted["a7_overturn"] = lambda: _a7_overturn(c, o)
    for name, compute in wanted.items():
        try:
            yield name, compute()
        except Missing:
            continue  # the cell stays empty


def _with_interval(name: str, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None or estimate.problem:
        return {}
    low, high = estimate.interval()
    return {name: estimate.value, f"{name}_low": low, f"{name}_high": high}


def _ratios(c: Comparison, o: Outcome) -> dict[str, float]:
    e, columns = c.evidence, _with_interval("ratio", o.ratio)
    if on_logit := c.by_scale.get("logit"):
        columns |= _with_interval("logit_ratio", on_logit.ratio)
        columns["logit_p_adjusted"] = on_logit.p_adjusted
    if "ratio" in columns and c.primary and "probe" in o.difference.levels:
        these = replace(e, clusters=e.clusters.holding_fixed(["probe"]))
        ends = these.ratio(o.targeted, o.reference).interval()
        columns["these_probes_low"], columns["these_probes_high"] = ends
    return columns


def _row(c: Comparison, family_size: int) -> dict[str, Any]:
    row: dict[str, Any] = {
        "dataset": c.evidence.dataset,
        "intervention": c.intervention,
        "radius": math.nan if c.radius is None else c.radius,
        "rule": c.rule.name,
        "primary": c.primary,
        "verdict": c.verdict,
        "reason": c.reasons,
    }
    if (o := c.outcome) is None:
        return row | {"items": 0, "covers": Coverage({}, 0)}
    m = o.difference
    row |= {"estimate": m.value, "items": m.n, "se": m.se, "df": m.df}
    row |= {"p_value": o.p_value, "p_adjusted": o.p_adjusted}
    row |= {"p_equivalent": o.p_equivalent, "p_equivalent_adjusted": o.p_equivalent_adjusted}
    row["p_beyond_adjusted"] = o.p_beyond_adjusted
    row["covers"] = Coverage(m.levels, m.n if m.df > 0 else 0)
    row["ci_low"], row["ci_high"] = m.interval()
    sides = 1 if o.conditions else 2
    row["detectable"] = m.detectable(LEVEL / family_size / sides)
    if c.verdict == Change.INCONCLUSIVE and not m.problem and not o.significant:
        row["reason"] += (Reason(Compared.DETECTABLE, effect=row["detectable"]),)
    usual = conventional(o.targeted, o.reference, c.evidence.resolution)
    return row | _ratios(c, o) | dict(_context(c, o)) | usual.columns("ignoring_lemmas")


def comparison_table(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    sizes = Counter(c.rule.name for c in comparisons if c.primary)
    rows = [_row(c, sizes[c.rule.name] if c.primary else 1) for c in comparisons]
    return pd.DataFrame(rows, columns=COLUMNS)


def rival_table(rivals: Sequence[Comparison]) -> pd.DataFrame:
    return comparison_table(rivals).rename(columns={"intervention": "rival"})[RIVAL_COLUMNS]
