"""Grouping sentences, by their indices, into batches of about so many tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from causalprobe.engine.encoder import Ids

PADDED = 4  # how many times its tokens a batch may come to in attention, where it is padded


def by_length(sentences: Sequence[Ids], tokens: int) -> Iterator[list[int]]:
    """Sentences of one length, so that nothing is padded."""
    groups = defaultdict(list)
    for index, ids in enumerate(sentences):
        groups[len(ids)].append(index)
    for length, indices in sorted(groups.items()):
        size = max(1, tokens // length)
        for start in range(0, len(indices), size):
            yield indices[start : start + size]


def _shared(a: Ids, b: Ids) -> int:
    return sum(takewhile(bool, (x == y for x, y in zip(a, b, strict=False))))


def by_beginning(sentences: Sequence[Ids], tokens: int) -> Iterator[list[int]]:
    """Sentences that begin alike, with each shared beginning counted once."""
    batch: list[int] = []
    count = longest = 0
    for index in sorted(range(len(sentences)), key=lambda i: tuple(sentences[i])):
        ids = sentences[index]
        count += len(ids) - (_shared(ids, sentences[batch[-1]]) if batch else 0)
        longest = max(longest, len(ids))
        if batch and (count > tokens or (len(batch) + 1) * longest > PADDED * tokens):
            yield batch
            batch, count, longest = [], len(ids), len(ids)
        batch.append(index)
    if batch:
        yield batch
