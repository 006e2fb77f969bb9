"""`evaluate`: errors on minimal pairs, with no intervention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, discard
from causalprobe.files.results import write_csv
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.loading import full_name
from causalprobe.models.unpatchable import for_scoring
from causalprobe.reporting.blocks import Block, opening
from causalprobe.reporting.evaluation import document, error_blocks, summary, test_blocks
from causalprobe.reporting.render import Printable, write_page
from causalprobe.reporting.wording import evaluation as wording
from causalprobe.sampling.agreement import score_words
from causalprobe.sampling.scores import Score
from causalprobe.sampling.sentences import region_surprisals, score_sentences
from causalprobe.settings import DEFAULT_MODEL, Design, one_of
from causalprobe.stimuli.layouts.reading import read_files
from causalprobe.stimuli.pair_table import SENTENCE, other_columns, sentence_columns
from causalprobe.stimuli.pairs import Pair, as_sentences, frame_pairs, word_comparisons
from causalprobe.stimuli.perturbations import choose_changes, perturbed
from causalprobe.store.question import column_names
from causalprobe.study.error_rates import BINS, breakdown, error_rates
from causalprobe.study.pair_comparisons import CLEAN, COMPARISON, SCORING, TESTED, compared_pairs
from causalprobe.study.pair_factors import Factors
from causalprobe.workflows.testing import paired_test

Model = str | Path | LanguageModel
FILES = ("evaluation.csv", "pairs.csv", "breakdown.csv", "regions.csv", "tests.csv")
REPORT = "evaluation.html"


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
            *opening(summary(self.errors, self.tests), self.notes),
            *error_blocks(self.errors, self.breakdown, self.pairs),
            *test_blocks(self.tests, self.errors["model"].unique()),
        ]


def _given_pairs(paths: Sequence[Path], design: Design) -> list[Pair]:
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
    names = [own.name if isinstance(own, LanguageModel) else str(own) for own in models]
    labels = [
        f"{name}@{own.revision}"
        if isinstance(own, LanguageModel) and names.count(name) > 1
        else name
        for name, own in zip(names, models, strict=True)
    ]
    if not models or len(set(map(full_name, labels))) < len(models):
        raise InputError("Give at least one model, and each only once.")
    return dict(zip(labels, models, strict=True))


def _prepared(given: list[Pair], score: str, as_is: bool) -> tuple[list[Pair], list[str]]:
    """The pairs as they are scored, and what a reader must know of that."""
    notes = [*wording.split_items(any(pair.item for pair in given), score)]
    if score == "word":
        given = [own for pair in given for own in word_comparisons(pair)]
    pairs = given if as_is else [as_sentences(pair) for pair in given]
    changed = sum(pair != original for pair, original in zip(pairs, given, strict=True))
    return pairs, [*notes, *wording.changed_sentences(changed, len(pairs))]


def _factors(
    pairs: list[Pair], described: pd.DataFrame, clusters: str | Sequence[str]
) -> tuple[Factors, Factors]:
    """Those of the error rates, and those of the paired tests."""
    table = sentence_columns(pairs).join(described)
    if names := column_names(clusters):
        return (named := Factors.named(table, names)), named
    declared = [pair.factors for pair in pairs]
    factors = Factors(tuple(dict.fromkeys(name for own in declared for name in own)))
    return factors, factors.for_tests(table, declared)


class _Scoring(NamedTuple):
    pairs: pd.DataFrame  # a row for each version of each pair
    regions: pd.DataFrame
    settings: pd.DataFrame
    caution: str | None


def _score(
    name: str, model: LanguageModel, versions: dict[str, list[Pair]], score: str, design: Design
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


def _tests(pairs: pd.DataFrame, factors: Factors) -> tuple[pd.DataFrame, list[str]]:
    """Every comparison in one family for each outcome, and the warnings that go with them."""
    table, clusters = compared_pairs(pairs, factors)
    if table.empty:
        return pd.DataFrame(columns=["outcome", *COMPARISON]), []
    families = []
    notes: list[str] = []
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
        notes += (f"For {outcome}: {note}" for note in family.notes)
    tests = pd.concat(families, ignore_index=True)
    fixed = [name for name in factors.names if name not in clusters]
    return tests.assign(held_fixed=wording.held_fixed(tests, fixed)), notes


def _write(to: Destination, result: Evaluation) -> None:
    """An earlier evaluation's table goes when this one has none; the tests.csv of `test` stays."""
    tables = result.errors, result.pairs, result.breakdown, result.regions, result.tests
    blocks = document(result.errors, result.breakdown, result.pairs, result.tests, result.notes)
    with to.staging() as stage:
        write_page(blocks, "Errors on minimal pairs", stage / REPORT)
        for name, table in zip(FILES, tables, strict=True):
            if len(table):
                write_csv(stage / name, table)
            elif to.is_ours(name):
                with (to.folder / name).open(encoding="utf-8") as earlier:
                    if set(SCORING) <= set(earlier.readline().strip().split(",")):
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
    as_is: bool = False,
    start_token: bool = True,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> Evaluation:
    """The error on minimal pairs, by condition.

    `files` are tables of `sentence_good` and `sentence_bad`, the files of CLAMS, Gulordava, Linzen
    or SyntaxGym, or treebanks; as in the paper, their sentences get a capital and a full stop,
    unless `as_is`. Without files, the sentences are those of `design`.

    `score` is `word` or `sentence`; by default `word`, unless a model is left-to-right. Each of
    `perturb` (typos, shuffle, truncate, prefix) is tested against the clean pairs, and several
    models against each other, allowing for the columns in `clusters`. With `out`, writes each of
    the result's tables that has rows there, and the report, evaluation.html.
    """
    design, models = design or Design(), _named(model)
    if score is not None:
        one_of("score", score, ("word", "sentence"))
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    changes, given = choose_changes(perturb, prefixes), _given_pairs(paths, design)
    load = partial(
        for_scoring, device=device, revision=revision, precision=precision, start_token=start_token
    )
    # Several are each tried before any is scored, and loaded again, so that only one is held.
    if len(models) == 1:
        models = {name: load(own) for name, own in models.items()}
    left_to_right = [load(own).left_to_right for own in models.values()]
    score = score or ("sentence" if any(left_to_right) else "word")

    clean, notes = _prepared(given, score, as_is)
    described = other_columns(clean, [*SENTENCE, *SCORING, *(own.name for own in fields(Score))])
    of_rates, of_tests = _factors(clean, described, clusters)
    inputs = [*paths, design.lexicon, design.stimuli, design.verbs, prefixes]
    if to := None if out is None else Destination(Path(out), inputs, overwrite):
        to.check([REPORT])
        has_counts, has_regions = bool(BINS.keys() & described), any(pair.item for pair in clean)
        to.check(compress(FILES, (True, True, has_counts, has_regions, changes or len(models) > 1)))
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
    tests, cautions = _tests(pairs, of_tests)
    notes += [*wording.dropped_pairs(errors), *wording.lost_cues(changes)]
    notes += [*wording.untested(pairs, tests), *cautions, *filter(None, of_precision)]
    result = Evaluation(errors, pairs, by_counts, regions, tests, notes)
    if to:
        _write(to, result)
    return result
