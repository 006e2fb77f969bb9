"""A verb's form in the other number, from the forms that a treebank itself has."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from conllu import Token

from causalprobe.prompts.agreement.verbs import english_verbs

OTHER = {"Sing": "Plur", "Plur": "Sing"}
PURITY = 0.9  # a form marks a number if it has it this often; annotation has slips


def feature(word: Token, name: str) -> str:
    return (word.get("feats") or {}).get(name) or ""


def is_finite(word: Token) -> bool:
    if word["upos"] not in ("VERB", "AUX") or word.get("lemma", "_") == "_":
        return False
    return feature(word, "VerbForm") == "Fin" or bool(feature(word, "Person"))


def _cell(verb: Token) -> tuple:
    """All that the verb's form says, but its number."""
    features = {name: value for name, value in verb["feats"].items() if name != "Number"}
    return verb["lemma"].lower(), *sorted(features.items())


def _starts_with_vowel(form: str) -> bool:
    return unicodedata.normalize("NFD", form.lower())[0] in "aeiouyh"


class Paradigms:
    def __init__(self, words: Iterable[Token]) -> None:
        self._forms: dict[tuple, Counter[str]] = defaultdict(Counter)
        self._eliding = set()
        for word in words:
            if word["form"][:-1].isalpha() and word["form"].endswith(("'", "’")):
                self._eliding.add(word.get("lemma"))
            if is_finite(word) and word["form"].isalpha():
                self._forms[_cell(word), feature(word, "Number")][word["form"].lower()] += 1
        self._english = {plural: singular for singular, plural in english_verbs()}

    def _marks(self, form: str, cell: tuple, number: str) -> bool:
        own, other = (self._forms[cell, n][form] for n in (number, OTHER[number]))
        return own > 0 and own >= PURITY * (own + other)

    def _attested(self, verb: Token, number: str) -> str | None:
        cell, form = _cell(verb), verb["form"].lower()
        commonest = self._forms[cell, OTHER[number]].most_common(1)
        if not commonest or feature(verb, "Number") != number:
            return None
        other = commonest[0][0]
        differ = self._marks(form, cell, number) and self._marks(other, cell, OTHER[number])
        return other if differ else None

    def _listed(self, verb: Token, number: str) -> str | None:
        """An English verb's plural is its lemma, so the verb list can fill the treebank's gaps."""
        lemma = verb["lemma"].lower()
        forms = {"Sing": self._english.get(lemma), "Plur": lemma}
        is_present = (feature(verb, "Tense"), feature(verb, "Mood")) == ("Pres", "Ind")
        fits = forms[number] == verb["form"].lower() and feature(verb, "Number") in (number, "")
        return forms[OTHER[number]] if is_present and fits else None

    def other_form(self, verb: Token, number: str) -> str | None:
        """The third-person `verb` in the number that is not `number`, with its capitals."""
        if feature(verb, "Person") not in ("3", "") or feature(verb, "Typo"):
            return None
        lemma = verb["lemma"].lower()
        if feature(verb, "Tense") == "Past" and lemma in self._english and lemma != "be":
            return None  # two such forms, as learnt and learned, differ only in spelling
        if not (other := self._listed(verb, number) or self._attested(verb, number)):
            return None
        if verb["form"][1:].isupper():
            return other.upper()
        return other.capitalize() if verb["form"][0].isupper() else other

    def changes_elision(self, words: list[Token], verb: Token, other: str) -> bool:
        """Whether the word before could take another form before `other`: ne sont, n'est."""
        can_elide = words[verb["id"] - 2].get("lemma") in self._eliding
        return can_elide and _starts_with_vowel(verb["form"]) != _starts_with_vowel(other)
