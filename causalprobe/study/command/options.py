"""The options that the study's commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag
from causalprobe.study.settings import POSTERIOR_DRAWS

if TYPE_CHECKING:
    from causalprobe.study.samples.source import Samples

ProbeFiles = Annotated[
    list[Path] | None,
    flag("A probe, or any vector or matrix in .npy, safetensors or .pt. Repeatable.", "FILE"),
]
Clusters = Annotated[
    list[str] | None,
    flag("The factors to generalise over. [default: subject, distractor, template, probe]", "A,B"),
]
By = Annotated[list[str] | None, flag("Analyse each level of these columns, such as layer.", "A,B")]
Metric = Annotated[str | None, flag("prob, logit, sd, pmv or evv. [default: prob]")]
Equivalence = Annotated[tuple[float, float], flag("The α ratios that count as equal.", "LOW HIGH")]


@dataclass(frozen=True)
class DesignOptions(options.ItemOptions):
    radii: Annotated[int | None, flag("Radii per arm, besides baseline's four far ones.")] = None
    draws: Annotated[int | None, flag("Draws per radius; two make a mirrored pair.")] = None
    match: Annotated[str, flag("Where controls match δ: subspace or hidden.")] = "subspace"
    cone_rate: Annotated[float, flag("The rate λ of the cones' exponential distribution.")] = 5.0
    arms: Annotated[
        list[str] | None, flag("The targeted arms and rivals to run. [default: all]", "A,B")
    ] = None


@dataclass(frozen=True)
class ProbeOptions:
    probe: ProbeFiles = None
    probes: options.Probes = None
    layer: options.Layer = None
    hewitt_layer: options.HewittLayer = None
    tree_distances: Annotated[
        bool | None,
        flag(
            "Whether the probe's squared distances are tree distances; if not, radii are scaled. "
            "[default: not for .npy]"
        ),
    ] = None
    treebank: options.Treebank = None

    def keywords(self) -> dict[str, Any]:
        opened = options.open_probes(self.probe, self.layer, self.hewitt_layer, self.tree_distances)
        return {
            "probe": opened,
            "probes": self.probes,
            "layer": self.layer,
            "treebank": self.treebank,
        }


@dataclass(frozen=True)
class SourceOptions:
    source: Annotated[
        list[Path],
        Argument(
            help="A run's folder, or samples tables; - is standard input.", metavar="SOURCE..."
        ),
    ]
    out: options.Out = None
    metric: Metric = None
    match: Annotated[str | None, flag("For a table: subspace, or hidden if δ is delta_hidden.")] = (
        None
    )
    reference: Annotated[
        list[str] | None,
        flag("Which of your arms is a reference, as in identity=clean. Repeatable.", "OURS=YOURS"),
    ] = None
    clusters: Clusters = None
    feature: options.Feature = None

    @property
    def samples(self) -> "Samples":
        references = options.pairs(self.reference, "--reference", "identity=clean")
        clusters = ",".join(self.clusters) if self.clusters else None
        return cp.Samples(self.source, self.metric, self.match, references, clusters, self.feature)

    @property
    def folder(self) -> Path:
        from causalprobe.study.api.opening import default_folder  # pandas is slow to import

        return self.out or default_folder(self.source)


@dataclass(frozen=True)
class VariantOptions:
    variant: Annotated[str, flag("relaxed; literal, the paper's ε = 0 and c = 1; or logistic.")] = (
        "relaxed"
    )
    sensitivity: Annotated[
        bool, Option("--sensitivity", help="Refit with wider and narrower priors.")
    ] = False


@dataclass(frozen=True)
class PosteriorOptions(VariantOptions):
    draws: Annotated[int, Option("--posterior-draws", help="Posterior draws per chain.")] = (
        POSTERIOR_DRAWS
    )
    seed: options.Seed = 0
