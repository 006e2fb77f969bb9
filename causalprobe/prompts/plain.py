"""Items that come as two plain prompts with their answers. Their regions are worked out here."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import regex

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.prompts.pairs import LETTER, PromptPair, runs_together
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.templates import Template, find_templates
from causalprobe.settings import ANSWER

Answer = str | int  # its text, or a token's id
_WORD = regex.compile(rf" ?(?:{LETTER})+| ?\S|\s")
_PLACE = "\ue000answer"  # among a prompt's words, where its answer goes


@dataclass(frozen=True)
class PlainRow:
    dataset: str
    clean: str
    corrupted: str
    answers: tuple[Answer, ...]
    wrong: tuple[Answer, ...]
    columns: dict[str, str]
    where: str  # in the user's file


class Stretch(NamedTuple):
    region: str | None
    clean: str
    corrupted: str


@dataclass(frozen=True)
class PlainPair(PromptPair):
    """Its `text` shows how it was understood. Its prompts are written from `stretches`."""

    stretches: tuple[Stretch, ...] = ()
    answers: tuple[tuple[Answer, ...], tuple[Answer, ...]] = ((), ())  # the right and the wrong
    gained_space: bool = False

    @cached_property
    def regions(self) -> dict[str, tuple[str, str]]:
        return {name: (clean, corrupted) for name, clean, corrupted in self.stretches if name}

    def filled(self, *, donor: bool, answer: str) -> Sentence:
        text, spans = "", {}
        for stretch in self.stretches:
            words = (
                answer
                if stretch.region == ANSWER
                else stretch.corrupted
                if donor
                else stretch.clean
            )
            if stretch.region == ANSWER and text.endswith(" ") and self.stretches[-1] != stretch:
                words = words.removeprefix(" ")  # it is before the mask already
            if stretch.region:
                spans[stretch.region] = len(text) + bool(re.match(r" \S", words)), len(text + words)
            text += words
        return Sentence(text, spans)

    def write(self, *, donor: bool, donor_answer: bool) -> Sentence:
        return self.filled(donor=donor, answer=self.regions[ANSWER][donor_answer])

    @property
    def is_respaced(self) -> bool:
        return self.gained_space


def _words(prompt: str, mask: str | None) -> list[str]:
    before, _, after = prompt.partition(mask) if mask else (prompt, "", "")
    space = " " * (len(before) < len(prompt) and before.endswith(" "))  # it goes with the answer
    return [*_WORD.findall(before.removesuffix(space)), space + _PLACE, *_WORD.findall(after)]


def _compared(clean: list[str], corrupted: list[str]) -> Iterator[tuple[str, str]]:
    """Each word that both have, and each stretch in which they differ."""
    if len(clean) == len(corrupted):
        for is_same, run in groupby(zip(clean, corrupted, strict=True), lambda x: x[0] == x[1]):
            words = list(run)
            yield from (
                words if is_same else [("".join(x for x, _ in words), "".join(x for _, x in words))]
            )
        return
    for change, a, b, c, d in SequenceMatcher(None, clean, corrupted, autojunk=False).get_opcodes():
        if change == "equal":
            yield from zip(clean[a:b], corrupted[c:d], strict=True)
        else:
            yield "".join(clean[a:b]), "".join(corrupted[c:d])


def _aligned(row: PlainRow, mask: str | None) -> list[tuple[str, str]]:
    """Before and after the answer's place in turn, so that it is in no differing stretch."""
    sides = [_words(prompt, mask) for prompt in (row.clean, row.corrupted)]
    (one, at), (other, other_at) = (
        (words, next(at for at, word in enumerate(words) if word.endswith(_PLACE)))
        for words in sides
    )
    before = _compared(one[:at], other[:other_at])
    return [*before, (one[at], one[at]), *_compared(one[at + 1 :], other[other_at + 1 :])]


def _escaped(text: str) -> str:
    return re.sub(r"([{}|])", r"\\\1", text)


def _notation(stretch: Stretch) -> str:
    name, *sides = stretch
    if name is None:
        return _escaped(stretch.clean)
    space = " " * all(side.startswith(" ") for side in sides if side)
    words = "|".join(_escaped(side.removeprefix(space)) for side in dict.fromkeys(sides))
    return f"{space}{{{name}: {words}}}" if space or name != ANSWER else f"{{{name}:{words}}}"


def _stretches(words: Sequence[tuple[str, str]], template: Template) -> Iterator[Stretch]:
    slots = template.slots_in([one if one == other else None for one, other in words]) or []
    slot_of = {at: number for number, slot in enumerate(slots) for at in slot}
    counts: Counter[str] = Counter()
    kinds = [
        ("diff", at)
        if one != other
        else (ANSWER, 0)
        if one.endswith(_PLACE)
        else ("slot", slot_of[at])
        if at in slot_of
        else None
        for at, (one, other) in enumerate(words)
    ]
    for kind, run in groupby(zip(kinds, words, strict=True), lambda x: x[0]):
        clean, corrupted = ("".join(side) for side in zip(*(x for _, x in run), strict=True))
        name = kind and kind[0]
        if name in ("diff", "slot"):
            counts[name] += 1
            name = f"{name}{counts[name]}"
        yield Stretch(name, clean, corrupted)


def _shown(model: LanguageModel, row: PlainRow, answers: Sequence[Answer]) -> str:
    if odd := [x for x in answers if isinstance(x, int) and x not in model.vocabulary]:
        raise InputError(
            f"{row.where}: the token id {odd[0]} is outside the vocabulary of {model.name}, which "
            f"has {len(model.vocabulary):,} tokens."
        )
    texts = [model.tokenizer.decode([x]) if isinstance(x, int) else x for x in answers]
    return json.dumps(texts, ensure_ascii=False) if len(texts) > 1 else "".join(texts)


def _pair(
    model: LanguageModel, row: PlainRow, stretches: list[Stretch], template: Template, chat: bool
) -> PlainPair:
    at = next(at for at, stretch in enumerate(stretches) if stretch.region == ANSWER)
    before = "".join(stretch.clean for stretch in stretches[:at])
    follows_space = stretches[at].clean.startswith(" ")

    def spaced(answer: Answer) -> Answer:
        if isinstance(answer, int) or chat or answer.startswith(" "):
            return answer
        return f" {answer}" if follows_space or runs_together(before, answer) else answer

    answers = tuple(map(spaced, row.answers)), tuple(map(spaced, row.wrong))
    stretches[at] = Stretch(ANSWER, *(_shown(model, row, own) for own in answers))
    blanked = (
        "{…}" if word is None else word.replace(_PLACE, "{answer}") for word in template.words
    )
    return PlainPair(
        row.dataset,
        "".join(map(_notation, stretches)),
        {"template": "".join(blanked).replace("{…}", " {…}").strip(" ")} | row.columns,
        stretches=tuple(stretches),
        answers=answers,
        gained_space=not follows_space and answers != (row.answers, row.wrong),
    )


def _with_coarser_levels(pairs: list[PlainPair]) -> list[PlainPair]:
    """A region's level is its two words, unless the clean ones recur more, as names drawn at random do."""
    names = {name for pair in pairs for name in pair.regions if name.startswith("diff")}
    sides = {name: {pair.regions[name] for pair in pairs if name in pair.regions} for name in names}
    by_clean = [
        n for n, own in sides.items() if 1 < len({x for x, _ in own}) < len({*map(frozenset, own)})
    ]
    return [
        replace(
            pair,
            columns={n: pair.regions[n][0].strip() for n in sorted(by_clean) if n in pair.regions}
            | pair.columns,
        )
        for pair in pairs
    ]


def plain_pairs(rows: Sequence[PlainRow], model: LanguageModel, *, chat: bool) -> list[PlainPair]:
    mask = None if model.causal else model.tokenizer.mask_token
    groups: dict[tuple[str, str], list[PlainRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.dataset, row.clean, row.corrupted)):
        groups[row.dataset, row.columns.get("template", "")].append(row)
    pairs = []
    for own in groups.values():
        aligned = [_aligned(row, mask) for row in own]
        fillers = {
            x.strip() for words in aligned for pair in words if len({*pair}) > 1 for x in pair
        }
        fillers |= {
            _shown(model, row, [x]).strip() for row in own for x in (*row.answers, *row.wrong)
        }
        shared = [[one if one == other else None for one, other in words] for words in aligned]
        for row, words, template in zip(own, aligned, find_templates(shared, fillers), strict=True):
            pairs.append(_pair(model, row, list(_stretches(words, template)), template, chat))
    return _with_coarser_levels(pairs)
