"""`--score sentence`: every token's log-probability, summed over a sentence or a region."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.evaluation.items.differences import differing_parts
from causalprobe.evaluation.items.formulas import Region
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.evaluation.items.suites import METRICS, SuiteItem
from causalprobe.evaluation.scoring.scores import Score, encode, has_single_tokens
from causalprobe.evaluation.scoring.tokens import token_log_probs
from causalprobe.evaluation.verdicts import breaks_formula, is_wrong
from causalprobe.prompts.tokens import Tokenized, Unusable

NO_START = "the first token differs, and without a start token it is left out of the sum"
ByText = Mapping[str, np.ndarray]  # the log-probabilities of its tokens


def _check(good: Tokenized, bad: Tokenized) -> None:
    own, others = differing_parts(good.ids, bad.ids)
    if good.text == bad.text:
        raise Unusable("the two sentences are the same")
    if good.ids == bad.ids:
        raise Unusable("the tokenizer makes the same tokens of both sentences")
    if good.unknown in (*good.ids[own], *bad.ids[others]):
        raise Unusable("a word where the sentences differ is not in the vocabulary")


def _of_pair(good: Tokenized, bad: Tokenized, log_probs: ByText) -> Score:
    right, wrong = (float(np.nansum(log_probs[sentence.text])) for sentence in (good, bad))
    margin, reason = right - wrong, NO_START if good.ids[:1] != bad.ids[:1] else ""
    sd = float(is_wrong(margin))
    return Score(sd=sd, reason=reason, margin=margin, log_p_good=right, log_p_bad=wrong)


def _surprisals(
    item: SuiteItem, tokenized: Sequence[Tokenized], log_probs: ByText
) -> dict[Region, float]:
    """In bits, of every region and whole sentence. A token belongs where its last character is."""
    surprisals, of_no_token = {}, 0.0 if item.metric == "sum" else math.nan
    for (condition, sentence), tokens in zip(item.sentences.items(), tokenized, strict=True):
        bits = -log_probs[sentence.text] / math.log(2)
        last = np.array([max(start, end - 1) for start, end in tokens.offsets])
        for number in (None, *sentence.spans):
            start, end = sentence.span(number)
            own = bits[(start <= last) & (last < end) & ~np.isnan(bits)]
            surprisal = float(METRICS[item.metric](own)) if len(own) else of_no_token
            surprisals[Region(condition, number)] = surprisal
    return surprisals


def _of_item(item: SuiteItem, surprisals: Mapping[Region, float]) -> Score:
    if any(math.isnan(surprisals[region]) for region in item.formula.regions()):
        return Score(reason=f"an empty region has no {item.metric}")
    margin = item.formula.slack(surprisals) * math.log(2)
    return Score(sd=float(breaks_formula(margin)), margin=margin)


def score_sentences(
    model: LanguageModel, pairs: Sequence[MinimalPair], name: str
) -> tuple[list[Score], list[dict[str, object]]]:
    """Each pair's score, and the rows of regions.csv, in which the model is `name`."""
    encoded = cache(partial(encode, model))
    scores, usable = [Score(reason=pair.fault) for pair in pairs], {}
    for index, pair in enumerate(pairs):
        if pair.fault:
            continue
        try:
            tokenized = [encoded(text) for text in pair.texts]
            if not pair.item:
                _check(*tokenized)
            usable[index] = tokenized
        except Unusable as why:
            scores[index].reason = str(why)
    needed = {sentence.text: sentence for own in usable.values() for sentence in own}
    log_probs = token_log_probs(model, list(needed.values()))
    regions: list[dict[str, object]] = []
    for index, tokenized in usable.items():
        pair = pairs[index]
        if item := pair.item:
            surprisals = _surprisals(item, tokenized, log_probs)
            scores[index] = _of_item(item, surprisals)
            scoring = {"model": name, "perturbation": pair.perturbation}
            regions += ({**pair.columns, **row, **scoring} for row in item.rows(surprisals))
        else:
            scores[index] = _of_pair(encoded(pair.good), encoded(pair.bad), log_probs)
        scores[index].single_pieces = has_single_tokens(encoded(pair.good))
    return scores, regions
