"""`causalprobe probe train` and `causalprobe probe eval`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag
from causalprobe.errors import InputError
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL

TreebankFile = Annotated[
    Path, Argument(help="A CoNLL-U file, plain or gzipped.", metavar="TREEBANK")
]
Vectors = Annotated[Path | None, flag("A folder in which to keep word vectors for reuse.", "DIR")]


@dataclass(frozen=True)
class TrainingOptions:
    """These have the names of `train_probe`'s keywords."""

    out: Annotated[Path, flag("The file to write.", "FILE")] = Path("probe.safetensors")
    dev: Annotated[Path | None, flag("CoNLL-U to score on. [default: every tenth sentence]")] = None
    model: options.Model = DEFAULT_MODEL
    layer: Annotated[int, flag("The output of this block; 0 is the embeddings.")] = DEFAULT_LAYER
    kind: Annotated[str, flag("distance or depth.")] = "distance"
    rank: Annotated[int, flag("The rows of B.")] = 128
    epochs: Annotated[int | None, flag("[default: enough for 2,500 steps]")] = None
    seed: options.Seed = 0
    control: Annotated[
        bool, Option("--control", help="Learn meaningless trees, to serve as a placebo.")
    ] = False
    dropout: Annotated[
        float, flag("The share of the probe's input to zero in training.", "RATE")
    ] = 0.0
    vectors: Vectors = None
    overwrite: options.Overwrite = False


def train_probe(
    treebank: TreebankFile, weights: options.WeightOptions, training: TrainingOptions
) -> None:
    """Train a probe on a treebank."""
    probe = cp.train_probe(treebank, **vars(training), **vars(weights))
    print(f"{probe}\nWritten to {training.out}.")


def evaluate_probe(
    treebank: TreebankFile,
    weights: options.WeightOptions,
    out: options.Out = None,
    probe: Annotated[
        Path | None, flag("Our safetensors, a .npy matrix or predictor.params.", "FILE")
    ] = None,
    layer: options.Layer = None,
    hewitt_layer: options.HewittLayer = None,
    model: Annotated[str | None, flag("[default: the probe's]", "NAME")] = None,
    train: Annotated[
        Path | None, flag("CoNLL-U for the layer-0 and control probes. [default: cross-fit]")
    ] = None,
    vectors: Vectors = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a probe, by default the shipped one, against two baselines and its control."""
    if probe is None and layer is not None:
        raise InputError("--layer describes a file given with --probe.")
    out = out or Path("runs", "probe")
    opened = options.open_probes([probe] if probe else None, layer, hewitt_layer, None)
    scores = cp.evaluate_probe(
        treebank,
        out,
        probe=opened[0] if opened else None,
        model=model,
        train=train,
        vectors=vectors,
        **vars(weights),
        overwrite=overwrite,
    )
    print(f"{scores}\nWritten to {out}.")
