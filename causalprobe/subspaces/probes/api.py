"""`probe eval`: a probe's scores beside the baselines that give them meaning."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, discard, keep_earlier, optional_destination
from causalprobe.files.results import write_csv
from causalprobe.files.writing import sha256
from causalprobe.reporting.blocks import Picture, Table, number, opening
from causalprobe.reporting.phrases import counted, percent
from causalprobe.reporting.render import save_picture
from causalprobe.reporting.result import Result
from causalprobe.settings import DEFAULT_MODEL, one_of
from causalprobe.subspaces.probes.catalog import SHIPPED
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.control import control_trees
from causalprobe.subspaces.probes.figures import examples
from causalprobe.subspaces.probes.probe import Probe, load_probe
from causalprobe.subspaces.probes.scores import MAIN_SCORE, SCORE_NAMES, chain, predict, score
from causalprobe.subspaces.probes.training import default_epochs, fit_matrix
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import WordVectors, word_vectors

TABLE, PICTURES = "probe-scores.csv", {"distance": "trees.png", "depth": "depths.png"}
FEW_SENTENCES = 500  # on fewer, a baseline probe gets under 1,000 of the recipe's 2,500 steps


@dataclass(frozen=True, repr=False, eq=False)
class ProbeScores(Result):
    scores: pd.DataFrame  # the probe, then the baselines
    sentences: int
    skipped: int
    # The probe's UUAS or root accuracy, less its control's on the control's own trees. NaN for a
    # placebo, and where the control had too few sentences to learn from.
    selectivity: float = math.nan


def _answer(
    scores: pd.DataFrame, main: str, test: WordVectors, selectivity: float
) -> Iterator[list[str]]:
    own, of_layer_0, of_chain = (percent(x) for x in scores[main][:3])
    what = "the parse trees' edges" if main == "uuas" else "the parse trees' roots"
    yield [f"The probe finds {own} of {what} in {counted(len(test.trees), 'sentence')}."]
    yield [
        f"That share is its {SCORE_NAMES[main]}.",
        f"A probe on layer 0, which sees no context, finds {of_layer_0}.",
        f"A chain of the words from left to right finds {of_chain}.",
    ]
    if not math.isnan(selectivity):
        yield [
            f"Its selectivity is {number(selectivity)}.",
            "That is its score, less a control probe's on the meaningless trees that the control learned.",
        ]
    if test.skipped:
        yield [f"{test.skipped:,} sentences were too long or had a word with no token."]


def _retrained(
    probe: Probe, layer: int, test: WordVectors, train: WordVectors | None
) -> list[np.ndarray]:
    """Predictions of a new probe trained like this one; without `train`, each half learns from the other."""
    words = test.layer(layer)

    def fitted(x: list, trees: list[Tree]) -> np.ndarray:
        rank, epochs = len(probe.B), default_epochs(len(trees))
        return fit_matrix(
            probe.kind, x, trees, rank=rank, epochs=epochs, seed=0, dropout=probe.dropout
        )

    if train is not None:
        matrices = [fitted(train.layer(layer), train.trees)] * 2
    else:
        matrices = [fitted(words[other::2], test.trees[other::2]) for other in (1, 0)]
    return [predict(probe.kind, matrices[index % 2], x) for index, x in enumerate(words)]


def _with_control_trees(vectors: WordVectors, seed: int) -> WordVectors:
    return replace(vectors, trees=control_trees(vectors.trees, seed))


def _warnings(
    probe: Probe, treebank: Path, own: float, of_chain: float, learned_from: int
) -> Iterator[str]:
    main = MAIN_SCORE[probe.kind]
    if treebank.is_file() and probe.training.get("sha256") == sha256(treebank):
        yield (
            f"The probe was trained on {treebank.name}, so these scores flatter it; score it on "
            "other sentences."
        )
    if warning := caution(replace(probe, scores={main: own, f"chain_{main}": of_chain})):
        yield warning
    if learned_from < FEW_SENTENCES:
        yield (
            f"The layer-0 and control probes had too few sentences to learn from ({learned_from:,}), "
            "so their scores are no baseline and no selectivity is given; give --train with at "
            f"least {FEW_SENTENCES} sentences."
        )


def _save(to: Destination, kind: str, scores: pd.DataFrame, picture: Picture) -> None:
    with to.staging() as stage:
        write_csv(stage / TABLE, scores)
        save_picture(picture, stage / PICTURES[kind])
        keep_earlier(to, stage, (TABLE, *PICTURES.values()))
        (other,) = PICTURES.keys() - {kind}
        is_there = to.is_ours(TABLE) and to.is_ours(PICTURES[other])
        # That picture goes with the other kind's scores, which were just set aside.
        if is_there and MAIN_SCORE[other].encode() in (to.folder / TABLE).read_bytes():
            discard(stage, PICTURES[other])


@checks_types
def evaluate_probe(
    treebank: str | Path,
    out: str | Path | None = None,
    *,
    probe: str | Path | Probe | None = None,
    model: str | Path | LanguageModel | None = None,
    revision: str | None = None,
    train: str | Path | None = None,
    vectors: str | Path | None = None,
    device: str = "auto",
    precision: str = "float32",
    batch_tokens: int | None = None,
    overwrite: bool = False,
) -> ProbeScores:
    """Score a probe (the shipped one by default), a probe on layer 0, a chain and a control probe.

    The layer-0 and control probes learn from `train`, or else by cross-fitting on `treebank`. With
    `out`, writes probe-scores.csv and trees.png or depths.png there.

    Example:
        evaluate_probe("en_ewt-ud-dev.conllu", probe="layer4.safetensors").scores
    """
    probe = probe if isinstance(probe, Probe) else load_probe(probe or SHIPPED)
    one_of("kind of probe", probe.kind, tuple(PICTURES))
    inputs = [treebank, train, probe.file]
    to = optional_destination(out, [TABLE, PICTURES[probe.kind]], inputs, overwrite)
    trees, training_trees = read_treebank(treebank), train and read_treebank(train)
    model = model or probe.model or DEFAULT_MODEL
    lm = as_model(model, device, revision, precision=precision, batch_tokens=batch_tokens)
    probe = probe.checked(lm)
    kind, layers = probe.kind, sorted({0, probe.layer})
    with TemporaryDirectory(prefix="causalprobe-") as scratch:
        folder = Path(vectors or scratch)
        test = word_vectors(lm, trees, layers, folder)
        if not training_trees and len(test.trees) < 2:
            raise InputError(
                f"{treebank} has one sentence, too few for the layer-0 baseline; give --train."
            )
        training = word_vectors(lm, training_trees, layers, folder) if training_trees else None
        predicted = [predict(kind, probe.B, words) for words in test.layer(probe.layer)]
        embeddings = _retrained(probe, 0, test, training)
        control_task = _with_control_trees(test, probe.training["seed"] if probe.placebo else 0)
        if probe.placebo:
            control = predicted
        else:
            control_training = training and _with_control_trees(training, 0)
            control = _retrained(probe, probe.layer, control_task, control_training)
    own = score(kind, predicted, test.trees)
    of_chain = score(kind, [chain(kind, tree) for tree in test.trees], test.trees)
    of_control = score(kind, control, control_task.trees)
    layer_0 = "layer 0" if train else "layer 0, cross-fitted on these sentences"
    rows = {
        f"{kind} probe, layer {probe.layer}": own,
        layer_0: score(kind, embeddings, test.trees),
        "left-to-right chain": of_chain,
        "control probe": score(kind, control, test.trees),
        "control probe, on its own meaningless trees": of_control,
    }
    scores = pd.DataFrame({"predictor": name} | row for name, row in rows.items())
    picture = examples(kind, test.trees, predicted)
    if to is not None:
        _save(to, kind, scores, picture)
    main, learned_from = MAIN_SCORE[kind], len(training.trees) if training else len(test.trees) // 2
    comparable = learned_from >= FEW_SENTENCES and not probe.placebo
    selectivity = own[main] - of_control[main] if comparable else math.nan
    cells = scores.map(lambda cell: cell if isinstance(cell, str) else number(cell))
    table = Table(f"Scores on {len(test.trees):,} sentences", cells, name="probe-scores")
    return ProbeScores(
        scores,
        len(test.trees),
        test.skipped,
        selectivity,
        document=[*opening(_answer(scores, main, test, selectivity)), picture, table],
        notes=list(_warnings(probe, Path(treebank), own[main], of_chain[main], learned_from)),
    )
