"""A template with its words, from which a sentence of any two numbers can be written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from causalprobe.errors import InputError
from causalprobe.feature import NUMBER
from causalprobe.files.cells import Rows
from causalprobe.files.header import column_name
from causalprobe.files.tables import read_table
from causalprobe.files.text import File
from causalprobe.prompts.released import tidied
from causalprobe.prompts.sentences import Part, Sentence, alternatives, joined

Forms = tuple[str, str]  # singular, plural; so `forms[plural]` picks one
ROLES = ("subject", "distractor", "verb")
NUMBERS = NUMBER.values
MAX_TEMPLATE = 5000  # characters
MAX_STIMULI = 1_000_000
BETWEEN = " … "  # in a template's label, for what stands between the two nouns
_SLOT = re.compile(r"\{([^{}]*)\}")


def _slot(inside: str) -> tuple[str, list[str]]:
    role, colon, forms = inside.partition(":")
    return role.strip().lower(), alternatives(forms) if colon else []


def template_fault(template: str) -> str | None:
    """What is wrong with a template, if anything."""
    if len(template) > MAX_TEMPLATE:
        return f"the template is longer than {MAX_TEMPLATE:,} characters"
    if re.search("[{}]", _SLOT.sub("", template)):
        return "a brace is not matched"
    slots = {match.span(): match[1] for match in _SLOT.finditer(template)}
    for inside in slots.values():
        role, forms = _slot(inside)
        if role not in ROLES:
            return f"{{{inside}}} names none of subject, distractor and verb"
        if forms and (len(forms) != 2 or role == "verb"):
            return f"{{{inside}}} should read like {{subject: likes|like}}"
    for role in ROLES:
        if (count := [_slot(inside) for inside in slots.values()].count((role, []))) != 1:
            return f"{{{role}}} must stand once, not {count} times"
    return None


@dataclass(frozen=True)
class Stimulus:
    construction: str
    template: str
    subject: Forms
    distractor: Forms
    verb: Forms
    name: str = ""  # of its template
    values: Forms = NUMBERS  # what the two forms are called

    @property
    def fault(self) -> str:
        """Why it gives no item, whatever the model. A table's rows are checked as they are read."""
        return ""

    @property
    def sort_key(self) -> tuple[str, str, str]:
        """Fixed for good, since stored runs rest on this order."""
        words = (tuple(map(tidied, getattr(self, role))) for role in ROLES)
        return repr((self.construction, tidied(self.template), *words)), self.name, repr(self)

    def forms(self, role: str) -> Forms:
        """The words themselves, without a leading space."""
        singular, plural = getattr(self, role)
        return singular.lstrip(), plural.lstrip()

    @property
    def label(self) -> str:
        """For the `template` column: the name, or the template less what is between its nouns."""
        if self.name:
            return self.name
        slots = {_slot(m[1])[0]: m for m in _SLOT.finditer(self.template) if not _slot(m[1])[1]}
        first, second = sorted(slots[role].span() for role in ("subject", "distractor"))
        verb_between = first < slots["verb"].span() < second
        between = f"{BETWEEN}{{verb}}{BETWEEN}" if verb_between else BETWEEN
        return self.template[: first[1]] + between + self.template[second[0] :]

    def up_to_verb(self) -> "Stimulus":
        """All of the template that matters to a causal model."""
        (verb,) = (m for m in _SLOT.finditer(self.template) if _slot(m[1])[0] == "verb")
        return replace(self, template=self.template[: verb.end()])

    def write(self, subject_plural: bool, distractor_plural: bool, verb_plural: bool) -> Sentence:
        plural = dict(zip(ROLES, (subject_plural, distractor_plural, verb_plural), strict=True))
        parts: list[Part] = []
        for index, part in enumerate(_SLOT.split(self.template)):
            if index % 2:
                role, agreeing = _slot(part)
                word = (agreeing or getattr(self, role))[plural[role]]
                parts.append((f"agrees with {role}" if agreeing else role, word))
            else:
                parts.append((None, part))
        return joined(parts)


def read_words(rows: Rows, column: str) -> list[str]:
    """As written, with a leading space but with no other padding."""
    cells = rows.verbatim(column)
    rows.refuse(np.array([cell.isspace() for cell in cells]), column, "")
    return [" " * cell.startswith(" ") + cell.strip() for cell in cells]


def read_stimuli(path: str | Path | File, values: Forms = NUMBERS) -> Iterator[Stimulus]:
    """The rows of a stimuli file."""
    words = [column_name(f"{role}_{value}") for role in ROLES for value in values]
    count = 0
    for rows in read_table(path, ["construction", "template", *words], ["frame"]):
        if (count := count + len(rows)) > MAX_STIMULI:
            raise InputError(f"The stimuli have more than {MAX_STIMULI:,} rows.")
        columns = [rows.texts("construction"), rows.verbatim("template")]
        columns += (read_words(rows, name) for name in words)
        names = rows.texts("frame", required=False)
        for row, (construction, template, *forms) in enumerate(zip(*columns, strict=True)):
            if fault := template_fault(template):
                raise rows.fault(row, "template", fault)
            subject, distractor, verb = zip(forms[::2], forms[1::2], strict=True)
            if verb[0].lstrip() == verb[1].lstrip():
                raise rows.fault(row, words[-1], f"{verb[1]!r} is also the {values[0]} form")
            yield Stimulus(construction, template, subject, distractor, verb, names[row], values)
