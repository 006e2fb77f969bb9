"""The sentences that open a result say what the tables say, and no more."""

import re

import pytest
from helpers import RELEASED, primary, simulated

import causalprobe as cp
from causalprobe.reporting.blocks import Text, unfolded
from causalprobe.reporting.sections import report_blocks
from causalprobe.reporting.summary import summary
from causalprobe.store.results import load_results

SYMBOL = re.compile(r"[α-ωΔ§_]|\b[AQH]\d")


def said(folder):
    sentences = summary(load_results(folder))
    assert len(sentences) <= 5 and not SYMBOL.search(" ".join(sentences))
    return " ".join(sentences)


def prose(folder):
    blocks = unfolded(report_blocks(load_results(folder)))
    return " ".join(block.text for block in blocks if isinstance(block, Text))


@pytest.mark.parametrize(
    ("ratios", "phrases"),
    [
        (
            {"match-subject": 2.0},
            ["subspace changes how hard", "onto the subject", "1 strengthens"],
        ),
        ({"verb-spherical": 0.4}, ["subspace changes how hard", "near the verb", "1 weakens"]),
        ({}, ["little or no difference", "none clearly changes"]),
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
        assert f"{row['ratio_low']:.2f} to {row['ratio_high']:.2f}" in text
    assert "has yet to test" in text
    assert prose(tmp_path).count("Not computed") == 1
    assert not re.search("BERT|pilot", prose(tmp_path))


def test_an_open_answer_has_its_reason(tmp_path):
    cp.compare(RELEASED / "samples-v1.parquet", tmp_path)
    text = said(tmp_path)
    assert text.startswith("It is not settled") and "the 12 sentence frames differ widely" in text
    assert "another probe" in text and "[MASK]" in text


def test_checks_alone_are_enough(tmp_path):
    cp.check(simulated(cp.Truth(violate=["A4"])), tmp_path)
    assert re.search("reject [1-9]", said(tmp_path))


def test_released_results_are_marked_as_doubtful():
    assert "from an earlier release" in said(RELEASED / "run-v1")


def test_the_prose_names_the_feature(tmp_path):
    samples = cp.Samples(simulated(), feature="gender:masculine,feminine")
    cp.compare(samples, tmp_path)
    cp.check(samples, tmp_path)
    assert "wrong gender" in said(tmp_path)
    assert not re.findall(r".{20}\bnumbers?\b(?! of| \(§)", prose(tmp_path))


@pytest.mark.parametrize("feature", ["gender", "gender:a", "gender:a,a", "gender:a,b,c", ":a,b"])
def test_a_feature_is_a_name_and_two_values(feature):
    with pytest.raises(cp.InputError, match="a name and two values"):
        cp.Design(stimuli="s.csv", feature=feature)
