"""What must change with a noun's number. Whatever the tree leaves in doubt is `Unusable`."""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from conllu import Token

from causalprobe.prompts.tokens import Unusable
from causalprobe.prompts.treebank.paradigms import OTHER, Paradigms
from causalprobe.prompts.treebank.parses import Parse, feature, is_finite, relation

_ROLES = ("nsubj", "obj", "obl", "nmod")  # in any other, a noun's number is tied to another word's
_INDIFFERENT = ("nmod", "obl", "compound", "case", "punct", "advmod")  # to their noun's number
_OF_A_CLAUSE = ("nsubj", "cop", "aux", "mark", "cc")  # what a predicate noun has besides
_AS = ("as", "comme")  # a tree marks the noun after them like any other, though it is a predicate


def _unusable(word: Token, reason: str) -> Unusable:
    return Unusable(f"{word['form']!r} {reason}")


def _suits_both_numbers(determiner: Token) -> bool:
    """In some form, as articles and *this* do, but not *each* or *some*."""
    return feature(determiner, "PronType") in ("Art", "Dem") or bool(feature(determiner, "Poss"))


class Concord:
    def __init__(self, parse: Parse, paradigms: Paradigms, noun: Token) -> None:
        self.parse, self.paradigms, self.noun = parse, paradigms, noun
        self.number = feature(noun, "Number")

    def changes(self) -> dict[int, str]:
        """The new forms, by id, when the noun takes its other number."""
        self._check_role()
        words = list(self._phrase(self.noun))
        if relation(self.noun) == "nsubj":
            words += self._predicate(self.parse.head(self.noun))
        self._check_pronouns()
        forms = {}
        for word in words:
            if (form := self.paradigms.inflected(self.parse, word, self.number)) is None:
                raise _unusable(word, "has no sure form for the other number in the treebank")
            if self.paradigms.changes_elision(self.parse.words, word, form):
                raise _unusable(word, "would change the form of the word before it")
            if form != word["form"]:
                forms[word["id"]] = form
        if self.noun["id"] not in forms:
            raise _unusable(self.noun, "is the same in both numbers")
        return self._with_article(forms)

    def _with_article(self, forms: dict[int, str]) -> dict[int, str]:
        """*Dogs* becomes *A dog*, and the capital stays at the start either way."""
        parse, noun = self.parse, self.noun
        first, second = parse.words[:2]
        if forms.get(1) == "" and first["form"].istitle():
            form = forms.get(2, second["form"])
            forms[2] = form[0].upper() + form[1:]
        if self._has_determiner(noun):
            return forms
        modifiers = (parse.subtree(word) for word in parse.children(noun, "amod", "compound"))
        start = min(chain([noun], *modifiers), key=itemgetter("id"))
        if not (article := self.paradigms.article(start, [noun, *parse.children(noun, "amod")])):
            raise _unusable(noun, "has no determiner, and no sure one for its singular")
        if start is first and first["form"].istitle():
            article = article.capitalize()
            if first.get("lemma", "").islower():
                forms[1] = forms.get(1, first["form"]).lower()
        return forms | {-start["id"]: article}

    def _has_determiner(self, noun: Token) -> bool:
        return any(word["deprel"] in ("det", "nmod:poss") for word in self.parse.children(noun))

    def _is_juxtaposed(self, word: Token) -> bool:
        """With no preposition, as a title is, or *a week* in *one day a week*."""
        is_modifier = relation(word) in ("nmod", "obl") and word["deprel"] != "nmod:poss"
        return is_modifier and not self.parse.children(word, "case")

    def _check_role(self) -> None:
        noun, head = self.noun, self.parse.head(self.noun)
        is_free = relation(noun) in _ROLES and noun["deprel"] != "nmod:poss"
        if not is_free or self._is_juxtaposed(noun):
            raise _unusable(noun, f"is marked {noun['deprel']}, so its number may not be free")
        are_bare = not self._has_determiner(noun) and not self._has_determiner(head)  # lots of dogs
        if relation(noun) == "nmod" and (are_bare or head["upos"] in ("NUM", "PRON", "DET", "ADJ")):
            raise _unusable(noun, "may be the whole of which a part is taken")

    def _check_pronouns(self) -> None:
        """A tree does not say what a pronoun refers to, so any that the noun could bind counts."""
        parse, noun = self.parse, self.noun
        for word in parse.subtree(noun if relation(noun) == "nmod" else parse.head(noun)):
            is_personal = feature(word, "PronType") == "Prs" or feature(word, "Poss")
            if not is_personal or feature(word, "Person") in ("1", "2") or parse.head(word) is noun:
                continue
            # A possessive determiner has the number of the thing possessed.
            could_agree = feature(word, "Number") == self.number or word["upos"] == "DET"
            if could_agree and relation(word) != "expl":
                raise _unusable(word, "may refer to a noun that changes")

    def _phrase(self, noun: Token, ignored: tuple[str, ...] = ()) -> Iterator[Token]:
        """A noun, and those of its dependents that agree with it."""
        if noun["upos"] != "NOUN" or self.number not in OTHER or not noun["form"].isalpha():
            raise _unusable(noun, "is not a common noun with a number")
        if self.parse.words[noun["id"] - 2]["form"] == "-":
            raise _unusable(noun, "may be the end of a longer word")
        if self.number == "Sing" and not self._has_determiner(noun):
            raise _unusable(noun, "has no determiner, so may be a mass noun or part of an idiom")
        if word := self.paradigms.fixing_number(self.parse, noun):
            raise _unusable(word, "hardly occurs with a noun of the other number")
        yield noun
        for child in self.parse.children(noun):
            kind = relation(child)
            if kind == "det" and _suits_both_numbers(child):
                yield child
            elif kind == "acl" and self.parse.children(child, "nsubj", "csubj", "expl"):
                yield from self._clause(child)
            elif kind in ("amod", "acl"):
                yield from self._predicate(child)
            elif kind not in _INDIFFERENT + ignored or self._is_juxtaposed(child):
                raise _unusable(child, f"is the noun's {kind}, and may fix its number")

    def _clause(self, head: Token) -> Iterator[Token]:
        """A clause on the noun agrees with it if its subject is the relative pronoun."""
        relatives = [word for word in self.parse.words if feature(word, "PronType") == "Rel"]
        if marked := [word for word in relatives if feature(word, "Number")]:
            raise _unusable(marked[0], "may refer to a noun that changes")
        if any(word in relatives for word in self.parse.children(head, "nsubj")):
            yield from self._predicate(head)
        elif feature(head, "Number") and not is_finite(head):
            raise _unusable(head, "may agree with an object before it")

    def _predicate(self, head: Token) -> Iterator[Token]:
        """The words that agree in something said of the noun, and in what shares its subject."""
        parse, auxiliaries = self.parse, self.parse.children(head, "aux", "cop")
        yield from filter(is_finite, auxiliaries)
        if head["upos"] in ("VERB", "AUX", "ADJ"):
            # A participle agrees after être, but not after avoir.
            lemmas = {word.get("lemma") for word in auxiliaries}
            if not lemmas or lemmas & self.paradigms.copulas:
                yield head
        elif head["upos"] != "ADV" and not parse.children(head, "case"):
            if head["upos"] != "NOUN" or not parse.children(head, "det"):
                raise _unusable(head, "is a predicate that may have to agree")
            yield from self._phrase(head, _OF_A_CLAUSE)
        for child in parse.children(head):
            kind = relation(child)
            if child.get("lemma") in self.paradigms.quantifiers or kind == "det":
                if head["upos"] != "NOUN" or kind != "det":
                    raise _unusable(child, "may count a noun that changes")
            elif any(word.get("lemma") in _AS for word in parse.children(child, "case")):
                raise _unusable(child, "is a predicate that may have to agree")
            elif kind in ("conj", "xcomp", "ccomp", "advcl", "parataxis", "dep"):
                has_own_subject = parse.children(child, "nsubj", "csubj") or any(
                    word["deprel"] in ("expl", "expl:subj") for word in parse.children(child)
                )
                is_of_object = kind == "xcomp" and parse.children(head, "obj", "iobj")
                if not has_own_subject and not is_of_object:
                    yield from self._predicate(child)
