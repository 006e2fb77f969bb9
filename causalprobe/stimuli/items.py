"""Items as a model sees them, and the choice of items for a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.settings import MAX_ITEMS, Design
from causalprobe.stimuli.constructions import (
    CONSTRUCTIONS,
    crossed_frames,
    paper_frames,
    varied_templates,
)
from causalprobe.stimuli.frames import NUMBERS, Forms, Frame, read_stimuli
from causalprobe.stimuli.lexicon import read_lexicon
from causalprobe.stimuli.pieces import Unusable, mask, other_form, split


@dataclass(frozen=True)
class Masked:
    """A sentence's pieces, and the position of each role among them."""

    ids: tuple[int, ...]
    subject: int
    distractor: int
    verb: int


@dataclass(frozen=True)
class Item:
    dataset: str
    name: str  # the sentence with its right verb
    text: str  # the sentence with the mask
    template: str  # its frame's label
    subject: str  # lemmas
    distractor: str
    plural: bool  # the subject's number; the distractor has the other
    verb: Forms
    verb_ids: tuple[int, int]  # singular, plural
    sentence: Masked
    twin: Masked  # with the distractor in the other number
    subject_twin: Masked  # with the subject in the other number
    probe: str = ""  # the label of the probe whose turn it is, once a run has given it one


def _dataset(frame: Frame, plural: bool) -> str:
    return f"{frame.construction}-{NUMBERS[plural]}"


def encode(frame: Frame, plural: bool, tokenizer: Any, max_pieces: int) -> Item:
    """The frame's item with a singular or plural subject. Raises `Unusable`."""

    def masked(subject_plural: bool, distractor_plural: bool, subject: str, noun: str) -> Masked:
        sentence = frame.write(subject_plural, distractor_plural, plural)
        pieces = split(tokenizer, sentence.text)
        s, d, v = (
            pieces.position(sentence.spans[role], label)
            for role, label in (("subject", subject), ("distractor", noun), ("verb", "verb"))
        )
        return Masked(mask(tokenizer, pieces, v, max_pieces), s, d, v)

    sentence = masked(plural, not plural, "subject", "distractor")
    twin = masked(plural, plural, "subject", "distractor's twin")
    subject_twin = masked(not plural, not plural, "subject's twin", "distractor")
    if sentence.ids in (twin.ids, subject_twin.ids):
        raise Unusable("the sentence reads the same with a noun in the other number")
    right, wrong = (frame.write(plural, not plural, number) for number in (plural, not plural))
    pieces = split(tokenizer, right.text)
    right_id = pieces.ids[sentence.verb]
    wrong_id = other_form(pieces, split(tokenizer, wrong.text), wrong.spans["verb"], sentence.verb)
    start, end = right.spans["verb"]
    return Item(
        dataset=_dataset(frame, plural),
        name=right.text,
        text=right.text[:start] + tokenizer.mask_token + right.text[end:],
        template=frame.label,
        subject=frame.subject[0],
        distractor=frame.distractor[0],
        plural=plural,
        verb=frame.verb,
        verb_ids=(wrong_id, right_id) if plural else (right_id, wrong_id),
        sentence=sentence,
        twin=twin,
        subject_twin=subject_twin,
    )


def candidate_frames(design: Design) -> list[Iterable[Frame]]:
    """For each construction, its frames in the order in which a run takes them."""
    design = design.resolved()
    if design.stimuli is None:
        lexicon = read_lexicon(design.lexicon or "wide")
        if design.templates == "paper":
            return [paper_frames(c, lexicon, design.seed) for c in CONSTRUCTIONS]
        return [
            crossed_frames(c, lexicon, varied_templates(c.subjects), design.seed)
            for c in CONSTRUCTIONS
        ]
    groups: dict[str, list[Frame]] = {}
    # Row order must not matter.
    for frame in sorted(read_stimuli(design.stimuli), key=lambda frame: (repr(frame), frame.name)):
        groups.setdefault(frame.construction, []).append(frame)
    rng = np.random.default_rng(design.seed)
    return [[group[i] for i in rng.permutation(len(group))] for group in groups.values()]


def _take(
    frames: Iterable[Frame], count: int | None, tokenizer: Any, max_pieces: int
) -> Iterator[Item | tuple[str, str, str]]:
    """Up to `count` items of each number, and (dataset, item, reason) for those passed over."""
    names: tuple[set[str], set[str]] = (set(), set())
    for tried, frame in enumerate(frames):
        if all(len(of_number) == count for of_number in names):
            return
        if tried >= MAX_ITEMS * (1 if count is None else 3):
            raise InputError(f"{frame.construction} has over {MAX_ITEMS:,} items; give --items.")
        for plural in (False, True):
            if len(names[plural]) == count:
                continue
            try:
                item = encode(frame, plural, tokenizer, max_pieces)
                if item.name in names[plural]:
                    raise Unusable("it repeats an earlier item")
            except Unusable as reason:
                name = frame.write(plural, not plural, plural).text
                yield _dataset(frame, plural), name, str(reason)
            else:
                names[plural].add(item.name)
                yield item


def select_items(
    candidates: list[Iterable[Frame]], count: int | None, tokenizer: Any, max_pieces: int
) -> tuple[list[Item], pd.DataFrame]:
    """The items, with datasets taking turns so that part of a run is balanced, and the dropped."""
    datasets: dict[str, list[Item]] = {}
    dropped = []
    for frames in candidates:
        for taken in _take(frames, count, tokenizer, max_pieces):
            if isinstance(taken, Item):
                datasets.setdefault(taken.dataset, []).append(taken)
            else:
                dropped.append(taken)
    if not datasets:
        example = f": in {dropped[0][1][:80]!r}, {dropped[0][2]}" if dropped else ""
        raise InputError(f"No item can be used with this model{example}.")
    items = [item for item in chain(*zip_longest(*datasets.values())) if item is not None]
    return items, pd.DataFrame(dropped, columns=["dataset", "item", "reason"])
