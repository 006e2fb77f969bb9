"""Every figure in the README's findings is recomputed from its table under reports/."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from causalprobe.reporting.phrases import listed

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "reports"


def findings():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    section = readme.split("\n## Findings\n")[1].split("\n## Limits")[0]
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


def rival(name, run="default"):
    return row(f"{run}/rivals", dataset="all", rival=name)


def samples_of(run):
    return json.loads((REPORTS / run / "analysis.json").read_bytes())["samples"]


def ratio(found, column="ratio"):
    return interval(found, column, column)


def claims():
    """Each figure with the words beside it, so that two cannot change places unseen."""
    samples = samples_of("default")
    layer, factors = samples["manifest"]["settings"]["layer"], samples["factors"]
    yield f"At layer {layer}, BERT responds"
    yield f"bert-base-cased, over {factors['template']} templates"
    yield f"and {factors['probe']} probes"

    yield f"pulls the verb {ratio(match_subject('default'))} times as hard as after a random"
    yield f"{ratio(rival('match-other'))} times as hard as after a move toward another noun"
    yield f"do better: the probe's move gives {ratio(rival('match-pca'))} of their pull"
    yield f"with dropout give {ratio(rival('match-pca', 'dropout'))} of it"
    yield f"is enough: the probe's move gives {ratio(rival('match-role'))} of its pull"

    gamma = row("default/sizes", dataset="all", quantity="gamma")
    yield f"carries {interval(gamma)} of the noun's pull"
    check = "for Q2, γ = a random subspace's share"
    probe_less_random = row("default/assumptions", dataset="all", check=check)
    yield f"A random subspace carries {interval(probe_less_random, sign=-1)} more"
    a6 = row("default/assumptions", dataset="all", assumption="A6", check="overall")
    yield f"A6, is {a6['verdict']}"

    yield f"In GPT-2 the probe's move gives {ratio(match_subject('gpt2'))} times the pull of a random"
    yield f"{ratio(rival('match-pca', 'gpt2'))} times that of the principal components"
    special = table("sweep/answers").query("part == 'q1-special' and layer != @layer")
    layers = special.groupby("answer")["layer"].agg(lambda own: listed(map(str, own)))
    yield f"is not special at layers {layers['no']} either"
    yield f"It is at layer {layers['yes']}, where"
    worst = table("sweep/sweep").query("quantity == 'uuas'").set_index("layer")["estimate"].idxmin()
    yield f"layer {worst}, where the probes parse worst"

    swap, mean = (
        row("ioi/circuit/claims", claim="sufficient", ablation=x) for x in ("swap", "mean")
    )
    yield f"keeps {interval(swap)} under swap ablation and {interval(mean)} under mean"
    steered = row("steer/sentiment-gpt2/steering", site="L7.resid", dose=1)
    yield f"logit difference by {interval(steered, 'effect')}"


def test_each_figure_is_its_tables():
    text = findings()
    assert [claim for claim in claims() if claim not in text] == []


def test_no_figure_goes_unchecked():
    rest = findings().replace("95% intervals", "").replace("GPT-2's", "")
    for claim in claims():
        rest = rest.replace(claim, "")
    assert re.findall(r"\b\d[\d.]*", rest) == []


@pytest.mark.parametrize(
    ("run", "values", "answer"),
    [
        ("default", {"part": "q1-changes"}, "yes"),
        ("default", {"part": "q1-specific"}, "yes"),
        ("default", {"part": "q1-special"}, "no"),
        ("default", {"part": "q2-readable"}, "yes"),
        ("dropout", {"part": "q1-changes"}, "yes"),
        ("dropout", {"part": "q1-special"}, "no"),
        ("gpt2", {"part": "q1-changes"}, "yes"),
        ("gpt2", {"part": "q1-special"}, "yes"),
        *(
            (run, {"part": part}, answer)
            for run in ("roberta-base", "french", "paper-frames")
            for part, answer in (("q1-changes", "undecided"), ("q1-special", "no"))
        ),
    ],
)
def test_the_answers_are_those_that_the_readme_puts_in_words(run, values, answer):
    assert row(f"{run}/answers", **values)["answer"] == answer


def test_the_other_tools_verdicts_are_those_that_the_readme_puts_in_words():
    both = table("ioi/circuit/claims").query("ablation == 'both'").set_index("claim")["verdict"]
    assert both[["sufficient", "necessary", "specific"]].tolist() == ["undecided", "yes", "yes"]
    assert row("steer/sentiment-gpt2/steering", site="L7.resid", dose=1)["verdict"] == "higher"


def test_the_rivals_that_the_readme_says_win_do():
    assert rival("match-pca")["verdict"] == rival("match-role")["verdict"] == "lower"
    assert rival("match-role", "gpt2")["verdict"] == "lower"
