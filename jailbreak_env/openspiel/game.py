"""The `pyspiel.Game` and `pyspiel.State`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyspiel

from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.kernels import payoff
from jailbreak_env.one_am.actions import action_name
from jailbreak_env.one_am.cards import face
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import CARDS
from jailbreak_env.openspiel.history import CELL, History
from jailbreak_env.openspiel.observers import (
    RecallObserver,
    TableObserver,
    most_decisions,
    pack_size,
)
from jailbreak_env.openspiel.resampling import resample
from jailbreak_env.support.errors import check_integer

NAME = "python_jailbreak"
BY_TABLE_SIZE = -1  # OpenSpiel's defaults are constants, and these three depend on `players`
SCALED = ("copies", "leaders", "escapes_to_end")


def _parameters(options: Mapping[str, Any], reward: str) -> dict[str, Any]:
    renamed = {"players" if name == "num_players" else name: v for name, v in options.items()}
    return {**renamed, "reward": reward}


DEFAULTS = _parameters(SPEC.check_options({}), "margin") | dict.fromkeys(SCALED, BY_TABLE_SIZE)

GAME_TYPE = pyspiel.GameType(
    short_name=NAME,
    long_name=f"Python {SPEC.title}",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    min_num_players=SPEC.table_sizes[0],
    max_num_players=SPEC.table_sizes[-1],
    provides_information_state_string=True,
    provides_information_state_tensor=True,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=DEFAULTS,
)


class JailbreakGame(pyspiel.Game):
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        params = DEFAULTS | dict(params or {})
        given = {k: v for k, v in params.items() if not (k in SCALED and v == BY_TABLE_SIZE)}
        given["num_players"] = check_integer(
            "players", given.pop("players"), SPEC.table_sizes[0], SPEC.table_sizes[-1]
        )
        for_win = Payoff(SPEC, str(given.pop("reward"))).for_win
        options = SPEC.check_options(given)
        start = History.start(options)
        most = 1.0 if for_win else SPEC.most_to_lose(start.states[0])
        info = pyspiel.GameInfo(
            num_distinct_actions=SPEC.num_actions,
            max_chance_outcomes=CARDS,
            num_players=options["num_players"],
            min_utility=-most / (options["num_players"] - 1) if for_win else -most,
            max_utility=most,
            utility_sum=0.0,
            # OpenSpiel means decisions alone, but Shimmy counts every node against this bound.
            max_game_length=1 + options["rounds"] * (most_decisions(options) + pack_size(options)),
        )
        super().__init__(GAME_TYPE, info, params)
        self._options, self._for_win, self._start = options, for_win, start

    def __reduce__(self) -> tuple[Any, ...]:
        return JailbreakGame, (self.get_parameters(),)

    def new_initial_state(self) -> "JailbreakState":
        return JailbreakState(self)

    def max_chance_nodes_in_history(self) -> int:
        return self._options["rounds"] * pack_size(self._options)

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> Any:
        if isinstance(iig_obs_type, Mapping):  # from `make_observer(params)`
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise ValueError(f"{NAME} has no observation parameters, but got {', '.join(params)}")
        if iig_obs_type is None:
            return TableObserver()
        own_cards = iig_obs_type.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if not (iig_obs_type.public_info and own_cards):
            return None  # which is how OpenSpiel says that a kind of observer is not supported
        return RecallObserver(self._options) if iig_obs_type.perfect_recall else TableObserver()


class JailbreakState(pyspiel.State):
    """Players' actions are the usual ids. A chance outcome is a card: value - 1, or 8, a leader."""

    def __init__(self, game: JailbreakGame) -> None:
        super().__init__(game)
        self._history = game._start

    def current_player(self) -> int:
        if self._history.owed:
            return pyspiel.PlayerId.CHANCE
        mover = self._history.mover
        return pyspiel.PlayerId.TERMINAL if mover is None else mover

    def is_terminal(self) -> bool:
        return self._history.mover is None

    def _legal_actions(self, player: int) -> list[int]:
        return list(self._history.legal) if player == self.current_player() else []

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if not self._history.owed:
            raise ValueError("this is not a chance node")
        return list(self._history.chances())

    def _apply_action(self, action: int) -> None:
        self._history = self._history.after(action)

    def _action_to_string(self, player: int, action: int) -> str:
        if player == pyspiel.PlayerId.CHANCE:
            return f"deal {face(check_integer('chance outcome', action, 0, CARDS - 1))}"
        return action_name(action)

    def returns(self) -> list[float]:
        """What the other APIs' rewards add up to, paid at the end."""
        game = self.get_game()
        rewards = np.zeros((1, game._options["num_players"]))
        if self.is_terminal():
            states = self._history.states
            states["points"] = states["scores"]
            payoff.pay_one(states, SPEC.point_value, game._for_win, rewards)
        return rewards[0].tolist()

    def view(self, seat: int) -> View:
        """The seat's `jailbreak_env.View`, which is what our policies act on."""
        return self._history.view(seat, self.get_game()._options)

    def resample_from_infostate(
        self, player_id: int, probability_sampler: Callable[[], float]
    ) -> "JailbreakState":
        game = self.get_game()
        player = check_integer("player_id", player_id, 0, game.num_players() - 1)
        rng = np.random.default_rng(int(probability_sampler() * 2**53))
        state = game.new_initial_state()
        for action in resample(self._history, player, game._options, rng):
            state.apply_action(action)
        for _ in self._history.chosen:  # nobody has seen these yet
            cards, odds = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(rng.choice(cards, p=odds))
        return state

    def __str__(self) -> str:
        """The whole table, hidden cards included."""
        history = self._history
        lines = [SPEC.text(history.states[0], tuple(range(self.num_players())))]
        if history.owed:
            seat, size = history.owed[0]
            cards = [*map(face, history.chosen), *"?" * (size - len(history.chosen))]
            pile = "the cell" if seat == CELL else f"seat {seat}"
            lines.append(f"Dealing to {pile}: {' '.join(map(str, cards))}")
        return "\n".join(lines)


def load_game(num_players: int | None = None, *, reward: str = "margin", **options: Any) -> Any:
    """`pyspiel.load_game("python_jailbreak", ...)`, with the arguments of `jailbreak_env.env`."""
    if num_players is not None:
        options["num_players"] = num_players
    Payoff(SPEC, reward)
    return pyspiel.load_game(NAME, _parameters(SPEC.check_options(options), reward))


pyspiel.register_game(GAME_TYPE, JailbreakGame)
