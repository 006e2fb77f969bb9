"""Fitting B so that ‖B(hᵢ − hⱼ)‖² is the tree distance, or ‖Bhᵢ‖² the depth."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from causalprobe.errors import InputError
from causalprobe.files.writing import sha256
from causalprobe.models.loading import as_model
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.progress import progress
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.probes.scores import predict, score
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors

BATCH = 20  # sentences; this and the learning rate are Hewitt and Manning's
LEARNING_RATE = 1e-3
# Longer training adds little UUAS but shrinks B's least singular values, so that random moves,
# and with them the controls, go much further in hidden space (docs/probes.md).
STEPS = 2500
MAX_EPOCHS = 40


def _loss(kind: str, B: Tensor, words: list[Tensor], trees: list[Tree]) -> Tensor:
    """L1 error, averaged within each sentence and then over sentences."""
    lengths = [len(tree) for tree in trees]
    projected = torch.cat(words).float() @ B.T
    if kind == "depth":
        depths = torch.from_numpy(np.concatenate([tree.depths for tree in trees]))
        weights = torch.from_numpy(np.repeat(1 / np.array(lengths), lengths))
        return ((projected.square().sum(1) - depths).abs() * weights).sum() / len(trees)
    x = pad_sequence(list(projected.split(lengths)), batch_first=True)
    norms = x.square().sum(2)
    distances = norms[:, :, None] + norms[:, None] - 2 * x @ x.transpose(1, 2)
    gold, weight = np.zeros((2, *distances.shape), np.float32)
    for row, (tree, n) in enumerate(zip(trees, lengths, strict=True)):
        gold[row, :n, :n], weight[row, :n, :n] = tree.distances, 1 / n**2
    errors = (distances - torch.from_numpy(gold)).abs()
    return (errors * torch.from_numpy(weight)).sum() / len(trees)


def default_epochs(sentences: int) -> int:
    return min(MAX_EPOCHS, math.ceil(STEPS * BATCH / sentences))


def fit_matrix(
    kind: str, words: list[Tensor], trees: list[Tree], *, rank: int, epochs: int, seed: int
) -> np.ndarray:
    """Adam with a rate that falls linearly to 0, so that no dev set steers the training."""
    rng = np.random.default_rng(seed)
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
                _loss(kind, B, [words[i] for i in batch], [trees[i] for i in batch]).backward()
                optimizer.step()
                schedule.step()
                advance(1)
    return B.detach().numpy()


@contextmanager
def vector_folder(keep: str | Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="causalprobe-") as scratch:
        yield Path(keep or scratch)


def train_probes(
    treebank: str | Path,
    *,
    layers: Sequence[int],
    model: str | MaskedLM = DEFAULT_MODEL,
    dev: str | Path | None = None,
    kind: str = "distance",
    rank: int = 128,
    epochs: int | None = None,
    seed: int = 0,
    vectors: str | Path | None = None,
    device: str = "auto",
) -> Iterator[Probe]:
    """`train_probe` for each of `layers`, from one pass of the model over the treebank."""
    if kind not in ("distance", "depth"):
        raise InputError(f"The kind of probe is {kind!r}; choose distance or depth.")
    if not 1 <= rank <= 8192 or seed < 0 or (epochs is not None and epochs < 1):
        raise InputError("The rank must be 1 to 8192, the epochs positive, the seed not negative.")
    trees = read_treebank(treebank)
    if dev is not None:
        held_out = read_treebank(dev)
    elif len(trees) < 10:
        raise InputError(f"{treebank} has too few sentences to hold a tenth out; give --dev.")
    else:
        held_out = trees[9::10]
        del trees[9::10]
    lm = as_model(model, device)
    with vector_folder(vectors) as folder:
        train, test = (word_vectors(lm, part, layers, folder) for part in (trees, held_out))
        epochs = epochs or default_epochs(len(train.trees))
        for layer in layers:
            B = fit_matrix(
                kind, train.layer(layer), train.trees, rank=rank, epochs=epochs, seed=seed
            )
            training = {
                "treebank": Path(treebank).name,
                "sha256": sha256(Path(treebank)),
                "sentences": len(train.trees),
                "skipped": train.skipped,
                "dev": "every tenth sentence" if dev is None else Path(dev).name,
                "epochs": epochs,
                "seed": seed,
            }
            probe = Probe(B, layer, lm.name, lm.fingerprint, kind, True, training)
            predicted = [predict(kind, B, words) for words in test.layer(layer)]
            yield replace(probe, scores=score(kind, predicted, test.trees))


def train_probe(
    treebank: str | Path,
    *,
    model: str | MaskedLM = DEFAULT_MODEL,
    layer: int = DEFAULT_LAYER,
    dev: str | Path | None = None,
    kind: str = "distance",
    rank: int = 128,
    epochs: int | None = None,
    seed: int = 0,
    vectors: str | Path | None = None,
    device: str = "auto",
) -> Probe:
    """Train a distance or depth probe on a CoNLL-U file.

    It is scored on `dev`, or else on every tenth sentence, held out. `vectors` is a folder in
    which to keep the model's word vectors, so that a second probe needs no second pass.
    """
    (probe,) = train_probes(
        treebank,
        layers=[layer],
        model=model,
        dev=dev,
        kind=kind,
        rank=rank,
        epochs=epochs,
        seed=seed,
        vectors=vectors,
        device=device,
    )
    return probe
