"""A table with rivals, from samples to report."""

import numpy as np
import pandas as pd
import pytest

import causalprobe as cp
from causalprobe.study.arms import RIVALS
from causalprobe.study.simulation.simulator import Simulator


@pytest.fixture(scope="module")
def tables():
    """Simulated samples, and the same with rivals: four like a control, and two like the arm."""
    truth = cp.Truth(alpha_ratio={"match-subject": 2.0})
    plain = Simulator(truth, cp.Layout(datasets=2, items=40, radii=1), 0).table()
    own = plain[plain["intervention"] == "match-subject"]
    rivals = (
        own[(own["control"] == (n < 4)) & (own["draw"] == n % 2)].assign(
            intervention=name, control=False
        )
        for n, name in enumerate(RIVALS)
    )
    return plain, pd.concat([plain, *rivals])


def test_rivals_change_no_other_result(tables):
    without, beside = (cp.compare(table) for table in tables)
    for name in ("comparisons", "hypotheses", "spread", "sizes"):
        pd.testing.assert_frame_equal(getattr(without, name), getattr(beside, name))
    pd.testing.assert_frame_equal(*(cp.check(table).assumptions for table in tables))
    assert without.rivals.empty and list(without.rivals) == list(beside.rivals)


@pytest.mark.heavy
def test_rivals_are_stored_and_lead_the_report(tables, tmp_path):
    result = cp.compare(tables[1], tmp_path)
    stored = pd.read_csv(tmp_path / "rivals.csv")
    assert " ".join(stored) == (
        "dataset rival ratio ratio_low ratio_high logit_ratio logit_ratio_low logit_ratio_high "
        "p_adjusted verdict reason"
    )
    pooled = stored[stored["dataset"] == "all"].set_index("rival")
    assert list(pooled["verdict"]) == 4 * ["higher"] + 2 * ["equivalent"] and len(stored) == 18
    rows = tables[1][~tables[1]["control"]]
    M = rows.pivot_table("prob", "intervention", "swapped")
    gaps = M[False] - M[True]
    np.testing.assert_allclose(pooled["ratio"], gaps["match-subject"] / gaps[list(RIVALS)])
    answered = result.answers.set_index("part")["answer"]
    assert (answered["q1-specific"], answered["q1-special"]) == ("yes", "no")
    assert "that subspace is not special" in " ".join(str(result).split())
    cp.report(tmp_path, format="markdown")
    report = (tmp_path / "report.md").read_text()
    assert report.index("figures/rivals") < report.index("figures/alpha-ratios")
