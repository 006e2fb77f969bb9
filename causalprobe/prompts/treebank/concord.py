"""What must change with a noun's number. Whatever the tree leaves in doubt is `Unusable`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

from causalprobe.prompts.tokens import Unusable
from causalprobe.prompts.treebank.paradigms import OTHER, Paradigms
from causalprobe.prompts.treebank.parses import Word

_ROLES = ("nsubj", "obj", "obl", "nmod")  # in any other, a noun's number is tied to another word's
_INDIFFERENT = ("nmod", "obl", "compound", "case", "punct", "advmod")  # to their noun's number
_OF_A_CLAUSE = ("nsubj", "cop", "aux", "mark", "cc")  # what a predicate noun has besides
_AS = ("as", "comme")  # a tree marks the noun after them like any other, though it is a predicate


def _unusable(word: Word, reason: str) -> Unusable:
    return Unusable(f"{word.form!r} {reason}")


def _suits_both_numbers(determiner: Word) -> bool:
    """In some form, as articles and *this* do, but not *each* or *some*."""
    return determiner.feature("PronType") in ("Art", "Dem") or bool(determiner.feature("Poss"))


def _has_determiner(noun: Word) -> bool:
    return any(word.deprel in ("det", "nmod:poss") for word in noun.children())


def _is_juxtaposed(word: Word) -> bool:
    """With no preposition, as a title is, or *a week* in *one day a week*."""
    is_modifier = word.relation in ("nmod", "obl") and word.deprel != "nmod:poss"
    return is_modifier and not word.children("case")


def _check_role(noun: Word) -> None:
    if noun.relation not in _ROLES or noun.deprel == "nmod:poss" or _is_juxtaposed(noun):
        raise _unusable(noun, f"is marked {noun.deprel}, so its number may not be free")
    are_bare = not _has_determiner(noun) and not _has_determiner(noun.head)  # lots of dogs
    if noun.relation == "nmod" and (are_bare or noun.head.upos in ("NUM", "PRON", "DET", "ADJ")):
        raise _unusable(noun, "may be the whole of which a part is taken")


def _check_pronouns(noun: Word) -> None:
    """A tree does not say what a pronoun refers to, so any that the noun could bind counts."""
    for word in (noun if noun.relation == "nmod" else noun.head).subtree():
        is_personal = word.feature("PronType") == "Prs" or word.feature("Poss")
        is_third = is_personal and word.feature("Person") not in ("1", "2")
        # A possessive determiner has the number of the thing possessed.
        could_agree = word.number == noun.number or word.upos == "DET"
        if is_third and could_agree and word.head is not noun and word.relation != "expl":
            raise _unusable(word, "may refer to a noun that changes")


@dataclass(frozen=True)
class _Concord:
    """The words that agree with a noun of `number`."""

    paradigms: Paradigms
    number: str

    def phrase(self, noun: Word, ignored: tuple[str, ...] = ()) -> Iterator[Word]:
        """A noun, and those of its dependents that agree with it."""
        if noun.upos != "NOUN" or self.number not in OTHER or not noun.form.isalpha():
            raise _unusable(noun, "is not a common noun with a number")
        if noun.neighbour(-1).form == "-":
            raise _unusable(noun, "may be the end of a longer word")
        if self.number == "Sing" and not _has_determiner(noun):
            raise _unusable(noun, "has no determiner, so may be a mass noun or part of an idiom")
        if word := self.paradigms.fixing_number(noun):
            raise _unusable(word, "hardly occurs with a noun of the other number")
        yield noun
        for child in noun.children():
            if child.relation == "det" and _suits_both_numbers(child):
                yield child
            elif child.relation == "acl" and child.children("nsubj", "csubj", "expl"):
                yield from self.clause(child)
            elif child.relation in ("amod", "acl"):
                yield from self.predicate(child)
            elif child.relation not in _INDIFFERENT + ignored or _is_juxtaposed(child):
                raise _unusable(child, f"is the noun's {child.relation}, and may fix its number")

    def clause(self, head: Word) -> Iterator[Word]:
        """A clause on the noun agrees with it if its subject is the relative pronoun."""
        relatives = [word for word in head.sentence if word.feature("PronType") == "Rel"]
        if marked := [word for word in relatives if word.number]:
            raise _unusable(marked[0], "may refer to a noun that changes")
        if any(word in relatives for word in head.children("nsubj")):
            yield from self.predicate(head)
        elif head.number and not head.is_finite:
            raise _unusable(head, "may agree with an object before it")

    def predicate(self, head: Word) -> Iterator[Word]:
        """The words that agree in something said of the noun, and in what shares its subject."""
        auxiliaries = head.children("aux", "cop")
        yield from (word for word in auxiliaries if word.is_finite)
        if head.upos in ("VERB", "AUX", "ADJ"):
            # A participle agrees after être, but not after avoir.
            if not auxiliaries or any(word.lemma in self.paradigms.copulas for word in auxiliaries):
                yield head
        elif head.upos != "ADV" and not head.children("case"):
            if head.upos != "NOUN" or not head.children("det"):
                raise _unusable(head, "is a predicate that may have to agree")
            yield from self.phrase(head, _OF_A_CLAUSE)
        for child in head.children():
            if child.relation == "det" and head.upos == "NOUN":
                continue
            if child.relation == "det" or child.lemma in self.paradigms.quantifiers:
                raise _unusable(child, "may count a noun that changes")
            if any(word.lemma in _AS for word in child.children("case")):
                raise _unusable(child, "is a predicate that may have to agree")
            if child.relation in ("conj", "xcomp", "ccomp", "advcl", "parataxis", "dep"):
                has_dummy = any(word.deprel in ("expl", "expl:subj") for word in child.children())
                is_of_object = child.relation == "xcomp" and head.children("obj", "iobj")
                if not (child.children("nsubj", "csubj") or has_dummy or is_of_object):
                    yield from self.predicate(child)


def _with_article(noun: Word, forms: dict[int, str], paradigms: Paradigms) -> dict[int, str]:
    """*Dogs* becomes *A dog*, and the capital stays at the start either way."""
    first, second = noun.sentence[:2]
    if forms.get(1) == "" and first.form.istitle():
        form = forms.get(2, second.form)
        forms[2] = form[0].upper() + form[1:]
    if _has_determiner(noun):
        return forms
    modifiers = (word.subtree() for word in noun.children("amod", "compound"))
    start = min(chain([noun], *modifiers), key=attrgetter("id"))
    if not (article := paradigms.article(start, [noun, *noun.children("amod")])):
        raise _unusable(noun, "has no determiner, and no sure one for its singular")
    if start is first and first.form.istitle():
        article = article.capitalize()
        if first.lemma.islower():
            forms[1] = forms.get(1, first.form).lower()
    return forms | {-start.id: article}


def changes(noun: Word, paradigms: Paradigms) -> dict[int, str]:
    """The new forms, by id, when the noun takes its other number."""
    _check_role(noun)
    concord, forms = _Concord(paradigms, noun.number), {}
    words = list(concord.phrase(noun))
    if noun.relation == "nsubj":
        words += concord.predicate(noun.head)
    _check_pronouns(noun)
    for word in words:
        if (form := paradigms.inflected(word, noun.number)) is None:
            raise _unusable(word, "has no sure form for the other number in the treebank")
        if paradigms.changes_elision(word, form):
            raise _unusable(word, "would change the form of the word before it")
        if form != word.form:
            forms[word.id] = form
    if noun.id not in forms:
        raise _unusable(noun, "is the same in both numbers")
    return _with_article(noun, forms, paradigms)
