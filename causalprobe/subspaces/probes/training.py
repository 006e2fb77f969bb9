"""Fitting B so that ‖B(hᵢ − hⱼ)‖² is the tree distance, or ‖Bhᵢ‖² the depth."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.writing import sha256
from causalprobe.progress import note, progress
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL, in_range, one_of
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.control import control_trees
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.probes.scores import MAIN_SCORE, chain, predict, score
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import WordVectors, word_vectors

BATCH = 20  # sentences; this and the learning rate are Hewitt and Manning's
LEARNING_RATE = 1e-3
# Longer training adds little UUAS but shrinks B's least singular values, so that random moves,
# and with them the controls, go much further in hidden space (docs/methods/probes.md).
STEPS = 2500
MAX_EPOCHS = 40
# The starting matrix and the rate suit vectors of this size, that of bert-base-cased's at layer 7.
STANDARD_SIZE = 18.84
SIZE_SENTENCES = 1000
WIDEST = 10  # a direction's spread over a typical one's; at layer 7, BERT and GPT-2 stay under it


def _loss(kind: str, B: Tensor, words: Tensor, trees: list[Tree]) -> Tensor:
    """L1 error, averaged within each sentence and then over sentences."""
    lengths = [len(tree) for tree in trees]
    projected = words.float() @ B.T
    if kind == "depth":
        depths = torch.from_numpy(np.concatenate([tree.depths for tree in trees]))
        weights = torch.from_numpy(np.repeat(1 / np.array(lengths), lengths))
        return ((projected.square().sum(1) - depths).abs() * weights).sum() / len(trees)
    is_word = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    x = projected.new_zeros(*is_word.shape, len(B))
    x[is_word] = projected  # the gradient of `pad_sequence` copies the batch for each sentence
    norms = x.square().sum(2)
    distances = norms[:, :, None] + norms[:, None] - 2 * x @ x.transpose(1, 2)
    gold, weight = np.zeros((2, *distances.shape), np.float32)
    for row, (tree, n) in enumerate(zip(trees, lengths, strict=True)):
        gold[row, :n, :n], weight[row, :n, :n] = tree.distances, 1 / n**2
    errors = (distances - torch.from_numpy(gold)).abs()
    return (errors * torch.from_numpy(weight)).sum() / len(trees)


def _conditioning(words: list[Tensor]) -> Callable[[Tensor], Tensor]:
    """What turns a matrix for vectors of the standard size into one for these.

    Some models give a few words vectors hundreds of times as long as the rest, all in one
    direction. So the size is a median, and such a direction is damped, or it would swamp the loss.
    """
    x = torch.cat(words[:: math.ceil(len(words) / SIZE_SENTENCES)]).double()
    size = (x - x.median(0).values).norm(dim=1).median().item() or 1.0
    variances, directions = torch.linalg.eigh(x.T.cov(correction=0))
    excess = variances / (WIDEST**2 * size**2 / x.shape[1])
    wide, removed = directions[:, excess > 1].float(), (1 - 1 / excess[excess > 1]).float()
    return lambda B: STANDARD_SIZE / size * (B - (B @ wide * removed) @ wide.T)


def default_epochs(sentences: int) -> int:
    return min(MAX_EPOCHS, math.ceil(STEPS * BATCH / sentences))


def principal_components(words: list[Tensor], rank: int) -> np.ndarray:
    """The directions of most variance about the words' mean, as rows, the widest first."""
    mean = sum(x.double().sum(0) for x in words) / sum(map(len, words))
    scatter = torch.zeros(2 * words[0].shape[1:], dtype=torch.float64)
    for start in range(0, len(words), SIZE_SENTENCES):  # in parts, to spare memory
        centred = torch.cat(words[start : start + SIZE_SENTENCES]).double() - mean
        scatter += centred.T @ centred
    return torch.linalg.eigh(scatter).eigenvectors.T.flip(0)[:rank].numpy()


def _dropped(words: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Each coordinate of each word is zeroed at this rate, and the rest keep the mean as it was."""
    return words * (torch.rand(words.shape, generator=generator) >= rate) / (1 - rate)


def fit_matrix(
    kind: str,
    words: list[Tensor],
    trees: list[Tree],
    *,
    rank: int,
    epochs: int,
    seed: int,
    dropout: float = 0.0,
) -> np.ndarray:
    """Adam with a rate that falls linearly to 0, so that no dev set steers the training."""
    conditioned = _conditioning(words)
    rng = np.random.default_rng(seed)
    # A stream of their own, so that a seed gives one start and one order with dropout and without.
    masks = torch.Generator().manual_seed(seed % 2**64)
    start = rng.uniform(-0.05, 0.05, (rank, words[0].shape[1]))
    B = torch.tensor(start, dtype=torch.float32, requires_grad=True)
    steps = epochs * math.ceil(len(trees) / BATCH)
    optimizer = torch.optim.Adam([B], lr=LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
    with torch.enable_grad(), progress(f"Training a {kind} probe (steps)", steps) as advance:
        for _ in range(epochs):
            order = rng.permutation(len(trees))
            for batch in np.split(order, range(BATCH, len(order), BATCH)):
                optimizer.zero_grad()
                x, gold = torch.cat([words[i] for i in batch]), [trees[i] for i in batch]
                x = _dropped(x, dropout, masks) if dropout else x
                _loss(kind, conditioned(B), x, gold).backward()
                optimizer.step()
                schedule.step()
                advance(1)
    return conditioned(B).detach().numpy()


def _held_out_scores(probe: Probe, words: list[Tensor], trees: list[Tree]) -> dict[str, float]:
    """Against the real trees, beside the chain's; for a placebo, against its own trees too."""
    kind, main = probe.kind, MAIN_SCORE[probe.kind]
    predicted = [predict(kind, probe.B, x) for x in words]
    scores = score(kind, predicted, trees)
    scores[f"chain_{main}"] = score(kind, [chain(kind, tree) for tree in trees], trees)[main]
    if probe.placebo:
        own_trees = control_trees(trees, probe.training["seed"])
        scores[f"control_task_{main}"] = score(kind, predicted, own_trees)[main]
    return scores


@dataclass
class Training:
    """A treebank and a recipe, as `train_probe` takes them. They are checked before a model loads."""

    treebank: str | Path
    dev: str | Path | None = None
    kind: str = "distance"
    rank: int = 128
    epochs: int | None = None
    control: bool = False
    dropout: float = 0.0
    vectors: str | Path | None = None

    def __post_init__(self) -> None:
        one_of("kind of probe", self.kind, tuple(MAIN_SCORE))
        in_range("rank", self.rank, 1, 8192)
        if self.epochs is not None and self.epochs < 1:
            raise InputError(f"epochs must be positive, not {self.epochs}.")
        if not 0 <= self.dropout < 1:
            raise InputError(
                f"The rate of dropout must be at least 0 and under 1, not {self.dropout}."
            )
        self.trees = read_treebank(self.treebank)
        if self.dev is not None:
            self.held_out = read_treebank(self.dev)
        elif len(self.trees) < 10:
            raise InputError(
                f"{self.treebank} has too few sentences to hold a tenth out; give --dev."
            )
        else:
            self.held_out = self.trees[9::10]
            del self.trees[9::10]

    def _record(self, train: WordVectors, precision: str) -> dict[str, Any]:
        record = {
            "treebank": Path(self.treebank).name,
            "sha256": sha256(Path(self.treebank)),
            "sentences": len(train.trees),
            "skipped": train.skipped,
            "dev": "every tenth sentence" if self.dev is None else Path(self.dev).name,
            "epochs": self.epochs or default_epochs(len(train.trees)),
        }
        if precision != "float32":
            record["precision"] = precision
        if self.control:
            record["control"] = True
        if self.dropout:
            record["dropout"] = float(self.dropout)
        return record

    def probes(self, model: LanguageModel, seeds: Mapping[int, Sequence[int]]) -> Iterator[Probe]:
        """One for each layer in `seeds` and each of its seeds, from one pass over the treebank."""
        kind, rank, dropout = self.kind, self.rank, self.dropout
        with TemporaryDirectory(prefix="causalprobe-") as scratch:
            folder = Path(self.vectors or scratch)
            train = word_vectors(model, self.trees, list(seeds), folder)
            test = word_vectors(model, self.held_out, list(seeds), folder)
            record = self._record(train, model.precision)
            epochs = record["epochs"]
            for layer in seeds:
                words = train.layer(layer)
                components = principal_components(words, rank)
                for seed in seeds[layer]:
                    gold = control_trees(train.trees, seed) if self.control else train.trees
                    probe = Probe(
                        fit_matrix(
                            kind, words, gold, rank=rank, epochs=epochs, seed=seed, dropout=dropout
                        ),
                        layer,
                        model.name,
                        model.fingerprint,
                        kind,
                        tree_distances=not (self.control or dropout),  # noise adds to distances
                        training=record | {"seed": seed},
                        components=components,
                    )
                    probe.scores.update(_held_out_scores(probe, test.layer(layer), test.trees))
                    if warning := caution(probe):
                        note(f"Warning: {warning}")
                    yield probe
                del words  # one layer in memory at a time


def _check_out(
    out: str | Path | None, inputs: Sequence[str | Path | None], overwrite: bool
) -> None:
    """A probe is known by its own metadata, so its folder needs no ledger."""
    if out is not None:
        Destination(Path(out).parent, inputs, overwrite).check([Path(out).name])


@checks_types
def train_probe(
    treebank: str | Path,
    *,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    layer: int = DEFAULT_LAYER,
    dev: str | Path | None = None,
    kind: str = "distance",
    rank: int = 128,
    epochs: int | None = None,
    seed: int = 0,
    control: bool = False,
    dropout: float = 0.0,
    vectors: str | Path | None = None,
    device: str = "auto",
    precision: str = "float32",
    batch_tokens: int | None = None,
    revision: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Probe:
    """Train a distance or depth probe on a CoNLL-U file.

    It is scored on `dev`, or else on every tenth sentence, held out. `vectors` is a folder in
    which to keep the model's word vectors, so that a second probe needs no second pass.
    With `control` it learns meaningless trees, fixed by word type and `seed`, and is a placebo.
    `dropout` is the share of each word's coordinates that are zeroed at each step of training.
    With `out`, the probe is saved as that file.

    Example:
        train_probe("en_ewt-ud-train.conllu", layer=4, out="layer4.safetensors")
    """
    _check_out(out, [treebank, dev], overwrite)
    if out is not None and Path(out).exists():
        note(f"The new probe will replace {out}.")
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    training = Training(treebank, dev, kind, rank, epochs, control, dropout, vectors)
    lm = as_model(model, device, revision, precision=precision, batch_tokens=batch_tokens)
    (probe,) = training.probes(lm, {layer: [seed]})
    if out is not None:
        _check_out(out, [treebank, dev], overwrite)
        probe.save(out)
    return probe
