"""One learner against opponents, in many games: what every single-agent interface is built on."""

from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.game_array import Games, row_seeds
from jailbreak_env.engine.log import check_window
from jailbreak_env.engine.moves import check_actions
from jailbreak_env.engine.observations import FLOAT32, INT8, NONE, movers, observe_seats
from jailbreak_env.engine.play import CALLER, Seats
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import Payoff, Reward
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels import seeing
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, SEAT, derive_seed, derive_seeds
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import ResetNeededError, check_integer

MOST_REDEALS = 1000
# The one action in the mask of a finished game. It is ignored, but a sampler needs one to pick.
IDLE = 0

_report_one = EntryPoints(seeing.report_one)


class Solo(OwnsMemory):
    """Games that are always either over or waiting for their learner.

    `opponents` is one policy, or one for each other seat, from the learner's left. `seat` is the
    learner's, or None to draw it for each game. `first_seed` serves until a reset gives another.
    """

    def __init__(
        self,
        num_envs: int,
        first_seed: Any = None,
        /,
        *,
        opponents: Any = None,
        seat: int | None = None,
        reward: Reward = "margin",
        on_illegal: str = "raise",
        history: int | None = None,
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self.spec = spec = find_spec(game)
        self.games = Games(spec, num_envs, options, Payoff(spec, reward, on_illegal))
        players = self.games.num_players
        self.history = check_window(history)
        self._seat = None if seat is None else check_integer("seat", seat, 0, players - 1)
        self.learners = np.zeros(num_envs, np.int64)  # each game's learner's seat
        self.started = False
        self._action = np.zeros(1, np.int64)
        self.next_seeds = row_seeds(first_seed, num_envs)  # of each row's next game
        self.seats = Seats(self.games, self._opponents(opponents))

    def set_opponents(self, opponents: Any) -> None:
        """They take over as each row starts its next game."""
        self.seats.set_players(self._opponents(opponents))

    def _opponents(self, given: Any) -> list[Player]:
        players = self.games.num_players
        sources = [self.spec.yardstick if given is None else given]
        from_left = [0] * (players - 1)
        if isinstance(given, list | tuple):
            sources = list(given)
            from_left = list(range(players - 1))
            if len(sources) != players - 1:
                raise ValueError(
                    f"opponents must be one policy, or one for each of the {players - 1} "
                    f"other seats, not {len(sources)}"
                )
        seeds = _opponent_seeds(int(self.next_seeds[0]), len(sources))
        seated = [as_player(one, self.spec, seed=s) for one, s in zip(sources, seeds, strict=True)]
        self._seatings = np.array([np.roll([CALLER, *from_left], s) for s in range(players)])
        return seated

    def _seed(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        """Say what these rows deal next. The first seed also goes to opponents that take one."""
        players = self.seats.players
        reseeded = list(map(Player.reseeded, players, _opponent_seeds(int(seeds[0]), len(players))))
        if reseeded != players:
            self.seats.set_players(reseeded)
        self.next_seeds[rows] = seeds

    def reset(self, seed: Any, rows: np.ndarray | None = None) -> None:
        """Deal these rows, or all, from a seed that `row_seeds` takes; None goes on in sequence."""
        rows = self.games.rows if rows is None else rows
        seeds = row_seeds(seed, len(self.games), self.next_seeds)
        seeded = rows
        if isinstance(seed, list | tuple):
            seeded = rows[np.array([each is not None for each in seed])[rows]]
        if seed is not None and len(seeded):
            self._seed(seeded, seeds[seeded])
        self.restart(rows)

    def restart(self, rows: np.ndarray) -> None:
        """Deal these rows their next games."""
        for _ in range(MOST_REDEALS):
            if not len(rows):
                return
            seeds = self.next_seeds[rows]
            self.next_seeds[rows] = derive_seeds(seeds, NEXT_GAME)
            self.games.start(rows, seeds)
            drawn = derive_seeds(seeds, SEAT) % np.uint64(self.games.num_players)
            self._sit_down(rows, drawn)
            # With tiny hands, a game can end before its learner has had a turn.
            rows = rows[self.games.states["is_over"][rows]]
        self.started = False
        raise ValueError("with these options the game ends before the learner's seat gets a turn")

    def start_from(self, game: BaseGame, seed: int | None) -> None:
        """Continue the one row from a game. A learner with no fixed seat is the one to move."""
        rows = self.games.rows
        sequence = self.next_seeds.copy()
        if seed is not None:
            self._seed(rows, row_seeds([seed], 1))
        seeds = self.next_seeds
        self.next_seeds = sequence  # a refusal must leave it as it was
        self.games.load(rows, [game], seeds)
        self._sit_down(rows, game.to_move)
        if self.ended.any():
            self.started = False
            raise ValueError("from this position the game ends before the learner gets a turn")
        self.next_seeds = derive_seeds(seeds, NEXT_GAME)

    def step(self, actions: Any, rows: np.ndarray | None = None) -> np.ndarray:
        """Move the learners, then their opponents, and return the learners' rewards.

        `actions` has one for every game. Only `rows` move: by default, all that are unfinished.
        """
        self.check_started()
        games = self.games
        rows = np.flatnonzero(~self.ended) if rows is None else rows
        self.play_opponents(rows, check_actions(actions, len(games))[rows])
        rewards = games.rewards[games.rows, self.learners]
        games.rewards[:] = 0
        return rewards

    def step_one(self, action: int, seat: int) -> tuple[np.ndarray, np.ndarray, float, int, bool]:
        """`step` for a single game, without the array operations that would take most of its time.

        Returns the observation, mask, reward and score of the learner, who has this seat, and
        whether the game is over.
        """
        spec = self.spec
        games = self.games
        self._action[0] = action
        self.play_opponents(games.rows, self._action)
        vector = np.empty(spec.observation.size, FLOAT32)
        mask = np.empty(spec.num_actions, INT8)
        reward, score, is_over = _report_one[spec](games.states, seat, games.rewards, vector, mask)
        if is_over:
            mask[IDLE] = 1
        return vector, mask, reward, score, is_over

    def play_opponents(self, rows: np.ndarray = NONE, actions: np.ndarray = NONE) -> None:
        """Play on to the learners' next turns, after any moves of theirs, as `Seats.play` does."""
        try:
            self.seats.play(rows, actions)
        except BaseException as error:
            # A failed opponent leaves games on its turn, and a failed reward leaves rounds unpaid.
            waiting = self.ended | (movers(self.games.states) == self.learners)
            self.started = bool(waiting.all()) and not self.games.payoff.is_spoilt_by(error)
            raise

    def check_started(self) -> None:
        if not self.started:
            raise ResetNeededError("no game is in progress: call reset()")

    @property
    def ended(self) -> np.ndarray:
        return self.games.states["is_over"].copy()

    @property
    def truncated(self) -> np.ndarray:
        return self.games.states["truncated"].copy()

    def observe(self, rows: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        """The learners' observations, which with a history are a dict of arrays, and masks."""
        games = self.games
        rows = self.games.rows if rows is None else rows
        vectors, masks = observe_seats(self.spec, games.states, rows, self.learners[rows])
        masks[games.states["is_over"][rows], IDLE] = 1
        if not self.history:
            return vectors, masks
        return {"observation": vectors, "history": self.histories(rows)}, masks

    def histories(self, rows: np.ndarray) -> np.ndarray:
        games = self.games
        return games.log.observe(self.spec, games.states, rows, self.learners[rows], self.history)

    def facts(self) -> dict[str, np.ndarray]:
        """What goes into each game's info, beside the mask."""
        states = self.games.states
        return {
            "seat": self.learners.copy(),
            "score": states["scores"][self.games.rows, self.learners].astype(np.int64),
            "illegal_action": states["forfeited"].copy(),
        }

    def _sit_down(self, rows: np.ndarray, free_choice: Any) -> None:
        self.learners[rows] = free_choice if self._seat is None else self._seat
        self.started = False
        self.seats.fill(rows, self._seatings.take(self.learners[rows], axis=0))
        self.seats.play()
        self.started = True


def observation_at(observations: Any, index: int) -> Any:
    """One game's part of what `Solo.observe` gives."""
    if isinstance(observations, dict):
        return {name: array[index] for name, array in observations.items()}
    return observations[index]


def _opponent_seeds(seed: int, count: int) -> list[int]:
    # 32 bits, which every library's generator takes.
    return [derive_seed(seed, POLICIES, SEAT, index) >> 32 for index in range(count)]
