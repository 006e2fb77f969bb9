"""Path patching, as in Wang et al. (2022): what a patch does through chosen inputs alone."""

from collections.abc import Sequence

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, Edit, Passes, Replace, every_token
from causalprobe.engine.sites import Site
from causalprobe.prompts.donors import Prompt


def through(
    model: LanguageModel,
    receivers: Sequence[Site],
    bases: Sequence[Prompt],
    prompt: np.ndarray,
    senders: Sequence[Edit],
) -> list[Edit]:
    """The edits that give each pass the receivers' inputs, as they are with every later head frozen."""
    ids = [base.ids for base in bases]
    lengths = np.array([len(x) for x in ids])
    first, sender_layer = lengths[prompt], np.zeros(len(prompt), int)
    for edit in senders:
        own = np.asarray(edit.passes)
        np.minimum.at(first, own, np.asarray(edit.positions) * model.causal)
        sender_layer[own] = edit.site.layer
    # Before a causal model's first patched token, all is as in the clean pass already.
    position = np.arange(lengths.max())
    passes, positions = np.nonzero(
        (position >= first[:, None]) & (position < lengths[prompt, None])
    )
    rows = (lengths.cumsum() - lengths)[prompt[passes]] + positions

    blocks = range(sender_layer.min(), max(site.depth for site in receivers))
    reads = [Activations(Site("head", block), *every_token(ids)) for block in blocks]
    frozen = []
    for read, clean in zip(reads, model.engine.run(Passes(ids, reads=reads)), strict=True):
        later = sender_layer[passes] <= read.site.block
        frozen.append(Replace(read.site, passes[later], positions[later], clean, rows=rows[later]))

    if receivers[0].kind == "final":
        passes, positions = np.arange(len(prompt)), np.array([x.readout for x in bases])[prompt]
    reads = [Activations(site, passes, positions) for site in receivers]
    inputs = model.engine.run(Passes(ids, prompt=prompt, edits=[*senders, *frozen], reads=reads))
    return [Replace(site, passes, positions, x) for site, x in zip(receivers, inputs, strict=True)]
