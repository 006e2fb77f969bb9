"""Items as a model sees them, and the choice of items for a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import near_duplicates
from causalprobe.models.language_model import LanguageModel
from causalprobe.progress import note
from causalprobe.settings import MAX_ITEMS, Design
from causalprobe.stimuli.constructions import (
    CONSTRUCTIONS,
    crossed_frames,
    paper_frames,
    varied_templates,
)
from causalprobe.stimuli.frames import Forms, Frame, read_stimuli
from causalprobe.stimuli.lexicon import read_lexicon
from causalprobe.stimuli.pieces import Unusable, other_form, pieces_for, question


@dataclass(frozen=True)
class Reading:
    """What a model reads of a sentence, and the position of each role among its pieces.

    For a left-to-right model the pieces end before the verb.
    """

    ids: tuple[int, ...]
    subject: int
    distractor: int
    verb: int


@dataclass(frozen=True)
class Item:
    dataset: str
    name: str  # the sentence with its right verb
    text: str  # the sentence with the mask, or as far as a left-to-right model reads it
    template: str  # its frame's label
    subject: str  # lemmas
    distractor: str
    plural: bool  # the subject's number; the distractor has the other
    verb: Forms
    verb_ids: tuple[int, int]  # singular, plural
    sentence: Reading
    twin: Reading  # with the distractor in the other number
    subject_twin: Reading  # with the subject in the other number
    probe: str = ""  # the label of the probe whose turn it is, once a run has given it one


def _dataset(frame: Frame, plural: bool) -> str:
    return f"{frame.construction}-{frame.values[plural]}"


def _check_order(subject: int, distractor: int, verb: int) -> None:
    """A left-to-right model predicts at the piece before the verb, whose vector then is v."""
    for role, position in (("distractor", distractor), ("subject", subject)):
        if position > verb:
            raise Unusable(f"the {role} comes after the verb, where this model cannot see it")
        if position == verb - 1:
            raise Unusable(f"no word stands between the {role} and the verb")
        if position == 0:  # such a vector is tens of times as long as any other, whatever the word
            raise Unusable(f"the {role} is the first piece, with no start token before it")


def check_templates(design: Design, model: LanguageModel) -> None:
    """Refuse at once the built-in frames of which every item would be dropped."""
    if model.left_to_right and design.resolved().templates == "paper":
        raise InputError(
            f"In the paper's frames no word stands between the distractor and the verb, which "
            f"{model.name}, a left-to-right model, needs; give --templates varied or --stimuli."
        )


def encode(frame: Frame, plural: bool, model: LanguageModel) -> Item:
    """The frame's item with a singular or plural subject. Raises `Unusable`."""

    def reading(subject_plural: bool, distractor_plural: bool, subject: str, noun: str) -> Reading:
        sentence = frame.write(subject_plural, distractor_plural, plural)
        pieces = pieces_for(model, sentence.text)
        s, d, v = (
            pieces.position(sentence.spans[role], label)
            for role, label in (("subject", subject), ("distractor", noun), ("verb", "verb"))
        )
        if model.left_to_right:
            _check_order(s, d, v)
        return Reading(question(model, pieces, v), s, d, v)

    sentence = reading(plural, not plural, "subject", "distractor")
    twin = reading(plural, plural, "subject", "distractor's twin")
    subject_twin = reading(not plural, not plural, "subject's twin", "distractor")
    if sentence.ids in (twin.ids, subject_twin.ids):
        raise Unusable("the sentence reads the same with a noun in the other number")
    right, wrong = (frame.write(plural, not plural, number) for number in (plural, not plural))
    pieces = pieces_for(model, right.text)
    right_id = pieces.ids[sentence.verb]
    wrong_id = other_form(pieces, pieces_for(model, wrong.text), wrong.spans["verb"], sentence.verb)
    start, end = right.spans["verb"]
    if model.left_to_right:
        text, template = right.text[:start].rstrip(), frame.up_to_verb().label
    else:
        text = right.text[:start] + model.tokenizer.mask_token + right.text[end:]
        template = frame.label
    return Item(
        dataset=_dataset(frame, plural),
        name=right.text,
        text=text,
        template=template,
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
    for frame in sorted(
        read_stimuli(design.stimuli, design.values), key=lambda frame: (repr(frame), frame.name)
    ):
        groups.setdefault(frame.construction, []).append(frame)
    for warning in near_duplicates(groups, "construction"):
        note(warning)
    rng = np.random.default_rng(design.seed)
    return [[group[i] for i in rng.permutation(len(group))] for group in groups.values()]


def _take(
    frames: Iterable[Frame], count: int | None, model: LanguageModel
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
                item = encode(frame, plural, model)
                known_by = item.text if model.left_to_right else item.name
                if known_by in names[plural]:
                    extent = " as far as the verb" if model.left_to_right else ""
                    raise Unusable(f"it repeats an earlier item{extent}")
            except Unusable as reason:
                name = frame.write(plural, not plural, plural).text
                yield _dataset(frame, plural), name, str(reason)
            else:
                names[plural].add(known_by)
                yield item


def select_items(
    candidates: list[Iterable[Frame]], count: int | None, model: LanguageModel
) -> tuple[list[Item], pd.DataFrame]:
    """The items, with datasets taking turns so that part of a run is balanced, and the dropped."""
    datasets: dict[str, list[Item]] = {}
    dropped = []
    for frames in candidates:
        for taken in _take(frames, count, model):
            if isinstance(taken, Item):
                datasets.setdefault(taken.dataset, []).append(taken)
            else:
                dropped.append(taken)
    if not datasets:
        example = f": in {dropped[0][1][:80]!r}, {dropped[0][2]}" if dropped else ""
        raise InputError(f"No item can be used with this model{example}.")
    items = [item for item in chain(*zip_longest(*datasets.values())) if item is not None]
    return items, pd.DataFrame(dropped, columns=["dataset", "item", "reason"])
