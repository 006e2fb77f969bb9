"""The items of a run of `patch`, `circuit` or `steer`: from a table or a task to a model's tokens."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from typing import Any

import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.hashing import digest, generator
from causalprobe.prompts.chat import for_chat
from causalprobe.prompts.donors import Encoder, Exchange, PatchItem, Prompt
from causalprobe.prompts.factors import PAIR
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.plain import PlainPair, PlainRow, plain_pairs
from causalprobe.prompts.reading import ColumnNames, ItemTable, read_pairs
from causalprobe.prompts.released import tidied
from causalprobe.prompts.tasks import task_pairs
from causalprobe.prompts.tokens import Unusable
from causalprobe.settings import ANSWER, EVERY_TOKEN, MAX_ITEMS, TASK_ITEMS, TASKS, in_range, one_of

MOST_DROPPED = 5000  # in a row, before a built-in task is given up
EACH_TOKEN = "tokens"  # stands for the regions token0, token1 and so on
_POSITION = re.compile(r"token(s|\d+)")
_PARTICULARS = re.compile(r""" ['"].*['"](?= |$)|: .*""", re.DOTALL)  # of a reason to drop an item
SHOWN = 200  # characters of an example's prompt


def _tokens(item: PatchItem) -> tuple:
    """In plain values, so that no class's `repr` enters a stored identity."""

    def answers(prompt: Prompt) -> tuple:
        return tuple(x[0][0] if [*map(len, x)] == [1] else x for x in prompt.answers)

    prompts = [(x.ids, x.readout, answers(x)) for e in item.exchanges for x in e]
    return item.pair.dataset, tidied(item.pair.text), prompts


@dataclass(frozen=True, eq=False)
class Items:
    model: LanguageModel
    chosen: list[PatchItem]  # by dataset and length, since prompts of one length run together
    dropped: pd.DataFrame  # dropped.csv
    named: list[str]  # the regions that the items have
    regions: list[str]  # those that were asked for
    is_task: bool
    probes: int = 0  # among which the items take turns

    def __post_init__(self) -> None:
        if not self.chosen:
            _, text, reason = self.dropped.iloc[0]
            raise InputError(f"No item can be used with this model: in {text[:80]!r}, {reason}.")

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return [exchange for item in self.chosen for exchange in item.exchanges]

    @cached_property
    def table(self) -> pd.DataFrame:
        """items.csv."""
        rows = []
        for pair in (item.pair for item in self.chosen):
            both = sorted(pair.write(donor=x, donor_answer=x).text for x in (False, True))
            rows.append(pair.levels(causal=self.model.causal) | {PAIR: " | ".join(both)})
        table = pd.DataFrame(rows).fillna("")
        table = table.assign(**{name: "" for name in self.named if name not in table})
        if self.probes:
            table["probe"] = [f"seed-{item.order % self.probes}" for item in self.chosen]
        return table

    @property
    def longest(self) -> int:
        return max(x.length for e in self.exchanges for x in e)

    def without(self, reasons: dict[int, str]) -> "Items":
        """Less some items, by index."""
        pairs = [item.pair for item in self.chosen]
        rows = [(pairs[index].dataset, pairs[index].text, why) for index, why in reasons.items()]
        dropped = pd.DataFrame([*self.dropped.to_numpy(), *rows], columns=self.dropped.columns)
        chosen = [item for index, item in enumerate(self.chosen) if index not in reasons]
        return replace(self, chosen=chosen, dropped=dropped)

    def identity(self) -> dict[str, Any]:
        """What must be equal of the model and the items, for two commands to be the same run."""
        return {
            "model": self.model.fingerprint,
            "precision": self.model.precision,
            "items": len(self.chosen),
            "start_token": bool(self.model.start),
            "sentences": digest([_tokens(item) for item in self.chosen]),
        }

    def warnings(self) -> Iterator[str]:
        if not self.is_task:  # which only takes others in their place
            reasons = Counter(_PARTICULARS.sub("", reason) for reason in self.dropped["reason"])
            total = len(self.chosen) + len(self.dropped)
            for reason, count in reasons.most_common():
                yield f"Left out {count:,} of {total:,} items, because {reason}. dropped.csv lists them."
        if self.model.caution:
            yield self.model.caution
        if respaced := [item.pair for item in self.chosen if item.pair.is_respaced]:
            examples = (
                respaced[0].write(donor=False, donor_answer=x).text[-60:] for x in (False, True)
            )
            if isinstance(respaced[0], PlainPair):
                yield (
                    f"In {len(respaced):,} of the items, a space was added before an answer that "
                    f"would run into the prompt's last word, as in {next(examples)!r}."
                )
            else:
                yield (
                    f"In {len(respaced):,} of the items, a space was added before an answer that is a "
                    "word, or left out before one that is a punctuation mark, as in "
                    f"{' and '.join(map(repr, examples))}. Write {{answer:s|ed}} to "
                    "join an ending to a word, and {answer: it| .} to keep a space."
                )

    def example(self) -> dict[str, str]:
        """One item, decoded from the tokens that the model is given."""
        item, decode = min(self.chosen, key=lambda item: item.order), self.model.tokenizer.decode
        base, donor = (item.mirrored() if item.is_mirrored else item).exchanges[0]

        def shown(text: str) -> str:
            return repr(text if len(text) <= SHOWN else f"…{text[-SHOWN:]}")

        def tokens(answers: Sequence[Sequence[int]]) -> str:
            each = [" + ".join(repr(decode([token])) for token in answer) for answer in answers[:4]]
            return " or ".join(each + ["…"] * (len(answers) > 4)) or "none"

        example = {"clean": shown(decode(base.ids))}
        if donor.ids != base.ids:
            example["corrupted"] = shown(decode(donor.ids))
        example |= {"answer": tokens(base.answers[0]), "wrong": tokens(base.answers[1])}
        regions = [
            f"{name} {shown(decode([base.ids[at] for at in base.regions[name]]))}"
            for name in self.named
            if name in base.regions
        ]
        example["regions"] = ", ".join(regions[:12] + ["…"] * (len(regions) > 12))
        return example | {"template": shown(item.pair.levels(causal=self.model.causal)["template"])}

    def description(self, *warnings: str) -> dict[str, Any]:
        """Their part of a run's manifest. `warnings` are the tool's own."""
        return {
            "warnings": list(dict.fromkeys([*self.warnings(), *warnings])),
            "example": self.example(),
            "items": len(self.chosen),
            "dropped": len(self.dropped),
        }


def _by_position(exchange: Exchange) -> Exchange:
    exchange.check_lengths([EVERY_TOKEN], "all")
    each = {f"token{at}": (at,) for at in range(len(exchange.base.ids))}
    return Exchange(*(replace(x, regions=each | x.regions) for x in exchange))


def _choose(
    pairs: Iterable[PromptPair],
    count: int | None,
    encode: Callable[[PromptPair], tuple[Exchange, ...]],
) -> tuple[list[PatchItem], pd.DataFrame]:
    """The first `count` usable pairs of each dataset, and those that were passed over.

    `pairs` may be endless if they are of one dataset.
    """
    items: dict[tuple[str, str], PatchItem] = {}
    dropped: list[tuple[str, str, str]] = []
    taken: Counter[str] = Counter()
    endless = not isinstance(pairs, Collection)
    for pair in pairs:
        if endless and (len(items) == count or len(dropped) > MOST_DROPPED * (1 + len(items))):
            break
        if taken[pair.dataset] == count:
            continue
        try:
            if (pair.dataset, pair.text) in items:
                raise Unusable("it repeats an earlier item")
            items[pair.dataset, pair.text] = PatchItem(pair, encode(pair), taken[pair.dataset])
            taken[pair.dataset] += 1
        except Unusable as reason:
            dropped.append((pair.dataset, pair.text, str(reason)))
    chosen = sorted(items.values(), key=lambda x: (x.pair.dataset, len(x.base.ids)))
    return chosen, pd.DataFrame(dropped, columns=["dataset", "item", "reason"])


class ItemSource:
    """What a user asks for, read and checked before any model is loaded. `items` is per dataset."""

    def __init__(
        self,
        table: ItemTable | None,
        *,
        task: str | None = None,
        items: int | None = None,
        columns: ColumnNames = None,
        chat: bool = False,
        seed: int = 0,
        has_donors: bool = True,
    ) -> None:
        if (table is None) == (task is None):
            raise InputError(f"Give either a file of items or a --task ({', '.join(TASKS)}).")
        in_range("items", items, 1, MAX_ITEMS)
        in_range("seed", seed, 0, 2**32 - 1)
        if task is not None:
            one_of("task", task, TASKS)
            if columns:
                raise InputError("--columns goes with a file of items.")
        rows = [] if table is None else read_pairs(table, columns, has_donors=has_donors)
        self.written = [row for row in rows if isinstance(row, PromptPair)]  # in our notation
        self.plain = [row for row in rows if isinstance(row, PlainRow)]
        self.task, self.chat, self.seed = task, chat, seed
        self.count = items or (TASK_ITEMS if task else None)

    def _pairs(self, model: LanguageModel) -> tuple[Iterable[PromptPair], Sequence[PromptPair]]:
        """In a run's order, which a file's own does not affect; and some that show every region."""
        if self.task:
            endless, again = tee(task_pairs(self.task, self.seed, causal=model.causal))
            return endless, [next(again)]
        pairs = self.written or plain_pairs(self.plain, model, chat=self.chat)
        ordered = sorted(pairs, key=lambda pair: (pair.dataset, tidied(pair.text), pair.text))
        return [ordered[i] for i in generator(self.seed, "items").permutation(len(pairs))], pairs

    def choose(
        self,
        model: LanguageModel,
        regions: Sequence[str] = (),
        pieces: str = "last",
        *,
        check: Callable[[Exchange], None] | None = None,
        one_token: bool = False,
    ) -> Items:
        """`regions` are by default all that are named. `check` raises Unusable to drop an item."""
        model = for_chat(model) if self.chat else model
        pairs, showing = self._pairs(model)
        named = list(dict.fromkeys(name for pair in showing for name in pair.regions))
        named.sort(key=lambda name: name == ANSWER)
        asked = list(dict.fromkeys(regions or named))
        positions = [name for name in asked if name not in named and _POSITION.fullmatch(name)]
        if unknown := [name for name in asked if name not in (*named, *positions, EVERY_TOKEN)]:
            raise InputError(
                f"No item has the region {unknown[0]} (there are: "
                f"{', '.join([*named, EVERY_TOKEN, EACH_TOKEN])})."
            )
        encoder = Encoder(model, self.chat, one_token)

        def encode(pair: PromptPair) -> tuple[Exchange, ...]:
            exchanges = encoder.exchanges(pair)
            for exchange in exchanges:
                exchange.check_lengths(asked, pieces)
                if check:
                    check(exchange)
            return tuple(map(_by_position, exchanges)) if positions else exchanges

        items = Items(model, *_choose(pairs, self.count, encode), named, asked, bool(self.task))
        if EACH_TOKEN in positions:
            each = [f"token{at}" for at in range(max(len(e.base.ids) for e in items.exchanges))]
            items = replace(items, regions=[*(x for x in asked if x not in positions), *each])
        if not any(e.positions(name, pieces) for e in items.exchanges for name in items.regions):
            raise InputError(f"No usable item has {asked[0]} in both its base and its donor.")
        return items
