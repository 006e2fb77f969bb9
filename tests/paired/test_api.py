"""`test` against the released study, statsmodels and scipy, and on tables as users lay them out."""

import numpy as np
import pandas as pd
import pingouin
import pytest
import statsmodels.api as sm
from crossed_calibration import Scenario, trials
from helpers import RELEASED
from scipy import stats

import causalprobe as cp

LONG = {"outcome": "logit_diff", "condition": "run", "reference": "corrupt", "unit": "prompt"}


@pytest.fixture(scope="module")
def wide():
    rng, prompt = np.random.default_rng(0), np.arange(240)
    name, template = rng.permutation(240) % 30, prompt % 20
    before = rng.normal(3, 2, 240)
    change = 0.3 + rng.normal(0, 0.5, 20)[template] + rng.normal(size=240)
    return pd.DataFrame(
        {
            "prompt": prompt,
            "name": name,
            "template": template,
            "before": before,
            "after": before + change,
        }
    )


@pytest.fixture(scope="module")
def heads(wide):
    """Twelve heads, of which 10.1 lowers the outcome; one reference row serves them all."""
    rng, prompts = np.random.default_rng(1), wide[["prompt", "name", "template"]]
    parts = [prompts.assign(run="corrupt", logit_diff=wide["before"])]
    for layer, head in np.ndindex(4, 3):
        y = wide["before"] + rng.normal(0, 0.5, 240) - 1.63 * ((layer, head) == (2, 1))
        parts.append(prompts.assign(run="patched", layer=layer + 8, head=head, logit_diff=y))
    return pd.concat(parts, ignore_index=True)


def only(table, **options):
    (row,) = cp.paired_test(table, **options).tests.itertuples()
    return row


def test_it_gives_the_released_estimates_and_standard_errors():
    samples = cp.Run(RELEASED / "run-v1").samples().query("not control and not swapped")
    tests = cp.paired_test(
        samples,
        outcome="prob",
        condition="intervention",
        reference="identity",
        unit="dataset,item",
        clusters="subject,distractor",
        strata="dataset",
    ).tests.set_index("condition")
    released = pd.read_csv(RELEASED / "run-v1" / "comparisons.csv")
    released = released.query("dataset == 'all' and rule == 'naive' and radius.isna()")
    columns = ["estimate", "se"]
    assert len(released) == len(tests) == 10
    np.testing.assert_allclose(tests.loc[released["intervention"], columns], released[columns])


def test_one_factor_is_statsmodels_cluster_robust_fit(wide):
    row = only(wide, outcome="after", minus="before", clusters="template")
    fitted = sm.OLS(wide["after"] - wide["before"], np.ones(240)).fit(
        cov_type="cluster", cov_kwds={"groups": wide["template"]}, use_t=True
    )
    assert (row.estimate, row.se, row.df) == pytest.approx((*fitted.params, *fitted.bse, 19))
    assert fitted.pvalues.item() * (1 - 1e-9) <= row.p_value < 3 * fitted.pvalues.item()
    assert row.covers == "template (20)"


def test_no_factor_is_the_paired_t_test(wide):
    row = only(wide, outcome="after", minus="before")
    theirs = stats.ttest_rel(wide["after"], wide["before"])
    assert (row.estimate / row.se, row.df) == pytest.approx((theirs.statistic, theirs.df))
    assert row.p_t_ignoring_clusters == pytest.approx(theirs.pvalue)
    g = pingouin.compute_effsize(wide["after"], wide["before"], paired=True, eftype="hedges")
    assert row.hedges_g_ignoring_clusters == pytest.approx(g)
    # Only the guard against skew differs, so on symmetric values they are the same.
    y = np.concatenate([wide["before"] - 3, 3 - wide["before"]]) + 0.2
    symmetric = only(pd.DataFrame({"y": y}), outcome="y")
    assert symmetric.p_value == pytest.approx(stats.ttest_1samp(y, 0).pvalue)


def test_three_factors_follow_the_formula(wide):
    table = wide.assign(y=wide["after"] - wide["before"], seed=np.arange(240) // 20)
    factors = ["name", "template", "seed"]

    def jackknife(columns):
        groups = table.groupby(columns).ngroup()
        left_out = np.array([table["y"][groups != g].mean() for g in groups.unique()])
        return (len(left_out) - 1) * np.mean((left_out - table["y"].mean()) ** 2)

    J_0, J = jackknife(factors), np.array([jackknife(name) for name in factors])
    V = J_0 + np.maximum(J - J_0, 0).sum()
    df = V**2 / (np.maximum(J, J_0) ** 2 / (table[factors].nunique() - 1)).sum()
    row = only(table, outcome="y", clusters=factors)
    assert (row.se**2, row.df) == pytest.approx((V, max(df, 11)))


@pytest.mark.parametrize("scale", [1e-150, 1e-9, 1e9])
@pytest.mark.parametrize("binary", [False, True])
def test_the_outcomes_scale_changes_no_p_value(heads, scale, binary):
    table = heads.assign(logit_diff=1.0 * (heads["logit_diff"] > 3)) if binary else heads
    plain, scaled = (
        cp.paired_test(t, **LONG, clusters="name,template", by="layer,head").tests.filter(
            regex="^p_"
        )
        for t in (table, table.assign(logit_diff=scale * table["logit_diff"]))
    )
    assert plain["p_mcnemar_ignoring_clusters"].notna().all() == binary
    pd.testing.assert_frame_equal(plain, scaled, rtol=1e-6, atol=0)


def test_the_command_finds_the_planted_head_and_prints_it_first(heads, invoke, tmp_path):
    heads.to_csv(tmp_path / "heads.csv", index=False, na_rep="NA")
    flags = [part for name, value in LONG.items() for part in (f"--{name}", value)]
    more = ("--clusters", "name,template", "--by", "layer,head", "--margin", 0.3)
    printed = invoke("test", tmp_path / "heads.csv", *flags, *more, "--out", tmp_path / "out")
    tests = pd.read_csv(tmp_path / "out" / "tests.csv")
    assert list(tests)[:4] == ["layer", "head", "condition", "estimate"]
    assert list(tests["layer"].unique()) == [8, 9, 10, 11]
    assert list(tests["verdict"]) == ["equivalent"] * 7 + ["lower"] + ["equivalent"] * 4
    assert ((tests["p_adjusted"] < 0.05) == (tests["band_high"] < 0)).all()
    assert (tests["band_low"] < tests["ci_low"]).all()
    assert printed.index("lower") < printed.index("equivalent")
    assert "generalise over name (30), template (20)" in printed and "Warning" not in printed
    assert (tmp_path / "out" / "tests.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("flags", "verdict"), [("--draws seed", "like-random"), ("--repeats", "higher")]
)
def test_the_command_is_told_what_the_references_rows_are(wide, invoke, tmp_path, flags, verdict):
    seeds = [wide.assign(seed=seed, before=wide["before"] + seed - 15) for seed in range(19)]
    pd.concat(seeds).to_csv(tmp_path / "t.csv", index=False)
    flags += " --outcome after --minus before --unit prompt"
    invoke("test", tmp_path / "t.csv", *flags.split(), "--out", tmp_path / "out")
    assert list(pd.read_csv(tmp_path / "out" / "tests.csv")["verdict"]) == [verdict]


def test_long_wide_and_stacked_tables_agree(wide, tmp_path):
    for name in ("before", "after"):
        wide.assign(y=wide[name]).sample(frac=1, random_state=0).to_csv(tmp_path / f"{name}.csv")
    files = [tmp_path / "after.csv", tmp_path / "before.csv"]
    options = {"unit": "prompt", "clusters": "name,template"}
    stacked = only(files, outcome="y", condition="source", reference="before", **options)
    direct = only(wide, out=tmp_path / "out", outcome="after", minus="before", **options)
    assert stacked.condition == "after.csv"
    assert (stacked.estimate, stacked.p_value) == pytest.approx((direct.estimate, direct.p_value))


def test_the_most_specific_reference_serves(heads):
    own = heads.query("run == 'corrupt'").assign(layer=8, logit_diff=lambda t: t["logit_diff"] + 5)
    tests = cp.paired_test(pd.concat([heads, own]), **LONG, by="layer,head").tests
    assert list(tests["estimate"].round())[:4] == [-5, -5, -5, 0]


def test_factors_with_few_levels_share_one_warning(heads):
    table = heads.assign(**{f"by{n}": heads["prompt"] % n for n in (12, 11, 3, 5)})
    result = cp.paired_test(table, **LONG, clusters="by12,by11,by3,by5", by="layer")
    (warning,) = (note for note in result.notes if "too few" in note)
    assert warning.startswith("by11 has only 11 levels")
    assert warning.endswith("too few of by3 (3) and by5 (5) as well.")


def test_what_is_left_out_averaged_or_held_fixed_is_said(heads):
    table = heads.drop(index=0).assign(model="m", seed=lambda t: t["prompt"] % 3)
    table.loc[500, "logit_diff"] = np.nan
    result = cp.paired_test(table, **LONG, clusters="name,model,seed", by="layer")
    notes = " ".join(result.notes)
    assert (
        "1 of 3,119 rows have no outcome" in notes and "12 of 3,119 rows have no partner" in notes
    )
    assert "they differ in head" in notes and "seed has only 3 levels" in notes
    assert set(result.tests["held_fixed"]) == {"model"} and set(result.tests["units"]) == {239}


def test_a_0_1_outcome_that_always_flips_gets_the_exact_bound():
    row = only(pd.DataFrame({"a": [1] * 20, "b": [0] * 20}), outcome="a", minus="b")
    assert row.verdict == "higher" and row.p_value == pytest.approx(stats.binomtest(20, 20).pvalue)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "logit_dif"}, "did you mean logit_diff"),
        ({"reference": "corupt"}, "did you mean corrupt"),
        ({"reference": None}, r"needs --reference, one of its levels \(corrupt, patched\)"),
        ({"unit": ()}, "needs --unit"),
        ({"unit": "name", "clusters": "template"}, "add template to --unit"),
        ({"minus": "name"}, "not both"),
        ({"by": "run"}, "is the --condition"),
        ({"margin": -1}, "above 0"),
    ],
)
def test_a_faulty_question_is_named(heads, change, message):
    with pytest.raises(cp.InputError, match=message):
        cp.paired_test(heads, **LONG | change)


def test_few_skewed_levels_keep_their_error_rates():
    """analyses/crossed_calibration.py in small: each bound allows three Monte Carlo errors."""
    rates = pd.DataFrame(trials(Scenario(3, 12, 0.8), 200)).mean()
    assert rates["false_positive"] < 0.065 + 0.015 and rates["band_covers"] > 0.93 - 0.05
    assert rates["power"] > 0.65


def test_twelve_strongly_skewed_levels_keep_their_rate_of_false_positives():
    """Hall's guard alone gives 9%. The bound allows two Monte Carlo errors."""
    assert pd.DataFrame(trials(Scenario(1, 12, 0.8, 1.0), 200))["false_positive"].mean() < 0.075
