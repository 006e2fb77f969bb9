"""Items as a model sees them, and the choice of items for a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest

import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.prompts.agreement.stimuli import Forms, Stimulus
from causalprobe.prompts.tokens import Unusable, other_form, question, tokenize
from causalprobe.settings import MAX_ITEMS, Design


@dataclass(frozen=True)
class EncodedSentence:
    """What a model reads of a sentence, and the position of each role among its tokens.

    For a causal model the tokens end before the verb.
    """

    ids: tuple[int, ...]
    subject: int
    distractor: int
    verb: int


@dataclass(frozen=True)
class Item:
    dataset: str
    name: str  # the sentence with its right verb
    text: str  # the sentence with the mask, or as far as a causal model reads it
    template: str  # its template's label
    subject: str  # lemmas
    distractor: str
    plural: bool  # the subject's number; the distractor has the other
    verb: Forms
    verb_ids: tuple[int, int]  # singular, plural
    sentence: EncodedSentence
    twin: EncodedSentence  # with the distractor in the other number
    subject_twin: EncodedSentence  # with the subject in the other number
    probe: str = ""  # the label of its probe, once a run has assigned one

    @property
    def sentences(self) -> tuple[EncodedSentence, EncodedSentence, EncodedSentence]:
        return self.sentence, self.twin, self.subject_twin


def _dataset(stimulus: Stimulus, plural: bool) -> str:
    return f"{stimulus.construction}-{stimulus.values[plural]}"


def _check_order(subject: int, distractor: int, verb: int) -> None:
    """A causal model predicts at the token before the verb, whose vector then is v."""
    for role, position in (("distractor", distractor), ("subject", subject)):
        if position > verb:
            raise Unusable(f"the {role} comes after the verb, where this model cannot see it")
        if position == verb - 1:
            raise Unusable(f"no word stands between the {role} and the verb")
        if position == 0:  # such a vector is tens of times as long as any other, whatever the word
            raise Unusable(f"the {role} is the first token, with no start token before it")


def check_templates(design: Design, model: LanguageModel) -> None:
    """Refuse at once the built-in templates of which every item would be dropped."""
    if model.causal and design.resolved().templates == "paper":
        raise InputError(
            f"In the paper's templates no word stands between the distractor and the verb, which "
            f"{model.name}, a causal model, needs; give --templates varied or --stimuli."
        )


def encode(stimulus: Stimulus, plural: bool, model: LanguageModel) -> Item:
    """The stimulus's item with a singular or plural subject. Raises `Unusable`."""
    if stimulus.fault:
        raise Unusable(stimulus.fault)

    def reading(
        subject_plural: bool, distractor_plural: bool, subject: str, noun: str
    ) -> EncodedSentence:
        sentence = stimulus.write(subject_plural, distractor_plural, plural)
        tokenized = tokenize(model, sentence.text)
        s, d, v = (
            tokenized.position(sentence.spans[role], label)
            for role, label in (("subject", subject), ("distractor", noun), ("verb", "verb"))
        )
        if model.causal:
            _check_order(s, d, v)
        return EncodedSentence(question(model, tokenized, v), s, d, v)

    sentence = reading(plural, not plural, "subject", "distractor")
    twin = reading(plural, plural, "subject", "distractor's twin")
    subject_twin = reading(not plural, not plural, "subject's twin", "distractor")
    if sentence.ids in (twin.ids, subject_twin.ids):
        raise Unusable("the sentence reads the same with a noun in the other number")
    right, wrong = (stimulus.write(plural, not plural, number) for number in (plural, not plural))
    tokenized = tokenize(model, right.text)
    right_id = tokenized.ids[sentence.verb]
    wrong_id = other_form(
        tokenized, tokenize(model, wrong.text), wrong.spans["verb"], sentence.verb
    )
    start, end = right.spans["verb"]
    if model.causal:
        text, template = right.text[:start].removesuffix(" "), stimulus.up_to_verb().label
    else:
        text = right.text[:start] + model.tokenizer.mask_token + right.text[end:]
        template = stimulus.label
    return Item(
        dataset=_dataset(stimulus, plural),
        name=right.text,
        text=text,
        template=template,
        subject=stimulus.forms("subject")[0],
        distractor=stimulus.forms("distractor")[0],
        plural=plural,
        verb=stimulus.forms("verb"),
        verb_ids=(wrong_id, right_id) if plural else (right_id, wrong_id),
        sentence=sentence,
        twin=twin,
        subject_twin=subject_twin,
    )


def select_items(
    candidates: list[Iterable[Stimulus]], count: int | None, model: LanguageModel
) -> tuple[list[Item], pd.DataFrame]:
    """Up to `count` items of each dataset, and those passed over.

    Datasets take turns, so that part of a run is balanced.
    """
    datasets: dict[str, dict[str, Item]] = {}  # each one's items, by what the model reads
    dropped = []

    def take(stimulus: Stimulus, plural: bool) -> None:
        item = encode(stimulus, plural, model)
        known, key = datasets.setdefault(item.dataset, {}), item.text if model.causal else item.name
        if key in known:
            extent = " as far as the verb" if model.causal else ""
            raise Unusable(f"it repeats an earlier item{extent}")
        known[key] = item

    for stimuli in candidates:
        for tried, stimulus in enumerate(stimuli):
            names = {plural: _dataset(stimulus, plural) for plural in (False, True)}
            short = [plural for plural in names if len(datasets.get(names[plural], ())) != count]
            if not short:
                break
            if tried >= MAX_ITEMS * (1 if count is None else 3):
                raise InputError(
                    f"{stimulus.construction} has over {MAX_ITEMS:,} items; give --items."
                )
            for plural in short:
                try:
                    take(stimulus, plural)
                except Unusable as reason:
                    text = stimulus.write(plural, not plural, plural).text
                    dropped.append((names[plural], text, str(reason)))
    if not datasets:
        example = f": in {dropped[0][1][:80]!r}, {dropped[0][2]}" if dropped else ""
        raise InputError(f"No item can be used with this model{example}.")
    turns = zip_longest(*(own.values() for own in datasets.values()))
    items = [item for item in chain(*turns) if item is not None]
    return items, pd.DataFrame(dropped, columns=["dataset", "item", "reason"])
