"""BERT's agreement error on the English Web Treebank's dev and test parts, by attractors and distance."""

import pandas as pd
from inputs import REPORTS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv

result = cp.evaluate([ewt(part) for part in ("dev", "test")], model="bert-base-cased")
print(result)
overall = result.errors.assign(by="", level="")[list(result.breakdown)]
pooled = [table.query("condition == 'all'") for table in (overall, result.breakdown)]
write_csv(REPORTS / "evaluate" / "treebank.csv", pd.concat(pooled))
