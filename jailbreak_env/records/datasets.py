"""Records as arrays for imitation learning and offline RL, split into training and test games."""

import dataclasses
import hashlib
import json
import numbers
import warnings
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from jailbreak_env.engine.log import EventLog, check_window
from jailbreak_env.engine.observations import movers, observe_seats, whole_table
from jailbreak_env.engine.rewards import Payoff, Reward, check_reward, margins
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.records.record import FINISHED, TRUNCATED, Playback, Record, play_back
from jailbreak_env.records.storage import RecordSource, records_in
from jailbreak_env.support.errors import brief, check_flag, check_integer

Arrays = dict[str, np.ndarray]


def arrays(
    source: RecordSource,
    *,
    reward: Reward = "margin",
    batch_size: int = 16384,
    history: int | None = None,
    player: str | None = None,
    full_state: bool = False,
) -> Iterator[Arrays]:
    """Every decision of the finished games, in order, for imitation learning.

    Args:
        source: The path of a file of records, or records.
        reward: "margin", "win", or a function of a `RoundEnd`.
        batch_size: The decisions in a batch. The last batch may have fewer.
        history: How many of the mover's last events to add to each decision.
        player: Keep only the decisions of the seats that have this name.
        full_state: Whether to add the hidden cards, as labels or for a critic.

    Returns:
        Batches of n decisions, each a dict of arrays:

        - `observations` `[n, 200]` and `masks` `[n, 176]`, as the mover saw them;
        - `actions`, `seats` and `games` (counted from 0), each `[n]`;
        - `returns` `[n]`: the mover's rewards from that move to the end, undiscounted;
        - `history` `[n, history, 40]` and `states` `[n, 369]`, if asked for.

        Hunt has other widths.
    """
    games = moments_of(source, reward, history, player, [FINISHED], full_state)
    return _batches(map(Moments.decisions, games), check_integer("batch_size", batch_size, 1))


def transitions(
    source: RecordSource,
    *,
    reward: Reward = "margin",
    batch_size: int = 16384,
    history: int | None = None,
    player: str | None = None,
    full_state: bool = False,
) -> Iterator[Arrays]:
    """Every decision, in order, with what followed for the seat that made it, for offline RL.

    Args:
        source: The path of a file of records, or records.
        reward: "margin", "win", or a function of a `RoundEnd`.
        batch_size: The decisions in a batch. The last batch may have fewer.
        history: How many of the mover's last events to add to each decision.
        player: Keep only the decisions of the seats that have this name.
        full_state: Whether to add the hidden cards, as labels or for a critic.

    Returns:
        Batches like those of `arrays`, with these in place of `returns`:

        - `next_observations` and `next_masks`: the same seat's next decision, or its last look at
          the table. Likewise `next_history` and `next_states`, if asked for;
        - `rewards` `[n]`: what that seat was paid until then;
        - `terminated` and `truncated` `[n]`: whether the game ended first.
    """
    games = moments_of(source, reward, history, player, [FINISHED, TRUNCATED], full_state)
    return _batches(map(Moments.transitions, games), check_integer("batch_size", batch_size, 1))


class Moments:
    """What the mover saw at each decision of a game, and then what each seat saw at its end."""

    def __init__(
        self,
        record: Record,
        index: int,
        reward: Reward,
        window: int,
        player: str | None,
        full_state: bool,
    ) -> None:
        playback = play_back(record)
        spec = playback.spec
        states = playback.states
        events = playback.log.of(0)
        players = playback.options["num_players"]
        self.record = record
        self.spec = spec
        self.index = index
        self.actions = events["action"].astype(np.int64)
        self.truncated = bool(states["truncated"][-1])
        self.seats = np.concatenate([movers(states[:-1]), np.arange(players)])
        self.names = record.players or [""] * players
        self.wanted = np.array([player in (None, name) for name in self.names])  # by seat

        made = np.minimum(np.arange(len(self.seats)), len(events))  # moves before each moment
        observations, masks = observe_seats(spec, states, made, self.seats)
        self.seen = {"observations": observations, "masks": masks}
        if window:
            lengths = np.minimum(made, window)
            recent = EventLog(events[(made - lengths)[:, None] + np.arange(lengths.max())], lengths)
            rows = np.arange(len(made))
            self.seen["history"] = recent.observe(spec, states[made], rows, self.seats, window)
        if full_state:
            tables = states[made]
            tables["to_move"] = self.seats  # so that each last look counts from its own seat
            self.seen["states"] = whole_table(spec, tables, observations)
        self.paid = _paid_so_far(playback, reward)[made, self.seats]

    def episodes(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The moments of each seat that moved, and the rewards between them.

        As in the Gymnasium environment, the first reward includes any from before the first turn.
        """
        for seat in np.unique(self.seats[: len(self.actions)]):
            own = np.flatnonzero(self.seats == seat)
            yield own, np.diff(self.paid[own[1:]], prepend=0).astype(np.float32)

    def decisions(self) -> Arrays:
        moves = len(self.actions)
        returns = self.paid[moves + self.seats[:moves]] - self.paid[:moves]
        return self._rows(returns=returns.astype(np.float32))

    def transitions(self) -> Arrays:
        moves = len(self.actions)
        following = np.empty(moves, np.int64)
        rewards = np.empty(moves, np.float32)
        for own, earned in self.episodes():
            following[own[:-1]] = own[1:]
            rewards[own[:-1]] = earned
        return self._rows(
            **{f"next_{name}": array[following] for name, array in self.seen.items()},
            rewards=rewards,
            terminated=(following >= moves) & (not self.truncated),
            truncated=(following >= moves) & self.truncated,
        )

    def _rows(self, **more: np.ndarray) -> Arrays:
        """What was seen and done at the wanted seats' decisions, with more columns."""
        moves = len(self.actions)
        rows = {
            **{name: array[:moves] for name, array in self.seen.items()},
            "actions": self.actions,
            "seats": self.seats[:moves],
            "games": np.full(moves, self.index),
            **more,
        }
        if self.wanted.all():
            return rows
        return {name: array[self.wanted[rows["seats"]]] for name, array in rows.items()}


def _paid_so_far(playback: Playback, reward: Reward) -> np.ndarray:
    """Each seat's rewards from the start until each table, at `[moves made, seat]`."""
    spec = playback.spec
    states = playback.states
    players = playback.options["num_players"]
    if check_reward(spec, reward) == "margin":
        points = states["scores"][:, :players] - states["scores"][0, :players]
        return margins(spec, points) * abs(spec.point_value)
    paid = np.zeros((len(states), players))
    if reward == "win":
        paid[-1] = Payoff(spec, reward).pay(states[-1:])
        return paid
    # The table after a round's last move is already the next deal, so that move is made again.
    moves = playback.names()
    ends_round = (np.diff(states["shuffles"]) != 0) | states["is_over"][1:]
    for made in np.flatnonzero(ends_round).tolist():
        paid[made + 1 :] += playback.game(made).step(moves[made], reward=reward)
    return paid


def moments_of(
    source: RecordSource,
    reward: Reward,
    history: int | None,
    player: str | None,
    ends: Collection[str],
    full_state: bool = False,
) -> Iterator[Moments]:
    """Those of each game that has one of these ends, and `player` at its table."""
    check_reward(find_spec(MAIN_GAME), reward)  # at once; each game checks again for its own kind
    window = check_window(history)
    check_flag("full_state", full_state)
    if not isinstance(player, str | None):
        raise ValueError(f"player must be a name that the records have, not {brief(player)}")
    games = _selected(records_in(source), player, ends)
    return (Moments(record, index, reward, window, player, full_state) for index, record in games)


def _selected(
    records: Iterable[Record], player: str | None, ends: Collection[str]
) -> Iterator[tuple[int, Record]]:
    first = None
    left_out = 0
    names = set[str]()
    for index, record in enumerate(records):
        first = first or record.game
        if record.game != first:
            raise ValueError(
                f"game {index + 1} is of {record.game} and the first is of {first}: "
                "their observations do not fit in one array"
            )
        names.update(record.players)
        if player is not None and player not in record.players:
            continue
        if record.end not in ends:
            left_out += 1
        elif record.moves:
            yield index, record
    if first and player is not None and player not in names:
        raise ValueError(f"no game has the player {player!r}; they have {brief(sorted(names))}")
    if left_out:
        warnings.warn(f"{left_out} game(s) left out: they were not played to the end", stacklevel=4)


def _batches(games: Iterator[Arrays], size: int) -> Iterator[Arrays]:
    held: list[Arrays] = []
    count = 0
    for game in games:
        while count + len(game["actions"]) >= size:
            cut = size - count
            yield _joined([*held, {name: array[:cut] for name, array in game.items()}])
            game = {name: array[cut:] for name, array in game.items()}
            held = []
            count = 0
        held.append(game)
        count += len(game["actions"])
    if count:
        yield _joined(held)


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def split(
    source: RecordSource, *, test: float = 0.1, seed: int = 0
) -> tuple[Iterable[Record], Iterable[Record]]:
    """Divide games into a training side and a test side.

    A game's first cards and `seed` alone decide its side, so games on one deal stay together, even
    across files.

    Args:
        source: The path of a file of records, or records.
        test: The share of the deals that goes to the test side, on average.
        seed: Another seed gives another division.

    Returns:
        The training records and the test records. Each reads the file again when it is iterated.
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
