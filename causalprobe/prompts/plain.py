"""Items that come as two plain prompts with their answers. Their regions are worked out here."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
from causalprobe.prompts.templates import Template, find_templates, slots_in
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
    region: str  # empty between regions
    clean: str
    corrupted: str


@dataclass(frozen=True)
class PlainPair(PromptPair):
    """Its `text` shows how it was understood. Its prompts are written from `stretches`."""

    stretches: tuple[Stretch, ...] = ()
    answers: tuple[tuple[Answer, ...], tuple[Answer, ...]] = ((), ())  # the right and the wrong
    is_respaced: bool = False

    @cached_property
    def regions(self) -> dict[str, tuple[str, str]]:
        return {name: (clean, corrupted) for name, clean, corrupted in self.stretches if name}

    def filled(self, *, donor: bool, answer: str) -> Sentence:
        text, spans = "", {}
        is_at_mask = self.stretches[-1].region != ANSWER  # whose space may be written already
        for name, clean, corrupted in self.stretches:
            words = corrupted if donor else clean
            if name == ANSWER:
                words = answer.removeprefix(" ") if is_at_mask and text.endswith(" ") else answer
            if name:
                spans[name] = len(text) + bool(re.match(r" \S", words)), len(text + words)
            text += words
        return Sentence(text, spans)

    def write(self, *, donor: bool, donor_answer: bool) -> Sentence:
        return self.filled(donor=donor, answer=self.regions[ANSWER][donor_answer])


def _words(prompt: str, mask: str | None) -> tuple[list[str], str, list[str]]:
    """Those before the answer's place, the place itself, and those after it."""
    before, found, after = prompt.partition(mask) if mask else (prompt, "", "")
    space = " " if found and before.endswith(" ") else ""  # it goes with the answer
    return _WORD.findall(before.removesuffix(space)), space + _PLACE, _WORD.findall(after)


def _compared(clean: list[str], corrupted: list[str]) -> Iterator[tuple[str, str]]:
    """Each word that both have, and each stretch in which they differ."""
    if len(clean) == len(corrupted):
        for is_same, run in groupby(zip(clean, corrupted, strict=True), lambda x: x[0] == x[1]):
            words = list(run)
            yield from words if is_same else [_joined(words)]
        return
    for change, a, b, c, d in SequenceMatcher(None, clean, corrupted, autojunk=False).get_opcodes():
        if change == "equal":
            yield from zip(clean[a:b], corrupted[c:d], strict=True)
        else:
            yield "".join(clean[a:b]), "".join(corrupted[c:d])


def _joined(words: Iterable[tuple[str, str]]) -> tuple[str, str]:
    clean, corrupted = zip(*words, strict=True)
    return "".join(clean), "".join(corrupted)


def _aligned(row: PlainRow, mask: str | None) -> list[tuple[str, str]]:
    """Before and after the answer's place in turn, so that it is in no differing stretch."""
    before, place, after = _words(row.clean, mask)
    other_before, _, other_after = _words(row.corrupted, mask)
    return [*_compared(before, other_before), (place, place), *_compared(after, other_after)]


def _escaped(text: str) -> str:
    return re.sub(r"([{}|])", r"\\\1", text)


def _notation(stretch: Stretch) -> str:
    name, *sides = stretch
    if not name:
        return _escaped(stretch.clean)
    space = " " * all(side.startswith(" ") for side in sides if side)
    words = "|".join(_escaped(side.removeprefix(space)) for side in dict.fromkeys(sides))
    return f"{space}{{{name}: {words}}}" if space or name != ANSWER else f"{{{name}:{words}}}"


def _shared(words: Sequence[tuple[str, str]]) -> list[str | None]:
    return [one if one == other else None for one, other in words]


def _stretches(words: Sequence[tuple[str, str]], template: Template) -> Iterator[Stretch]:
    slots = slots_in(_shared(words), template) or ()
    # Neighbouring words of one kind and number are one stretch.
    kinds = {at: ("slot", number) for number, slot in enumerate(slots) for at in slot}
    kinds |= {at: (ANSWER, 0) for at, (one, _) in enumerate(words) if one.endswith(_PLACE)}
    kinds |= {at: ("diff", at) for at, (one, other) in enumerate(words) if one != other}
    counts: Counter[str] = Counter()
    for (name, _), run in groupby(range(len(words)), lambda at: kinds.get(at, ("", 0))):
        counts[name] += 1
        number = counts[name] if name in ("diff", "slot") else ""
        yield Stretch(f"{name}{number}", *_joined(words[at] for at in run))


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
    blanked = "".join(" {…}" if word is None else word for word in template)
    return PlainPair(
        row.dataset,
        "".join(map(_notation, stretches)),
        {"template": blanked.replace(_PLACE, "{answer}").strip(" ")} | row.columns,
        stretches=tuple(stretches),
        answers=answers,
        is_respaced=not follows_space and answers != (row.answers, row.wrong),
    )


def _with_coarser_levels(pairs: Sequence[PlainPair]) -> Iterator[PlainPair]:
    """A region's level is its two words, unless the clean ones recur more, as names drawn at random do."""
    by_clean = []
    for name in sorted({name for pair in pairs for name in pair.regions if "diff" in name}):
        sides = {pair.regions[name] for pair in pairs if name in pair.regions}
        if 1 < len({clean for clean, _ in sides}) < len(set(map(frozenset, sides))):
            by_clean.append(name)
    for pair in pairs:
        levels = {name: pair.regions[name][0].strip() for name in by_clean if name in pair.regions}
        yield replace(pair, columns=levels | pair.columns)


def plain_pairs(rows: Sequence[PlainRow], model: LanguageModel, *, chat: bool) -> list[PlainPair]:
    mask = None if model.causal else model.tokenizer.mask_token
    groups: dict[tuple[str, str], list[PlainRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.dataset, row.clean, row.corrupted)):
        groups[row.dataset, row.columns.get("template", "")].append(row)
    pairs = []
    for own in groups.values():
        aligned = [_aligned(row, mask) for row in own]
        fillers = [x for words in aligned for pair in words if pair[0] != pair[1] for x in pair]
        fillers += [_shown(model, row, [x]) for row in own for x in (*row.answers, *row.wrong)]
        templates = find_templates([*map(_shared, aligned)], set(map(str.strip, fillers)))
        for row, words, template in zip(own, aligned, templates, strict=True):
            pairs.append(_pair(model, row, list(_stretches(words, template)), template, chat))
    return list(_with_coarser_levels(pairs))
