"""A treebank's sentence: its subjects and verbs, and its text with some words changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from conllu import Token, TokenList

from causalprobe.files.text import File
from causalprobe.files.treebanks import read_sentences, words_of

NOUNS = ("NOUN", "PROPN")
Spans = dict[int, tuple[int, int]]  # each word's characters, by its id


def feature(word: Token, name: str) -> str:
    return (word.get("feats") or {}).get(name) or ""


def relation(word: Token) -> str:
    """Without its subtype: nsubj for nsubj:pass."""
    return str(word.get("deprel")).split(":")[0]


def is_finite(word: Token) -> bool:
    if word["upos"] not in ("VERB", "AUX") or word.get("lemma", "_") == "_":
        return False
    return feature(word, "VerbForm") == "Fin" or bool(feature(word, "Person"))


def is_elided(form: str) -> bool:
    return form[:-1].isalpha() and form.endswith(("'", "’"))


def cased(form: str, like: str) -> str:
    if like[1:].isupper():
        return form.upper()
    return form.capitalize() if like[0].isupper() else form


@dataclass(frozen=True)
class Parse:
    tokens: TokenList
    words: list[Token]

    def head(self, word: Token) -> Token:
        """The root is its own head."""
        head = word.get("head") or 0
        return self.words[head - 1] if 0 < head <= len(self.words) else word

    def children(self, head: Token, *relations: str) -> list[Token]:
        """Those with any of these relations, or all of them."""
        own = (word for word in self.words if word.get("head") == head["id"])
        return [word for word in own if not relations or relation(word) in relations]

    def subtree(self, head: Token) -> list[Token]:
        words = [head]
        for word in words:
            words += [child for child in self.children(word) if child is not head]
        return words

    def agreements(self) -> Iterator[tuple[Token, Token]]:
        """Each noun that is a subject on its own, with the finite verb that follows it."""
        for subject in self.words:
            if subject.get("deprel") not in ("nsubj", "nsubj:pass") or subject["upos"] not in NOUNS:
                continue
            if self.children(subject, "conj") or (head := self.head(subject)) is subject:
                continue
            verbs = [*self.children(head, "aux", "cop"), head]
            finite = [verb for verb in verbs if is_finite(verb) and verb["id"] > subject["id"]]
            if finite:
                yield subject, finite[0]

    def nouns_between(self, subject: Token, verb: Token) -> list[Token]:
        return [w for w in self.words[subject["id"] : verb["id"] - 1] if w["upos"] in NOUNS]

    def written_tokens(self) -> Iterator[tuple[Token, list[Token]]]:
        """What the text has, with the words of each: *du* is *de* and *le*."""
        covered = 0
        for token in self.tokens:
            match token["id"]:
                case (first, "-", last):
                    covered = last
                    yield token, self.words[first - 1 : last]
                case int(number) if number > covered:
                    yield token, [token]

    def write(
        self, forms: Mapping[int, str], contractions: Mapping[tuple[str, ...], str]
    ) -> tuple[str, Spans]:
        """The text with new `forms`, by id; one under -id goes before that word.

        A word that is fused with another, as in *won't*, has no span.
        """
        pieces: list[tuple[int | None, str, str]] = []  # a word's id, its text, the space after it
        for token, parts in self.written_tokens():
            space = "" if (token.get("misc") or {}).get("SpaceAfter") == "No" else " "
            is_fused = "".join(part["form"] for part in parts) != token["form"]
            if is_fused and not any(part["id"] in forms for part in parts):
                pieces.append((None, token["form"], space))
                continue
            for part in parts:
                form = forms.get(part["id"], part["form"])
                after = space if part is parts[-1] else " " * is_fused
                if is_elided(form) != is_elided(part["form"]):
                    after = "" if is_elided(form) else " "
                if article := forms.get(-part["id"]):
                    pieces.append((None, article, " "))
                before = pieces[-1][1] if pieces and part["id"] in forms else ""
                if fused := contractions.get((before.lower(), form.lower())):
                    pieces[-1] = None, cased(fused, before), after
                elif form:
                    pieces.append((part["id"] if part is parts[0] else None, form, after))
        text, spans = "", {}
        for number, form, after in pieces:
            if number:
                spans[number] = len(text), len(text) + len(form)
            text += form + after
        return text.removesuffix(" "), spans


def read_parses(file: File) -> list[Parse]:
    return list(read_sentences(file, lambda tokens: Parse(tokens, words_of(tokens))))
