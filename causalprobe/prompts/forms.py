"""Which words may be forms of one word, judged by spelling alone, so in any language.

A wrong guess only costs a training item, while a missed one leaks. So the rules are loose.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

import regex

_WORD = regex.compile(r"\w+")
_LONGEST = 40  # letters of a word; more is a clause in a script without spaces


def words_in(text: str) -> set[str]:
    """Without case or accents, which inflection changes too: Bär and Bären, livre and Livres."""
    letters = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFKD", text.casefold()))
    return set(_WORD.findall(letters))


def _stems(word: str) -> set[tuple[str, ...]]:
    """What is left of a word without a few letters at its end, at its start or inside it."""
    size = len(word)
    if size > _LONGEST:
        return {(word,)}
    kept = range(1, size + 1)
    # One character of Chinese, which has three bytes, is as telling as several letters.
    starts = [word[:n] for n in kept if len(word[:n].encode()) > 1 and size - n <= min(n + 1, 5)]
    ends = [word[-n:] for n in kept if size - n <= min(n - 1, 3)]
    gaps = [(word[:a], word[b:]) for a in kept for b in range(a, min(a + 4, size))]
    digits = "".join(filter(str.isdigit, word))  # 1990 is no form of 1999
    around = [*((start, "") for start in starts), *(("", end) for end in ends), *gaps]
    return {(digits, *stem) for stem in around}


def _shared_start(word: str, other: str) -> str:
    return next(word[:n] for n in range(len(word), -1, -1) if other.startswith(word[:n]))


class WordForms:
    """The guesses among some `words`, given the `pairs` of texts that stand in place of each other.

    A word that is only ever paired with its like, as pilot with pilots, has shown how it inflects.
    Two such words are tied only by the stem of their pairs, so pilot is not tied to pillow.
    """

    def __init__(self, words: Collection[str], pairs: Iterable[tuple[str, str]]) -> None:
        self._stems = {word: _stems(word) for word in words}
        self._with_stem = defaultdict(set)
        for word, stems in self._stems.items():
            for stem in stems:
                self._with_stem[stem].add(word)
        self._shown: dict[str, set[str]] = {}
        unmatched = set()
        for base, donor in pairs:
            own, others = words_in(base) - words_in(donor), words_in(donor) - words_in(base)
            for word in own | others:
                partners = self._alike(word) & (others if word in own else own)
                starts = {_shared_start(word, other) for other in partners}
                self._shown.setdefault(word, {word}).update(x for x in starts if len(x) > 1)
                self._shown[word] |= partners
                if not partners:
                    unmatched.add(word)
        for word in unmatched:
            del self._shown[word]

    def _alike(self, word: str) -> set[str]:
        return set().union(*(self._with_stem[stem] for stem in self._stems[word]))

    def of(self, word: str) -> set[str]:
        """The word, and every other that may be a form of it."""
        alike = self._alike(word)
        if word not in self._shown:
            return alike
        return {x for x in alike if x not in self._shown or self._shown[x] & self._shown[word]}
