"""The methods paragraph and the settings, written from what a run recorded."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalprobe.prompts.agreement import LEMMAS
from causalprobe.reporting.blocks import Block, Table, Text
from causalprobe.reporting.phrases import counted, listed, model_named, software
from causalprobe.study.report import fit_sections
from causalprobe.study.stored import Stored
from causalprobe.study.wording.plain import about

METRIC_MEANINGS = {
    "prob": "the wrong number's share of the probability on a list of verbs",
    "logit": "the log-odds of the wrong number over a list of verbs "
    "(A6 and the assumptions use the probability)",
    "sd": "1 if the sentence's own verb is likelier in the wrong number, else 0",
    "pmv": "1 if a list of verbs gets more probability in the wrong number, else 0",
    "evv": "1 if most verbs on a list are likelier in the wrong number, else 0",
}


def _sampling(manifest: dict[str, Any]) -> str:
    probe, settings = manifest["probe"], manifest["settings"]
    text = (
        f"We intervened on the distractor's vector after block {settings['layer']} of "
        f"{model_named(manifest['model'])}, within the rank-{probe['rank']} subspace of a probe"
    )
    if treebank := probe["training"].get("treebank"):
        text += f" trained on {treebank}"
        if rate := probe["training"].get("dropout"):
            text += f" under input dropout of {rate:g} (Tucker et al. 2022)"
        if uuas := probe["scores"].get("uuas"):
            text += f", with a held-out UUAS (share of tree edges recovered) of {uuas:.3f}"
    if manifest.get("placebo"):
        text += ". The probe was a placebo, trained on meaningless trees"
    if (several := len(manifest.get("probes", ()))) > 1:
        text += f". Items were shared among {several} such probes"
    words = f"the {settings['lexicon']} lexicon"
    if settings["stimuli"]:
        words = f"the stimuli in {settings['stimuli']}"
    elif settings.get("templates"):
        words += f" in the {settings['templates']} templates"
    text += (
        f". Sentences came from {words}; {manifest['dropped']:,} that could not be served were dropped. "
        f"Each random arm had {settings['radii']} radii and {settings['draws']} draws in mirrored pairs "
        f"(seed {settings['seed']}; cone rate λ = {settings['cone_rate']:g})."
    )
    if not probe["tree_distances"]:
        text += f" Radii were scaled by the median ‖s − d‖², {manifest['radius_scale']:.3g}."
    return f"{text} The verb list had {manifest['verbs']['count']} verbs."


def _tests(stored: Stored) -> str:
    samples, (low, high) = stored.samples, stored.margins
    factors = samples.get("factors", {name: samples[f"{name}s"] for name in LEMMAS})
    crossed = [f"{name} ({levels} levels)" for name, levels in factors.items() if levels > 1]
    both = " A direction needed one sign in probability and in log-odds."
    return (
        f"Paired differences were tested with a variance clustered by {listed(crossed or ['item'])} "
        "and Hall's correction for skew, at the 5% level, with Holm's correction for each rule's "
        "primary tests and Benjamini–Hochberg's for the rest."
        f"{both if samples.get('second_scale') else ''} "
        f"Equivalence meant an α ratio within {low:g} to {high:g}."
    )


def paragraph(stored: Stored) -> str:
    samples = stored.samples
    manifest, meaning = stored.manifest, about(stored.feature, METRIC_MEANINGS[samples["metric"]])
    sentences = (
        _sampling(manifest) if "model" in manifest else "",
        "The samples were simulated." if "simulation" in manifest else "",
        f"The analysis used {samples['rows']:,} forward passes on "
        f"{sum(samples['datasets'].values()):,} items in {counted(len(samples['datasets']), 'dataset')}, "
        f"with {samples['subjects']} subject and {samples['distractors']} distractor lemmas. The outcome "
        f"was {samples['metric']}, {meaning}. Distances moved were measured "
        f"in {'hidden space' if samples['match'] == 'hidden' else 'the subspace'}. Draws were averaged "
        "within items and datasets weighted equally.",
        _tests(stored) if "compare" in stored.steps else "",
        fit_sections.method(stored) if "fit" in stored.steps else "",
        "The design follows Ang, Gong and Newman (2020).",
        software(manifest.get("versions", {}) | stored.versions),
    )
    return " ".join(filter(None, sentences))


def methods(stored: Stored) -> Iterator[Block]:
    yield Text(paragraph(stored), name="methods")
    recorded = {key: value for key, value in stored.manifest.items() if key != "identity"} | {
        "items in": stored.samples["datasets"],
        "margin of": stored.steps.get("compare", {}).get("margins"),
        "prior on": stored.steps.get("fit", {}).get("priors"),
        "analysed with": stored.versions,
    }
    flat = pd.json_normalize(recorded, sep=" ").dropna(axis=1).astype(object).iloc[0].sort_index()
    yield Table("Settings", flat.rename_axis("Setting").reset_index(name="Value"), folded=True)
