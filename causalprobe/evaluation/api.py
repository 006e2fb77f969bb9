"""`evaluate`: errors on minimal pairs, with no intervention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import full_name
from causalprobe.engine.unpatchable import for_scoring
from causalprobe.errors import InputError
from causalprobe.evaluation import wording
from causalprobe.evaluation.analysis import BINS, breakdown, error_rates
from causalprobe.evaluation.arms import choose_changes, perturbed
from causalprobe.evaluation.comparisons import (
    CLEAN,
    SCORING,
    paired_tests,
)
from causalprobe.evaluation.factors import PairFactors
from causalprobe.evaluation.items.layouts.reading import read_files
from causalprobe.evaluation.items.pairs import (
    MinimalPair,
    as_sentences,
    stimulus_pairs,
    word_comparisons,
)
from causalprobe.evaluation.items.table import SENTENCE, other_columns, sentence_columns
from causalprobe.evaluation.report import result_files, unscored
from causalprobe.evaluation.scoring.scores import Score
from causalprobe.evaluation.scoring.sentences import region_surprisals, score_sentences
from causalprobe.evaluation.scoring.words import score_words
from causalprobe.files.destination import Destination, discard, keep_earlier, optional_destination
from causalprobe.files.header import column_names
from causalprobe.files.results import write_csv
from causalprobe.hashing import digest
from causalprobe.reporting.result import Result
from causalprobe.runs import folder
from causalprobe.settings import DEFAULT_MODEL, Design, one_of

Model = str | Path | LanguageModel
FILES = ("evaluation.csv", "pairs.csv", "breakdown.csv", "regions.csv", "tests.csv")
REPORT_FILES = ("evaluation.json", "errors.png", "evaluation.html")


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    errors: pd.DataFrame  # by condition and metric
    pairs: pd.DataFrame
    breakdown: pd.DataFrame = field(default_factory=pd.DataFrame)  # by attractors and distance
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)  # a suite's surprisals
    tests: pd.DataFrame = field(default_factory=pd.DataFrame)  # of perturbations and models


def _given_pairs(paths: Sequence[Path], design: Design) -> list[MinimalPair]:
    if paths and (design.lexicon or design.templates or design.stimuli or design.items):
        raise InputError(
            "Give files of pairs, or a lexicon, templates, stimuli and items, not both."
        )
    if not (pairs := list(read_files(paths) if paths else stimulus_pairs(design.resolved()))):
        raise InputError("There are no pairs to score.")
    return pairs


def _named(model: Model | Sequence[Model]) -> dict[str, Model]:
    """Each under its name, and its revision or fingerprint too where two loaded ones share a name."""
    models = [model] if isinstance(model, Model) else list(model)
    names = [own.name if isinstance(own, LanguageModel) else str(own) for own in models]
    labels = [
        f"{name}@{own.revision or digest(own.fingerprint)[:8]}"
        if isinstance(own, LanguageModel) and names.count(name) > 1
        else name
        for name, own in zip(names, models, strict=True)
    ]
    if not models or len(set(map(full_name, labels))) < len(models):
        raise InputError("Give at least one model, and each only once.")
    return dict(zip(labels, models, strict=True))


def _prepared(
    given: list[MinimalPair], score: str, as_is: bool
) -> tuple[list[MinimalPair], list[str]]:
    """The pairs as they are scored, and what a reader must know of that."""
    notes = [*wording.split_items(any(pair.item for pair in given), score)]
    if score == "word":
        given = [own for pair in given for own in word_comparisons(pair)]
    sentences = [as_sentences(pair) for pair in given]
    bare = sum(pair != original for pair, original in zip(sentences, given, strict=True))
    notes += wording.bare_sentences(bare, len(given), as_is)
    return given if as_is else sentences, notes


def _factors(
    pairs: list[MinimalPair], described: pd.DataFrame, clusters: str | Sequence[str]
) -> tuple[PairFactors, PairFactors]:
    """Those of the error rates, and those of the paired tests."""
    table = sentence_columns(pairs).join(described)
    if names := column_names(clusters):
        return (named := PairFactors.named(table, names)), named
    declared = [pair.factors for pair in pairs]
    factors = PairFactors(tuple(dict.fromkeys(name for own in declared for name in own)))
    return factors, factors.for_tests(table, declared)


class _Scoring(NamedTuple):
    pairs: pd.DataFrame  # a row for each version of each pair
    regions: pd.DataFrame
    settings: pd.DataFrame
    caution: str | None


def _score(
    name: str,
    model: LanguageModel,
    versions: dict[str, list[MinimalPair]],
    score: str,
    design: Design,
) -> _Scoring:
    pairs = [pair for version in versions.values() for pair in version]
    perturbations = [perturbation for perturbation, version in versions.items() for _ in version]
    regions = []
    if score == "word":
        scores = score_words(model, pairs, design.verbs, design.values)
    else:
        scores, sentences = score_sentences(model, pairs)
        regions = [
            {**pair.columns, **row, "model": name, "perturbation": perturbation}
            for perturbation, pair in zip(perturbations, pairs, strict=True)
            if pair.item and not pair.fault
            for row in region_surprisals(pair.item, sentences)
        ]
    table = sentence_columns(pairs).join(pd.DataFrame(map(vars, scores)))
    settings = {
        "model": name,
        "score": score,
        "start_token": model.tokenizer.decode(list(model.start)),
        "revision": model.revision or "",
        "precision": model.precision,
    }
    table = table.assign(model=name, perturbation=perturbations)
    return _Scoring(table, pd.DataFrame(regions), pd.DataFrame([settings]), model.caution)


def _by_scoring(pairs: pd.DataFrame, rates: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    tables = [
        rates(own).assign(model=model, perturbation=perturbation)
        for (model, perturbation), own in pairs.groupby(SCORING, sort=False)
    ]
    return pd.concat(tables, ignore_index=True)


def _earlier_files(to: Destination) -> list[str]:
    """Those of an earlier evaluation. The tests.csv of `test` is none of them."""
    names = [name for name in (*FILES, *REPORT_FILES) if to.is_ours(name)]
    if "tests.csv" in names:
        with (to.folder / "tests.csv").open(encoding="utf-8", errors="replace") as tests:
            if not set(SCORING) <= set(tests.readline().strip().split(",")):
                names.remove("tests.csv")
    return names


def _stage_others(to: Destination, result: Evaluation, stage: Path) -> None:
    """The tables beside evaluation.csv. An earlier evaluation's files move aside."""
    tables = result.pairs, result.breakdown, result.regions, result.tests
    for name, table in zip(FILES[1:], tables, strict=True):
        if len(table):
            write_csv(stage / name, table)
    earlier = _earlier_files(to)
    keep_earlier(to, stage, {*earlier, *(name for name in FILES if (stage / name).exists())})
    for name in earlier:
        if not (stage / name).exists():
            discard(stage, name)


@checks_types
def evaluate(
    files: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    *,
    design: Design | None = None,
    model: Model | Sequence[Model] = DEFAULT_MODEL,
    revision: str | None = None,
    score: str | None = None,
    perturb: str | Sequence[str] = (),
    prefixes: str | Path | None = None,
    clusters: str | Sequence[str] = (),
    as_is: bool = True,
    start_token: bool = True,
    start: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """The error on minimal pairs, by condition.

    `files` are tables of `sentence_good` and `sentence_bad`, the files of CLAMS, Gulordava, Linzen
    or SyntaxGym, or treebanks. They are scored as written; with `as_is=False` they get a capital
    and a full stop, as in the paper. Without files, the sentences are those of `design`.

    `score` is `word` or `sentence`; by default `word`, unless a model is causal. Each of
    `perturb` (typos, shuffle, truncate, prefix) is tested against the clean pairs, and several
    models against each other, allowing for the columns in `clusters`. With `out`, writes each of
    the result's tables that has rows there, and the report, evaluation.html. An earlier
    evaluation there moves to a folder of its own.

    Example:
        evaluate("pairs.csv", model="gpt2").errors
    """
    design, models = design or Design(), _named(model)
    if score is not None:
        one_of("score", score, ("word", "sentence"))
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    changes, given = choose_changes(perturb, prefixes), _given_pairs(paths, design)
    load = partial(
        for_scoring,
        device=device,
        revision=revision,
        precision=precision,
        batch_tokens=batch_tokens,
        start_token=start_token,
        start=start,
    )
    # Several are each tried before any is scored, and loaded again, so that only one is held.
    if len(models) == 1:
        models = {name: load(own) for name, own in models.items()}
    causal = [load(own).causal for own in models.values()]
    score = score or ("sentence" if any(causal) else "word")

    clean, notes = _prepared(given, score, as_is)
    described = other_columns(clean, [*SENTENCE, *SCORING, *(own.name for own in fields(Score))])
    of_rates, of_tests = _factors(clean, described, clusters)
    inputs = [*paths, design.lexicon, design.stimuli, design.verbs, prefixes]
    has_counts, has_regions = bool(BINS.keys() & described), any(pair.item for pair in clean)
    written = compress(FILES, (True, True, has_counts, has_regions, changes or len(models) > 1))
    to = optional_destination(out, [*REPORT_FILES, *written], inputs, overwrite)
    versions = {CLEAN: clean} | {
        name: [perturbed(pair, name, change, design.seed) for pair in clean]
        for name, change in changes.items()
    }
    scorings = [_score(name, load(own), versions, score, design) for name, own in models.items()]
    *by_model, of_precision = zip(*scorings, strict=True)
    pairs, regions, settings = (pd.concat(tables, ignore_index=True) for tables in by_model)
    pairs = pairs.join(pd.concat([described] * len(versions) * len(models), ignore_index=True))

    errors = _by_scoring(pairs, partial(error_rates, factors=of_rates)).merge(settings)
    by_counts = _by_scoring(pairs, partial(breakdown, factors=of_rates))
    tests, cautions = paired_tests(pairs, of_tests)
    notes += [*wording.dropped_pairs(errors), *wording.lost_cues(changes)]
    notes += [*wording.untested(pairs, tests), *cautions, *filter(None, of_precision)]
    libraries = folder.versions("torch", "transformers")
    record = {"warnings": notes, "unscored": [*unscored(pairs)], "versions": libraries}
    stored = result_files(by_counts, tests)
    document = stored.document(errors, record)
    result = Evaluation(errors, pairs, by_counts, regions, tests, notes=notes, document=document)
    if to:
        stored.publish(to, "html", errors, record, add=partial(_stage_others, to, result))
    return result
