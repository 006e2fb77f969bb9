"""The four rules, the hypotheses and the answers, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pingouin
import pytest
import statsmodels.formula.api as smf
from helpers import RELEASED, primary, simulated
from scipy import stats

import causalprobe as cp
from causalprobe.inference.clusters import Resolution
from causalprobe.inference.conventional import conventional
from causalprobe.study.analysis.hypotheses import residual

FLAT = {"Delta": lambda delta: 1.0 * (delta > 20)}
KEYS = ["dataset", "item", "intervention", "radius", "control", "swapped"]


@pytest.fixture(scope="module")
def table():
    ratios = {
        "match-subject": 1.0,
        "verb-spherical": 1.6,
        "subject-spherical": 0.4,
        "subject-verb-conical": 0.9,
    }
    return simulated(cp.Truth(alpha_ratio=ratios, gamma=0.0, arm_sd=0.01, **FLAT))


@pytest.fixture(scope="module")
def result(table):
    return cp.compare(table)


def test_each_rule_finds_what_was_planted_and_nothing_else(result):
    gap = primary(result, "gap")
    assert gap["verdict"].to_dict() == {
        "distractor-verb-conical": "equivalent",
        "match-subject": "equivalent",
        "subject-spherical": "alpha-lower",
        "subject-verb-conical": "alpha-lower",
        "verb-spherical": "alpha-higher",
    }
    assert "small" in gap.loc["subject-verb-conical", "reason"].split("control's")[1]
    assert gap.loc["verb-spherical", "ratio_low"] < 1.6 < gap.loc["verb-spherical", "ratio_high"]
    decided = primary(result, "baseline").query("verdict != 'inconclusive'")
    assert decided["verdict"].to_dict() == {"verb-spherical": "alpha-higher"}
    assert decided["a7_overturn"].iloc[0] > 1  # with γ = 0 no violation of A7 could explain it
    match = primary(result, "match-subject")
    assert match.loc["subject-spherical", "verdict"] == "alpha-lower"
    assert "M₀ > M₁" in match.loc["verb-spherical", "reason"]
    assert set(primary(result, "naive")["verdict"]) == {"inconclusive"}


def test_estimate_and_conventional_tests_match_a_direct_computation(table, result):
    arm = table[table["intervention"] == "verb-spherical"]
    M = arm.pivot_table(index=["dataset", "item"], columns=["control", "swapped"], values="prob")
    own, control = (M[c][False] - M[c][True] for c in (False, True))
    row = primary(result, "gap").loc["verb-spherical"]
    assert row["estimate"] == pytest.approx((own - control).groupby("dataset").mean().mean())
    assert row["t_ignoring_lemmas"] == pytest.approx(
        pingouin.ttest(own, control, paired=True)["T"].item()
    )
    assert np.log(row["p_wilcoxon_ignoring_lemmas"]) == pytest.approx(
        np.log(stats.wilcoxon(own, control).pvalue)
    )


def test_mcnemar_is_exact():
    a, b = np.array([[1.0] * 9 + [0.0] * 11, [0.0] * 9 + [1.0] * 2 + [0.0] * 9])
    assert conventional(a, b, Resolution(step=1)).p_mcnemar == pytest.approx(
        stats.binomtest(2, 11).pvalue
    )


@pytest.mark.parametrize("metric", ["prob", "sd"])
@pytest.mark.heavy
def test_shuffling_rows_or_repeating_draws_changes_nothing(metric):
    table = pd.read_parquet(RELEASED / "samples-v1.parquet")
    table = table[table["dataset"].str.startswith("subject")]
    changed = pd.concat([table, table.assign(draw=table["draw"] + 2)]).sample(
        frac=1, random_state=0
    )
    first, second = (cp.compare(cp.Samples(t, metric)) for t in (table, changed))
    assert first.comparisons["p_value"].notna().sum() > 100
    pd.testing.assert_frame_equal(first.comparisons, second.comparisons, rtol=1e-7, atol=1e-12)
    pd.testing.assert_frame_equal(first.hypotheses, second.hypotheses, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("column", "change", "condition"),
    [("delta", lambda x: 1.5 * x, "δ₀ ≥ δ₁"), ("n_subspace", lambda x: 1 - x / 100, "A7")],
)
def test_a_failed_condition_blocks_the_verdict_and_is_named(table, column, change, condition):
    table = table.copy()
    rows = (table["intervention"] == "verb-spherical") & ~table["control"]
    table.loc[rows, column] = change(table.loc[rows, column])
    row = primary(cp.compare(table), "baseline").loc["verb-spherical"]
    assert row["verdict"] == "inconclusive" and condition in row["reason"]


def test_a_control_that_moves_another_distance_gives_no_alpha_ratio(table):
    found = cp.compare(table.assign(delta=table["delta"] * np.where(table["control"], 3, 1)))
    gap = primary(found, "gap")
    assert set(gap["verdict"]) == {"inconclusive"} and gap["ratio"].isna().all()
    assert gap["reason"].str.contains("the control's mean δ").all()


def test_one_known_delta_does_not_show_the_condition(table):
    one = table.assign(delta=table["delta"].where(table["item"] == table["item"].iloc[0]))
    row = primary(cp.compare(one), "baseline").loc["verb-spherical"]
    assert row["verdict"] == "inconclusive" and "δ₀ ≥ δ₁" in row["reason"]


@pytest.mark.heavy
def test_a_direction_needs_both_scales(table):
    """With a large γ, match-subject lowers the error, which widens its gap in log-odds."""
    lower = simulated(cp.Truth(alpha_ratio={"match-subject": 0.8}))
    on_prob, on_logit = (cp.compare(cp.Samples(lower, metric)) for metric in ("prob", "logit"))
    a, b = (primary(found, "gap").loc["match-subject"] for found in (on_prob, on_logit))
    assert a["p_adjusted"] < 0.001 and a["logit_ratio"] == pytest.approx(b["ratio"])
    assert a["ratio_high"] < 1 < b["ratio_low"]
    for row in (a, b):
        assert row["verdict"] == "inconclusive" and "depends on the scale" in row["reason"]
    agreed = primary(cp.compare(cp.Samples(table, "logit")), "gap")
    assert agreed.loc["verb-spherical", "verdict"] == "alpha-higher"


def test_missing_arms_and_doubled_tables_are_pointed_out(table, result):
    partial = table[(table["dataset"] != "dataset-2") | (table["intervention"] == "identity")]
    found = cp.check(pd.concat([partial, partial]))
    assert not result.notes and "1 of 6 datasets lack some arms" in found.notes[0]
    assert "several identity rows" in found.notes[1]
    verdicts = found.assumptions.query("assumption == 'A7' and check == 'overall'")
    assert list(verdicts["verdict"][1:3]) == ["supported", "untestable"]


def test_float_noise_does_not_break_a_tie(table):
    noisy = table.assign(delta=table["delta"] + 5e-7 * ~table["control"])
    found = cp.compare(noisy, margins=cp.Margins(delta=0))
    assert primary(found, "baseline").loc["verb-spherical", "verdict"] == "alpha-higher"


def test_without_controls_the_reference_is_the_nearest_baseline_that_goes_as_far(table):
    paper = table[~table["control"] & ~table["swapped"]].drop(columns="n_subspace")
    found = cp.compare(paper)
    cells = paper.groupby(KEYS[:4])[["prob", "delta"]].mean().reset_index()
    both = cells.query("intervention == 'verb-spherical'").merge(
        cells.query("intervention == 'baseline'"), on=KEYS[:2]
    )
    nearest = (
        both.query("delta_y >= delta_x * 0.9999").sort_values("delta_y").drop_duplicates(KEYS[:2])
    )
    row = primary(found, "baseline").loc["verb-spherical"]
    assert row["estimate"] == pytest.approx((nearest["prob_x"] - nearest["prob_y"]).mean())
    assert "assumed" in row["reason"]
    assert primary(found, "gap")["reason"].str.contains("no swapped").all()


def test_a_negative_control_gap_gives_no_verdict():
    gap = primary(cp.compare(simulated(cp.Truth(violate=["A3'"]))), "gap")
    assert gap.loc["match-subject", "p_value"] < 1e-3
    assert set(gap["verdict"]) == {"inconclusive"}
    assert gap["reason"].str.contains("clearly negative").all()


@pytest.mark.heavy
def test_matching_in_hidden_space_reads_delta_hidden(table):
    unmatched = table.assign(delta=table["delta"] * np.where(table["control"], 0.5, 1))
    verdicts = [
        primary(cp.compare(cp.Samples(unmatched, match=match)), "baseline").loc[
            "verb-spherical", "verdict"
        ]
        for match in ("subspace", "hidden")
    ]
    assert verdicts == ["inconclusive", "alpha-higher"]


def test_residuals_give_statsmodels_slope():
    rng = np.random.default_rng(0)
    delta, noise, y = rng.random((3, 9, 4))
    x, kept = delta + noise, np.arange(36).reshape(9, 4) != 5
    left = residual(x, [delta, delta**2], kept)
    data = pd.DataFrame({"x": x[kept], "y": y[kept], "d": delta[kept], "item": np.nonzero(kept)[1]})
    oracle = smf.ols("y ~ x + C(item) * (d + I(d**2))", data).fit().params["x"]
    assert (left * y).sum() / (left**2).sum() == pytest.approx(oracle)


@pytest.mark.parametrize(("slope", "verdict"), [(-0.002, "as-predicted"), (0.002, "opposite")])
@pytest.mark.heavy
def test_a_planted_slope_is_found_on_its_own_distance(slope, verdict):
    table = simulated(cp.Truth(alpha_ratio={}, epsilon=0.2, arm_sd=0), radii=3)
    rng, cell = np.random.default_rng(0), table.groupby(KEYS[:5]).ngroup()
    for name in ("s_v", "dp_s", "dp_v", "dp_ps", "ps_v", "dp_pd", "pd_v"):
        table[f"dist_{name}"] = rng.uniform(1, 5, cell.max() + 1)[cell]
    table["prob"] = (table["prob"] + slope * table["dist_dp_s"] * ~table["swapped"]).clip(0, 1)
    found = cp.compare(table)
    rows = found.hypotheses.query("dataset == 'all' and outcome == 'gap'").set_index("distance")
    assert rows.loc["dist_dp_s", "estimate"] == pytest.approx(slope, rel=0.15)
    assert rows.loc["dist_dp_s", "verdict"] == verdict
    same_units = rows["estimate"].filter(like="dist_").drop("dist_dp_s")
    assert same_units.abs().max() < abs(slope) / 2
    assert found.answers.set_index("part").loc["q1-predicted", "answer"] == (
        "yes" if slope < 0 else "undecided"
    )


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (
            cp.Truth(gamma=0.3, epsilon=0.2, alpha_ratio={"match-subject": 0.3}),
            ["yes", "undecided", "yes", "yes"],  # a simulation has no match-pca
        ),
        (
            cp.Truth(gamma=0.02, epsilon=0.2, alpha_ratio={}, violate=["A1"], arm_sd=0),
            ["no", "no", "no", "no"],
        ),
    ],
)
def test_answers(truth, expected):
    answers = cp.compare(simulated(truth)).answers.set_index("part")["answer"]
    assert list(answers[["q1-changes", "q1-special", "q2-readable", "q2-used"]]) == expected


@pytest.mark.parametrize(
    ("column", "shift", "answer", "where"),
    [
        ("radius", 0.02, "undecided", "at 1 radius"),
        ("dataset", 0.02, "undecided", "in 1 dataset"),
        ("both", 0.02, "undecided", None),
        ("radius", 0.003, "no", "at 1 radius"),
        ("radius", 0, "no", None),
    ],
)
@pytest.mark.heavy
def test_changes_that_cancel_in_the_pool_are_not_called_absent(column, shift, answer, where):
    table = simulated(
        cp.Truth(alpha_ratio={}, epsilon=0.2, arm_sd=0, spread=0, noise=0.005), datasets=2, radii=2
    )
    arm = table.eval("intervention == 'verb-spherical' and not control and not swapped")
    first = {name: table[name] == table.loc[arm, name].iloc[0] for name in ("radius", "dataset")}
    first = first.get(column, first["radius"] == first["dataset"])
    table["prob"] = (table["prob"] + arm * np.where(first, shift, -shift)).clip(0, 1)
    result = cp.compare(table)
    assert set(primary(result, "gap")["verdict"]) == {"equivalent"}
    found = result.answers.set_index("part").loc["q1-changes"]
    assert found["answer"] == answer
    both = f"higher under verb-spherical ({where}); lower under verb-spherical ({where})"
    assert both in found["sentence"] if where else "Pooling hides" not in found["sentence"]


def test_pmi_is_the_closed_form():
    sentences = pd.DataFrame(
        {
            "dataset": "x",
            "text": ["A cat [MASK].", "A cat.", "A dog.", "A dog dog."],
            "sd": [1, 1, 0, 0],
        }
    )
    words = cp.problem_words(sentences).set_index("word")
    assert words["pmi"].to_dict() == pytest.approx({"cat": np.log(1.5), "a": 0, "dog": np.log(0.5)})
    assert words.loc["cat", "ci_low"] == pytest.approx(np.log(0.025 ** (1 / 3) / 0.5))


def test_a_sentence_with_no_text_has_no_words_and_a_score_must_be_a_share():
    sentences = pd.DataFrame({"dataset": "x", "text": ["a cat", np.nan], "sd": [1, 0]})
    assert list(cp.problem_words(sentences)["word"]) == ["a", "cat"]
    for scores in (["wrong", "right"], [2, 0]):
        with pytest.raises(cp.InputError, match="sd must be from 0 to 1"):
            cp.problem_words(sentences.assign(sd=scores))
