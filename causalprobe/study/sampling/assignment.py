"""Each item is assigned one of a run's probes, so that more probes cost no more passes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from causalprobe.hashing import generator
from causalprobe.study.items import Item


class _Rounds:
    """Each dataset's items, and each template's, cut into rounds in which no probe comes twice.

    Rounds are the nodes of a bipartite graph and items its edges, so by König's theorem the
    probes always suffice.
    """

    def __init__(self, items: Sequence[Item], size: int) -> None:
        earlier: Counter[tuple[str, str]] = Counter()
        self.of_item: list[tuple[Hashable, Hashable]] = []
        for item in items:
            dataset, template = ("dataset", item.dataset), ("template", item.template)
            self.of_item.append(
                ((dataset, earlier[dataset] // size), (template, earlier[template] // size))
            )
            earlier.update([dataset, template])
        self.holders: defaultdict[Hashable, dict[str, int]] = defaultdict(dict)  # probe -> item
        self.probes: dict[int, str] = {}

    def give(self, index: int, probe: str) -> None:
        self.probes[index] = probe
        for node in self.of_item[index]:
            self.holders[node][probe] = index

    def free(self, node: Hashable, wanted: str, spare: str) -> None:
        """Free `wanted` in a round that lacks `spare`, by exchanging the two along their path."""
        other = {wanted: spare, spare: wanted}
        path, probe = [], wanted
        while probe in self.holders[node]:
            index = self.holders[node][probe]
            path.append(index)
            (node,) = set(self.of_item[index]) - {node}
            probe = other[probe]
        for index in path:
            for end in self.of_item[index]:
                del self.holders[end][self.probes[index]]
        for index in path:
            self.give(index, other[self.probes[index]])


def assign_probes(items: Sequence[Item], probes: Sequence[str], seed: int) -> list[Item]:
    """The items, each with a probe. Within a dataset or a template, counts differ by at most one.

    Within that, the choice is random, so no lemma is tied to a probe.
    """
    rounds, rng = _Rounds(items, len(probes)), generator(seed, "probes")
    for index, (of_dataset, of_template) in enumerate(rounds.of_item):
        order = [probes[place] for place in rng.permutation(len(probes))]
        wanted = next(probe for probe in order if probe not in rounds.holders[of_dataset])
        if wanted in rounds.holders[of_template]:
            spare = next(probe for probe in order if probe not in rounds.holders[of_template])
            rounds.free(of_template, wanted, spare)
        rounds.give(index, wanted)
    return [replace(item, probe=rounds.probes[index]) for index, item in enumerate(items)]
