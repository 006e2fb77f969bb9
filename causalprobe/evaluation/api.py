"""`evaluate`: errors on minimal pairs, with no intervention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import chain, compress
from pathlib import Path

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.checkpoints import full_name
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model
from causalprobe.errors import InputError
from causalprobe.evaluation import SCORING, wording
from causalprobe.evaluation.analysis import BINS, breakdown, error_rates, paired_tests
from causalprobe.evaluation.arms import choose_changes, perturbed
from causalprobe.evaluation.factors import PairFactors, choose_factors
from causalprobe.evaluation.items.layouts.reading import read_files, stimulus_pairs
from causalprobe.evaluation.items.pairs import MinimalPair, as_sentences, word_comparisons
from causalprobe.evaluation.items.table import pair_table
from causalprobe.evaluation.report import result_files, unscored
from causalprobe.evaluation.scoring.scores import Score
from causalprobe.evaluation.scoring.sentences import score_sentences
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
    breakdown: pd.DataFrame  # by attractors and distance
    regions: pd.DataFrame  # a suite's surprisals
    tests: pd.DataFrame  # of perturbations and models


def _given_pairs(paths: Sequence[Path], design: Design) -> list[MinimalPair]:
    if paths and (design.lexicon or design.templates or design.stimuli or design.items):
        raise InputError(
            "Give files of pairs, or a lexicon, templates, stimuli and items, not both."
        )
    if not (pairs := list(read_files(paths) if paths else stimulus_pairs(design))):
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


def _score(
    name: str, model: LanguageModel, pairs: list[MinimalPair], score: str, design: Design
) -> tuple[pd.DataFrame, list[dict], dict, str | None]:
    """The pairs' scores, any regions' surprisals, the settings used, and any caution."""
    if score == "word":
        scores, regions = score_words(model, pairs, design), list[dict]()
    else:
        scores, regions = score_sentences(model, pairs, name)
    rows = [
        vars(own) | {"perturbation": x.perturbation, "sentence_good": x.good, "sentence_bad": x.bad}
        for own, x in zip(scores, pairs, strict=True)
    ]
    settings = {
        "model": name,
        "score": score,
        "start_token": model.tokenizer.decode(list(model.start)),
        "revision": model.revision or "",
        "precision": model.precision,
    }
    return pd.DataFrame(rows).assign(model=name), regions, settings, model.caution


def _by_scoring(pairs: pd.DataFrame, rates: Callable, factors: PairFactors) -> pd.DataFrame:
    tables = [
        rates(own, factors).assign(model=model, perturbation=perturbation)
        for (model, perturbation), own in pairs.groupby(SCORING, sort=False)
    ]
    return pd.concat(tables, ignore_index=True)


def _stage_others(to: Destination, tables: Sequence[pd.DataFrame], stage: Path) -> None:
    """The tables beside evaluation.csv. An earlier evaluation's files move aside."""
    for name, table in zip(FILES[1:], tables, strict=True):
        if len(table):
            write_csv(stage / name, table)
    earlier = set(filter(to.is_ours, (*FILES, *REPORT_FILES)))
    if "tests.csv" in earlier:
        with (to.folder / "tests.csv").open(encoding="utf-8", errors="replace") as tests:
            if not set(SCORING) <= set(tests.readline().strip().split(",")):
                earlier.remove("tests.csv")  # it is that of `test`
    keep_earlier(to, stage, earlier | {name for name in FILES if (stage / name).exists()})
    for name in earlier:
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
        as_model,
        patchable=False,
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

    notes = [wording.SPLIT_ITEMS] if score == "word" and any(x.item for x in given) else []
    if score == "word":
        given = [own for pair in given for own in word_comparisons(pair)]
    notes += wording.bare_sentences(given, as_is)
    clean = given if as_is else list(map(as_sentences, given))
    table = pair_table(clean, [*(own.name for own in fields(Score)), *SCORING])
    of_rates, of_tests = choose_factors(clean, table, column_names(clusters))
    inputs = [*paths, design.lexicon, design.stimuli, design.verbs, prefixes]
    has_counts, has_regions = bool(BINS.keys() & table), any(pair.item for pair in clean)
    written = compress(FILES, (True, True, has_counts, has_regions, changes or len(models) > 1))
    to = optional_destination(out, [*REPORT_FILES, *written], inputs, overwrite)

    changed = [perturbed(x, name, changes[name], design.seed) for name in changes for x in clean]
    scorings = [_score(name, load(x), clean + changed, score, design) for name, x in models.items()]
    scores, surprisals, settings, of_precision = zip(*scorings, strict=True)
    pairs = pd.concat([table] * len(models) * (1 + len(changes)), ignore_index=True)
    pairs = pairs.assign(**pd.concat(scores, ignore_index=True))
    regions = pd.DataFrame(chain(*surprisals))

    errors = _by_scoring(pairs, error_rates, of_rates).merge(pd.DataFrame(settings))
    by_counts = _by_scoring(pairs, breakdown, of_rates)
    tests, cautions = paired_tests(pairs, of_tests)
    notes += [*wording.warnings(errors), *cautions, *filter(None, of_precision)]
    libraries = folder.versions("torch", "transformers")
    record = {"warnings": notes, "unscored": [*unscored(pairs)], "versions": libraries}
    stored, others = result_files(by_counts, tests), (pairs, by_counts, regions, tests)
    if to:
        stored.publish(to, "html", errors, record, add=partial(_stage_others, to, others))
    return Evaluation(errors, *others, notes=notes, document=stored.document(errors, record))
