"""The subspaces that `patch` does not learn: structural probes, and the user's own."""

from collections.abc import Sequence

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.settings import STRUCTURAL
from causalprobe.runs.folder import Manifest
from causalprobe.subspaces.files import Given
from causalprobe.subspaces.probes.catalog import find_probes, has_probe
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.subspace import Subspace


def _layers_for(
    space: Given, model: LanguageModel, component: str, layers: Sequence[int]
) -> Sequence[int]:
    """A file that records where it was learned is used only there."""
    if space.fingerprint and (cause := model.identity.mismatch(space.fingerprint)):
        raise InputError(
            f"{space.name} was learned from another model than {model.name} ({cause}). To try it "
            "here all the same, give its bare matrix."
        )
    if space.component not in (None, component):
        raise InputError(f"{space.name} is for the component {space.component}, not {component}.")
    if space.layer is not None and space.layer not in layers:
        raise InputError(f"{space.name} is for layer {space.layer}, which is not being patched.")
    return layers if space.layer is None else [space.layer]


class GivenSpaces:
    def __init__(
        self, design: PatchDesign, model: LanguageModel, layers: list[int], begun: Manifest | None
    ) -> None:
        self.spaces: dict[tuple[str, int], list[Subspace]] = {}  # by name and layer
        self.hashes = [space.sha256 for space in design.given]
        self.warnings = [space.caution for space in design.given if space.caution]
        for space in design.given:
            subspace = space.subspace(model.width)
            for layer in _layers_for(space, model, design.component, layers):
                self.spaces[space.name, layer] = [subspace]
        if STRUCTURAL in design.methods:
            hashes = begun["identity"].get("matrices", []) if begun else []
            self._add_structural(design, model, layers, hashes[len(design.given) :])

    def _add_structural(
        self, design: PatchDesign, model: LanguageModel, layers: list[int], begun: Sequence[str]
    ) -> None:
        any_layers = not (design.layers or design.sites) and design.treebank is None
        if any_layers and (at_hand := [layer for layer in layers if has_probe(model, layer)]):
            if len(at_hand) < len(layers):
                self.warnings.append(
                    f"Structural probes are at hand only for layer {', '.join(map(str, at_hand))}; "
                    "--treebank trains the others."
                )
            layers = at_hand
        # A run keeps the probes that it began with, though more are now at hand or could be trained.
        count = design.probes or (len(begun) // len(layers) if design.treebank else 0)
        found = find_probes(model, dict.fromkeys(layers, count or None), design.treebank, begun)
        for layer, probes in found.items():
            if not design.probes:
                probes = [probe for probe in probes if probe.sha256 in begun] or probes
            self.spaces[STRUCTURAL, layer] = [probe.subspace() for probe in probes]
            self.hashes += [probe.sha256 for probe in probes]
            self.warnings += [f"Layer {layer}: {x}" for x in map(caution, probes) if x]

    def names_at(self, layer: int) -> list[str]:
        return [name for name, own in self.spaces if own == layer]
