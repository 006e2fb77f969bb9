"""Each item is assigned one of a run's probes, so that more probes cost no more passes.

Each dataset's items, and each template's, are cut into rounds in which no probe comes twice. Rounds
are the nodes of a bipartite graph and items its edges, so by König's theorem the probes suffice.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from causalprobe.hashing import generator
from causalprobe.study.items import Item

Round = dict[str, tuple[int, "Round"]]  # probe -> the item that has it, and that item's other round


def _rounds(groups: Sequence[str], size: int) -> list[Round]:
    """Each item's round within its group, still empty."""
    turns: dict[str, count] = defaultdict(count)
    rounds: dict[tuple[str, int], Round] = defaultdict(dict)
    return [rounds[group, next(turns[group]) // size] for group in groups]


def _free(node: Round, wanted: str, spare: str) -> None:
    """Free `wanted` in a round that lacks `spare`, by exchanging the two along their path."""
    other = {wanted: spare, spare: wanted}
    while node:
        onward = node[wanted][1] if wanted in node else {}
        node.update({other[probe]: node.pop(probe) for probe in other if probe in node})
        node, wanted = onward, other[wanted]


def assign_probes(items: Sequence[Item], probes: Sequence[str], seed: int) -> list[Item]:
    """The items, each with a probe. Within a dataset or a template, counts differ by at most one.

    Within that, the choice is random, so no lemma is tied to a probe.
    """
    rng = generator(seed, "probes")
    by_dataset = _rounds([item.dataset for item in items], len(probes))
    by_template = _rounds([item.template for item in items], len(probes))
    for index, (of_dataset, of_template) in enumerate(zip(by_dataset, by_template, strict=True)):
        order = [probes[place] for place in rng.permutation(len(probes))]
        wanted = next(probe for probe in order if probe not in of_dataset)
        _free(of_template, wanted, next(probe for probe in order if probe not in of_template))
        of_dataset[wanted], of_template[wanted] = (index, of_template), (index, of_dataset)
    assigned = {index: probe for node in by_dataset for probe, (index, _) in node.items()}
    return [replace(item, probe=assigned[index]) for index, item in enumerate(items)]
