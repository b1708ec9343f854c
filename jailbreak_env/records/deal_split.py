"""Training and test games that share no deal."""

import dataclasses
import hashlib
import json
import numbers
from collections.abc import Iterable, Iterator

from jailbreak_env.records.record import Record, play_back
from jailbreak_env.records.storage import RecordSource, records_in
from jailbreak_env.support.errors import brief, check_integer


def split(
    source: RecordSource, *, test: float = 0.1, seed: int = 0
) -> tuple[Iterable[Record], Iterable[Record]]:
    """The training games and the test games, which get about a share of `test` of the deals.

    A game's first cards and `seed` alone decide its side, so games on one deal stay together, even
    across files. A file is read again each time that a side is iterated.
    """
    if not isinstance(test, numbers.Real) or not 0 < float(test) < 1:
        raise ValueError(f"test must be a share between 0 and 1, not {brief(test)}")
    source = list(source) if isinstance(source, Iterator) else source
    train = Side(source, float(test), check_integer("seed", seed, 0, 2**64 - 1), is_test=False)
    return train, dataclasses.replace(train, is_test=True)


@dataclasses.dataclass(frozen=True)
class Side:
    """The records on one side of a split."""

    source: RecordSource = dataclasses.field(repr=False)
    test: float
    seed: int
    is_test: bool

    def __iter__(self) -> Iterator[Record]:
        for record in records_in(self.source):
            if (_draw(record, self.seed) < self.test) == self.is_test:
                yield record


def _draw(record: Record, seed: int) -> float:
    """A number from 0 to 1 for the cards that a game begins with, however they were typed."""
    deals = record.deals[:1] if record.position is None else []
    start = play_back(dataclasses.replace(record, moves=[], deals=deals))
    cards = json.dumps([seed, start.spec.write_deal(None, start.states)], sort_keys=True)
    return int.from_bytes(hashlib.sha256(cards.encode()).digest()[:6]) / 2**48
