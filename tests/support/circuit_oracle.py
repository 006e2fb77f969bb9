"""A circuit's estimates by their definitions, with plain hooks."""

import numpy as np
import torch


def _every_site(hooks, places):
    kinds, blocks = {place.site.kind for place in places}, range(len(hooks.blocks))
    sites = [f"L{b}.{kind}" for kind in kinds & {"attn", "mlp"} for b in blocks]
    if "neuron" in kinds:
        sites += [f"L{b}N{n}" for b in blocks for n in range(hooks.model.config.intermediate_size)]
    return sites + hooks.heads * ("head" in kinds)


def estimates(hooks, items, places, rivals, ablation):
    """Sufficient, necessary, each group's needed, specific, and the error for one prompt."""
    sites = _every_site(hooks, places)
    donors = [hooks.activations(item["donor"], sites) for item in items]
    if ablation == "mean":
        alike = [
            [
                x
                for x, other in zip(donors, items, strict=True)
                if other["template"] == item["template"]
            ]
            for item in items
        ]
        donors = [
            {site: torch.stack([x[site] for x in own]).mean(0) for site in sites} for own in alike
        ]

    def m(chosen, keep=True):
        each = []
        for item, values in zip(items, donors, strict=True):
            every, puts = range(len(item["clean"])), []
            for site in sites:
                named = {
                    at
                    for x in chosen
                    if str(x.site) == site
                    for at in item["regions"].get(x.region, every)
                }
                if ablated := [at for at in every if (at in named) != keep]:
                    puts.append((site, ablated, values[site][ablated]))
            each.append(hooks.difference(item["clean"], *item["answers"], puts))
        return np.array(each)

    model, empty, circuit = m([], keep=False), m([]), m(places)
    R = np.mean(model - empty)
    groups = dict.fromkeys(place.group for place in places)
    errors = [abs(1 - np.mean(x - empty) / R) for x in (circuit, *map(m, rivals))]
    return [
        np.mean(circuit - empty) / R,
        np.mean(model - m(places, keep=False)) / R,
        *(np.mean(circuit - m([x for x in places if x.group != group])) / R for group in groups),
        (errors[0] - np.mean(errors[1:])) * np.sign(R),
        np.mean(abs(circuit - model)) / R,
    ]
