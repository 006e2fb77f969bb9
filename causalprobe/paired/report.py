"""The files that `test` writes."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from causalprobe.files.destination import Destination, keep_earlier
from causalprobe.files.results import write_csv
from causalprobe.paired.wording import summary
from causalprobe.reporting import family
from causalprobe.reporting.blocks import MAX_ROWS, Picture, Text, page, section
from causalprobe.reporting.render import save_picture, write_page

TABLE, PICTURE, REPORT = "tests.csv", "tests.png", "tests.html"


def write_results(
    to: Destination,
    tests: pd.DataFrame,
    by: Sequence[str],
    effect: str,
    margin: float | None,
    notes: Sequence[str],
) -> None:
    from causalprobe.paired import figures  # matplotlib is slow to import

    picture = Picture("tests", effect, partial(figures.family, tests, by, effect, margin))
    blocks = page(
        summary(tests, by, effect, margin),
        notes,
        [picture],
        section("Every test", family.table(tests, by, effect, MAX_ROWS)),
        section("Method", [Text(family.METHOD + family.RANK_METHOD * ("p_random" in tests))]),
    )
    with to.staging() as stage:
        write_csv(stage / TABLE, tests)
        save_picture(picture, stage / PICTURE)
        write_page(blocks, f"Paired tests of {effect}", stage / REPORT)
        keep_earlier(to, stage, (TABLE, PICTURE, REPORT))
