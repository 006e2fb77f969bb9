"""Stimuli from a treebank: a noun subject, its finite verb, and a noun between them."""

from dataclasses import dataclass, field
from itertools import product

from conllu import Token

from causalprobe.errors import InputError
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note
from causalprobe.prompts.agreement.stimuli import ROLES, Forms, Stimulus
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.tokens import Unusable
from causalprobe.prompts.treebank.concord import Concord
from causalprobe.prompts.treebank.paradigms import Paradigms
from causalprobe.prompts.treebank.parses import Parse, feature, read_parses

CONSTRUCTION = "natural"


@dataclass(frozen=True)
class NaturalStimulus(Stimulus):
    """Its template is the treebank's text, in which a brace is no slot."""

    # With the right verb, by whether the subject and the distractor are plural.
    sentences: dict[tuple[bool, bool], Sentence] = field(default_factory=dict)
    reason: str = ""

    @property
    def fault(self) -> str:
        return self.reason

    def forms(self, role: str) -> Forms:
        """In lower case, so that a word is one lemma wherever it stands."""
        singular, plural = getattr(self, role)
        return singular.lower(), plural.lower()

    def up_to_verb(self) -> Stimulus:
        return self

    def write(self, subject_plural: bool, distractor_plural: bool, verb_plural: bool) -> Sentence:
        if self.fault:
            return Sentence(self.template, {})
        right, verb = self.sentences[subject_plural, distractor_plural], self.verb[verb_plural]
        start, end = right.spans["verb"]
        text = right.text[:start] + verb + right.text[end:]
        return Sentence(text, right.spans | {"verb": (start, start + len(verb))})


def _sentences(
    parse: Parse, paradigms: Paradigms, subject: Token, distractor: Token, verb: Token
) -> dict[tuple[bool, bool], Sentence]:
    if not paradigms.wrong_verb(parse, subject, verb):
        raise Unusable(f"{verb['form']!r} has no known form that differs in number alone")
    if len(parse.subtree(min(parse.words, key=lambda word: word["head"] or 0))) < len(parse.words):
        raise Unusable("its heads do not form one tree")
    if typos := [word for word in parse.words if feature(word, "Typo")]:
        raise Unusable(f"{typos[0]['form']!r} is marked as a typo")
    nouns, ids = (subject, distractor), [word["id"] for word in (subject, distractor, verb)]
    changes = [Concord(parse, paradigms, noun).changes() for noun in nouns]
    if changes[0].keys() & changes[1].keys():
        raise Unusable("a word agrees with both nouns")
    sentences = {}
    for plurals in product((False, True), (False, True)):
        forms: dict[int, str] = {}
        for noun, plural, changed in zip(nouns, plurals, changes, strict=True):
            if plural != (feature(noun, "Number") == "Plur"):
                forms |= changed
        text, spans = parse.write(forms, paradigms.contractions)
        if not spans.keys() >= set(ids):
            raise Unusable("a noun is fused with another word")
        sentences[plurals] = Sentence(text, {r: spans[i] for r, i in zip(ROLES, ids, strict=True)})
    return sentences


def _stimulus(parse: Parse, paradigms: Paradigms, name: str, *words: Token) -> Stimulus:
    text, _ = parse.write({}, {})
    try:
        sentences = _sentences(parse, paradigms, *words)
    except Unusable as reason:
        none = "", ""
        return NaturalStimulus(CONSTRUCTION, text, none, none, none, name, reason=str(reason))
    one, many = sentences[False, False], sentences[True, True]
    subject, distractor, verb = (
        (one.text[slice(*one.spans[role])], many.text[slice(*many.spans[role])]) for role in ROLES
    )
    return NaturalStimulus(CONSTRUCTION, text, subject, distractor, verb, name, sentences=sentences)


def natural_stimuli(file: File) -> list[Stimulus]:
    """One for each noun between a subject and its verb. Those that cannot be used have a `fault`."""
    parses = read_parses(file)
    paradigms, stimuli = Paradigms(parses), []
    for place, parse in enumerate(parses, start=1):
        name = clean(parse.tokens.metadata.get("sent_id")) or f"sentence {place}"
        for subject, verb in parse.agreements():
            for noun in parse.nouns_between(subject, verb):
                stimuli.append(_stimulus(parse, paradigms, name, subject, noun, verb))
    if not (usable := sum(not stimulus.fault for stimulus in stimuli)):
        example = f" In {stimuli[0].name}, {stimuli[0].fault}." if stimuli else ""
        raise InputError(
            f"{file.name} gives no item: it needs a noun between a noun marked nsubj and its "
            f"finite verb, and each of the three somewhere in both numbers.{example}"
        )
    note(f"{file.name}: {usable:,} of {len(stimuli):,} nouns between subject and verb can be used.")
    return stimuli
