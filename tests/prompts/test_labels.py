import pandas as pd

from causalprobe.evaluation.items.layouts.reading import read_minimal_pairs
from causalprobe.prompts.reading import read_pairs

LABELS = [" the", "the", "11.1", "11.10", "None", "NA"]


def test_a_label_beside_a_prompt_is_text(tmp_path):
    columns = {"dataset": LABELS, "condition": LABELS, "batch": ["7", "7.0", "8"] * 2}
    prompts = {"text": "It {answer: is|are}", "sentence_good": "It is", "sentence_bad": "It are"}
    pd.DataFrame(columns | prompts).to_json(
        path := tmp_path / "t.jsonl", orient="records", lines=True
    )
    assert [pair.dataset for pair in read_pairs(path)] == LABELS
    assert {pair.columns["batch"] for pair in read_pairs(path)} == {"7", "8"}
    assert [pair.condition for pair in read_minimal_pairs(path)] == LABELS
