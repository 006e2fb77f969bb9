"""Changes to a pair's context: the words that its sentences share before they first differ.

Each takes those words, each with the space after it, and gives the text to put in their place,
or None if they are too few.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import regex
from numpy.random import Generator

from causalprobe.errors import InputError
from causalprobe.evaluation.items.differences import is_unspaced, shared_start
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.header import spellings
from causalprobe.files.text import open_text
from causalprobe.prompts.sentences import UNSPACED
from causalprobe.settings import RESOURCES, one_of

Perturbation = Callable[[list[str], Generator], str | None]
NAMES = ("typos", "shuffle", "truncate", "prefix")
PREFIXES = RESOURCES / "prefixes.txt"
TYPO_RATE = 0.25  # of the words that are long enough
_CHUNK = regex.compile(rf"(?:\A\s+)?(?:(?={UNSPACED})\X|(?:(?!{UNSPACED})\S)+)\s*")
_LETTERS = regex.compile(r"(?:\p{L}\p{M}*){3,}")


def _mistyped(word: str, rng: Generator) -> str:
    """One letter dropped, doubled or swapped with the next. The ends stay: they often mark number."""
    letters = regex.findall(r"\X", word)
    slips = set()
    for at in range(1, len(letters) - 1):
        before, letter, after = "".join(letters[:at]), letters[at], letters[at + 1 :]
        slips |= {before + "".join(after), before + 2 * letter + "".join(after)}
        if len(after) > 1:
            slips.add(before + after[0] + letter + "".join(after[1:]))
    choices = sorted(slips - {word}) or [word]
    return choices[rng.integers(len(choices))]


def typos(context: list[str], rng: Generator) -> str | None:
    if not (long := [at for at, word in enumerate(context) if _LETTERS.search(word)]):
        return None
    changed = list(context)
    for at in rng.choice(long, max(1, round(TYPO_RATE * len(long))), replace=False):
        changed[at] = _LETTERS.sub(lambda match: _mistyped(match[0], rng), context[at], count=1)
    return "".join(changed)


def shuffle(context: list[str], rng: Generator) -> str | None:
    if len(set(context)) < 2:
        return None
    shuffled = context
    while shuffled == context:
        shuffled = [context[at] for at in rng.permutation(len(context))]
    return "".join(shuffled)


def truncate(context: list[str], rng: Generator) -> str | None:
    """At least the first word goes, and at least the last stays."""
    return "".join(context[rng.integers(1, len(context)) :]) if len(context) > 1 else None


def prefix(sentences: Sequence[str], context: list[str], rng: Generator) -> str:
    sentence = sentences[int(rng.integers(len(sentences)))]
    needs_space = not (is_unspaced(sentence) or sentence[-1].isspace())
    return sentence + " " * needs_space + "".join(context)


def choose_changes(
    names: str | Sequence[str], prefixes: str | Path | None
) -> dict[str, Perturbation]:
    chosen = list(filter(None, spellings(*([names] if isinstance(names, str) else names))))
    for name in chosen:
        one_of("perturbation", name, NAMES)
    if prefixes is not None and "prefix" not in chosen:
        raise InputError("--prefixes gives the sentences for --perturb prefix.")
    with open_text(prefixes or PREFIXES) as text:
        if not (sentences := [line.strip("\ufeff\x1a\0\n") for line in text if clean(line)]):
            raise InputError(f"{prefixes} is empty.")
    changes: list[Perturbation] = [typos, shuffle, truncate, partial(prefix, sentences)]
    return {name: changes[NAMES.index(name)] for name in chosen}


def _context(pair: MinimalPair) -> list[str]:
    """In a suite's item, it also ends before the first region that the formula reads."""
    texts = pair.texts
    if item := pair.item:
        for name, number in item.formula.regions():
            if number is not None:
                text, (start, _) = item.sentences[name].text, item.sentences[name].span(number)
                texts.append(text[: start + text.startswith(" ", start)])
    chunks = [_CHUNK.findall(text) for text in texts]
    return chunks[0][: shared_start(*chunks)]


def perturbed(pair: MinimalPair, name: str, change: Perturbation, seed: int) -> MinimalPair:
    """The draw depends on the seed and the pair's own words, so not on the other pairs."""
    pair = replace(pair, perturbation=name)
    if pair.fault:
        return pair
    digest = hashlib.sha256("\n".join([name, *sorted([pair.good, pair.bad])]).encode()).digest()
    context = _context(pair)
    # Whitespace that opens the text is no word, and stays in front.
    indent = context[0].removesuffix(context[0].lstrip()) if context else ""
    words = [word.lstrip() for word in context]
    start = change(words, np.random.default_rng([seed, int.from_bytes(digest[:16])]))
    if start is None:
        return replace(pair, fault="too few words come before the difference to perturb")
    start, cut, item = indent + start, sum(map(len, context)), pair.item
    if item:
        sentences = {key: own.with_start(cut, start) for key, own in item.sentences.items()}
        item = replace(item, sentences=sentences)
    good, bad = start + pair.good[cut:], start + pair.bad[cut:]
    return replace(pair, good=good, bad=bad, item=item, unperturbed=pair.good)
