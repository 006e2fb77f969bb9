"""What `patch` says of a model whose truth is known, and how often it is wrong where nothing is.

The nulls are made from planted.py's model, by simulation, and from the map of BERT that
`patch_studies.py subject-number-bert` leaves in runs/.
"""

import contextlib
import io
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import planted
from inputs import REPORTS, RUNS
from scipy.stats import binomtest

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.patching.analysis import effects
from causalprobe.patching.settings import PATCH_MARGIN
from causalprobe.patching.stored import CELL, LOGIT_DIFFERENCES, Patches
from causalprobe.settings import LEARNED
from causalprobe.subspaces.files import read_subspace

SITE = {"layers": [1], "regions": ["subject"]}
MAPS = 300  # for each null
SITES = 39  # as in a map of BERT


def sampled(model, table, **options):
    """The patches of a run, as its analysis is given them."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stderr(io.StringIO()),
        mock.patch("causalprobe.patching.api._analyze", lambda _to, patches, *_: patches),
    ):
        return cp.patch(table, folder, model=model, **options)


def recovery(model):
    for labels, truth in (("number", planted.NUMBER), ("colour", planted.COLOUR)):
        methods = LEARNED if labels == "number" else ("means", "leace")  # das takes no labels
        with tempfile.TemporaryDirectory() as folder:
            result = cp.patch(planted.items(labels), folder, model=model, subspace=methods, **SITE)
            for row in result.effects[1:].to_dict("records"):
                (file,) = Path(folder, "subspaces").glob(f"{row['subspace']}-*")
                cosine = abs(read_subspace(file).write[:, 0] @ truth)
                kept = ("subspace", "share", "share_low", "share_high", "random_share", "verdict")
                yield {"labels": labels, "cosine": cosine} | {name: row[name] for name in kept}


def shuffled_labels(model):
    """The whole vector is truly used, so only the subspaces' verdicts can be false."""

    def draw(rng):
        patches = sampled(
            model, planted.items("shuffled", rng), subspace=("means", "leace"), **SITE
        )
        return effects(patches, PATCH_MARGIN).table.query("subspace != 'whole'")

    return draw


def no_effect(model):
    """Each noun's two answers change places by a coin, so that no site has an effect on average."""
    patches = sampled(model, planted.items())

    def draw(rng):
        signs = rng.choice([-1, 1], len(patches.items))
        flipped = {name: signs * patches.measured[name] for name in LOGIT_DIFFERENCES}
        return effects(replace(patches, measured=patches.measured | flipped), PATCH_MARGIN).table

    return draw


def on_the_margin(_model):
    """The hardest null: a real total, and every site's mean effect exactly at the margin.

    Simulated, with skewed effects of templates, subjects and items.
    """
    levels = {
        "template": np.arange(120) % 40,
        "subject": np.random.default_rng(0).permutation(120) % 84,
    }
    items = pd.DataFrame(levels | {"dataset": "null", "sentence pair": range(120)}).astype(str)
    cells = pd.DataFrame(
        {"layer": range(SITES), "region": "subject", "index": None, "subspace": "whole"}
        | {"component": "residual", "direction": "noising"}
    )
    manifest = {"patch": {"regions": ["subject"], "component": "residual"}}

    def draw(rng):
        def noise(count):
            parts = (
                rng.exponential(size=(count, 120))[:, x] for x in (*levels.values(), range(120))
            )
            return sum(sd * (x - 1) for sd, x in zip((0.5, 0.5, 1), parts, strict=True))

        unmeasured = np.full((1, SITES, 120), np.nan)
        measured = dict.fromkeys(
            (*LOGIT_DIFFERENCES, "rank", "separation", "attention"), unmeasured
        ) | {
            "base": np.zeros_like(unmeasured),
            "donor": np.broadcast_to(7 + noise(1), unmeasured.shape),
            "patched": 7 * PATCH_MARGIN + 0.2 * noise(SITES)[None],
        }
        return effects(Patches(manifest, items, cells, measured), PATCH_MARGIN).table

    return draw


def _bert():
    folder = RUNS / "patch" / "subject-number-bert"
    items, cells = pd.read_csv(folder / "items.csv", dtype=str), pd.read_csv(folder / "effects.csv")
    run = cp.Run(folder)
    patches = Patches.of(run.manifest, items, cells[CELL], run.samples())
    x = patches.measured
    return patches, x["patched"] - x["base"], x["donor"] - x["base"]


def _with_effects(patches, effect, total):
    measured = patches.measured | {"base": np.zeros_like(total), "donor": total, "patched": effect}
    return effects(replace(patches, measured=measured), PATCH_MARGIN).table


def bert_no_effect(_model):
    """BERT's own map and total, with each template's effects reversed by a coin."""
    patches, effect, total = _bert()
    templates = pd.factorize(patches.items["template"])[0]

    def draw(rng):
        signs = rng.choice([-1, 1], templates.max() + 1)[templates]
        return _with_effects(patches, signs * effect, total)

    return draw


def bert_on_the_margin(_model):
    """BERT's own map, with each site's mean moved to the margin and the items drawn again."""
    patches, effect, total = _bert()
    effect = effect + (PATCH_MARGIN * total - effect).mean(2, keepdims=True)

    def draw(rng):
        drawn = rng.integers(len(patches.items), size=len(patches.items))
        return _with_effects(patches, effect[..., drawn], total[..., drawn])

    return draw


def false_rate(null, model, maps):
    """Each map's result is kept as it comes, so that the script resumes."""
    log, draw = RUNS / "patch" / f"{null.__name__}.txt", null(model)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", buffering=1) as file:
        for seed in range(len(log.read_text().split()), maps):
            with contextlib.redirect_stderr(io.StringIO()):
                verdicts = draw(np.random.default_rng(seed))["verdict"]
            print(int((verdicts == "used").any()), file=file)
    false = sum(map(int, log.read_text().split()[:maps]))
    low, high = binomtest(false, maps).proportion_ci()
    name = null.__name__.replace("_", " ")
    return {
        "null": name,
        "maps": maps,
        "with_false_used": false,
        "rate": false / maps,
        "ci_low": low,
        "ci_high": high,
    }


if __name__ == "__main__":
    model = cp.load_model(planted.save_model(RUNS / "patch" / "planted"), device="cpu")
    nulls = (no_effect, shuffled_labels, on_the_margin, bert_no_effect, bert_on_the_margin)
    tables = {
        "false-used": lambda: [false_rate(null, model, MAPS) for null in nulls],
        "planted": lambda: recovery(model),
    }
    for name in sys.argv[1:] or tables:
        table = pd.DataFrame(tables[name]())
        print(table.to_string(index=False), flush=True)
        write_csv(REPORTS / "patch" / f"{name}.csv", table)
