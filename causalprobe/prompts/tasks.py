"""The built-in tasks. All are model-written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product

from causalprobe.prompts.agreement.constructions import (
    CONSTRUCTIONS,
    Template,
    crossed_stimuli,
    varied_templates,
)
from causalprobe.prompts.agreement.lexicon import read_lexicon
from causalprobe.prompts.agreement.stimuli import BETWEEN, NUMBERS, Forms, Stimulus
from causalprobe.prompts.ioi import ioi_pairs
from causalprobe.prompts.pairs import PromptPair
from causalprobe.settings import TASKS

# A relative clause's verb would change with the subject, and so give its number a second place.
_, _ANIMATE, _INANIMATE = CONSTRUCTIONS
# No two share a word, since each counts as a level of its own. Their number is odd, so that none
# keeps to one grammatical number.
_ROLE_LINKS = tuple(
    f"{{link: {link}}}"
    for link in """near|said behind|thought beside|believed with|claimed opposite|hoped by|insisted
    alongside|realized above|assumed below|argued beneath|guessed under|suspected without|concluded
    against|decided""".split()
)
_GENDERED = [
    tuple(pair.split("/"))
    for pair in """actor/actress boy/girl boyfriend/girlfriend brother/sister duke/duchess
    emperor/empress father/mother gentleman/lady grandfather/grandmother husband/wife king/queen
    man/woman monk/nun nephew/niece prince/princess son/daughter uncle/aunt waiter/waitress""".split()
]
# Verbs in the past, which show no number, each with what follows its reflexive object.
_REFLEXIVE = [
    predicate.split("_")
    for predicate in (
        *("hurt _ badly.", "blamed _ for the accident.", "introduced _ to everyone."),
        *("taught _ to read.", "found _ in trouble.", "locked _ in the room."),
        *("prepared _ for the worst.", "defended _ in court.", "saw _ in the mirror."),
        *("forced _ to smile.", "described _ as lucky.", "devoted _ to the cause."),
    )
]
_OPENINGS = ("The", "Yesterday, the", "I heard that the", "In the end, the", "Once again, the")


@dataclass(frozen=True)
class _Draft:
    """A stimulus, with the two choices that items take in turn."""

    stimulus: Stimulus
    first: bool  # the subject is plural, or feminine
    second: bool  # the distractor is plural

    def pair(self, subject: str, noun: str, answers: Forms, labels: Sequence[str]) -> PromptPair:
        """`subject` and `noun` are the insides of their regions."""
        stimulus = self.stimulus
        text = stimulus.template.replace("{subject}", f"{{{subject}}}")
        text = text.replace("{distractor}", f"{{{noun}}}")
        columns = {
            "template": stimulus.label,
            "subject": stimulus.subject[0],
            noun.partition(":")[0]: stimulus.distractor[0],
            **dict(zip(("label", "donor_label"), labels, strict=True)),
        }
        return PromptPair("", text.replace("{verb}", f"{{answer: {'|'.join(answers)}}}"), columns)


def _from(forms: Sequence[str], second: bool) -> Forms:
    """The base's form and the donor's."""
    return forms[second], forms[not second]


def _subject_number(draft: _Draft) -> PromptPair:
    stimulus, plural = draft.stimulus, draft.first
    subject = f"subject: {'|'.join(_from(stimulus.subject, plural))}"
    distractor = f"distractor: {stimulus.distractor[draft.second]}"
    return draft.pair(subject, distractor, _from(stimulus.verb, plural), _from(NUMBERS, plural))


def _distractor_number(draft: _Draft) -> PromptPair:
    """The donor's distractor mismatches the subject, so the effect is a rise in error."""
    stimulus, plural = draft.stimulus, draft.first
    subject = f"subject: {stimulus.subject[plural]}"
    distractor = f"distractor: {'|'.join(_from(stimulus.distractor, plural))}"
    return draft.pair(subject, distractor, _from(stimulus.verb, plural), _from(NUMBERS, plural))


def _role(draft: _Draft) -> PromptPair:
    """The matched noun is the control, so that a general rise in error is not taken for a role."""
    stimulus, plural = draft.stimulus, draft.first
    subject, answers = f"subject: {stimulus.subject[plural]}", _from(stimulus.verb, plural)
    matched, mismatched = (
        draft.pair(subject, f"noun: {noun}", answers, ("modifier", "subject"))
        for noun in _from(stimulus.distractor, plural)
    )
    return replace(mismatched, control=matched.text)


def _reflexive(draft: _Draft) -> PromptPair:
    """A noun's singular takes `herself` if it is feminine, and otherwise `himself`."""
    feminine = draft.stimulus.subject[0] in {noun for _, noun in _GENDERED}
    pronouns = ("herself" if feminine else "himself", "themselves")
    return _subject_number(replace(draft, stimulus=replace(draft.stimulus, verb=pronouns)))


def _gender(draft: _Draft) -> PromptPair:
    """The distractor is plural, so that it cannot be the antecedent of either answer."""
    stimulus, feminine = draft.stimulus, draft.first
    subject = f"subject: {'|'.join(_from(stimulus.subject, feminine))}"
    labels = _from(("masculine", "feminine"), feminine)
    distractor = f"distractor: {stimulus.distractor[1]}"
    return draft.pair(subject, distractor, _from(stimulus.verb, feminine), labels)


_WRITERS: dict[str, Callable[[_Draft], PromptPair]] = dict(
    zip(TASKS, (_subject_number, _distractor_number, _role, _reflexive, _gender), strict=False)
)


def _reflexive_templates() -> list[Template]:
    return [
        Template(
            f"{opening} {{subject}} … {{distractor}} {verb}{{verb}}{rest}", ("himself", "herself")
        )
        for opening, (verb, rest) in product(_OPENINGS, _REFLEXIVE)
    ]


def _with_link(stimulus: Stimulus, link: str) -> Stimulus:
    return replace(stimulus, template=stimulus.label.replace(BETWEEN, f" {link} the "))


def _stimuli(task: str, seed: int, causal: bool) -> Iterator[Stimulus]:
    lexicon = read_lexicon("wide")
    if task == "gender":
        nouns = {noun for pair in _GENDERED for noun in pair}
        others = [forms for forms in lexicon.distractors if forms[0] not in nouns]
        subjects = {"animate": [(masculine, feminine) for masculine, feminine in _GENDERED]}
        lexicon = replace(lexicon, subjects=subjects, distractors=others)
    if task in ("reflexive", "gender"):
        return crossed_stimuli(_ANIMATE, lexicon, _reflexive_templates(), seed)

    def varied(kind: str) -> list[Template]:
        # A causal model predicts at the token before the verb, which must not be the noun.
        templates = varied_templates(kind)
        return [t for t in templates if not (causal and "{distractor} {verb}" in t.text)]

    if task == "role":
        stimuli = crossed_stimuli(_ANIMATE, lexicon, varied("animate"), seed)
        return map(_with_link, stimuli, cycle(_ROLE_LINKS))
    both = (crossed_stimuli(c, lexicon, varied(c.subjects), seed) for c in (_ANIMATE, _INANIMATE))
    return (stimulus for stimuli in zip(*both, strict=False) for stimulus in stimuli)


def task_pairs(task: str, seed: int, *, causal: bool) -> Iterator[PromptPair]:
    """A task's rows, in an order whose every beginning is balanced in both nouns' numbers."""
    if task == "ioi":
        yield from ioi_pairs(seed)
    for index, stimulus in enumerate(_stimuli(task, seed, causal)):
        # Two constructions alternate, so the choices change with every second row.
        pair = _WRITERS[task](_Draft(stimulus, bool(index & 2), bool(index & 4)))
        if causal:
            seen = "".join(pair.columns["template"].partition("{verb}")[:2])
            pair = replace(pair, columns=pair.columns | {"template": seen})
        yield replace(pair, dataset=task)
