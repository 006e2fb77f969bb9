"""A word's form in the other number, from the forms that a treebank itself has."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from causalprobe.prompts.agreement.verbs import english_verbs
from causalprobe.prompts.treebank.parses import Parse, Word, cased, is_elided

OTHER = {"Sing": "Plur", "Plur": "Sing"}
PURITY = 0.9  # a form marks a number if it has it this often; annotation has slips
MANY_USES = 5  # from fewer, one cannot tell that a modifier avoids a number


def _cell(word: Word, *ignored: str) -> tuple:
    """All that the word's form says, but its number."""
    kept = sorted(pair for pair in word.features.items() if pair[0] not in ("Number", *ignored))
    return word.lemma.lower(), *kept


def _starts_with_vowel(form: str) -> bool:
    return unicodedata.normalize("NFD", form.lower()).startswith(tuple("aeiouyh"))


def _sound(word: Word) -> object:
    """What an article before it goes by. Some spellings do not tell: l'homme, le héros, a unit."""
    is_unclear = word.form.lower().startswith(("h", "y", "u", "eu")) or word.form.isupper()
    return word.lemma if is_unclear else _starts_with_vowel(word.form)


def _precedes_its_noun(word: Word) -> bool:
    return word.deprel in ("det", "amod") and word.head.id > word.id


def _setting(word: Word) -> tuple:
    """What a form depends on besides number. Before a noun, that includes the next word: le, l'."""
    if not _precedes_its_noun(word):
        return word.upos, _cell(word)
    following, gender = word.neighbour(1), word.head.feature("Gender")
    return word.upos, _cell(word, "Gender"), gender, _sound(following), following is word.head


def _is_singular_article(word: Word) -> bool:
    """English *a*, whose plural is no word at all."""
    return word.features == {"Definite": "Ind", "PronType": "Art"}


def _company(noun: Word) -> Iterator[tuple[Word, tuple]]:
    """The words that may call for one number of a noun, each with the way in which it is used."""
    is_bare = not noun.children("det")
    for word in noun.children("amod", "case"):
        yield word, (word.lemma, is_bare and word.upos == "ADP")
        if word.upos == "ADP" and noun.deprel == "nmod":
            yield noun.head, (noun.head.lemma, word.lemma)


def _usual(forms: Counter[str]) -> str | None:
    return next((form for form, count in forms.items() if count >= PURITY * forms.total()), None)


class Paradigms:
    def __init__(self, parses: Iterable[Parse]) -> None:
        self._forms: dict[tuple, Counter[str]] = defaultdict(Counter)
        self._modified: dict[tuple, Counter[str]] = defaultdict(Counter)  # the nouns' numbers
        self._articles: dict[object, Counter[str]] = defaultdict(Counter)  # by the next sound
        self._after_article: set[str] = set()
        self._eliding: set[str] = set()
        self._english = {plural: singular for singular, plural in english_verbs()}
        self.contractions: dict[tuple[str, ...], str] = {}  # du, for de le
        self.copulas: set[str] = set()
        self.quantifiers: set[str] = set()  # all, both, each
        for parse in parses:
            for token, parts in parse.written:
                if [part.upos for part in parts] == ["ADP", "DET"]:
                    apart = tuple(part.form.lower() for part in parts)
                    self.contractions.setdefault(apart, token["form"].lower())
            for word in parse.words:
                self._learn(word)
        # What the last two letters of an adjective or participle become in the other number.
        self._endings: dict[tuple, Counter[str]] = defaultdict(Counter)
        for (setting, number), forms in self._forms.items():
            others = self._forms.get((setting, OTHER.get(number)))
            if others and setting[0] in ("ADJ", "VERB"):
                for form, other in product(forms, others):
                    self._endings[number, form[-2:]][other.removeprefix(form[:-2])] += 1

    def _learn(self, word: Word) -> None:
        form, lemma, number = word.form.lower(), word.lemma, word.number
        if is_elided(form):
            self._eliding.add(lemma)
        if word.deprel == "cop":
            self.copulas.add(lemma)
        if word.feature("PronType") in ("Tot", "Rcp") and word.upos == "DET":
            self.quantifiers.add(lemma)
        if _is_singular_article(word) and _precedes_its_noun(word):
            self._articles[_sound(word.neighbour(1))][form] += 1
            if (noun := word.head).number == "Sing":
                self._after_article |= {each.lemma for each in (noun, *noun.children("amod"))}
        if word.upos == "NOUN" and not word.children("conj"):
            for _, use in _company(word):
                self._modified[use][number] += 1
        if word.is_finite and form.isalpha():
            self._forms[_cell(word), number][form] += 1
        elif number:
            self._forms[_setting(word), number][form] += 1

    def _marks(self, form: str, cell: tuple, number: str) -> bool:
        own, other = (self._forms[cell, n][form] for n in (number, OTHER[number]))
        return own > 0 and own >= PURITY * (own + other)

    def _attested(self, verb: Word, number: str) -> str | None:
        cell, form = _cell(verb), verb.form.lower()
        commonest = self._forms[cell, OTHER[number]].most_common(1)
        if not commonest or verb.number != number:
            return None
        other = commonest[0][0]
        differ = self._marks(form, cell, number) and self._marks(other, cell, OTHER[number])
        return other if differ else None

    def _listed(self, verb: Word, number: str) -> str | None:
        """An English verb's plural is its lemma, so the verb list can fill the treebank's gaps."""
        lemma = verb.lemma.lower()
        forms = {"Sing": self._english.get(lemma), "Plur": lemma}
        is_present = (verb.feature("Tense"), verb.feature("Mood")) == ("Pres", "Ind")
        fits = forms[number] == verb.form.lower() and verb.number in (number, "")
        return forms[OTHER[number]] if is_present and fits else None

    def _is_english_past(self, verb: Word) -> bool:
        lemma = verb.lemma.lower()
        return verb.feature("Tense") == "Past" and lemma in self._english and lemma != "be"

    def other_form(self, verb: Word, number: str) -> str | None:
        """The third-person `verb` in the number that is not `number`, with its capitals."""
        if verb.feature("Person") not in ("3", "") or verb.feature("Typo"):
            return None
        if self._is_english_past(verb):
            return None  # two such forms, as learnt and learned, differ only in spelling
        other = self._listed(verb, number) or self._attested(verb, number)
        return other and cased(other, verb.form)

    def wrong_verb(self, parse: Parse, subject: Word, verb: Word) -> str | None:
        """The form that does not agree with `subject`, if it can simply take the verb's place."""
        number = subject.number
        wrong = self.other_form(verb, number) if number in OTHER else None
        if not wrong or subject.feature("Typo"):
            return None
        # A neighbour whose own form follows the verb's would give the answer away: n'est, a-t-il.
        text, spans = parse.write({}, {})
        if verb.id not in spans or text.startswith("-", spans[verb.id][1]):
            return None
        return None if self.changes_elision(verb, wrong) else wrong

    def inflected(self, word: Word, number: str) -> str | None:
        """Any word that agrees with a noun of `number`, once the noun has the other."""
        if word.is_finite:
            is_fixed = self._is_english_past(word) or not word.feature("Tense")  # as must is
            return self.other_form(word, number) or (word.form if is_fixed else None)
        if _is_singular_article(word):
            return "" if number == "Sing" else None
        if word.number != number:
            return None if word.number else word.form
        form, setting = word.form.lower(), _setting(word)
        if word.upos == "DET" and _usual(self._forms[setting, number]) != form:
            return None  # son and votre may share a lemma and all their features
        other = _usual(self._forms[setting, OTHER[number]])
        # No plural of a noun is made up, since a mass noun has none.
        if not other and word.upos == "NOUN" and form == f"{word.lemma}s":
            other = form[:-1]
        elif not other and word.upos in ("ADJ", "VERB") and not _precedes_its_noun(word):
            ending = _usual(self._endings[number, form[-2:]])
            other = ending and form[:-2] + ending
        return cased(other, word.form) if other else None

    def article(self, before: Word, words: Iterable[Word]) -> str | None:
        """What a bare plural needs in the singular, if it and its adjectives are known to take one."""
        is_known = all(word.lemma in self._after_article for word in words)
        return _usual(self._articles[_sound(before)]) if is_known else None

    def fixing_number(self, noun: Word) -> Word | None:
        """A word with which nouns nearly always have this one's number: many, among, a list of."""
        for word, use in _company(noun):
            numbers = self._modified[use]
            if numbers.total() >= MANY_USES and _usual(numbers) == noun.number:
                return word
        return None

    def changes_elision(self, word: Word, other: str) -> bool:
        """Whether the word before could take another form before `other`: ne sont, n'est."""
        can_elide = word.neighbour(-1).lemma in self._eliding
        return can_elide and _starts_with_vowel(word.form) != _starts_with_vowel(other)
