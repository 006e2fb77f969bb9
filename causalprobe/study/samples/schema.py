"""The samples table's columns, declared once. docs/study.md says what each means."""

import pyarrow as pa

from causalprobe.prompts.agreement import BINARY, LEMMAS
from causalprobe.runs.folder import TAG

ITEM = ("dataset", "item")
FACTORS = (*LEMMAS, "template", "probe")  # what a result can generalise over
ARM = ("intervention", "radius", "control", "swapped")
SENTENCE = ("text", "verb")
LENGTHS = ("delta", "delta_hidden")
DECODED = tuple(
    f"n_{space}" for space in ("subspace", "complement", "hidden", "random", "shuffled", "subject")
)
CLEAN_DISTANCES = ("dist_s_v", "dist_d_s", "dist_d_v")
MOVED_DISTANCES = tuple(
    f"dist_{pair}" for pair in ("dp_s", "dp_v", "dp_d", "dp_ps", "ps_v", "dp_pd", "pd_v")
)
OF_ITEM = ("mass", "prob_twin")  # from clean passes, so the same on all of an item's rows
REQUIRED = (*ITEM, *LEMMAS, *ARM, "delta")  # and one of the outcomes

# Every column in the order in which it is written, with its Arrow type.
TYPES_V1 = {
    **dict.fromkeys((*ITEM, *LEMMAS, "intervention"), "string"),
    "radius": "float64",
    "control": "bool",
    "swapped": "bool",
    "delta": "float64",
    "prob": "float64",
    **dict.fromkeys(BINARY, "int8"),
    "draw": "int16",
    **dict.fromkeys(SENTENCE, "string"),
    "delta_hidden": "float64",
    **dict.fromkeys((*DECODED, *CLEAN_DISTANCES, *MOVED_DISTANCES), "float32"),
}
TYPES = TYPES_V1 | {
    "template": "string",
    "probe": "string",
    "mass": "float32",
    "prob_twin": "float32",
}

MAX_CELLS = 30_000_000  # items × arms, which analysis holds in memory


def shard_schema(version: int) -> pa.Schema:
    """The columns of a sampled run in that format."""
    types = TYPES_V1 if version == 1 else TYPES
    return pa.schema(types.items(), metadata={TAG: str(version)})
