"""Count verb lemmas in the EWT training set and inflect them: the package's verb list."""

from collections import Counter

import conllu
import pandas as pd
from inputs import ewt
from lemminflect import getAllInflections

from causalprobe.files.results import write_csv
from causalprobe.files.text import open_text
from causalprobe.prompts.agreement.verbs import ENGLISH

with open_text(ewt("train")) as file:
    counts = Counter(
        token["lemma"].lower()
        for sentence in conllu.parse_incr(file)
        for token in sentence
        if isinstance(token["id"], int)
        and token["upos"] in ("VERB", "AUX")
        and token["xpos"] != "MD"
    )

rows = []
for lemma, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
    forms = getAllInflections(lemma, upos="VERB")
    if lemma.isalpha() and "VBZ" in forms:
        singular, plural = forms["VBZ"][0], "are" if lemma == "be" else lemma
        if singular != plural:
            rows.append((singular, plural, count))
write_csv(ENGLISH, pd.DataFrame(rows, columns=["singular", "plural", "count"]))
print(f"{len(rows)} verbs")
