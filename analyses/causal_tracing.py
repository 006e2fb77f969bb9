"""Causal tracing (Meng et al. 2022) of data/facts.csv, which is model-written, in GPT-2.

The corrupted prompt has the relation's next subject, where they add noise to the subject.
"""

import shutil

import pandas as pd
from inputs import REPORTS, ROOT, RUNS

import causalprobe as cp
from causalprobe.files.results import write_csv

TRACES = {"residual": 1, "mlp": 5, "attention": 5}  # each one's window


def facts():
    for relation, own in pd.read_csv(ROOT / "data" / "facts.csv").groupby("relation"):
        rows, (following, rest) = own.to_dict("records"), relation.split(" ", 1)
        for fact, other in zip(rows, [*rows[1:], rows[0]], strict=True):
            subject, answer = (f"{{{x}: {fact[x]}|{other[x]}}}" for x in ("subject", "answer"))
            # The relation decides the next word, which is therefore no factor of its own.
            yield {
                "text": f"{subject} {{next: {following}}} {rest} {answer}.",
                "template": relation,
                "next": "any",
            }


if __name__ == "__main__":
    model = cp.load_model("gpt2")
    several = [
        len(model.tokenizer.encode(f" {x}")) > 1
        for x in pd.read_csv(ROOT / "data" / "facts.csv")["answer"]
    ]
    print(f"{sum(several)} of {len(several)} answers have several tokens.")
    for component, window in TRACES.items():
        out, published = RUNS / "tracing" / component, REPORTS / "tracing" / component
        published.mkdir(parents=True, exist_ok=True)
        options = {
            "model": model,
            "component": component,
            "window": window,
            "direction": "denoising",
        }
        # The same passes, with the relations held fixed and then generalised over.
        write_csv(
            published / "these-relations.csv",
            cp.patch([*facts()], out, clusters="subject", **options).effects,
        )
        print(cp.patch([*facts()], out, **options), flush=True)
        for name in ("effects.csv", "effects.json", "map.png"):
            shutil.copy(out / name, published)
