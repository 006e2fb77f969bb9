"""The paper's Table 1 and its problem words (Appendix B), ours beside theirs.

The second needs the paper as plain text, at CAUSALPROBE_PAPER or in paper/ beside the data.
"""

import os
import re
from pathlib import Path

import pandas as pd
from inputs import DATA, REPORTS, RUNS

import causalprobe as cp
from causalprobe.evaluation.analysis import error_rates
from causalprobe.files.results import write_csv

PAPER = Path(os.environ.get("CAUSALPROBE_PAPER", DATA.parent / "paper" / "synth-tax.txt"))
OUT = REPORTS / "paper"
# Ang, Gong and Newman (2020), Table 1: model, whether every word is one token, SD, PMV, sentences.
TABLE_1 = {
    1: ("cased", True, 0.04, 0.02, 16210),
    2: ("cased", False, 0.12, 0.08, 19440),
    3: ("uncased", True, 0.12, 0.07, 16210),
    4: ("uncased", False, 0.15, 0.10, 19440),
}
CONSTRUCTIONS = {
    "subj_rel": "subject-relative",
    "prep_anim": "prepositional-animate",
    "prep_inanim": "prepositional-inanimate",
}


def scored(case, name):
    """One Marvin–Linzen file's pairs, kept under runs/ since scoring takes minutes."""
    folder = RUNS / "paper" / f"{case}-{name}"
    if not (folder / "pairs.csv").exists():
        cp.evaluate(
            DATA / "marvin-linzen" / f"{name}.tsv", folder, model=f"bert-base-{case}", as_is=False
        )
    return pd.read_csv(
        folder / "pairs.csv", converters=dict.fromkeys(("subject", "distractor", "reason"), str)
    )


def table_1():
    pairs = {
        case: pd.concat([scored(case, "prep_anim"), scored(case, "prep_inanim")], ignore_index=True)
        for case in ("cased", "uncased")
    }
    for line, (case, whole, sd, pmv, count) in TABLE_1.items():
        # Lines 1 and 3 share the sentences that are whole for the cased model.
        own = pairs[case][pairs["cased"]["single_pieces"]] if whole else pairs[case]
        rates = error_rates(own).query("condition == 'all'").set_index("metric")
        for metric, theirs in (("sd", sd), ("pmv", pmv)):
            ours = rates.loc[metric, ["error", "ci_low", "ci_high", "scored"]].to_dict()
            yield {
                "line": line,
                "model": case,
                "metric": metric,
                "paper": theirs,
                **ours,
                "paper_sentences": count,
            }


def our_words():
    tables = []
    for name, construction in CONSTRUCTIONS.items():
        pairs = scored("cased", name).dropna(subset="sd")
        for number, condition in (("singular", "sing_.*_plur_ES"), ("plural", "plur_.*_sing_ES")):
            own = pairs[pairs["condition"].str.fullmatch(condition)]
            tables.append(own.assign(dataset=f"{construction}-{number}", text=own["sentence_good"]))
    return cp.problem_words(pd.concat(tables))


def paper_words():
    appendix = PAPER.read_text(encoding="utf-8").split("Singular Subject Plural Subject")[1:]
    columns = [(number, metric) for number in ("singular", "plural") for metric in ("sd", "pmv")]
    for construction, table in zip(CONSTRUCTIONS.values(), appendix, strict=True):
        for line in table.splitlines():
            if len(cells := re.findall(r"([a-z]+) (-?\d+\.\d\d)", line)) == 4:
                for (number, metric), (word, pmi) in zip(columns, cells, strict=True):
                    yield f"{construction}-{number}", metric, word, float(pmi)


def agreement(words):
    theirs = pd.DataFrame(paper_words(), columns=["dataset", "metric", "word", "paper"])
    for (dataset, metric), both in words.merge(theirs).groupby(["dataset", "metric"]):
        top = [set(both.nlargest(5, column)["word"]) for column in ("pmi", "paper")]
        yield {
            "dataset": dataset,
            "metric": metric,
            "words": len(both),
            "spearman": both["pmi"].corr(both["paper"], method="spearman"),
            "median_difference": (both["pmi"] - both["paper"]).abs().median(),
            "shared_of_top_five": len(top[0] & top[1]),
        }


words = our_words()
write_csv(OUT / "problem-words.csv", words)
results = {"table-1": pd.DataFrame(table_1())}
if PAPER.exists():
    results["problem-words-agreement"] = pd.DataFrame(agreement(words))
else:
    print(f"{PAPER} is absent, so the problem words are not compared with the paper's.")
others = [
    DATA / "blimp/distractor_agreement_relational_noun.jsonl",
    DATA / "syntaxgym/number_prep.json",
]
results["blimp-syntaxgym"] = cp.evaluate(others, as_is=False).errors.query("condition != 'all'")
for name, table in results.items():
    print(table.round(3).to_string(index=False))
    write_csv(OUT / f"{name}.csv", table)
