"""Indirect object identification in GPT-2, beside Wang et al. (2022). Give names to run only some."""

import shutil
import sys
from itertools import product

import numpy as np
import pandas as pd
from inputs import REPORTS, RUNS

import causalprobe as cp
from causalprobe.circuits.api import IOI_CIRCUIT
from causalprobe.files.results import write_csv
from causalprobe.prompts.ioi import NAMES, ioi_pair

PUBLISHED, THEIRS = REPORTS / "ioi", pd.read_csv(IOI_CIRCUIT)
AT_ANSWER = {"component": "heads", "regions": "answer"}
PATCHES = {
    "directions": AT_ANSWER | {"direction": "both"},
    "direct": AT_ANSWER | {"to": "output"},
    "queries": AT_ANSWER | {"to": "L9H9.q,L9H6.q,L10H0.q"},
    "heads": {"component": "heads", "regions": "answer,s2,after_s1"},
}
PLACES = "store garden school office station house hospital restaurant".split()
THINGS = "ring bone book drink snack kiss ball letter".split()
# As in public files, these differ in a few words, and have more slots than the names.
ALIKE = [
    f"{opening} {{0}} {went} the {{place}}. {{1}} {gave} a {{thing}} to"
    for (opening, went), gave in product(
        [
            ("Then,", "went to"),
            ("After", "were at"),
            ("While", "were working at"),
            ("Afterwards,", "had fun at"),
            ("When", "walked to"),
        ],
        ["gave", "decided to give", "wanted to give"],
    )
]


def alike():
    """Ninety items, as `--task ioi` writes them, in templates that are nearer to the paper's."""
    rng = np.random.default_rng(0)
    for number, template in enumerate(np.repeat(ALIKE, 6).tolist()):
        text = template.format("{0}", "{1}", place=rng.choice(PLACES), thing=rng.choice(THINGS))
        if text.startswith(("After ", "While", "When")):  # which cannot end a sentence
            text = text.replace(". ", ", ")
        pair = ioi_pair(text, rng.choice(NAMES, 5, replace=False).tolist(), number % 2 == 0)
        yield pair.columns | {
            "text": pair.text,
            "template": template,
            "s2": "s1",
            "after_s1": "any",
        }


def publish(name, result, table):
    print(result, flush=True)
    (PUBLISHED / name).mkdir(parents=True, exist_ok=True)
    for pattern in (f"{table}.*", "map.png", "circuit.png"):
        for file in (RUNS / "ioi" / name).glob(pattern):
            shutil.copy(file, PUBLISHED / name)


if __name__ == "__main__":
    shared = {"task": "ioi", "model": cp.load_model("gpt2")}
    for name in sys.argv[1:] or ["circuit", "circuit-alike", *PATCHES]:
        out = RUNS / "ioi" / name
        if name == "circuit":
            publish(name, cp.circuit(out=out, **shared), "claims")
            continue
        if name == "circuit-alike":
            publish(
                name,
                cp.circuit([*alike()], out, sites=IOI_CIRCUIT, model=shared["model"]),
                "claims",
            )
            continue
        result = cp.patch(out=out, **shared, **PATCHES[name])
        publish(name, result, "effects")
        # Their heads at their regions, and every other site that has a sign.
        rows = result.effects.merge(THEIRS, how="left").query("group.notna() or sign != ''")
        kept = [
            "group",
            "site",
            "region",
            "direction",
            "effect",
            "ci_low",
            "ci_high",
            "sign",
            "verdict",
        ]
        write_csv(
            PUBLISHED / name / "beside-theirs.csv", rows.sort_values("group", kind="stable")[kept]
        )
