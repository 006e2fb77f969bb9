"""The sentences that open a result say what the tables say, and no more."""

import re

import pandas as pd
import pytest
from helpers import RELEASED, primary, simulated
from inputs import REPORTS
from reading import plain_opening

import causalprobe as cp
from causalprobe.reporting.blocks import Table, Text, opening, unfolded
from causalprobe.study.report import sweep
from causalprobe.study.report.sections import report_blocks
from causalprobe.study.stored import load_results
from causalprobe.study.wording.summary import summary, what_would_settle

SYMBOL = re.compile(r"[α-ωΔ§_]|\b[AQH]\d")


def said(folder):
    text = " ".join(plain_opening(opening(summary(load_results(folder)))))
    assert not SYMBOL.search(text)
    return text


def prose(folder):
    blocks = unfolded(report_blocks(load_results(folder)))
    return " ".join(block.text for block in blocks if isinstance(block, Text))


@pytest.mark.parametrize(
    ("ratios", "phrases"),
    [
        (
            {"match-subject": 2.0},
            ["The model responds to", "onto the subject", "1 strengthens"],
        ),
        ({"verb-spherical": 0.4}, ["The model responds to", "near the verb", "1 weakens"]),
        ({}, ["little or not at all", "none clearly changes"]),
    ],
)
def test_it_follows_the_truth(ratios, phrases, tmp_path):
    truth = cp.Truth(
        alpha_ratio=ratios, gamma=0, arm_sd=0.01, Delta=lambda delta: 1.0 * (delta > 20)
    )
    result = cp.compare(simulated(truth), tmp_path)
    text = said(tmp_path)
    assert all(phrase in text for phrase in phrases)
    for arm in ratios:
        row = primary(result, "gap").loc[arm]
        ends = re.search(r"length \(95% interval ([\d.]+) to ([\d.]+)", text).groups()
        assert [float(x) for x in ends] == pytest.approx(
            [row["ratio_low"], row["ratio_high"]], abs=0.01
        )
    assert ("because the table has no match-pca arm" in text) == ("match-subject" in ratios)
    assert "has yet to test" in text
    assert prose(tmp_path).count("Not computed") == 1
    assert not re.search("BERT|pilot", prose(tmp_path))


@pytest.mark.heavy
def test_an_open_answer_has_its_reason(tmp_path):
    cp.compare(RELEASED / "samples-v1.parquet", tmp_path)
    text = said(tmp_path)
    assert text.startswith("It is not settled") and "the 12 templates differ widely" in text
    assert "[MASK]" in text and "times the data" not in text  # with no pull, more would not help


def test_an_average_over_layers_gets_no_size(tmp_path):
    layers = [
        simulated(cp.Truth(alpha_ratio={"match-subject": ratio}), items=20).assign(layer=layer)
        for layer, ratio in enumerate((0.54, 1.44))
    ]
    cp.compare(pd.concat(layers), tmp_path)
    assert "times as hard" not in said(tmp_path)


def test_log_odds_are_called_log_odds(tmp_path):
    cp.compare(cp.Samples(simulated(items=20), "logit"), tmp_path)
    blocks = unfolded(report_blocks(load_results(tmp_path)))
    (table,) = (x for x in blocks if isinstance(x, Table) and x.name == "alpha-ratios")
    assert list(table.cells)[:3] == ["Arm", "In log-odds", "Adjusted p"] and "in log-odds" in said(
        tmp_path
    )


@pytest.mark.parametrize(
    ("variant", "size"), [("relaxed", "22 percentage points"), ("logistic", "0.22 to the log-odds")]
)
def test_a_fit_alone_gives_the_pull_in_its_own_variants_units(variant, size):
    stored = load_results(RELEASED / "results-v4")
    stored.steps["fit"]["variant"], rows = variant, stored.tables["parameters"]
    rows.loc[rows["parameter"] == "alpha", ["plain", "plain_low", "plain_high"]] = 0.22, 0.1, 0.3
    assert f"adds {size}" in plain_opening(opening(summary(stored)))[0]


def test_a_sweep_speaks_of_the_move_that_does_something():
    rows = [(7, "alpha_ratio", "a-first", 1.0, 0.9, 1.1), (7, "alpha_ratio", "b", 1.8, 1.5, 2.1)]
    table = pd.DataFrame(
        rows, columns=["layer", "quantity", "intervention", "estimate", "ci_low", "ci_high"]
    )
    assert next(sweep._answer(table))[0].startswith("Moved by “b”, a distracting noun pulls harder")


@pytest.mark.parametrize(
    "record", sorted(REPORTS.glob("*/analysis.json")), ids=lambda x: x.parent.name
)
@pytest.mark.heavy
def test_every_published_run_still_makes_a_report(record):
    assert said(record.parent) and prose(record.parent)


@pytest.mark.parametrize(
    ("gamma", "forecast"),
    [
        ((0.12, 0.085, 0.2), "about 4 times the data would decide it. That means 240 templates"),
        ((0.101, 0.085, 0.2), "even 10 times the data would probably not"),
    ],
)
def test_an_open_answer_says_what_would_decide_it(gamma, forecast):
    stored = load_results(RELEASED / "run-v2")
    sizes, answers = stored.tables["sizes"], stored.tables["answers"]
    sizes.loc[sizes["quantity"] == "gamma", ["estimate", "ci_low", "ci_high"]] = gamma
    answers[["why_undecided", "covers"]] = "the interval allows both answers", "template (60)"
    assert forecast in " ".join(what_would_settle(stored, "q2-used"))
    answers["why_undecided"] = "the rows mix settings that need not agree"
    assert not list(what_would_settle(stored, "q2-used"))


def test_checks_alone_are_enough(tmp_path):
    cp.check(simulated(cp.Truth(violate=["A4"])), tmp_path)
    assert re.search("reject [1-9]", said(tmp_path))


def test_released_results_are_marked_as_doubtful():
    assert "from an earlier release" in said(RELEASED / "run-v1")


@pytest.mark.heavy
def test_the_prose_names_the_feature(tmp_path):
    samples = cp.Samples(simulated(), feature="gender:masculine,feminine")
    cp.compare(samples, tmp_path)
    cp.check(samples, tmp_path)
    assert "with the subject in gender" in said(tmp_path)
    assert not re.findall(r".{20}\bnumbers?\b(?! of| \(§)", prose(tmp_path))


@pytest.mark.parametrize("feature", ["gender", "gender:a", "gender:a,a", "gender:a,b,c", ":a,b"])
def test_a_feature_is_a_name_and_two_values(feature):
    with pytest.raises(cp.InputError, match="a name and two values"):
        cp.Design(stimuli="s.csv", feature=feature)
