"""The maps and subspace tests of docs/findings/agreement.md. Give names to run only some.

Those with `probes` need role_probes.py first. `--render` only draws the published figures and
reports again, from their tables.
"""

import shutil
import sys
from functools import cache

import pandas as pd
from inputs import REPORTS, RUNS
from role_probes import LAYERS, probes

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.prompts.agreement.lexicon import read_lexicon

PUBLISHED = REPORTS / "patch"


@cache
def load_model(name):
    return cp.load_model(name)


def one_frame(task):
    """Each animate subject, in the singular, in "The … near the … is tall."."""
    lexicon = read_lexicon("wide")
    rows = []
    for turn, (subject, subjects) in enumerate(lexicon.subjects["animate"]):
        others = [forms for forms in lexicon.distractors if forms[0] != subject]
        noun, nouns = others[turn % len(others)]
        starts = {
            "subject": f"{{subject: {subject}|{subjects}}} near the {{noun: {nouns}}}",
            "distractor": f"{{subject: {subject}}} near the {{noun: {noun}|{nouns}}}",
            "mismatched": f"{{subject: {subject}}} {{link: near|said}} the {{noun: {nouns}}}",
            "matched": f"{{subject: {subject}}} {{link: near|said}} the {{noun: {noun}}}",
        }
        rows += [(name, f"The {starts[name]} {{answer: is|are}} tall.") for name in task]
    return pd.DataFrame(rows, columns=["dataset", "text"])


def study(model="bert-base-cased", **options):
    return options | {"model": model}


# Functions, so that a study's probes are needed only when it is run.
MAPS = {
    "subject-number-bert": lambda: study(task="subject-number"),
    "subject-number-gpt2": lambda: study("gpt2", task="subject-number"),
    "role-bert": lambda: study(task="role"),
    "role-gpt2": lambda: study("gpt2", task="role"),
    "role-subspaces-bert": lambda: study(
        task="role", layers=LAYERS["bert"], regions="noun,all", subspace=["means", *probes("bert")]
    ),
}
TABLES = {
    "role-subspaces-gpt2": lambda: study(
        "gpt2",
        task="role",
        layers=LAYERS["gpt2"],
        regions="noun",
        subspace=["means", *probes("gpt2")],
    ),
    "role-shipped-probes": lambda: study(
        task="role", layers=[7], regions="noun", subspace="structural", probes=5, seed=1
    ),
    "subject-erased": lambda: study(
        task="subject-number",
        layers=[1, 3, 5, 7, 9, 11],
        regions="subject",
        mode="mean",
        subspace="means",
    ),
    **{
        f"one-frame-{name}": lambda name=name, region=region: study(
            table=one_frame([name]),
            layers=[4, 7],
            regions=region,
            subspace=["means", "leace", *probes("bert", ["structural"], [4, 7])],
        )
        for name, region in (("subject", "subject"), ("distractor", "noun"))
    },
    "one-frame-role": lambda: study(
        table=one_frame(["mismatched", "matched"]),
        layers=[4, 6, 7],
        regions="noun,all",
        subspace=probes("bert", ["structural"], [4, 6, 7]),
    ),
}


def accuracy(samples):
    """In points: how much less often the base's answer is preferred, by layer and subspace."""
    right = samples.assign(clean=samples["base"] < 0, patched=samples["patched"] < 0)
    table = 100 * right.groupby(["layer", "subspace"])[["clean", "patched"]].mean()
    return table.assign(cost=table["clean"] - table["patched"]).reset_index()


def render():
    for record in sorted(PUBLISHED.glob("*/effects.json")):
        if record.parent.name in MAPS:
            print(cp.report(record.parent, overwrite=True))
            for hidden in record.parent.glob(".*"):  # the ledger and its lock
                hidden.unlink()


def publish(name):
    options, folder = (MAPS | TABLES)[name](), RUNS / "patch" / name
    result = cp.patch(out=folder, **options | {"model": load_model(options["model"])})
    print(result, flush=True)
    (PUBLISHED / name).mkdir(parents=True, exist_ok=True)
    drawn = [*folder.glob("*.png"), result.report] if name in MAPS else []
    for file in (*folder.glob("effects.*"), *drawn):
        shutil.copy(file, PUBLISHED / name)
    if options.get("mode") == "mean":
        write_csv(PUBLISHED / name / "accuracy.csv", accuracy(cp.Run(folder).samples()))


if __name__ == "__main__":
    if sys.argv[1:] == ["--render"]:
        render()
    else:
        for name in sys.argv[1:] or MAPS | TABLES:
            publish(name)
