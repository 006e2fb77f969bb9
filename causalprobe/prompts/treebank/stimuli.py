"""Stimuli from a treebank: a noun subject, its finite verb, and a noun between them."""

from dataclasses import dataclass, field
from itertools import product

from causalprobe.errors import InputError
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note
from causalprobe.prompts.agreement.stimuli import ROLES, Forms, Stimulus
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.tokens import Unusable
from causalprobe.prompts.treebank.concord import changes
from causalprobe.prompts.treebank.paradigms import Paradigms
from causalprobe.prompts.treebank.parses import Parse, Word, read_parses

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
    parse: Parse, paradigms: Paradigms, subject: Word, distractor: Word, verb: Word
) -> dict[tuple[bool, bool], Sentence]:
    if not paradigms.wrong_verb(parse, subject, verb):
        raise Unusable(f"{verb.form!r} has no known form that differs in number alone")
    if len(min(parse.words, key=lambda word: word.head_id).subtree()) < len(parse.words):
        raise Unusable("its heads do not form one tree")
    if typos := [word for word in parse.words if word.feature("Typo")]:
        raise Unusable(f"{typos[0].form!r} is marked as a typo")
    of_subject, of_distractor = changes(subject, paradigms), changes(distractor, paradigms)
    if of_subject.keys() & of_distractor.keys():
        raise Unusable("a word agrees with both nouns")
    sentences, ids = {}, dict(zip(ROLES, (subject.id, distractor.id, verb.id), strict=True))
    for plural, other_plural in product((False, True), repeat=2):
        forms = of_subject if plural != (subject.number == "Plur") else {}
        others = of_distractor if other_plural != (distractor.number == "Plur") else {}
        text, spans = parse.write(forms | others, paradigms.contractions)
        if not spans.keys() >= set(ids.values()):
            raise Unusable("a noun is fused with another word")
        sentences[plural, other_plural] = Sentence(text, {role: spans[ids[role]] for role in ROLES})
    return sentences


def _stimulus(parse: Parse, paradigms: Paradigms, name: str, *words: Word) -> Stimulus:
    (text, _), none = parse.write({}, {}), ("", "")
    try:
        sentences = _sentences(parse, paradigms, *words)
    except Unusable as reason:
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
        name = clean(parse.comments.get("sent_id")) or f"sentence {place}"
        for subject, verb in parse.agreements():
            for noun in subject.nouns_up_to(verb):
                stimuli.append(_stimulus(parse, paradigms, name, subject, noun, verb))
    if not (usable := sum(not stimulus.fault for stimulus in stimuli)):
        example = f" In {stimuli[0].name}, {stimuli[0].fault}." if stimuli else ""
        raise InputError(
            f"{file.name} gives no item: it needs a noun between a noun marked nsubj and its "
            f"finite verb, and each of the three somewhere in both numbers.{example}"
        )
    note(f"{file.name}: {usable:,} of {len(stimuli):,} nouns between subject and verb can be used.")
    return stimuli
