"""`--score word`: the model's choice between the two forms of a pair's one differing word."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.portions import read_words
from causalprobe.evaluation.items.differences import (
    Span,
    differing_parts,
    differing_words,
    is_unspaced,
)
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.evaluation.scoring.scores import Score, encode, has_single_tokens
from causalprobe.evaluation.scoring.slots import contraction, is_noun
from causalprobe.evaluation.verdicts import is_wrong
from causalprobe.progress import progress
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.prompts.agreement.stimuli import Forms
from causalprobe.prompts.agreement.verbs import english_verbs, read_verbs, verb_list
from causalprobe.prompts.tokens import Tokenized, Unusable, other_form, question
from causalprobe.settings import Design


@dataclass
class _Question:
    ids: tuple[int, ...]  # all that the model sees
    position: int
    words: Forms  # right, wrong
    tokens: tuple[int, int]
    plural: bool | None  # the right word's number, if the verb list applies to it
    score: Score  # to be filled in

    def by_number(self, right_and_wrong: tuple) -> tuple:
        """Singular, then plural."""
        return right_and_wrong[::-1] if self.plural else right_and_wrong


def _trimmed(tokenized: Tokenized, position: int) -> Span:
    start, end = tokenized.offsets[position]
    return end - len(tokenized.text[start:end].lstrip()), end


def _spans(good: Tokenized, bad: Tokenized) -> tuple[Span, Span]:
    """Of the differing word; in a script without spaces, of the differing token."""
    right, wrong = differing_words(good.text, bad.text)
    if (both := right + wrong) and all(is_unspaced(word[0]) for word in both):
        own, others = differing_parts(good.ids, bad.ids)
        if len(good.ids[own]) != 1 or len(bad.ids[others]) != 1:
            raise Unusable("the sentences do not differ in exactly one token")
        return _trimmed(good, own.start), _trimmed(bad, others.start)
    if len(right) != 1 or len(wrong) != 1:
        raise Unusable("the sentences do not differ in exactly one word")
    return right[0].span(), wrong[0].span()


def _is_plural(pair: MinimalPair, span: Span, words: Forms, own_verbs: Set[Forms] | None) -> bool:
    """The right form's number. Unusable where the verb list would measure nothing."""
    if pair.plural is not None:
        return pair.plural
    right, wrong = words if own_verbs else map(str.lower, words)
    known = own_verbs or english_verbs()
    plural = (right, wrong) not in known
    if plural and (wrong, right) not in known:
        if joined := contraction(pair.good, span):
            raise Unusable(f"the word {joined!r} is a contraction")
        raise Unusable("the two words are not a pair on the verb list")
    is_verb, text = pair.is_verb, pair.unperturbed or pair.good
    if is_verb is None and not own_verbs:
        shift = len(text) - len(pair.good)
        is_verb = not is_noun(text, (span[0] + shift, span[1] + shift), plural)
    if is_verb is False:
        raise Unusable(f"the word {right!r} stands where a noun does")
    return plural


def _asked(model: LanguageModel, pair: MinimalPair, own_verbs: Set[Forms] | None) -> _Question:
    if pair.fault:
        raise Unusable(pair.fault)
    good, bad = encode(model, pair.good), encode(model, pair.bad)
    right, wrong = _spans(good, bad)
    position = good.position(right, "word")
    bad.position(wrong, "word")
    tokens = good.ids[position], other_form(good, bad, wrong, position)
    if model.causal and position == 0:
        raise Unusable("without a start token, nothing predicts the first word")
    words = pair.good[slice(*right)], pair.bad[slice(*wrong)]
    score = Score(single_pieces=has_single_tokens(good))
    try:
        plural = _is_plural(pair, right, words, own_verbs)
    except Unusable as why:
        plural, score.reason = None, f"only sd is scored, as {why}"
    return _Question(question(model, good, position), position, words, tokens, plural, score)


def score_words(model: LanguageModel, pairs: Sequence[MinimalPair], design: Design) -> list[Score]:
    own_verbs = set(read_verbs(design.verbs, design.values)) if design.verbs else None
    scores, asked = [], []
    for pair in pairs:
        try:
            asked.append(_asked(model, pair, own_verbs))
            scores.append(asked[-1].score)
        except Unusable as why:
            scores.append(Score(reason=str(why)))

    scorer, tokens = None, sorted({token for x in asked for token in x.tokens})
    if in_use := [x.by_number(x.words) for x in asked if x.plural is not None]:
        verbs = verb_list(model.tokenizer, design.verbs, in_use, design.values)
        scorer = Scorer(verbs, (x.tokens for x in asked))
        tokens = scorer.tokens
    columns = {token: column for column, token in enumerate(tokens)}
    prompts, positions = [x.ids for x in asked], [x.position for x in asked]
    with progress("Scoring pairs", len(asked)) as advance:
        for portion, logits in read_words(model, prompts, positions, tokens):
            own = [asked[index] for index in portion]
            for x, row in zip(own, logits.numpy(), strict=True):
                right, wrong = (row[columns[token]] for token in x.tokens)
                x.score.margin = float(right - wrong)
                x.score.sd = float(is_wrong(x.score.margin))
            if scorer:
                forms = [x.by_number(x.tokens) for x in own]
                errors = scorer(logits[:, None], [bool(x.plural) for x in own], forms)
                of_list = (errors[name][:, 0].double().tolist() for name in ("prob", "pmv", "evv"))
                for x, *values in zip(own, *of_list, strict=True):
                    if x.plural is not None:
                        x.score.prob, x.score.pmv, x.score.evv = values
            advance(len(portion))
    return scores
