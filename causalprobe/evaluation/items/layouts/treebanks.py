"""Natural subject-verb pairs from a treebank with Universal Dependencies' annotation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from conllu import Token, TokenList

from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts.paradigms import OTHER, Paradigms, feature, is_finite
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note
from causalprobe.subspaces.probes.treebank import read_sentences, words_of

NOUNS = ("NOUN", "PROPN")


def fits(file: File) -> bool:
    return bool(re.search(r"^(#\s*global\.columns|\s*1(\t[^\t\n]*){9})", file.start, re.MULTILINE))


@dataclass(frozen=True)
class _Sentence:
    tokens: TokenList
    words: list[Token]

    def children(self, head: int, *relations: str) -> list[Token]:
        own = (word for word in self.words if word.get("head") == head)
        return [word for word in own if str(word.get("deprel")).split(":")[0] in relations]

    def agreements(self) -> Iterator[tuple[Token, Token]]:
        """Each noun that is a subject on its own, with the finite verb that follows it."""
        for subject in self.words:
            head = subject.get("head")
            if subject.get("deprel") not in ("nsubj", "nsubj:pass") or subject["upos"] not in NOUNS:
                continue
            if self.children(subject["id"], "conj") or not 0 < (head or 0) <= len(self.words):
                continue
            verbs = [*self.children(head, "aux", "cop"), self.words[head - 1]]
            finite = [verb for verb in verbs if is_finite(verb) and verb["id"] > subject["id"]]
            if finite:
                yield subject, finite[0]

    def around(self, verb: Token) -> tuple[str, str] | None:
        """The text before and after a word, unless it is fused with another, as in *won't*."""
        text, start, covered = "", None, 0
        for token in self.tokens:
            match token["id"]:
                case (first, "-", last):
                    parts, covered = self.words[first - 1 : last], last
                case int(number) if number > covered:
                    parts = [token]
                case _:
                    continue
            if parts and verb is parts[0] and "".join(p["form"] for p in parts) == token["form"]:
                start = len(text)
            is_joined = (token.get("misc") or {}).get("SpaceAfter") == "No"
            text += token["form"] + ("" if is_joined else " ")
        return None if start is None else (text[:start], text[start + len(verb["form"]) :])

    def nouns_between(self, subject: Token, verb: Token) -> list[Token]:
        return [w for w in self.words[subject["id"] : verb["id"] - 1] if w["upos"] in NOUNS]


def _pair(
    sentence: _Sentence, subject: Token, verb: Token, paradigms: Paradigms, name: str, **ids: str
) -> MinimalPair | None:
    number = feature(subject, "Number")
    wrong = paradigms.other_form(verb, number) if number in OTHER else None
    if not wrong or feature(subject, "Typo") or not (around := sentence.around(verb)):
        return None
    # A neighbour whose own form follows the verb's would give the answer away: n'est, a-t-il.
    before, after = around
    if after.startswith("-") or paradigms.changes_elision(sentence.words, verb, wrong):
        return None
    nouns = sentence.nouns_between(subject, verb)
    columns = ids | {
        "verb_lemma": clean(verb["lemma"]).lower(),
        "subject_word": clean(subject["form"]),
        "number": "singular" if number == "Sing" else "plural",
        "attractors": str(sum(feature(noun, "Number") == OTHER[number] for noun in nouns)),
        "nouns_between": str(len(nouns)),
        "distance": str(verb["id"] - subject["id"]),
    }
    good, bad = (before + form + after.removesuffix(" ") for form in (verb["form"], wrong))
    factors = ("document", "verb_lemma")
    return MinimalPair(
        name, good, bad, columns=columns, factors=factors, is_verb=True, as_written=True
    )


def read(file: File, name: str) -> Iterator[MinimalPair]:
    sentences = list(read_sentences(file, lambda tokens: _Sentence(tokens, words_of(tokens))))
    paradigms = Paradigms(word for sentence in sentences for word in sentence.words)
    document, subjects, pairs = "", 0, 0
    for place, sentence in enumerate(sentences, start=1):
        comments = sentence.tokens.metadata
        label = clean(comments.get("sent_id")) or f"{name} {place}"
        if "newdoc id" in comments or "newdoc" in comments:
            document = clean(comments.get("newdoc id")) or label
        for subject, verb in sentence.agreements():
            subjects += 1
            ids = {"document": document or label, "sent_id": label}
            if pair := _pair(sentence, subject, verb, paradigms, name, **ids):
                pairs += 1
                yield pair
    if not pairs:
        raise InputError(
            f"{file.name} gives no pair: it needs nouns marked nsubj, with Number, before finite "
            "verbs that it has in both numbers."
        )
    note(
        f"{file.name}: {pairs:,} of {subjects:,} noun subjects before a finite verb give a pair; "
        "for the others, no form is known that differs in number alone."
    )
    if not document:
        note(f"{file.name} marks no documents (newdoc), so each sentence counts as one.")
