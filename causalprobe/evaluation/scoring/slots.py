"""Whether an English word stands where a verb does: many verbs' forms are also a noun's."""

import regex

from causalprobe.evaluation.items.differences import Span, words
from causalprobe.prompts.agreement.verbs import english_verbs

_ONLY_VERBS = {"is", "are", "was", "were", "has", "have", "does", "do"}
_SINGULAR_VERBS = {singular for singular, _ in english_verbs()}
_ARTICLES = {"a", "an", "the", "every", "no", "my", "your", "his", "its", "our", "their"}
_SINGULAR = {"this", "each", "another", "one", "a", "an", "every"}
_PLURAL = {"these", "those", "many", "several", "few", "both", "two", "three", "four", "five"}
_PLURAL_WORDS = {"people", "men", "women", "children", "police", "i", "you", "we", "they", "and"}
_CLAUSES = {"who", "that", "which", "of"}


def contraction(text: str, span: Span) -> str | None:
    """The word with what an apostrophe joins to it, if anything: `isn't` for `isn`."""
    joined = (match for match in regex.finditer(r"\w+(?:['’]\w+)+", text))
    return next((m[0] for m in joined if m.start() <= span[0] < m.end()), None)


def _looks_plural(word: str) -> bool:
    ends_so = word.endswith(("s", "men")) and word not in {*_SINGULAR, *_ARTICLES, *_ONLY_VERBS}
    return ends_so or word in _PLURAL_WORDS | _PLURAL


def is_noun(text: str, span: Span, plural_verb: bool) -> bool:
    """Whether the word at `span` of a grammatical sentence completes a determiner's phrase.

    As a noun, the plural verb *book* is singular, and the singular verb *books* is plural.
    """
    before = [word[0].lower() for word in words(text[: span[0]])]
    if not before or text[slice(*span)].lower() in _ONLY_VERBS:
        return False
    if before[-1] in _ARTICLES:
        return True
    # A word such as "sells" is a plural noun only after a determiner.
    plurals = [
        _looks_plural(word) and (word not in _SINGULAR_VERBS or previous in _ARTICLES | _PLURAL)
        for previous, word in zip(["", *before], before, strict=False)
    ]
    if not plural_verb:  # "those (green) plants", but not "near those guards works"
        after_adjective = not plurals[-1] and before[-1] not in _CLAUSES | _SINGULAR
        return before[-1] in _PLURAL or (after_adjective and bool(_PLURAL & set(before[-2:])))
    if before[-1] == "that":  # "bought that book", but not "the dogs that bark"
        return not any(plurals[-2:])
    # "this (big) book", but not "the pilots near this guard work"
    after_adjective = bool((_SINGULAR | {"that"}) & set(before[-2:])) and not any(plurals)
    return before[-1] in _SINGULAR - {"each", "one"} or after_adjective
