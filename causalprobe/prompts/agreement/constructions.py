"""The paper's three constructions, set in the paper's templates or in the varied ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, product
from typing import TypeVar

import numpy as np

from causalprobe.files.tables import read_table
from causalprobe.prompts.agreement.lexicon import CLASSES, Lexicon
from causalprobe.prompts.agreement.stimuli import BETWEEN, Forms, Stimulus
from causalprobe.settings import RESOURCES

T = TypeVar("T")
VARIED = RESOURCES / "frames.csv"  # model-written, and chosen by analyses/frames.py


@dataclass(frozen=True)
class Template:
    text: str  # with `BETWEEN` where a construction's link goes
    verb: Forms


@dataclass(frozen=True)
class Construction:
    name: str
    subjects: str  # their class
    links: tuple[str, ...]  # what stands between the subject and "the {distractor}"

    def stimulus(
        self, template: Template, link: str, subject: Forms, distractor: Forms
    ) -> Stimulus:
        text = template.text.replace(BETWEEN, f" {link} the ")
        return Stimulus(self.name, text, subject, distractor, template.verb)


# Links and the paper's predicates are those of Marvin and Linzen (2018).
CONSTRUCTIONS = (
    Construction(
        "subject-relative",
        "animate",
        tuple(f"that {{subject: {verb}s|{verb}}}" for verb in ("like", "admire", "hate", "love")),
    ),
    Construction(
        "prepositional-animate",
        "animate",
        ("next to", "behind", "in front of", "near", "to the side of", "across from"),
    ),
    Construction("prepositional-inanimate", "inanimate", ("from", "by")),
)
_BE = ("is", "are")
_PAPER_PREDICATES: dict[str, list[tuple[Forms, str]]] = {
    "animate": [
        *(((f"{verb}s", verb), "") for verb in ("laugh", "swim", "smile")),
        *((_BE, f" {adjective}") for adjective in ("tall", "old", "young", "short")),
    ],
    "inanimate": [
        *((_BE, f" {adjective}") for adjective in ("good", "bad", "new", "popular", "unpopular")),
        (("brings", "bring"), " joy to people"),
        (("interests", "interest"), " people"),
    ],
}


def paper_templates(kind: str, lexicon: Lexicon) -> list[Template]:
    # "Swims" is two tokens for BERT, and dropping its items would leave the lemmas unevenly used.
    return [
        Template(f"The {{subject}}{BETWEEN}{{distractor}} {{verb}}{rest}.", verb)
        for verb, rest in _PAPER_PREDICATES[kind]
        if verb[1] != "swim" or lexicon.name == "marvin-linzen"
    ]


def varied_templates(kind: str) -> list[Template]:
    columns = ["class", "template", "verb_singular", "verb_plural"]
    return [
        Template(text, (singular, plural))
        for rows in read_table(VARIED, columns)
        for subjects, text, singular, plural in zip(*map(rows.texts, columns), strict=True)
        if subjects == kind
    ]


def _diagonal(t: int, rows: int, columns: int) -> int:
    """The column at step t of a walk along diagonals (row t mod rows) that visits each cell once."""
    return (t + t // math.lcm(rows, columns)) % columns


class _NounPairs:
    """Each subject with each distractor, in an order whose every beginning uses them evenly."""

    def __init__(self, kind: str, lexicon: Lexicon, rng: np.random.Generator) -> None:
        self.subjects, self.distractors = list(lexicon.subjects[kind]), list(lexicon.distractors)
        rng.shuffle(self.subjects)
        rng.shuffle(self.distractors)

    def __len__(self) -> int:
        return len(self.subjects) * len(self.distractors)

    def __getitem__(self, t: int) -> tuple[Forms, Forms]:
        rows, columns = len(self.subjects), len(self.distractors)
        return self.subjects[t % rows], self.distractors[_diagonal(t, rows, columns)]

    def different(self) -> Iterator[tuple[Forms, Forms]]:
        pairs = (self[t] for t in range(len(self)))
        return ((subject, distractor) for subject, distractor in pairs if subject != distractor)


def paper_stimuli(construction: Construction, lexicon: Lexicon, seed: int) -> Iterator[Stimulus]:
    """Every stimulus of the paper's once. The order is fixed for good, since stored runs rest on it."""
    rng = np.random.default_rng([seed, CONSTRUCTIONS.index(construction)])
    nouns = _NounPairs(construction.subjects, lexicon, rng)
    fillers = list(product(construction.links, paper_templates(construction.subjects, lexicon)))
    rng.shuffle(fillers)
    for t in range(len(nouns) * len(fillers)):
        subject, distractor = nouns[t % len(nouns)]
        link, template = fillers[_diagonal(t, len(nouns), len(fillers))]
        if subject != distractor:
            yield construction.stimulus(template, link, subject, distractor)


def _rounds(levels: Sequence[T], rng: np.random.Generator, backwards: bool = False) -> Iterator[T]:
    """The levels without end, shuffled afresh for each round."""
    while True:
        order = rng.permutation(len(levels))
        yield from (levels[index] for index in (order[::-1] if backwards else order))


def crossed_stimuli(
    construction: Construction, lexicon: Lexicon, templates: Sequence[Template], seed: int
) -> Iterator[Stimulus]:
    """Every stimulus once, with nouns, links and templates each used evenly and crossed at random.

    Fixed cycles would not do: of 84 subjects, each of 36 templates would only ever meet 7.
    """
    rng = np.random.default_rng([seed, CONSTRUCTIONS.index(construction)])
    nouns = _NounPairs(construction.subjects, lexicon, rng)
    # Two constructions that share templates take each round from opposite ends, so that an
    # unfinished round is even over both.
    sharing = [other for other in CONSTRUCTIONS if other.subjects == construction.subjects]
    shared_rng = np.random.default_rng([seed, CLASSES.index(construction.subjects), 1])
    template_rounds = _rounds(templates, shared_rng, backwards=sharing.index(construction) % 2 == 1)
    drawn = zip(cycle(nouns.different()), template_rounds, _rounds(construction.links, rng))
    fillers = list(product(templates, construction.links))
    # Random turns miss some combinations, which a run of all items still needs.
    every = ((pair, *filler) for pair in nouns.different() for filler in fillers)
    seen = set()
    for pair, template, link in chain(islice(drawn, len(nouns) * len(fillers)), every):
        if (pair, template, link) not in seen:
            seen.add((pair, template, link))
            yield construction.stimulus(template, link, *pair)
