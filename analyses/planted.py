"""A two-block model whose use of a direction is known, and items for it.

Each noun's form holds its number along NUMBER and its colour along COLOUR, amid noise of its own.
Head 0 of block 2 copies NUMBER to the prediction. Nothing reads COLOUR, and block 1 does nothing.
"""

from itertools import product

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH, NOUNS, TEMPLATES = 32, 80, 20
# Orthonormal, and at right angles to the mean that a layer norm removes.
_AXES = np.linalg.qr(
    np.c_[np.ones(WIDTH), np.random.default_rng(0).normal(size=(WIDTH, WIDTH - 1))]
).Q.T
NUMBER, COLOUR, _VERDICT, _CONSTANT, _NOISE = *_AXES[1:5], _AXES[5:]
_FORMS = list(product(range(NOUNS), (0, 1), (0, 1)))
_WORDS = ["<s>", "is", "are", *(f"t{i}" for i in range(TEMPLATES))]


def _word(noun, plural, red):
    return f"n{noun}{'r' * red}{'s' * plural}"


def _embeddings(rng):
    rows = 5 * _CONSTANT + 0.3 * rng.normal(size=(len(_WORDS) + len(_FORMS), len(_NOISE))) @ _NOISE
    strengths = rng.lognormal(0, 0.4, (NOUNS, 2))  # so that effects are skewed across nouns
    for row, (noun, *features) in zip(rows[len(_WORDS) :], _FORMS, strict=True):
        row += strengths[noun] * (2 * np.array(features) - 1) @ [NUMBER, COLOUR]
    return rows


def save_model(folder, blocks=2, heads=2, copying=((1, 0),)):
    """`copying` has the blocks and heads that copy NUMBER, in equal parts."""
    vocabulary = {w: i for i, w in enumerate([*_WORDS, *(_word(*form) for form in _FORMS)])}
    tokenizer = Tokenizer(models.WordLevel({**vocabulary}, unk_token="<s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    sizes = {"n_embd": WIDTH, "n_layer": blocks, "n_head": heads, "vocab_size": len(vocabulary)}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**sizes, **tokens, n_positions=64, tie_word_embeddings=False)
    model = transformers.GPT2LMHeadModel(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_("ln_" in name and name.endswith("weight"))
    model.transformer.wte.weight[:] = torch.tensor(_embeddings(np.random.default_rng(1)))
    for block, head in copying:
        attention, unit = model.transformer.h[block].attn, head * WIDTH // heads
        attention.c_attn.weight[:, 2 * WIDTH + unit] = torch.tensor(NUMBER)
        attention.c_proj.weight[unit] = torch.tensor(4 * _VERDICT / len(copying))
    model.lm_head.weight[1:3] = torch.tensor(np.array([-_VERDICT, _VERDICT]))
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>"
    ).save_pretrained(folder)
    return str(folder)


def items(labels="number", rng=None):
    """Each noun once, with a donor of the other number and the other colour, which cross evenly.

    The `labels` are of `number` or `colour`, or `shuffled` by `rng`.
    """
    rows = []
    for noun in range(NOUNS):
        plural, red, template = noun % 2, noun // 2 % 2, (noun + noun // TEMPLATES) % TEMPLATES
        words = f"{_word(noun, plural, red)}|{_word(noun, 1 - plural, 1 - red)}"
        between = " ".join([f"t{template}"] * (1 + template % 3))
        text = f"{{subject: {words}}} {between} {{answer: {'are|is' if plural else 'is|are'}}}"
        rows.append({"text": text, "number": plural, "colour": red})
    table = pd.DataFrame(rows)
    label = rng.permutation(table["number"]) if labels == "shuffled" else table[labels].to_numpy()
    return table[["text"]].assign(label=label, donor_label=1 - label)
