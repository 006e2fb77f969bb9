"""`evaluate`: errors on minimal pairs, with no intervention."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.results import write_csv
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.loading import as_model, full_name
from causalprobe.reporting import evaluation as wording
from causalprobe.reporting.blocks import Block, Text
from causalprobe.reporting.render import Printable
from causalprobe.sampling.agreement import score_words
from causalprobe.sampling.scores import Score
from causalprobe.sampling.sentences import region_surprisals, score_sentences
from causalprobe.settings import DEFAULT_MODEL, Design, one_of
from causalprobe.stimuli.layouts.reading import read_files
from causalprobe.stimuli.pair_table import other_columns, sentence_columns
from causalprobe.stimuli.pairs import Pair, as_sentences, frame_pairs, word_comparisons
from causalprobe.stimuli.perturbations import choose_changes, perturbed
from causalprobe.store.question import column_names
from causalprobe.study.error_rates import breakdown, error_rates
from causalprobe.study.pair_comparisons import CLEAN, COMPARISON, SCORING, TESTED, compared_pairs
from causalprobe.study.pair_factors import Factors
from causalprobe.workflows.testing import paired_test

Model = str | Path | LanguageModel


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Printable):
    errors: pd.DataFrame  # by condition and metric
    pairs: pd.DataFrame
    breakdown: pd.DataFrame = field(default_factory=pd.DataFrame)  # by attractors and distance
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)  # a suite's surprisals
    tests: pd.DataFrame = field(default_factory=pd.DataFrame)  # of perturbations and models
    notes: Sequence[str] = ()

    def _blocks(self) -> list[Block]:
        return [
            *wording.error_blocks(self.errors, self.breakdown, self.pairs),
            *wording.test_blocks(self.tests),
            *(Text(note, "warning") for note in self.notes),
        ]


def _given_pairs(files: str | Path | Sequence[str | Path], design: Design) -> list[Pair]:
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    if paths and (design.lexicon or design.templates or design.stimuli or design.items):
        raise InputError(
            "Give files of pairs, or a lexicon, templates, stimuli and items, not both."
        )
    if not (pairs := list(read_files(paths) if paths else frame_pairs(design.resolved()))):
        raise InputError("There are no pairs to score.")
    return pairs


def _named(model: Model | Sequence[Model]) -> dict[str, Model]:
    """Each under its name, and its revision too where two loaded ones share a name."""
    models = [model] if isinstance(model, Model) else list(model)
    names = [own.name if isinstance(own, LanguageModel) else full_name(own) for own in models]
    named = {
        f"{name}@{own.revision}" if names.count(name) > 1 and isinstance(own, LanguageModel) else name: own
        for name, own in zip(names, models, strict=True)
    }
    if not models or len(named) < len(models):
        raise InputError("Give at least one model, and each only once.")
    return named


def _loaders(
    models: dict[str, Model], load: Callable[[Model], LanguageModel]
) -> tuple[dict[str, Callable[[], LanguageModel]], bool]:
    """A way to get each model, and whether any is left-to-right.

    Several are each tried before any is scored, and then loaded again, so that one is in memory.
    """
    if len(models) == 1:
        models = {name: load(model) for name, model in models.items()}
    kinds = [load(model).left_to_right for model in models.values()]
    return {name: partial(load, model) for name, model in models.items()}, any(kinds)


def _scored(
    model: LanguageModel, versions: dict[str, list[Pair]], score: str, verbs: str | Path | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each version of each pair, and one for each region of a suite's items."""
    pairs = [pair for version in versions.values() for pair in version]
    names = [name for name, version in versions.items() for _ in version]
    regions = []
    if score == "word":
        scores = score_words(model, pairs, verbs)
    else:
        scores, sentences = score_sentences(model, pairs)
        regions = [
            {"perturbation": name, "suite": pair.condition, "item": pair.columns["item"], **row}
            for name, pair in zip(names, pairs, strict=True)
            if pair.item and not pair.fault
            for row in region_surprisals(pair.item, sentences)
        ]
    table = sentence_columns(pairs).join(pd.DataFrame(map(vars, scores)))
    return table.assign(perturbation=names), pd.DataFrame(regions)


def _by_scoring(pairs: pd.DataFrame, rates: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    tables = [
        rates(own).assign(model=model, perturbation=perturbation)
        for (model, perturbation), own in pairs.groupby(SCORING, sort=False)
    ]
    return pd.concat(tables, ignore_index=True)


def _tests(pairs: pd.DataFrame, factors: Factors) -> tuple[pd.DataFrame, list[str]]:
    """Every comparison in one family for each outcome, and the warnings that go with them."""
    table, clusters = compared_pairs(pairs, factors)
    if table.empty:
        return pd.DataFrame(columns=["outcome", *COMPARISON]), []
    families, notes = [], []
    for outcome in TESTED:
        family = paired_test(
            table,
            outcome=outcome,
            minus=f"{outcome}_reference",
            unit="pair",
            clusters=clusters,
            by=COMPARISON,
        )
        families.append(family.tests.drop(columns="condition"))
        families[-1].insert(0, "outcome", outcome)
        notes += family.notes
    tests = pd.concat(families, ignore_index=True)
    fixed = [name for name in factors.names if name not in clusters]
    return tests.assign(held_fixed=wording.held_fixed(tests, fixed)), list(dict.fromkeys(notes))


def _files(result: Evaluation) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "evaluation.csv", result.errors
    for name in ("pairs", "breakdown", "regions", "tests"):
        yield f"{name}.csv", getattr(result, name)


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
    as_is: bool = False,
    start_token: bool = True,
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """The error on minimal pairs, by condition.

    `files` are tables of `sentence_good` and `sentence_bad`, the files of CLAMS, Gulordava, Linzen
    or SyntaxGym, or treebanks; as in the paper, their sentences get a capital and a full stop,
    unless `as_is`. Without files, the sentences are those of `design`.

    `score` is `word` or `sentence`; by default `word`, unless a model is left-to-right. Each of
    `perturb` (typos, shuffle, truncate, prefix) is tested against the clean pairs, and several
    models against each other, allowing for the columns in `clusters`. With `out`, writes each of
    the result's tables that has rows there.
    """
    design, models = design or Design(), _named(model)
    if score is not None:
        one_of("score", score, ("word", "sentence"))
    changes, given = choose_changes(perturb, prefixes), _given_pairs(files, design)
    load = partial(
        as_model, device=device, revision=revision, precision=precision, start_token=start_token
    )
    loaders, left_to_right = _loaders(models, load)
    score = score or ("sentence" if left_to_right else "word")
    notes = [*wording.split_items(any(pair.item for pair in given), score)]
    if score == "word":
        given = [own for pair in given for own in word_comparisons(pair)]
    clean = given if as_is else [as_sentences(pair) for pair in given]
    changed = sum(pair != original for pair, original in zip(clean, given, strict=True))
    notes += wording.changed_sentences(changed, len(clean))

    versions = {CLEAN: clean}
    for name, change in changes.items():
        versions[name] = [perturbed(pair, name, change, design.seed) for pair in clean]
    described = other_columns(clean, [*SCORING, *(own.name for own in fields(Score))])
    unscored = sentence_columns(clean).join(described)
    declared = [pair.factors for pair in clean]
    factors = Factors(tuple(dict.fromkeys(name for own in declared for name in own)))
    if names := column_names(clusters):
        factors = Factors.named(unscored, names)

    tables, regions, settings = [], [], []
    repeated = pd.concat([described] * len(versions), ignore_index=True)
    for name, loader in loaders.items():
        loaded = loader()
        table, surprisals = _scored(loaded, versions, score, design.verbs)
        tables.append(table.assign(model=name).join(repeated))
        regions.append(surprisals.assign(model=name))
        start = loaded.tokenizer.decode(list(loaded.start))
        settings.append((name, score, start, loaded.revision or "", loaded.precision))
        del loaded
    pairs = pd.concat(tables, ignore_index=True)
    errors = _by_scoring(pairs, partial(error_rates, factors=factors)).merge(
        pd.DataFrame(settings, columns=["model", "score", "start_token", "revision", "precision"])
    )
    tests, cautions = _tests(pairs, factors.for_tests(unscored, declared))
    result = Evaluation(
        errors,
        pairs,
        _by_scoring(pairs, partial(breakdown, factors=factors)),
        pd.concat(regions, ignore_index=True),
        tests,
        [*notes, *wording.dropped_pairs(errors), *wording.untested(pairs, tests), *cautions],
    )
    if out is not None:
        for name, table in _files(result):
            if len(table):
                write_csv(Path(out, name), table)
    return result
