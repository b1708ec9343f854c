"""Records as arrays, for imitation learning."""

import os
import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from jailbreak_env.engine.observations import observe_movers
from jailbreak_env.engine.spec import GameSpec, find_spec
from jailbreak_env.kernels import payoff
from jailbreak_env.records.record import FINISHED, Record, play_back
from jailbreak_env.records.storage import Source, read
from jailbreak_env.support.errors import brief, check_choice, check_integer

Arrays = dict[str, np.ndarray]


def arrays(
    source: Source | Record | Iterable[Record], *, reward: str = "margin", batch_size: int = 16384
) -> Iterator[Arrays]:
    """Every decision of a file's finished games, in order, in batches of `batch_size`.

    A batch has `observations` and `masks` as the mover saw them, `actions`, `returns` (the
    mover's rewards from that move to the end, undiscounted), `seats`, and `games` (from 0).
    """
    for_win = check_choice("reward", reward, ("margin", "win")) == "win"
    batch_size = check_integer("batch_size", batch_size, 1)
    records = read(source) if isinstance(source, str | os.PathLike) else source
    return _batches(
        _games([records] if isinstance(records, Record) else records, for_win), batch_size
    )


def _games(records: Iterable[Record], for_win: bool) -> Iterator[Arrays]:
    spec, left_out = None, 0
    for index, record in enumerate(records):
        if not isinstance(record, Record):
            raise ValueError(f"arrays takes one file's path, or Records, not {brief(record)}")
        spec = spec or find_spec(record.game)
        if record.game != spec.name:
            raise ValueError(
                f"game {index + 1} is of {record.game} and the first is of {spec.name}: "
                "their observations do not fit in one array"
            )
        if record.end != FINISHED:
            left_out += 1
        elif record.moves:
            yield {**_decisions(spec, record, for_win), "games": np.full(len(record.moves), index)}
    if left_out:
        warnings.warn(f"{left_out} game(s) left out: unfinished ones have no returns", stacklevel=3)


def _decisions(spec: GameSpec, record: Record, for_win: bool) -> Arrays:
    playback = play_back(record)
    states, game = playback.states[:-1], playback.game(len(record.moves))
    observations, masks = observe_movers(spec, states)
    seats = states["to_move"].astype(np.int64)

    # Rewards are linear in points, so a return is the pay for all the points still to come.
    returns = np.empty(len(states), np.float32)
    so_far, moments = np.unique(states["scores"], axis=0, return_inverse=True)
    for index, scores in enumerate(so_far):
        game.states["points"] = game.states["scores"] - scores
        rewards = np.zeros((1, game.num_players))
        payoff.pay_one(game.states, spec.point_value, for_win, rewards)
        chosen = moments.ravel() == index
        returns[chosen] = rewards[0, seats[chosen]]
    return {
        "observations": observations,
        "masks": masks,
        "actions": playback.actions,
        "returns": returns,
        "seats": seats,
    }


def _batches(games: Iterator[Arrays], size: int) -> Iterator[Arrays]:
    held: list[Arrays] = []
    count = 0
    for game in games:
        while count + len(game["actions"]) >= size:
            cut = size - count
            yield _joined([*held, {name: array[:cut] for name, array in game.items()}])
            game, held, count = {name: array[cut:] for name, array in game.items()}, [], 0
        held.append(game)
        count += len(game["actions"])
    if count:
        yield _joined(held)


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
