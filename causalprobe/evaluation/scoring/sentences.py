"""`--score sentence`: every token's log-probability, summed over a sentence or a region."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import LogProbs, every_token
from causalprobe.engine.portions import read_portions
from causalprobe.evaluation.items.differences import Span, differing_parts
from causalprobe.evaluation.items.formulas import Region
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.evaluation.items.suites import METRICS, SuiteItem
from causalprobe.evaluation.scoring.pseudo_likelihood import pseudo_log_probs
from causalprobe.evaluation.scoring.scores import Score, encode, has_single_tokens
from causalprobe.evaluation.verdicts import breaks_formula, is_wrong
from causalprobe.progress import progress
from causalprobe.prompts.tokens import Tokenized, Unusable

NO_START = "the first token differs, and without a start token it is left out of the sum"


@dataclass(frozen=True)
class Scored:
    tokenized: Tokenized
    log_probs: np.ndarray  # (T,), NaN where a token has none

    @property
    def total(self) -> float:
        return float(np.nansum(self.log_probs))

    def surprisal(self, span: Span, metric: str) -> float:
        """In bits, of the tokens whose last character is in `span`."""
        last = np.array([max(start, end - 1) for start, end in self.tokenized.offsets])
        own = self.log_probs[(span[0] <= last) & (last < span[1]) & ~np.isnan(self.log_probs)]
        if not len(own):
            return 0.0 if metric == "sum" else math.nan
        return float(METRICS[metric](-own / math.log(2)))


def causal_log_probs(
    model: LanguageModel, sentences: Sequence[Tokenized], advance: Callable[[int], None]
) -> list[np.ndarray]:
    """For each sentence (T,), in nats. Nothing precedes the first token, so it has NaN."""
    log_probs = [np.full(len(tokenized.ids), np.nan) for tokenized in sentences]
    scored = [index for index, tokenized in enumerate(sentences) if len(tokenized.ids) > 1]
    prompts = [sentences[index].ids[:-1] for index in scored]

    def reads(portion: np.ndarray) -> list[LogProbs]:
        following = np.concatenate([sentences[scored[i]].ids[1:] for i in portion])
        return [LogProbs(*every_token([prompts[i] for i in portion]), following[:, None])]

    for portion, (values,) in read_portions(model, prompts, reads):
        by_sentence = values[:, 0].split([len(prompts[i]) for i in portion])
        for i, own in zip(portion, by_sentence, strict=True):
            log_probs[scored[i]][1:] = own.numpy()
        advance(len(values) + len(portion))
    return log_probs


def score_texts(model: LanguageModel, sentences: Sequence[Tokenized]) -> dict[str, Scored]:
    score = causal_log_probs if model.causal else pseudo_log_probs
    with progress("Scoring tokens", sum(len(tokenized.ids) for tokenized in sentences)) as advance:
        log_probs = score(model, sentences, advance)
    return {p.text: Scored(p, own) for p, own in zip(sentences, log_probs, strict=True)}


def _texts(pair: MinimalPair) -> list[str]:
    if pair.fault:
        raise Unusable(pair.fault)
    return (
        [own.text for own in pair.item.sentences.values()] if pair.item else [pair.good, pair.bad]
    )


def _check(good: Tokenized, bad: Tokenized) -> None:
    own, others = differing_parts(good.ids, bad.ids)
    if good.text == bad.text:
        raise Unusable("the two sentences are the same")
    if good.ids == bad.ids:
        raise Unusable("the tokenizer makes the same tokens of both sentences")
    if good.unknown in (*good.ids[own], *bad.ids[others]):
        raise Unusable("a word where the sentences differ is not in the vocabulary")


def _surprisal(item: SuiteItem, region: Region, scored: Mapping[str, Scored]) -> float:
    sentence = item.sentences[region.condition]
    return scored[sentence.text].surprisal(sentence.span(region.number), item.metric)


def _of_item(item: SuiteItem, scored: Mapping[str, Scored]) -> Score:
    surprisals = {region: _surprisal(item, region, scored) for region in item.formula.regions()}
    if any(map(math.isnan, surprisals.values())):
        return Score(reason=f"an empty region has no {item.metric}")
    margin = item.formula.slack(surprisals) * math.log(2)
    return Score(sd=float(breaks_formula(margin)), margin=margin)


def _of_pair(good: Scored, bad: Scored) -> Score:
    margin = good.total - bad.total
    reason = NO_START if good.tokenized.ids[:1] != bad.tokenized.ids[:1] else ""
    return Score(
        sd=float(is_wrong(margin)),
        reason=reason,
        margin=margin,
        log_p_good=good.total,
        log_p_bad=bad.total,
    )


def score_sentences(
    model: LanguageModel, pairs: Sequence[MinimalPair]
) -> tuple[list[Score], dict[str, Scored]]:
    """Each pair's score, and the sentences that went into them."""
    encoded = cache(lambda text: encode(model, text))
    faults: dict[int, Score] = {}
    needed: dict[str, Tokenized] = {}
    for index, pair in enumerate(pairs):
        try:
            sentences = [encoded(text) for text in _texts(pair)]
            if not pair.item:
                _check(*sentences)
            needed |= {tokenized.text: tokenized for tokenized in sentences}
        except Unusable as why:
            faults[index] = Score(reason=str(why))
    scored = score_texts(model, list(needed.values()))

    def score(pair: MinimalPair) -> Score:
        good = scored[pair.good]
        own = _of_item(pair.item, scored) if pair.item else _of_pair(good, scored[pair.bad])
        own.single_pieces = has_single_tokens(good.tokenized)
        return own

    return [faults.get(index) or score(pair) for index, pair in enumerate(pairs)], scored


def region_surprisals(item: SuiteItem, scored: Mapping[str, Scored]) -> Iterator[dict[str, object]]:
    for condition, sentence in item.sentences.items():
        if sentence.text not in scored:
            continue
        for number, span in sentence.spans.items():
            yield {
                "condition": condition,
                "region": number,
                "content": sentence.text[slice(*span)].removeprefix(" "),
                "surprisal": _surprisal(item, Region(condition, number), scored),
            }
