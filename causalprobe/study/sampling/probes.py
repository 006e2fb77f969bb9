"""Choosing the probes of a run, or of a sweep's runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.settings import DEFAULT_LAYER, MAX_PROBES, in_range
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.probe import Probe, load_probe

Probes = str | Path | Probe | Sequence[str | Path | Probe]


def _check_layer(model: LanguageModel, layer: int) -> None:
    if not 0 <= layer < model.layers:
        raise InputError(
            "An intervention needs a block after it, so the layer must be 0 to "
            f"{model.layers - 1} for {model.name}, not {layer}."
        )


class ProbeChoice:
    """The probes that were given, and how to find those for any other layer."""

    def __init__(
        self,
        probe: Probes | None,
        count: int | None,
        treebank: str | Path | None,
        layer: int | None,
    ) -> None:
        listed = [probe] if isinstance(probe, str | Path | Probe) else probe or ()
        self.given = [x if isinstance(x, Probe) else load_probe(x, layer=layer) for x in listed]
        self.count, self.treebank, self.layer = count, treebank, layer
        self.files = [treebank, *(x.file for x in self.given)]
        for each in self.given:
            if layer not in (None, each.layer):
                raise InputError(f"The probe is for layer {each.layer}, not layer {layer}.")
        in_range("probes", count, 1, MAX_PROBES)
        if self.given and count not in (None, len(self.given)):
            raise InputError(
                "Give the probes themselves (--probe) or their number (--probes), not both."
            )

    def by_layer(
        self, model: LanguageModel, begun: Mapping[int, list[str]]
    ) -> dict[int, list[Probe]]:
        """`begun` has, for each layer, the hashes of the probes that its run began with, if any."""
        for layer in begun:
            _check_layer(model, layer)
        given = {layer: [x for x in self.given if x.layer == layer] for layer in begun}
        counts = {x: self.count or len(begun[x]) or None for x in begun if not given[x]}
        hashes = [each for layer in counts for each in begun[layer]]
        return given | find_probes(model, counts, self.treebank, hashes)

    def for_one_run(self, model: LanguageModel, begun: list[str]) -> list[Probe]:
        as_in_the_paper = round(DEFAULT_LAYER / 12 * model.layers)
        layer = as_in_the_paper if self.layer is None else self.layer
        return self.given or self.by_layer(model, {layer: begun})[layer]


def by_label(probes: Sequence[Probe], model: LanguageModel) -> dict[str, Probe]:
    """Once each fits the model, and all can stand in one run."""
    probes = [probe.checked(model) for probe in probes]
    for probe in probes:
        _check_layer(model, probe.layer)
    if len(layers := sorted({probe.layer for probe in probes})) > 1:
        raise InputError(f"The probes are for layers {layers}; a run has one, and `sweep` several.")
    if len({probe.placebo for probe in probes}) > 1:
        raise InputError("Some of the probes are placebos and some are not; give each kind a run.")
    if len({probe.dropout for probe in probes}) > 1:
        raise InputError("The probes differ in their rate of dropout; give each rate a run.")
    if len({(probe.kind, probe.tree_distances) for probe in probes}) > 1:
        raise InputError(
            "The probes differ in kind, or in whether they give tree distances, so their radii "
            "would not mean the same; give each kind a run."
        )
    labelled = {probe.label: probe for probe in probes}
    if len(labelled) < len(probes):
        raise InputError("The same probe is given twice.")
    return labelled
