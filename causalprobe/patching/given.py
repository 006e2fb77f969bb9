"""The subspaces that `patch` does not learn: structural probes, and the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.settings import STRUCTURAL
from causalprobe.runs.folder import Manifest
from causalprobe.subspaces.files import Given
from causalprobe.subspaces.probes.catalog import find_probes, has_probe
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.subspace import Subspace


@dataclass(frozen=True)
class GivenSpaces:
    spaces: dict[tuple[str, int], list[Subspace]] = field(default_factory=dict)  # by name and layer
    hashes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def probes(self) -> int:
        """The most that any layer's items take turns among."""
        return max(map(len, self.spaces.values()))


def _structural_probes(
    design: PatchDesign, model: LanguageModel, layers: Sequence[int], begun: Sequence[str]
) -> dict[int, list[Probe]]:
    """A run keeps the probes that it began with, though more are now at hand or could be trained."""
    count = design.probes
    if design.treebank and not count:
        count = len(begun) // len(layers) or None
    found = find_probes(model, dict.fromkeys(layers, count), design.treebank, begun)
    if design.probes:
        return found
    return {
        layer: [probe for probe in probes if probe.sha256 in begun] or probes
        for layer, probes in found.items()
    }


def _add_structural(
    given: GivenSpaces,
    design: PatchDesign,
    model: LanguageModel,
    layers: Sequence[int],
    begun: Sequence[str],
) -> None:
    any_layers = not (design.layers or design.sites) and design.treebank is None
    if any_layers and (at_hand := [layer for layer in layers if has_probe(model, layer)]):
        if len(at_hand) < len(layers):
            given.warnings.append(
                f"Structural probes are at hand only for layer {', '.join(map(str, at_hand))}; "
                "--treebank trains the others."
            )
        layers = at_hand
    for layer, probes in _structural_probes(design, model, layers, begun).items():
        given.spaces[STRUCTURAL, layer] = [probe.subspace() for probe in probes]
        given.hashes.extend(probe.sha256 for probe in probes)
        given.warnings.extend(f"Layer {layer}: {x}" for x in map(caution, probes) if x)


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


def given_spaces(
    design: PatchDesign, model: LanguageModel, layers: Sequence[int], begun: Manifest | None
) -> GivenSpaces:
    given = GivenSpaces()
    for space in design.given:
        subspace = space.subspace(model.width)
        for layer in _layers_for(space, model, design.component, layers):
            given.spaces[space.name, layer] = [subspace]
        given.hashes.append(space.sha256)
        if space.caution:
            given.warnings.append(space.caution)
    if STRUCTURAL in design.methods:
        hashes = begun["identity"].get("matrices", []) if begun else []
        _add_structural(given, design, model, layers, hashes[len(design.given) :])
    return given
