"""`probe eval`: a probe's scores beside the baselines that give them meaning."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.results import write_csv
from causalprobe.models.loading import as_model
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.reporting import study_figures
from causalprobe.reporting.blocks import Block, Picture, Table, Text, number
from causalprobe.reporting.render import Printable, save_picture
from causalprobe.settings import DEFAULT_MODEL
from causalprobe.subspaces.probes.catalog import SHIPPED
from causalprobe.subspaces.probes.probe import Probe, load_probe
from causalprobe.subspaces.probes.scores import chain, predict, score, spanning_edges
from causalprobe.subspaces.probes.training import default_epochs, fit_matrix, vector_folder
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import WordVectors, word_vectors

EXAMPLES = 4
EXAMPLE_WORDS = 13


@dataclass(frozen=True, repr=False, eq=False)
class ProbeScores(Printable):
    scores: pd.DataFrame  # the probe, then the baselines
    sentences: int
    skipped: int

    def _blocks(self) -> list[Block]:
        cells = self.scores.map(lambda cell: cell if isinstance(cell, str) else number(cell))
        skipped = [
            Text(f"{self.skipped:,} sentences were too long or had a word with no piece.")
        ] * bool(self.skipped)
        return [Table(f"Scores on {self.sentences:,} sentences", cells), *skipped]


def _layer_0(probe: Probe, test: WordVectors, train: WordVectors | None) -> list[np.ndarray]:
    """Predictions of a probe on the embeddings; with no training set, each half learns from the other."""
    words = test.layer(0)

    def fitted(x: list, trees: list[Tree]) -> np.ndarray:
        return fit_matrix(
            probe.kind, x, trees, rank=len(probe.B), epochs=default_epochs(len(trees)), seed=0
        )

    if train is not None:
        matrices = [fitted(train.layer(0), train.trees)] * 2
    else:
        matrices = [fitted(words[other::2], test.trees[other::2]) for other in (1, 0)]
    return [predict(probe.kind, matrices[index % 2], x) for index, x in enumerate(words)]


def _picture(kind: str, predicted: list[np.ndarray], trees: list[Tree]) -> Picture:
    """The first sentences of a readable length, not chosen for how well they came out."""
    chosen = sorted(
        zip(trees, predicted, strict=True), key=lambda pair: abs(len(pair[0]) - EXAMPLE_WORDS)
    )[:EXAMPLES]
    if kind == "depth":
        return Picture(
            "depths",
            "Depths",
            partial(study_figures.depths, [(t.words, t.depths, x) for t, x in chosen]),
        )
    edges = [(t.words, spanning_edges(t.distances, t), spanning_edges(x, t)) for t, x in chosen]
    return Picture("trees", "Trees", partial(study_figures.trees, edges))


def evaluate_probe(
    treebank: str | Path,
    out: str | Path | None = None,
    *,
    probe: str | Path | Probe | None = None,
    model: str | Path | MaskedLM | None = None,
    train: str | Path | None = None,
    vectors: str | Path | None = None,
    device: str = "auto",
) -> ProbeScores:
    """Score a probe (the shipped one by default), a left-to-right chain, and a probe on layer 0.

    The layer-0 probe learns from `train`, or else by cross-fitting on `treebank`. With `out`,
    writes probe-scores.csv and trees.png or depths.png there.
    """
    probe = probe if isinstance(probe, Probe) else load_probe(probe or SHIPPED)
    trees, training = read_treebank(treebank), train and read_treebank(train)
    lm = as_model(model or probe.model or DEFAULT_MODEL, device)
    probe = probe.checked(lm)
    with vector_folder(vectors) as folder:
        test = word_vectors(lm, trees, sorted({0, probe.layer}), folder)
        if not training and len(test.trees) < 2:
            raise InputError(
                f"{treebank} has one sentence, too few for the layer-0 baseline; give --train."
            )
        predicted = [predict(probe.kind, probe.B, words) for words in test.layer(probe.layer)]
        embeddings = _layer_0(
            probe, test, word_vectors(lm, training, [0], folder) if training else None
        )
    predictors = {
        f"{probe.kind} probe, layer {probe.layer}": predicted,
        "layer 0" if train else "layer 0, cross-fitted on these sentences": embeddings,
        "left-to-right chain": [chain(probe.kind, tree) for tree in test.trees],
    }
    scores = pd.DataFrame(
        {"predictor": name} | score(probe.kind, x, test.trees) for name, x in predictors.items()
    )
    if out is not None:
        write_csv(Path(out, "probe-scores.csv"), scores)
        picture = _picture(probe.kind, predicted, test.trees)
        save_picture(picture, Path(out, f"{picture.name}.png"))
    return ProbeScores(scores, len(test.trees), test.skipped)
