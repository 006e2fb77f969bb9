"""The built-in tasks. All are model-written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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

# A relative clause's verb would change with the subject, and so give its number a second place.
_, _ANIMATE, _INANIMATE = CONSTRUCTIONS
# No two share a word, since each counts as a level of its own. Their number is odd, so that none
# keeps to one grammatical number.
_ROLE_LINKS = """near|said behind|thought beside|believed with|claimed opposite|hoped by|insisted
    alongside|realized above|assumed below|argued beneath|guessed under|suspected without|concluded
    against|decided""".split()
_GENDERED = [
    tuple(pair.split("/"))
    for pair in """actor/actress boy/girl boyfriend/girlfriend brother/sister duke/duchess
    emperor/empress father/mother gentleman/lady grandfather/grandmother husband/wife king/queen
    man/woman monk/nun nephew/niece prince/princess son/daughter uncle/aunt waiter/waitress""".split()
]
# Verbs in the past, which show no number, each with what follows its reflexive object.
_REFLEXIVE = (
    *("hurt _ badly.", "blamed _ for the accident.", "introduced _ to everyone."),
    *("taught _ to read.", "found _ in trouble.", "locked _ in the room."),
    *("prepared _ for the worst.", "defended _ in court.", "saw _ in the mirror."),
    *("forced _ to smile.", "described _ as lucky.", "devoted _ to the cause."),
)
_OPENINGS = ("The", "Yesterday, the", "I heard that the", "In the end, the", "Once again, the")


def _from(forms: Sequence[str], is_second: bool) -> Forms:
    """The base's form and the donor's."""
    return forms[is_second], forms[not is_second]


def _pair(
    task: str, stimulus: Stimulus, plural: bool, plural_noun: bool, causal: bool
) -> PromptPair:
    """For `gender`, a `plural` subject is a feminine one. `plural_noun` is of the distractor."""
    verb, name = stimulus.verb, "noun" if task == "role" else "distractor"
    if task == "reflexive":
        is_feminine = stimulus.subject[0] in {noun for _, noun in _GENDERED}
        verb = "herself" if is_feminine else "himself", "themselves"

    def written(subjects: Sequence[str], nouns: Sequence[str]) -> str:
        text = stimulus.template.replace("{subject}", f"{{subject: {'|'.join(subjects)}}}")
        text = text.replace("{distractor}", f"{{{name}: {'|'.join(nouns)}}}")
        return text.replace("{verb}", f"{{answer: {'|'.join(_from(verb, plural))}}}")

    subjects, nouns = _from(stimulus.subject, plural), _from(stimulus.distractor, plural)
    labels, control = _from(NUMBERS, plural), ""
    if task == "distractor-number":
        # The donor's distractor mismatches the subject, so the effect is a rise in error.
        text = written(subjects[:1], nouns)
    elif task == "role":
        # The matched noun is the control, so that a general rise in error is not taken for a role.
        control, text = (written(subjects[:1], [noun]) for noun in nouns)
        labels = "modifier", "subject"
    elif task == "gender":
        # The distractor is plural, so that it cannot be the antecedent of either answer.
        text = written(subjects, stimulus.distractor[1:])
        labels = _from(("masculine", "feminine"), plural)
    else:
        text = written(subjects, [stimulus.distractor[plural_noun]])
    seen = "".join(stimulus.label.partition("{verb}")[:2]) if causal else stimulus.label
    levels = {"template": seen, "subject": stimulus.subject[0], name: stimulus.distractor[0]}
    return PromptPair(task, text, levels | {"label": labels[0], "donor_label": labels[1]}, control)


def _with_link(stimulus: Stimulus, link: str) -> Stimulus:
    return replace(stimulus, template=stimulus.label.replace(BETWEEN, f" {{link: {link}}} the "))


def _stimuli(task: str, seed: int, causal: bool) -> Iterator[Stimulus]:
    lexicon = read_lexicon("wide")
    if task == "gender":
        nouns = {noun for pair in _GENDERED for noun in pair}
        others = [forms for forms in lexicon.distractors if forms[0] not in nouns]
        subjects = {"animate": [(masculine, feminine) for masculine, feminine in _GENDERED]}
        lexicon = replace(lexicon, subjects=subjects, distractors=others)
    if task in ("reflexive", "gender"):
        texts = (f"{a} {{subject}} … {{distractor}} {b}" for a, b in product(_OPENINGS, _REFLEXIVE))
        templates = [Template(x.replace("_", "{verb}"), ("himself", "herself")) for x in texts]
        return crossed_stimuli(_ANIMATE, lexicon, templates, seed)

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
        yield _pair(task, stimulus, bool(index & 2), bool(index & 4), causal)
