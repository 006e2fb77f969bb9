"""`--score word`: the model's choice between the two forms of a pair's one differing word."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.portions import read_words
from causalprobe.evaluation.items.differences import DifferingWords, Span, differing_parts
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.evaluation.scoring.scores import Score, encode, has_single_tokens
from causalprobe.evaluation.scoring.slots import contraction, is_noun
from causalprobe.evaluation.verdicts import is_wrong
from causalprobe.progress import progress
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.prompts.agreement.stimuli import Forms
from causalprobe.prompts.agreement.verbs import english_verbs, read_verbs, verb_list
from causalprobe.prompts.tokens import Tokenized, Unusable, mask, other_form


@dataclass(frozen=True)
class _Question:
    ids: tuple[int, ...]  # all that the model sees
    position: int
    span: Span
    words: tuple[str, str]  # right, wrong
    tokens: tuple[int, int]
    single_pieces: bool


def _spans(good: Tokenized, bad: Tokenized) -> tuple[Span, Span]:
    """Of the differing word; in a script without spaces, of the differing token."""
    difference = DifferingWords.of(good.text, bad.text)
    if difference.is_unspaced:
        own, others = differing_parts(good.ids, bad.ids)
        if len(good.ids[own]) != 1 or len(bad.ids[others]) != 1:
            raise Unusable("the sentences do not differ in exactly one token")
        return _trimmed(good, own.start), _trimmed(bad, others.start)
    if not difference.is_one_word:
        raise Unusable("the sentences do not differ in exactly one word")
    return difference.good[0].span(), difference.bad[0].span()


def _trimmed(tokenized: Tokenized, position: int) -> Span:
    start, end = tokenized.offsets[position]
    return end - len(tokenized.text[start:end].lstrip()), end


def _question(pair: MinimalPair, model: LanguageModel) -> _Question:
    if pair.fault:
        raise Unusable(pair.fault)
    good, bad = encode(model, pair.good), encode(model, pair.bad)
    right, wrong = _spans(good, bad)
    position = good.position(right, "word")
    bad.position(wrong, "word")
    tokens = good.ids[position], other_form(good, bad, wrong, position)
    if not model.causal:
        ids = mask(model.tokenizer, good, position, model.max_tokens)
    elif not (ids := tuple(good.ids[:position])):
        raise Unusable("without a start token, nothing predicts the first word")
    forms = pair.good[slice(*right)], pair.bad[slice(*wrong)]
    return _Question(ids, position, right, forms, tokens, has_single_tokens(good))


class _KnownVerbs:
    def __init__(self, path: str | Path | None, values: Forms) -> None:
        self.is_english = path is None
        self.forms = english_verbs() if path is None else set(read_verbs(path, values))
        self.singulars = {singular for singular, _ in self.forms}

    def _is_verb(self, pair: MinimalPair, span: Span, plural: bool) -> bool:
        if pair.is_verb is not None:
            return pair.is_verb
        text = pair.unperturbed or pair.good
        shift = len(text) - len(pair.good)
        span = span[0] + shift, span[1] + shift
        return not (self.is_english and is_noun(text, span, plural, self.singulars))

    def is_plural(self, pair: MinimalPair, question: _Question) -> bool:
        """The right form's number. Unusable where the verb list would measure nothing."""
        if pair.plural is not None:
            return pair.plural
        right, wrong = (word.lower() if self.is_english else word for word in question.words)
        plural = (right, wrong) not in self.forms
        if plural and (wrong, right) not in self.forms:
            if joined := contraction(pair.good, question.span):
                raise Unusable(f"the word {joined!r} is a contraction")
            raise Unusable("the two words are not a pair on the verb list")
        if not self._is_verb(pair, question.span, plural):
            raise Unusable(f"the word {right!r} stands where a noun does")
        return plural


def _in_order(right_and_wrong: tuple, plural: bool) -> tuple:
    """Singular, then plural."""
    return right_and_wrong[::-1] if plural else right_and_wrong


def score_words(
    model: LanguageModel, pairs: Sequence[MinimalPair], verbs: str | Path | None, values: Forms
) -> list[Score]:
    known, scores = _KnownVerbs(verbs, values), [Score() for _ in pairs]
    questions, plural = {}, {}
    for index, (pair, score) in enumerate(zip(pairs, scores, strict=True)):
        try:
            questions[index] = _question(pair, model)
            score.single_pieces = questions[index].single_pieces
            plural[index] = known.is_plural(pair, questions[index])
        except Unusable as why:
            score.reason = f"only sd is scored, as {why}" if index in questions else str(why)

    own = [question.tokens for question in questions.values()]
    in_use: list[Forms] = [_in_order(questions[i].words, many) for i, many in plural.items()]
    scorer = Scorer(verb_list(model.tokenizer, verbs, in_use, values), own) if plural else None
    tokens = scorer.tokens if scorer else sorted({token for both in own for token in both})
    columns = {token: column for column, token in enumerate(tokens)}
    indices, asked = list(questions), list(questions.values())
    prompts, words = [x.ids for x in asked], [x.position for x in asked]
    with progress("Scoring pairs", len(asked)) as advance:
        for portion, logits in read_words(model, prompts, words, tokens):
            rows = {indices[place]: row for row, place in enumerate(portion)}
            for index, row in zip(rows, logits.numpy(), strict=True):
                right, wrong = (row[columns[token]] for token in questions[index].tokens)
                score = scores[index]
                score.margin = float(right - wrong)
                score.sd = float(is_wrong(score.margin))
            if scorer and (listed := [index for index in rows if index in plural]):
                forms = [_in_order(questions[index].tokens, plural[index]) for index in listed]
                numbers = [plural[index] for index in listed]
                errors = scorer(logits[[rows[index] for index in listed], None], numbers, forms)
                for metric in ("prob", "pmv", "evv"):
                    for index, error in zip(listed, errors[metric][:, 0].tolist(), strict=True):
                        setattr(scores[index], metric, float(error))
            advance(len(portion))
    return scores
