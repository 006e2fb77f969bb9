"""The options that several tools share, and groups of them."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import causalprobe as cp
from causalprobe.errors import InputError
from causalprobe.settings import DEFAULT_MODEL, LEARNED, TASK_ITEMS, TASKS, Design

if TYPE_CHECKING:
    from causalprobe.subspaces.probes.probe import Probe


def flag(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass as a parameter, whose fields typer then sees as options."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    options: list[inspect.Parameter] = []
    for name, parameter in parameters.items():
        own = inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        options += (option.replace(kind=option.KEYWORD_ONLY) for option in own)

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        filled = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **filled)

    with_options.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    with_options.__annotations__ = {option.name: option.annotation for option in options}
    return with_options


Out = Annotated[
    Path | None, flag("The folder to write to. [default: under runs/, or a run's own]", "DIR")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files there that causalprobe did not write.")
]
Format = Annotated[str, flag("The report's: html, markdown or latex.")]
Seed = Annotated[int, flag("The seed of every random choice.")]
Model = Annotated[str, flag("A masked or causal language model, by hub name or folder.", "NAME")]
Probes = Annotated[
    int | None,
    flag("How many probes the items are shared among. [default: 8, or those cached]", "N"),
]
Layer = Annotated[int | None, flag("The output of this block. [default: the probe's, or 7 of 12]")]
HewittLayer = Annotated[int | None, flag("The layer as structural-probes counts it, from 0.")]
Treebank = Annotated[Path | None, flag("CoNLL-U on which to train a missing probe.", "FILE")]
ItemFile = Annotated[
    Path | None, Argument(help="A table with clean, corrupted, answer and wrong; or with text.")
]
Task = Annotated[str | None, flag(f"In place of a file: {', '.join(TASKS)}.")]
Feature = Annotated[
    str | None, flag("What agrees, as in gender:masculine,feminine. [default: number]", "NAME:A,B")
]


@dataclass(frozen=True)
class WeightOptions:
    """These and the next two groups have the names of the public functions' keywords."""

    revision: Annotated[str | None, flag("The model's branch, tag or commit on the hub.")] = None
    device: Annotated[str, flag("auto, cpu, cuda, cuda:N or mps. auto can spread over GPUs.")] = (
        "auto"
    )
    precision: Annotated[
        str, flag("float32, float16 or bfloat16. auto is float16 for interventions on a GPU.")
    ] = "auto"
    batch_tokens: Annotated[
        int | None, flag("About how many tokens run at once. [default: by the free memory]", "N")
    ] = None


@dataclass(frozen=True)
class LoadingOptions(WeightOptions):
    start_token: Annotated[
        bool, flag("Give a causal model a start token where its tokenizer adds none.")
    ] = True
    start: Annotated[
        str | None,
        flag("The token that starts a causal model's prompts, in place of its own.", "TEXT"),
    ] = None


@dataclass(frozen=True)
class SamplingOptions(LoadingOptions):
    model: Model = DEFAULT_MODEL
    scheduler: Annotated[
        str | None, flag("A dask scheduler whose workers do the sampling.", "ADDRESS")
    ] = None


@dataclass(frozen=True)
class PromptOptions:
    """These have the names of the keywords of `patch`, `circuit` and `steer`."""

    items: Annotated[
        int | None, flag(f"Items per dataset. [default: a file's all, a task's {TASK_ITEMS}]")
    ] = None
    columns: Annotated[
        str | None, flag("The file's own names, as in clean=a,corrupted=b.", "OURS=YOURS")
    ] = None
    chat: Annotated[
        bool, Option("--chat", help="Put each prompt in the model's chat template.")
    ] = False
    clusters: Annotated[
        list[str] | None, flag("Factors to generalise over. [default: template and regions]", "A,B")
    ] = None
    seed: Seed = 0

    def keywords(self) -> dict[str, Any]:
        return vars(self) | {"clusters": ",".join(self.clusters or ())}


@dataclass(frozen=True)
class ItemOptions:
    """The fields of a `Design` that choose its sentences."""

    preset: Annotated[str, flag("quick (60 items, 3 radii, 2 draws) or paper (all, 16, 16).")] = (
        "quick"
    )
    items: Annotated[int | None, flag("Items per dataset.")] = None
    lexicon: Annotated[
        str | None, flag("wide, marvin-linzen, or a table of nouns.", "NAME|FILE")
    ] = None
    templates: Annotated[
        str | None, flag("The built-in templates: varied or paper. [default: the preset's]", "NAME")
    ] = None
    stimuli: Annotated[Path | None, flag("Your own templates, or a treebank.", "FILE")] = None
    verbs: Annotated[Path | None, flag("A table of singular and plural verb forms.", "FILE")] = None
    feature: Feature = None
    seed: Seed = 0

    def design(self) -> Design:
        return Design(**vars(self))


def pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    named = {}
    for text in given or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value) or key in named:
            raise InputError(f"{flag} takes each name once, as in {example}, not {text!r}.")
        named[key] = value
    return named


def open_probes(
    paths: list[Path] | None,
    layer: int | None,
    hewitt_layer: int | None,
    tree_distances: bool | None,
) -> "list[Probe]":
    if not paths and (hewitt_layer is not None or tree_distances is not None):
        raise InputError("--hewitt-layer and --tree-distances describe a file given with --probe.")
    for path in paths or ():
        if str(path) in LEARNED and not path.exists():
            raise InputError(
                f"The study takes a subspace as a file; `causalprobe patch --task distractor-number "
                f"--regions distractor --layers N --subspace {path}` learns one and saves it."
            )
    return [
        cp.load_probe(path, layer=layer, hewitt_layer=hewitt_layer, tree_distances=tree_distances)
        for path in paths or ()
    ]


def parse_layers(given: str | None) -> list[int]:
    layers: list[int] = []
    for part in (given or "").replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f"--layers takes numbers, as in 2,4,7 or 0-6, not {given!r}.")
        layers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return layers
