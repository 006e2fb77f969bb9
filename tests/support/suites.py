"""Small SyntaxGym suites."""

import json


def save_suite(path, formula, *items, **meta):
    """An item maps each condition to its regions, parted by `|`."""

    def regions(text):
        return [{"region_number": n, "content": x} for n, x in enumerate(text.split("|"), start=1)]

    entries = [
        {"conditions": [{"condition_name": k, "regions": regions(v)} for k, v in item.items()]}
        for item in items
    ]
    predictions = [{"type": "formula", "formula": formula} if isinstance(formula, str) else formula]
    path.write_text(json.dumps({"meta": meta, "predictions": predictions, "items": entries}))
    return path
