"""One learner against opponents, in many games: the engine under every single-agent API."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.adapters.resets import game_at
from jailbreak_env.engine.games import CALLER, Tables, check_actions, consecutive_seeds
from jailbreak_env.engine.policy import as_policy
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import NEXT_GAME, SEAT, derive_seeds
from jailbreak_env.support.errors import ResetNeededError, check_integer, check_seed

MOST_REDEALS = 1000


class Solo:
    """Games that are always either over or waiting for their learner.

    `opponents` is one policy, or one for each other seat, from the learner's left. `seat` is the
    learner's, or None to draw it for each game.
    """

    def __init__(
        self,
        num_envs: int,
        *,
        opponents: Any = None,
        seat: int | None = None,
        reward: str = "margin",
        on_illegal: str = "raise",
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self.spec = find_spec(game)
        self.tables = Tables(self.spec, num_envs, options, Payoff(self.spec, reward, on_illegal))
        self.players = self.tables.options["num_players"]
        self._seat = None if seat is None else check_integer("seat", seat, 0, self.players - 1)
        self.set_opponents(self.spec.yardstick if opponents is None else opponents)
        self.seats = np.zeros(num_envs, np.int64)
        self.forfeited = np.zeros(num_envs, bool)
        self.started = False
        self._seeds = np.zeros(num_envs, np.uint64)  # each row's sequence; no position alters it

    def set_opponents(self, opponents: Any) -> None:
        if isinstance(opponents, list | tuple):
            if len(opponents) != self.players - 1:
                raise ValueError(
                    f"opponents must be one policy, or one for each of the {self.players - 1} "
                    f"other seats, not {len(opponents)}"
                )
            self._policies = [as_policy(opponent, self.spec) for opponent in opponents]
            self.sources, from_left = list(opponents), list(range(self.players - 1))
        else:
            self._policies = [as_policy(opponents, self.spec)]
            self.sources, from_left = [opponents], [0] * (self.players - 1)
        self._seatings = np.array([np.roll([CALLER, *from_left], s) for s in range(self.players)])

    def reset(self, seed: int | None) -> None:
        """Game `i` is dealt from `seed + i`; without a seed, each row goes on to its next game."""
        self.start(self.tables.rows, self._next_seeds(seed))

    def restart(self, rows: np.ndarray) -> None:
        if len(rows):
            self.start(rows, derive_seeds(self._seeds[rows], NEXT_GAME))

    def start(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        for _ in range(MOST_REDEALS):
            self.tables.start(rows, seeds)
            self._seeds[rows] = seeds
            self._take_seats(rows, seeds)
            self._play_opponents()
            # With tiny hands, a game can end before its learner has had a turn.
            ended = self.ended[rows]
            if not ended.any():
                return
            rows, seeds = rows[ended], derive_seeds(seeds[ended], NEXT_GAME)
        raise ValueError("with these options the game ends before the learner's seat gets a turn")

    def start_position(self, position: Mapping[str, Any], seed: int | None) -> None:
        """Continue every game from a position. A learner with no fixed seat is the one to move."""
        seeds = self._next_seeds(seed)
        game = game_at(self.spec, position, self.tables.options, seed, int(seeds[0]))
        self.tables.start(self.tables.rows, seeds)
        self._seeds[:] = seeds
        self.tables.states[:] = game.states
        self.seats[:] = game.to_move if self._seat is None else self._seat
        self.forfeited[:] = False
        self._play_opponents()
        if self.ended.any():
            self.started = False
            raise ValueError("from this position the game ends before the learner gets a turn")

    def step(self, actions: Any) -> np.ndarray:
        """Move the learners of the unfinished games, then their opponents. Returns the rewards."""
        self.check_started()
        tables = self.tables
        rows = np.flatnonzero(~self.ended)
        actions = check_actions(actions, len(self.seats))[rows]
        illegal = tables.screen(rows, actions)
        for row in rows[illegal]:
            tables.rewards[row] += tables.payoff.forfeit(tables.states[row])
            self.forfeited[row] = True
        tables.step(rows[~illegal], actions[~illegal])
        self._play_opponents()
        rewards = tables.rewards[tables.rows, self.seats]
        tables.rewards[:] = 0
        return rewards

    def check_started(self) -> None:
        if not self.started:
            raise ResetNeededError("no game is in progress: call reset()")

    @property
    def ended(self) -> np.ndarray:
        return self.tables.states["is_over"].copy()

    @property
    def truncated(self) -> np.ndarray:
        return self.tables.states["truncated"].copy()

    def observe(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The learners' observations and masks."""
        rows = self.tables.rows if rows is None else rows
        observations = np.zeros((len(rows), self.spec.observation.size), np.float32)
        masks = np.zeros((len(rows), self.spec.num_actions), np.int8)
        records = self.spec.observation.records(observations)
        loops.observe_seats(self.tables.states, rows, self.seats, records, masks)
        return observations, masks

    def facts(self) -> dict[str, np.ndarray]:
        """What goes into each game's info, beside the mask."""
        return {
            "seat": self.seats.copy(),
            "score": self.tables.states["scores"][self.tables.rows, self.seats].astype(np.int64),
            "illegal_action": self.forfeited.copy(),
        }

    def _next_seeds(self, seed: int | None) -> np.ndarray:
        if seed is None and self.started:
            return derive_seeds(self._seeds, NEXT_GAME)
        return consecutive_seeds(check_seed(seed), len(self._seeds))

    def _take_seats(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        seat = self._seat
        self.seats[rows] = derive_seeds(seeds, SEAT) % self.players if seat is None else seat
        self.forfeited[rows] = False

    def _play_opponents(self) -> None:
        # If an opponent fails, games are left on its turn, and only a reset makes them usable.
        self.started = False
        self.tables.play(self._policies, self._seating())
        self.started = True

    def _seating(self) -> np.ndarray:
        return self._seatings[self.seats]
