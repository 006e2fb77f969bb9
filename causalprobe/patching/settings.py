"""The choices and defaults of `patch`."""

from causalprobe.engine.sites import Site

# Each component, and its kind of site.
KINDS = {
    "residual": "resid",
    "attention": "attn",
    "mlp": "mlp",
    "heads": "head",
    "neurons": "neuron",
    "queries": "q",
    "keys": "k",
    "values": "v",
}
COMPONENTS = tuple(KINDS)
OF_HEADS = ("heads", "queries", "keys", "values")
NOISING, DENOISING, DIFFERENCE = "noising", "denoising", "difference"
DIRECTIONS = {NOISING: (NOISING,), DENOISING: (DENOISING,), "both": (NOISING, DENOISING)}
OUTPUT = "output"  # the receiver of a direct effect
WHOLE = "whole"  # the subspace that is the whole vector
STRUCTURAL = "structural"
TESTED_NEURONS = 20
PATCH_MARGIN = 0.05  # a site is `used` beyond this share of the whole input's effect


def site_name(component: str, layer: int, unit: int | None) -> str:
    return str(Site(KINDS[component], layer - 1, unit))
