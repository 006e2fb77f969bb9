"""Every figure in the README's findings is recomputed from its table under reports/."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "reports"


def findings():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    section = readme.split("\n## Findings\n")[1].split("\n## ")[0]
    return " ".join(re.sub(r"^\d+\. ", "", section, flags=re.MULTILINE).split())


def table(name):
    return pd.read_csv(REPORTS / f"{name}.csv")


def row(name, **values):
    rows = table(name)
    for column, value in values.items():
        rows = rows[rows[column] == value]
    assert len(rows) == 1
    return rows.iloc[0]


def interval(found, estimate="estimate", ends="ci", sign=1):
    low, high = sorted(sign * found[f"{ends}_{end}"] for end in ("low", "high"))
    return f"{sign * found[estimate]:.2f} ({low:.2f} to {high:.2f})"


def match_subject(run):
    return row(f"{run}/comparisons", intervention="match-subject", rule="gap", primary=True)


def rival(name):
    return row("default/rivals", dataset="all", rival=name)


def samples_of(run):
    return json.loads((REPORTS / run / "analysis.json").read_bytes())["samples"]


def ratio(found, column="ratio"):
    return interval(found, column, column)


def role_share(region):
    found = row("patch/role-subspaces-bert/effects", layer=7, region=region, subspace="probe")
    return interval(found, "share", "share"), f"{found['random_share']:.2f}"


def assumption_verdicts():
    overall = table("reference/assumptions").query("check == 'overall'")
    return overall.pivot(index="assumption", columns="dataset", values="verdict")


def claims():
    """Each figure with the words beside it, so that two cannot change places unseen."""
    samples = samples_of("default")
    layer, factors = samples["manifest"]["settings"]["layer"], samples["factors"]
    yield f"At layer {layer} of bert-base-cased, over {factors['template']} templates"
    yield f"and {factors['probe']} probes"

    yield f"pulls the verb {ratio(match_subject('default'))} times as hard as after a random"
    yield f"{ratio(rival('match-other'))} times as hard as after a move toward another noun"
    yield f"do better: the probe's move gives {ratio(rival('match-pca'))} of their pull"
    yield f"gives {ratio(rival('match-complement'))} of the pull of a move outside"
    yield f"is enough: the probe's move gives {ratio(rival('match-role'))} of its pull"

    others = ("reference", "placebo", "gpt2", "roberta-base", "paper-frames")
    yield f"at most {max(samples_of(run)['factors']['probe'] for run in others)} probes"
    yield f"Placebo probes give a ratio of {ratio(match_subject('placebo'))}"
    placebo_less_real = row("placebo/differences", intervention="match-subject", primary=True)
    yield f"beat them by {interval(placebo_less_real, sign=-1)}"

    share, random = role_share("noun")
    yield f"carries {share} of the noun's effect, against a random subspace's {random}"
    share, random = role_share("all")
    yield f"Over all tokens it carries {share}, against {random}"

    yield f"{ratio(match_subject('gpt2'))} in GPT-2"
    yield f"layer 8, at {ratio(row('sweep/verdicts', layer=8, intervention='match-subject'))}"
    yield f"RoBERTa, at {ratio(match_subject('roberta-base'))}"
    yield f"own templates, at {ratio(match_subject('paper-frames'), 'logit_ratio')} in log-odds"

    gamma = row("reference/sizes", dataset="all", quantity="gamma")
    yield f"carries {interval(gamma)} of the noun's pull"
    check = "for Q2, γ = a random subspace's share"
    probe_less_random = row("reference/assumptions", dataset="all", check=check)
    yield f"A random subspace carries {interval(probe_less_random, sign=-1)} more"

    verdicts = assumption_verdicts()
    yield f"A6, is {verdicts.loc['A6', 'all']}"
    supported = verdicts.drop("A6") == "supported"
    yield f"other {len(supported)} assumptions, {supported['all'].sum()} are supported when"
    yield f"and {supported.all(axis='columns').sum()} in every dataset"


def test_each_figure_is_its_tables():
    text = findings()
    assert [claim for claim in claims() if claim not in text] == []


def test_no_figure_goes_unchecked():
    rest = findings().replace("95% intervals", "")
    for claim in claims():
        rest = rest.replace(claim, "")
    assert re.findall(r"\b\d[\d.]*", rest) == []


@pytest.mark.parametrize(
    ("run", "values", "answer"),
    [
        ("default", {"part": "q1-changes"}, "yes"),
        ("default", {"part": "q1-specific"}, "yes"),
        ("default", {"part": "q1-special"}, "no"),
        ("reference", {"part": "q2-readable"}, "yes"),
        ("gpt2", {"part": "q1-changes"}, "yes"),
        ("sweep", {"part": "q1-changes", "layer": 8}, "undecided"),
        ("roberta-base", {"part": "q1-changes"}, "undecided"),
        ("paper-frames", {"part": "q1-changes"}, "undecided"),
    ],
)
def test_the_answers_are_those_that_the_readme_puts_in_words(run, values, answer):
    assert row(f"{run}/answers", **values)["answer"] == answer


def test_the_rivals_that_the_readme_says_win_do():
    assert rival("match-pca")["verdict"] == rival("match-role")["verdict"] == "lower"
