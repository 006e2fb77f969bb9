"""BERT's agreement error on the English Web Treebank, by attractors and by distance."""

import pandas as pd
from inputs import REPORTS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv

result = cp.evaluate([ewt(part) for part in ("train", "dev", "test")], model="bert-base-cased")
print(result)
overall = result.errors.assign(by="", level="")[list(result.breakdown)]
pooled = [table.query("condition == 'all'") for table in (overall, result.breakdown)]
write_csv(REPORTS / "evaluate" / "treebank.csv", pd.concat(pooled))
