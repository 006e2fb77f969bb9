"""The methods paragraph and the settings, written from what a run recorded."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalprobe.reporting.blocks import Block, Heading, Table, Text
from causalprobe.store.results import Stored

METRIC_MEANINGS = {
    "prob": "the wrong number's share of the probability on a list of verbs",
    "logit": "the log-odds of the wrong number over a list of verbs "
    "(A6 and the assumptions use the probability)",
    "sd": "1 if the sentence's own verb is likelier in the wrong number, else 0",
    "pmv": "1 if a list of verbs gets more probability in the wrong number, else 0",
    "evv": "1 if most verbs on a list are likelier in the wrong number, else 0",
}


def _sampling(manifest: dict[str, Any]) -> str:
    model, probe, settings = manifest["model"], manifest["probe"], manifest["settings"]
    revision = f" (revision {model['revision'][:8]})" if model["revision"] else ""
    origin = ""
    if treebank := probe["training"].get("treebank"):
        uuas = probe["scores"].get("uuas")
        score = (
            f", with a held-out UUAS (share of tree edges recovered) of {uuas:.3f}" if uuas else ""
        )
        origin = f" trained on {treebank}{score}"
    words = (
        f"the stimuli in {settings['stimuli']}"
        if settings["stimuli"]
        else f"the {settings['lexicon']} lexicon"
    )
    scale = (
        ""
        if probe["tree_distances"]
        else f" Radii were scaled by the median ‖s − d‖², {manifest['radius_scale']:.3g}."
    )
    return (
        f"We intervened on the distractor's vector after block {settings['layer']} of {model['name']}"
        f"{revision}, in {model['precision']}, within the rank-{probe['rank']} subspace of a probe"
        f"{origin}. Sentences came from {words}; {manifest['dropped']:,} that the tokenizer could "
        f"not serve were dropped. Each random arm had {settings['radii']} radii and "
        f"{settings['draws']} draws in mirrored pairs (seed {settings['seed']}; cone rate λ = "
        f"{settings['cone_rate']:g}).{scale} The verb list had {manifest['verbs']['count']} verbs. "
    )


def paragraph(stored: Stored) -> str:
    samples, fit = stored.samples, stored.steps["fit"]
    manifest = samples["manifest"] or {}
    origin = (
        _sampling(manifest)
        if "model" in manifest
        else "The samples were simulated. " * ("simulation" in manifest)
    )
    low, high = stored.steps["compare"]["margins"]["ratio"]
    bayes = ""
    if fit["sampled"]:
        bayes = (
            f" A6 ({fit['variant']} variant) was fitted to per-dataset means by hierarchical "
            f"regression in PyMC {stored.versions['pymc']} with nutpie ({fit['chains']} chains of "
            f"{fit['draws']:,} draws); posterior intervals are 95% equal-tailed, and Δ's extend to "
            "0 or 1 where its plain interval does."
        )
    return (
        f"{origin}The analysis used {samples['rows']:,} forward passes on "
        f"{sum(samples['datasets'].values()):,} items in {len(samples['datasets'])} dataset(s), with "
        f"{samples['subjects']} subject and {samples['distractors']} distractor lemmas. The outcome "
        f"was {samples['metric']}, {METRIC_MEANINGS[samples['metric']]}. Distances moved were measured "
        f"in {'hidden space' if samples['match'] == 'hidden' else 'the subspace'}. Draws were averaged "
        "within items and datasets weighted equally. Paired differences were tested with a variance "
        "clustered by subject and by distractor lemma and Hall's correction for skew, at the 5% "
        "level, with Holm's correction for each rule's primary tests and Benjamini–Hochberg's for "
        f"the rest. Equivalence meant an α ratio within {low:g} to {high:g}.{bayes} The design follows "
        f"Ang, Gong and Newman (2020); the software was causalprobe {stored.versions['causalprobe']}."
    )


def _flatten(content: Any, prefix: str) -> Iterator[tuple[str, str]]:
    if isinstance(content, dict):
        for key, value in content.items():
            yield from _flatten(value, f"{prefix} {key}".strip())
    elif content is not None:
        yield prefix, str(content)


def methods(stored: Stored) -> Iterator[Block]:
    yield Heading("Methods")
    yield Text(paragraph(stored))
    recorded = {
        "": {
            key: value
            for key, value in (stored.samples["manifest"] or {}).items()
            if key != "identity"
        },
        "items in": stored.samples["datasets"],
        "margin of": stored.steps["compare"]["margins"],
        "prior on": stored.steps["fit"]["priors"],
        "analysed with": stored.versions,
    }
    yield Table(
        "Settings", pd.DataFrame(_flatten(recorded, ""), columns=["Setting", "Value"]), folded=True
    )
