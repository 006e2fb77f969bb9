"""Tables that once got a confident wrong verdict."""

import numpy as np
import pandas as pd
import pytest
from helpers import RELEASED, primary, simulated
from scipy import stats

import causalprobe as cp

DIRECTIONS = {"alpha-lower", "alpha-higher"}
ARM = "verb-spherical"


def study(ratio=1.0, seed=0, **truth):
    truth = {"alpha_ratio": {ARM: ratio}, "epsilon": 0.2, "gamma": 0.05} | truth
    return simulated(cp.Truth(**truth), seed, datasets=2)


def q1(compared):
    return compared.answers.set_index("part").loc["q1-changes"]


@pytest.mark.heavy
def test_the_released_headline_is_withdrawn_and_the_output_says_why():
    compared = cp.compare(RELEASED / "samples-v1.parquet")
    assert not set(compared.comparisons.query("primary")["verdict"]) & DIRECTIONS
    assert q1(compared)["answer"] == "undecided" and "what follows the mask" in compared.notes[0]
    assert "“… [MASK].”, match-subject's ratio goes from 0.81 to 1.02" in q1(compared)["sentence"]


def test_constant_alpha_under_a_logistic_link_is_no_change():
    table = study(link="logistic", alpha=2.0, epsilon=0.02, gamma=0.5, arm_sd=0.01)
    row = primary(cp.compare(table), "gap").loc["match-subject"]
    assert row["p_adjusted"] < 1e-6 and row["ratio_high"] < 1  # so probability alone would mislead
    assert row["verdict"] not in DIRECTIONS and "depends on the scale" in row["reason"]


def test_an_effect_in_one_template_is_not_a_finding_about_templates():
    table = simulated(cp.Truth(alpha_ratio={}, epsilon=0.2), datasets=2, templates=12)
    moved = table.eval(f"intervention == '{ARM}' and not control and not swapped")
    table.loc[moved & (table["template"] == "template-3"), "prob"] += 0.25
    counted, ignored = (
        cp.compare(table),
        cp.compare(cp.Samples(table, clusters="subject,distractor")),
    )
    assert primary(ignored, "gap").loc[ARM, "p_value"] < 0.01
    assert primary(counted, "gap").loc[ARM, "verdict"] == "inconclusive"
    assert "template (12)" in q1(counted)["covers"] and "template" in q1(ignored)["held_fixed"]
    own = counted.spread.set_index(["intervention", "factor", "level"]).loc[
        ARM, "template", "template-3"
    ]
    rest = primary(cp.compare(table[table["template"] != "template-3"]), "gap").loc[ARM]
    assert own["ratio"] > 3 and own["items"] == 10
    assert (own["ratio_without"], own["verdict_without"]) == (
        pytest.approx(rest["ratio"]),
        rest["verdict"],
    )


def test_probes_that_differ_widen_the_interval_beyond_these_probes():
    row = primary(cp.compare(study(probe_sd=0.1)), "gap").loc[ARM]
    assert row["ratio_high"] - row["ratio_low"] > 2 * (
        row["these_probes_high"] - row["these_probes_low"]
    )


@pytest.mark.parametrize(("ratio", "answer"), [(0.9, "no"), (0.78, "undecided"), (0.5, "yes")])
def test_q1_needs_a_change_beyond_the_margins(ratio, answer):
    compared = cp.compare(study(ratio, arm_sd=0.02, noise=0.005))
    assert primary(compared, "gap").loc[ARM, "verdict"] == "alpha-lower"
    assert q1(compared)["answer"] == answer


@pytest.mark.heavy
def test_layers_that_cancel_are_named_and_can_be_split(tmp_path, invoke):
    layers = {4: study(0.55), 10: study(1.45)}
    pd.concat(t.assign(layer=n) for n, t in layers.items()).to_parquet(
        path := tmp_path / "t.parquet"
    )
    mixed = cp.compare(path)
    assert "--by layer" in mixed.notes[0] and q1(mixed)["answer"] == "undecided"
    assert "layer 4 contradicts" in primary(mixed, "gap").loc[ARM, "reason"]
    assert "layer 10" in invoke("compare", path, "--by", "layer", "--out", tmp_path / "out")
    split = pd.read_csv(tmp_path / "out" / "comparisons.csv").query("primary and rule == 'gap'")
    for layer, table in layers.items():
        alone = primary(cp.compare(table), "gap")
        own = split[split["layer"] == layer]
        assert list(own["verdict"]) == list(alone["verdict"]) and set(own["verdict"]) & DIRECTIONS
        np.testing.assert_allclose(own["ratio"], alone["ratio"])
    assert list(cp.check(path, by="layer").assumptions["layer"].unique()) == [4, 10]
    assert "results by layer" in invoke("report", tmp_path / "out", fails=True)


@pytest.mark.parametrize(
    ("slip", "named"),
    [
        (lambda t: t.assign(prob=1 - t["prob"]), "that of the right answer"),
        (lambda t: t.assign(swapped=~t["swapped"]), "swapped is inverted"),
    ],
)
def test_a_table_the_wrong_way_round_gets_no_verdict_on_alpha(slip, named):
    table = study(0.5)
    assert not cp.compare(table).notes
    compared = cp.compare(slip(table))
    assert named in compared.notes[0] and set(compared.comparisons["verdict"]) == {"inconclusive"}
    assert set(compared.answers.query("part != 'q2-readable'")["answer"]) == {"undecided"}


def test_a_tiny_dataset_is_named():
    (note,) = cp.compare(simulated(datasets=3, items=[60, 60, 2])).notes
    assert "dataset-3 has only 2 items" in note


def test_rounded_probabilities_give_no_log_odds():
    table = study(0.5, epsilon=0.02)
    compared = cp.compare(table.assign(prob=table["prob"].round(2)))
    row = primary(compared, "gap").loc[ARM]
    assert "rounded to 2 decimals" in compared.notes[0] and np.isnan(row["logit_ratio"])
    assert row["verdict"] == "alpha-lower" and "only one scale" in row["reason"]


def test_low_mass_names_the_template():
    table = simulated(datasets=2, items=20, templates=4)
    (note,) = cp.check(
        table.assign(mass=np.where(table["template"] == "template-2", 0.1, 0.8))
    ).notes
    assert "1 of 4 templates" in note and "template-2" in note


def test_the_total_effect_stands_beside_alpha():
    table = study()
    clean = table.query("intervention == 'identity' and not swapped").set_index("item")["prob"]
    twin = 0.6 * clean
    sizes = cp.compare(table.assign(prob_twin=table["item"].map(twin))).sizes.query(
        "dataset == 'all'"
    )
    sizes = sizes.set_index("quantity")["estimate"]
    assert sizes["total"] == pytest.approx((clean - twin).mean())
    assert sizes["alpha_over_total"] == pytest.approx(sizes["alpha"] / sizes["total"])


def differences(ours, theirs, **options):
    table = cp.compare(
        cp.Samples(ours, **options), against=cp.Samples(theirs, **options)
    ).differences
    return table.query("primary").set_index(["parameter", "intervention"])


def test_against_finds_the_ratio_that_differs_and_no_other(tmp_path, invoke):
    for name, table in {"a": study(0.5), "b": study(1.0, seed=1)}.items():
        table.assign(item=name + table["item"]).to_parquet(tmp_path / f"{name}.parquet")
    said = invoke(
        "compare", tmp_path / "a.parquet", "--against", tmp_path / "b.parquet", "--out", tmp_path
    )
    rows = pd.read_csv(tmp_path / "differences.csv").query("primary and verdict != 'inconclusive'")
    assert rows[["intervention", "verdict"]].to_numpy().tolist() == [[ARM, "lower"]]
    assert rows["ci_low"].item() < -0.5 < rows["ci_high"].item() and "0 shared items" in said


@pytest.mark.heavy
def test_against_does_not_take_other_radii_for_a_difference():
    table = simulated(cp.Truth(epsilon=0.2), datasets=2, radii=2)
    of_arm, radii = table["intervention"] == ARM, table["radius"]
    near, far = (of_arm & (radii == r) for r in radii[of_arm].agg(["min", "max"]))
    table.loc[far & ~table["control"] & ~table["swapped"], "prob"] += 0.1
    row = differences(table[~far], table).loc["alpha_ratio", ARM]
    assert row["verdict"] == "inconclusive" and row["estimate"] == pytest.approx(0, abs=1e-9)
    row = differences(table[~of_arm | near], table[~of_arm | far]).loc["alpha_ratio", ARM]
    assert row["verdict"] == "inconclusive" and "no radius" in row["reason"]


def test_against_is_scipys_t_test_paired_or_not():
    ours, theirs = (
        simulated(cp.Truth(alpha=alpha, lemma_sd=0.1), datasets=1, items=200)
        for alpha in (0.2, 0.21)
    )

    def alpha(table):
        M = table.pivot_table(index="item", columns=["intervention", "swapped"], values="prob")
        return M["identity", False] - M["swap-subspace", True]

    for other, test in (
        (theirs, stats.ttest_rel),
        (theirs.assign(item="x" + theirs["item"]), stats.ttest_ind),
    ):
        row = differences(ours, other, clusters=[]).loc["alpha", ""]
        assert row["estimate"] / row["se"] == pytest.approx(
            test(alpha(ours), alpha(theirs))[0], rel=0.01
        )


def test_a_perfect_decoder_is_no_less_readable_than_one_with_an_error():
    table = simulated(datasets=2, probes=5)
    slip = (table["item"] == table["item"].iloc[0]) & (table["intervention"] == "identity")
    for samples in (table, table.assign(n_subspace=table["n_subspace"].mask(slip, 0.0))):
        assert cp.compare(samples).answers.set_index("part").loc["q2-readable", "answer"] == "yes"
