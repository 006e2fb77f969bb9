"""Comparisons as the rows of comparisons.csv and rivals.csv, with the figures that qualify each."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from causalprobe.inference.conventional import conventional
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.rows import Row, of_mean, table
from causalprobe.study.analysis.rules import BASELINE_RULE, GAP, Outcome
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.wording.reasons import Compared

COLUMNS = """
    dataset intervention radius rule estimate ci_low ci_high p_value p_adjusted verdict reason
    primary items se df detectable ratio ratio_low ratio_high p_equivalent p_equivalent_adjusted
    logit_ratio logit_ratio_low logit_ratio_high delta control_hidden_ratio a7_overturn
    t_ignoring_lemmas p_t_ignoring_lemmas p_wilcoxon_ignoring_lemmas p_mcnemar_ignoring_lemmas
    hedges_g_ignoring_lemmas logit_p_adjusted p_beyond_adjusted these_probes_low
    these_probes_high covers held_fixed
""".split()
RIVAL_COLUMNS = """
    dataset rival ratio ratio_low ratio_high logit_ratio logit_ratio_low logit_ratio_high
    p_adjusted verdict reason
""".split()


def _context(c: Comparison, o: Outcome) -> dict[str, float]:
    """Figures that qualify a result. A cell stays empty where the table lacks what it needs."""
    e, cells = c.evidence, {}

    def mean(column: str, control: bool = False) -> float:
        return e.average(e.values(column, c.intervention, c.radii, control=control))

    with suppress(Missing):
        cells["delta"] = mean(e.means.delta)
    with suppress(Missing):
        if c.rule in (GAP, BASELINE_RULE) and (own := mean("delta_hidden")) > 0:
            cells["control_hidden_ratio"] = mean("delta_hidden", True) / own
    with suppress(Missing):
        if c.rule is BASELINE_RULE and not c.is_open:
            # How far N₁ must exceed N₀ to explain the effect: its lower bound over α·γ's upper.
            least, most = o.difference.interval()[0], e.mean(contrasts.inside(e)).interval()[1]
            cells["a7_overturn"] = math.inf if most <= 0 else max(0.0, least) / most
    return cells


def _ratios(c: Comparison, o: Outcome) -> dict[str, float]:
    cells, on_logit = {}, c.by_scale.get("logit")
    for name, own in (("ratio", o), ("logit_ratio", on_logit)):
        if own and own.ratio and not own.ratio.problem:
            cells[name] = own.ratio.value
            cells[f"{name}_low"], cells[f"{name}_high"] = own.ratio.interval()
    if on_logit:
        cells["logit_p_adjusted"] = on_logit.p_adjusted
    if "ratio" in cells and c.primary and "probe" in o.difference.levels:
        these = c.evidence.holding_fixed("probe").ratio(o.targeted, o.reference)
        cells["these_probes_low"], cells["these_probes_high"] = these.interval()
    return cells


def _row(c: Comparison, family_size: int) -> Row:
    if (o := c.outcome) is None:
        untested = {"primary": c.primary, "items": 0, "covers": "", "held_fixed": ""}
        return Row(c.key, c.verdict, reasons=c.reasons, cells=untested)
    m, reasons = o.difference, c.reasons
    detectable = m.detectable(LEVEL / family_size / (1 if o.conditions else 2))
    if c.is_open and not m.problem and not o.significant:
        reasons += (Reason(Compared.DETECTABLE, effect=detectable),)
    cells = {name: p for name, p in vars(o).items() if name.startswith("p_")} | of_mean(m)
    cells |= {"primary": c.primary, "items": m.n, "detectable": detectable}
    cells |= conventional(o.targeted, o.reference, c.evidence.resolution).columns("ignoring_lemmas")
    return Row(c.key, c.verdict, reasons=reasons, cells=cells | _ratios(c, o) | _context(c, o))


def comparison_table(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    sizes = Counter(c.rule.name for c in comparisons if c.primary)
    return table((_row(c, sizes[c.rule.name] if c.primary else 1) for c in comparisons), COLUMNS)


def rival_table(rivals: Sequence[Comparison]) -> pd.DataFrame:
    """There a direction is plain `higher` or `lower`."""
    rows = comparison_table(rivals).rename(columns={"intervention": "rival"})[RIVAL_COLUMNS]
    return rows.replace({"verdict": {"^alpha-": ""}, "reason": {"“alpha-": "“"}}, regex=True)
