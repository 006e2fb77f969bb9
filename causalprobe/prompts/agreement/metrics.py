"""M(P), the error of a prediction (§4.2). In every metric 1 is wrong."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.prompts.agreement.verbs import Verbs


class Scorer:
    """Knows which logits to ask for: the verb list's, singular then plural, and the items' own."""

    def __init__(self, verbs: Verbs, own: Iterable[tuple[int, int]]) -> None:
        singular, plural = zip(*verbs.ids, strict=True)
        self.verbs = verbs
        self.pairs = len(singular)
        self.tokens = [*singular, *plural, *sorted({token for pair in own for token in pair})]
        self._column = {token: column for column, token in enumerate(self.tokens)}

    def __call__(
        self, logits: Tensor, plural: Sequence[bool], verb_ids: Sequence[Sequence[int]]
    ) -> dict[str, Tensor]:
        """logits (sentences, n, tokens) -> (sentences, n) each.

        A sentence's right verb is `plural` or not, and `verb_ids` are its singular and plural.
        """
        sentence = np.arange(len(plural))[:, None]
        numbers = np.array([(many, not many) for many in plural], dtype=int)  # right, wrong
        columns = np.array([[self._column[token] for token in own] for own in verb_ids])
        rows, forms = sent(sentence, logits), logits[..., : 2 * self.pairs].unflatten(2, (2, -1))
        right, wrong = forms[rows, :, sent(numbers, logits)].unbind(1)
        own_right, own_wrong = logits[rows, :, sent(columns[sentence, numbers], logits)].unbind(1)
        log_odds = (wrong.logsumexp(2) - right.logsumexp(2)).double()
        return {
            "prob": torch.sigmoid(log_odds),
            "sd": own_wrong > own_right,
            "pmv": log_odds > 0,
            "evv": 2 * (wrong > right).sum(2) > self.pairs,
        }
