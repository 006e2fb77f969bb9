"""A treebank's sentence: its subjects and verbs, and its text with some words changed."""

from collections.abc import Iterator, Mapping

from conllu import Token, TokenList

from causalprobe.files.text import File
from causalprobe.files.treebanks import read_sentences, words_of

NOUNS = ("NOUN", "PROPN")
Spans = dict[int, tuple[int, int]]  # each word's characters, by its id


class Word:
    """A word in its tree. The root is its own head."""

    def __init__(self, token: Token, sentence: list["Word"]) -> None:
        self.id, self.form, self.upos = token["id"], token["form"], token["upos"]
        self.lemma, self.deprel = token.get("lemma") or "_", token.get("deprel") or "_"
        self.relation = self.deprel.split(":")[0]  # nsubj for nsubj:pass
        self.features = token.get("feats") or {}
        self.number = self.feature("Number")
        self.sentence, self.head_id = sentence, token.get("head") or 0

    def feature(self, name: str) -> str:
        return self.features.get(name) or ""

    @property
    def head(self) -> "Word":
        return self.sentence[self.head_id - 1] if 0 < self.head_id <= len(self.sentence) else self

    @property
    def is_finite(self) -> bool:
        is_verb = self.upos in ("VERB", "AUX") and self.lemma != "_"
        return is_verb and (self.feature("VerbForm") == "Fin" or bool(self.feature("Person")))

    def neighbour(self, step: int) -> "Word":
        return self.sentence[self.id - 1 + step]

    def children(self, *relations: str) -> list["Word"]:
        """Those with any of these relations, or all of them."""
        own = (word for word in self.sentence if word.head_id == self.id)
        return [word for word in own if not relations or word.relation in relations]

    def subtree(self) -> list["Word"]:
        words = [self]
        for word in words:
            words += [child for child in word.children() if child is not self]
        return words

    def nouns_up_to(self, later: "Word") -> list["Word"]:
        return [word for word in self.sentence[self.id : later.id - 1] if word.upos in NOUNS]


def is_elided(form: str) -> bool:
    return form[:-1].isalpha() and form.endswith(("'", "’"))


def cased(form: str, like: str) -> str:
    if like[1:].isupper():
        return form.upper()
    return form.capitalize() if like[0].isupper() else form


class Parse:
    def __init__(self, tokens: TokenList) -> None:
        self.comments = tokens.metadata
        self.words: list[Word] = []
        self.words += [Word(token, self.words) for token in words_of(tokens)]
        # What the text has, with the words of each: *du* is *de* and *le*.
        self.written: list[tuple[Token, list[Word]]] = []
        covered = 0
        for token in tokens:
            match token["id"]:
                case (first, "-", last):
                    covered = last
                    self.written.append((token, self.words[first - 1 : last]))
                case int(number) if number > covered:
                    self.written.append((token, [self.words[number - 1]]))

    def agreements(self) -> Iterator[tuple[Word, Word]]:
        """Each noun that is a subject on its own, with the finite verb that follows it."""
        for subject in self.words:
            is_noun_subject = subject.deprel in ("nsubj", "nsubj:pass") and subject.upos in NOUNS
            if is_noun_subject and not subject.children("conj"):
                verbs = [*subject.head.children("aux", "cop"), subject.head]
                finite = [verb for verb in verbs if verb.is_finite and verb.id > subject.id]
                if finite and subject.head is not subject:
                    yield subject, finite[0]

    def write(
        self, forms: Mapping[int, str], contractions: Mapping[tuple[str, ...], str]
    ) -> tuple[str, Spans]:
        """The text with new `forms`, by id; one under -id goes before that word.

        A word that is fused with another, as in *won't*, has no span.
        """
        pieces: list[tuple[int | None, str, str]] = []  # a word's id, its text, the space after it
        for token, parts in self.written:
            space = "" if (token.get("misc") or {}).get("SpaceAfter") == "No" else " "
            is_fused = "".join(part.form for part in parts) != token["form"]
            if is_fused and not any(part.id in forms for part in parts):
                pieces.append((None, token["form"], space))
                continue
            for part in parts:
                form = forms.get(part.id, part.form)
                after = space if part is parts[-1] else " " * is_fused
                if is_elided(form) != is_elided(part.form):
                    after = "" if is_elided(form) else " "
                if article := forms.get(-part.id):
                    pieces.append((None, article, " "))
                before = pieces[-1][1] if pieces and part.id in forms else ""
                if fused := contractions.get((before.lower(), form.lower())):
                    pieces[-1] = None, cased(fused, before), after
                elif form:
                    pieces.append((part.id if part is parts[0] else None, form, after))
        text, spans = "", {}
        for number, form, after in pieces:
            if number:
                spans[number] = len(text), len(text) + len(form)
            text += form + after
        return text.removesuffix(" "), spans


def read_parses(file: File) -> list[Parse]:
    return list(read_sentences(file, Parse))
