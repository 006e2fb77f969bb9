"""M(P), the error of a prediction (§4.2). In every metric 1 is wrong."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from causalprobe.prompts.agreement.verbs import Verbs


class Scorer:
    """Knows which logits to ask for: the verb list's, singular then plural, and the items' own."""

    def __init__(self, verbs: Verbs, own: Iterable[tuple[int, int]]) -> None:
        singular, plural = zip(*verbs.ids, strict=True)
        self.verbs = verbs
        self.pairs = len(singular)
        self.tokens = [*singular, *plural, *sorted({token for pair in own for token in pair})]
        self._column = {token: column for column, token in enumerate(self.tokens)}

    def __call__(self, logits: Tensor, plural: bool, verb_ids: Sequence[int]) -> dict[str, Tensor]:
        """logits (n, tokens) of a sentence whose right verb is `plural` or not -> (n,) each."""
        forms = logits[:, : 2 * self.pairs].view(-1, 2, self.pairs)
        right, wrong = forms[:, int(plural)], forms[:, int(not plural)]
        log_odds = (wrong.logsumexp(1) - right.logsumexp(1)).double()
        own_right, own_wrong = (logits[:, self._column[verb_ids[n]]] for n in (plural, not plural))
        return {
            "prob": torch.sigmoid(log_odds),
            "sd": own_wrong > own_right,
            "pmv": log_odds > 0,
            "evv": 2 * (wrong > right).sum(1) > self.pairs,
        }
