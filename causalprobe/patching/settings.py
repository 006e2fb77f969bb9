"""The choices and defaults of `patch`."""

TASK_ITEMS = 120
COMPONENTS = ("residual", "attention", "mlp", "heads", "neurons")
WHOLE = "whole"  # the subspace that is the whole vector
STRUCTURAL = "structural"
TESTED_NEURONS = 20
PATCH_MARGIN = 0.05  # a site is `used` beyond this share of the whole input's effect
