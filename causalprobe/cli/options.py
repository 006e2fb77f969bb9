"""Flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import causalprobe as cp
from causalprobe.errors import InputError
from causalprobe.settings import LEARNED

if TYPE_CHECKING:
    from causalprobe.subspaces.probes.probe import Probe


def _flag(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar)


Out = Annotated[
    Path | None, _flag("The folder to write to. [default: under runs/, or a run's own]", "DIR")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files there that causalprobe did not write.")
]
Seed = Annotated[int, _flag("The seed of every random choice.")]
Model = Annotated[
    str, _flag("A masked or left-to-right language model, by hub name or folder.", "NAME")
]
Revision = Annotated[str | None, _flag("The model's branch, tag or commit on the hub.")]
Device = Annotated[str, _flag("auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, _flag("auto (float16 on a GPU), float32, float16 or bfloat16.")]
StartToken = Annotated[
    bool, _flag("Give a left-to-right model a start token where its tokenizer adds none.")
]
Scheduler = Annotated[
    str | None, _flag("A dask scheduler whose workers do the sampling.", "ADDRESS")
]

Preset = Annotated[str, _flag("quick (60 items, 3 radii, 2 draws) or paper (all, 16, 16).")]
Items = Annotated[int | None, _flag("Items per dataset.")]
Radii = Annotated[int | None, _flag("Radii per arm, besides baseline's four far ones.")]
Draws = Annotated[int | None, _flag("Draws per radius; two make a mirrored pair.")]
Lexicon = Annotated[str | None, _flag("wide, marvin-linzen, or a table of nouns.", "NAME|FILE")]
Templates = Annotated[
    str | None, _flag("The built-in frames: varied or paper. [default: the preset's]", "NAME")
]
Stimuli = Annotated[Path | None, _flag("A table of your own templates and words.", "FILE")]
Verbs = Annotated[Path | None, _flag("A table of singular and plural verb forms.", "FILE")]
Feature = Annotated[
    str | None,
    _flag("What agrees, as in gender:masculine,feminine. [default: number]", "NAME:A,B"),
]
Match = Annotated[str, _flag("Where controls match δ: subspace or hidden.")]
Arms = Annotated[list[str] | None, _flag("The targeted arms to run. [default: all]", "A,B")]
ConeRate = Annotated[float, _flag("The rate λ of the cones' exponential distribution.")]

ProbeFile = Annotated[
    Path | None, _flag("Our safetensors, a .npy matrix or predictor.params.", "FILE")
]
ProbeFiles = Annotated[
    list[Path] | None,
    Option(
        "--probe",
        "--subspace",
        help="A probe, or any vector or matrix in .npy, safetensors or .pt. Repeatable.",
        metavar="FILE",
    ),
]
Probes = Annotated[
    int | None, _flag("How many probes the items take in turn. [default: 5, or those cached]", "N")
]
Layer = Annotated[int | None, _flag("The output of this block. [default: the probe's, or 7 of 12]")]
HewittLayer = Annotated[int | None, _flag("The layer as structural-probes counts it, from 0.")]
TreeDistances = Annotated[
    bool | None,
    _flag(
        "Whether the probe's squared distances are tree distances; if not, radii are scaled. "
        "[default: not for .npy]"
    ),
]
Treebank = Annotated[Path | None, _flag("CoNLL-U on which to train a missing probe.", "FILE")]

Source = Annotated[
    list[Path],
    Argument(help="A run's folder, or samples tables; - is standard input.", metavar="SOURCE..."),
]
Clusters = Annotated[
    list[str] | None,
    _flag("The factors to generalise over. [default: subject, distractor, template, probe]", "A,B"),
]
By = Annotated[
    list[str] | None, _flag("Analyse each level of these columns, such as layer.", "A,B")
]
Metric = Annotated[str | None, _flag("prob, logit, sd, pmv or evv. [default: prob]")]
TableMatch = Annotated[str | None, _flag("For a table: subspace, or hidden if δ is delta_hidden.")]
References = Annotated[
    list[str] | None,
    _flag("Which of your arms is a reference, as in identity=clean. Repeatable.", "OURS=YOURS"),
]
Equivalence = Annotated[tuple[float, float], _flag("The α ratios that count as equal.", "LOW HIGH")]
Variant = Annotated[str, _flag("relaxed; literal, the paper's ε = 0 and c = 1; or logistic.")]
Sensitivity = Annotated[bool, Option("--sensitivity", help="Refit with wider and narrower priors.")]


def pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    named = {}
    for text in given or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value) or key in named:
            raise InputError(f"{flag} takes each name once, as in {example}, not {text!r}.")
        named[key] = value
    return named


def open_probes(
    paths: list[Path] | None,
    layer: int | None,
    hewitt_layer: int | None,
    tree_distances: bool | None,
) -> "list[Probe]":
    if not paths and (hewitt_layer is not None or tree_distances is not None):
        raise InputError("--hewitt-layer and --tree-distances describe a file given with --probe.")
    for path in paths or ():
        if str(path) in LEARNED and not path.exists():
            raise InputError(
                f"The study takes a subspace as a file; `causalprobe patch --task distractor-number "
                f"--regions distractor --layers N --subspace {path}` learns one and saves it."
            )
    return [
        cp.load_probe(path, layer=layer, hewitt_layer=hewitt_layer, tree_distances=tree_distances)
        for path in paths or ()
    ]
