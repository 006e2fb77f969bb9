"""A treebank's word vectors at several layers, from one pass of the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, every_token
from causalprobe.engine.portions import read_portions
from causalprobe.errors import InputError
from causalprobe.files.writing import atomic
from causalprobe.hashing import digest
from causalprobe.progress import note, progress
from causalprobe.subspaces.probes.treebank import Tree


@dataclass(frozen=True)
class WordVectors:
    """Vectors on disk, so that training holds one layer at a time.

    A `.npz` has each word's vector as float16 times a power of two, which suits vectors of any
    size. A `.npy`, the first format, has the float16 alone.
    """

    trees: list[Tree]
    skipped: int  # sentences too long for the model, or with a word that has no token
    files: dict[int, Path]

    def layer(self, layer: int) -> list[Tensor]:
        """One (words, W) float32 tensor for each tree."""
        file = self.files[layer]
        if file.suffix == ".npy":
            words = np.load(file).astype(np.float32)
        else:
            with np.load(file) as stored:
                words = stored["mantissas"].astype(np.float32)
                np.ldexp(words, stored["exponents"][:, None], out=words)
        if not np.isfinite(words).all():
            raise InputError(
                f"Some word vectors at layer {layer} are not finite; if {file} was kept from an "
                "earlier command, remove it."
            )
        return list(torch.from_numpy(words).split([len(tree) for tree in self.trees]))


def _align(tree: Tree, model: LanguageModel, special: set[int]) -> tuple[list[int], np.ndarray]:
    """The sentence's tokens, and the word that each belongs to (-1 for added tokens)."""
    ids, offsets = model.encode(" ".join(tree.words))
    ends = np.cumsum([len(word) + 1 for word in tree.words]) - 1
    owner = np.searchsorted(ends, [end for _, end in offsets])
    added = [end == 0 and token in special for token, (_, end) in zip(ids, offsets, strict=True)]
    return ids, np.where(added, -1, owner)


def _files(
    model: LanguageModel, trees: Sequence[Tree], layers: Sequence[int], folder: Path
) -> dict[int, Path]:
    """Each layer's that is there, under any fingerprint and in either format; or else the newest."""
    precision = "" if model.precision == "float32" else f"-{model.precision}"
    words, files = [tree.words for tree in trees], {}
    stems = [digest((x, words)) + precision for x in model.identity.fingerprints]
    for layer in layers:
        names = [folder / f"{x}-layer{layer}.{kind}" for x in stems for kind in ("npz", "npy")]
        files[layer] = next(filter(Path.exists, names), names[0])
        if files[layer] not in names[:2]:
            model.identity.warn_of_first_version()
    return files


def _token_vectors(
    model: LanguageModel, sentences: Sequence[list[int]], layers: Sequence[int]
) -> Iterator[tuple[int, Tensor]]:
    """Each sentence's index and its vectors, (layers, T, W), in any order."""

    def reads(portion: np.ndarray) -> list[Activations]:
        places = every_token([sentences[index] for index in portion])
        return [Activations(model.engine.layer(layer), *places) for layer in layers]

    for portion, vectors in read_portions(model, sentences, reads, batches=1):
        lengths = [len(sentences[index]) for index in portion]
        yield from zip(portion, torch.stack(vectors).split(lengths, dim=1), strict=True)


def word_vectors(
    model: LanguageModel, trees: Sequence[Tree], layers: Sequence[int], folder: Path
) -> WordVectors:
    """A word's vector is the mean of its tokens'. Layers already in `folder` are reused."""
    if not all(0 <= layer <= model.layers for layer in layers):
        raise InputError(f"{model.name} has layers 0 to {model.layers}, not {list(layers)}.")
    # Whatever stands first gets a huge vector from a causal model, so no word may.
    model = replace(model, start_token=True, start_text=None)
    special = {*model.tokenizer.all_special_ids, *model.start}
    kept, tokens, owners = [], [], []
    for tree in trees:
        ids, owner = _align(tree, model, special)
        if len(ids) <= model.max_tokens and len(set(owner) - {-1}) == len(tree):
            kept.append(tree)
            tokens.append(ids)
            owners.append(owner)
    if not kept:
        raise InputError(f"No sentence of the treebank fits in {model.max_tokens} tokens.")
    if skipped := len(trees) - len(kept):
        note(f"Left out {skipped:,} sentences that are too long or have a word with no token.")

    files = _files(model, kept, layers, folder)
    if missing := [layer for layer, file in files.items() if not file.exists()]:
        starts = np.cumsum([0, *map(len, kept)])
        mantissas = np.empty((len(missing), starts[-1], model.width), np.float16)
        exponents = np.empty((len(missing), starts[-1]), np.int16)
        with progress("Reading the treebank (tokens)", sum(map(len, tokens))) as advance:
            for index, states in _token_vectors(model, tokens, missing):
                share = torch.from_numpy(owners[index] == np.arange(len(kept[index]))[:, None])
                mean = (share / share.sum(1, keepdim=True)) @ states
                words = slice(starts[index], starts[index + 1])
                _, exponents[:, words] = np.frexp(mean.abs().amax(2).numpy())
                mantissas[:, words] = np.ldexp(mean.numpy(), -exponents[:, words, None])
                advance(len(tokens[index]))
        for row, layer in enumerate(missing):
            with atomic(files[layer]) as scratch, scratch.open("wb") as file:
                np.savez(file, mantissas=mantissas[row], exponents=exponents[row])
    return WordVectors(kept, skipped, files)
