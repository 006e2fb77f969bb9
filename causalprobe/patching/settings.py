"""The choices and defaults of `patch`."""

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
COMPONENTS = {kind: name for name, kind in KINDS.items()} | {"final": "residual"}
OF_HEADS = ("heads", "queries", "keys", "values")
NOISING, DENOISING, DIFFERENCE = "noising", "denoising", "difference"
DIRECTIONS = {NOISING: (NOISING,), DENOISING: (DENOISING,), "both": (NOISING, DENOISING)}
OUTPUT = "output"  # the receiver of a direct effect
WHOLE = "whole"  # the subspace that is the whole vector
STRUCTURAL = "structural"
TESTED_NEURONS = 20
PATCH_MARGIN = 0.05  # a site is `used` beyond this share of the whole input's effect
