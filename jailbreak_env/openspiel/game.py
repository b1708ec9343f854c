"""What OpenSpiel is handed: the game, its states and observers, and our policies as its own."""

import functools
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy as spiel_policy

from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.probabilities import check_knowable, move_probabilities
from jailbreak_env.engine.rewards import Payoff, check_built_in
from jailbreak_env.engine.view import Views
from jailbreak_env.one_am.actions import DRAW_CELL, KIND, LAID, NAMES, STOP, action_name
from jailbreak_env.one_am.game import SPEC, View
from jailbreak_env.one_am.notation import FACES
from jailbreak_env.one_am.state import CARDS, VALUES, dealt_deck_size, pack_size
from jailbreak_env.openspiel.node import CELL, Deal, Move, Node, rounds_of
from jailbreak_env.openspiel.resampling import resample
from jailbreak_env.pictures.scene import spaced
from jailbreak_env.support.errors import brief, check_integer

NAME = "python_jailbreak"
BY_TABLE_SIZE = -1  # OpenSpiel's defaults are constants, and these three depend on `players`
SCALED = ("copies", "leaders", "escapes_to_end")
KINDS = ("deal", "cell", "play", "pass", "shoot", "draw deck", "draw cell", "stop")  # of events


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


def most_decisions(options: Mapping[str, Any]) -> int:
    """In a round. A turn has at most four and uses up a card of the deck, or two and escapes."""
    return 4 * dealt_deck_size(options) + 2 * (options["escapes_to_end"] - 1)


class JailbreakGame(pyspiel.Game):
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        params = DEFAULTS | dict(params or {})
        given = {k: v for k, v in params.items() if not (k in SCALED and v == BY_TABLE_SIZE)}
        given["num_players"] = check_integer(
            "players", given.pop("players"), SPEC.table_sizes[0], SPEC.table_sizes[-1]
        )
        payoff = Payoff(SPEC, str(given.pop("reward")))
        options = SPEC.check_options(given)
        start = Node.start(options)
        most = 1.0 if payoff.for_win else SPEC.most_to_lose(start.states[0])
        info = pyspiel.GameInfo(
            num_distinct_actions=SPEC.num_actions,
            max_chance_outcomes=CARDS,
            num_players=options["num_players"],
            min_utility=-most / (options["num_players"] - 1) if payoff.for_win else -most,
            max_utility=most,
            utility_sum=0.0,
            # OpenSpiel means decisions alone, but Shimmy counts every node against this bound.
            max_game_length=1 + options["rounds"] * (most_decisions(options) + pack_size(options)),
        )
        super().__init__(GAME_TYPE, info, params)
        self.options = options
        self.payoff = payoff
        self.start = start

    def __reduce__(self) -> tuple[Any, ...]:
        return JailbreakGame, (self.get_parameters(),)

    def new_initial_state(self) -> "JailbreakState":
        return JailbreakState(self)

    def max_chance_nodes_in_history(self) -> int:
        return self.options["rounds"] * pack_size(self.options)

    def make_observer(self, *arguments: Any, **named: Any) -> Any:
        """None for a kind that is not supported, on which the inherited method would fail."""
        supported = all(map(_is_supported, [*arguments, *named.values()]))
        return super().make_observer(*arguments, **named) if supported else None

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> Any:
        if isinstance(iig_obs_type, Mapping):  # from `make_observer(params)`
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise ValueError(f"{NAME} has no observation parameters, but got {', '.join(params)}")
        if iig_obs_type is None:
            return TableObserver()
        if not _is_supported(iig_obs_type):
            return None
        return RecallObserver(self.options) if iig_obs_type.perfect_recall else TableObserver()


def _is_supported(kind: Any) -> bool:
    """An observer shows the public cards together with one player's own."""
    if not isinstance(kind, pyspiel.IIGObservationType):
        return True
    return kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER


class JailbreakState(pyspiel.State):
    """Players' actions are the usual ids. A chance outcome is a card: value - 1, or 8, a leader."""

    def __init__(self, game: JailbreakGame) -> None:
        super().__init__(game)
        self.node = game.start

    def current_player(self) -> int:
        if self.node.owed:
            return pyspiel.PlayerId.CHANCE
        mover = self.node.mover
        return pyspiel.PlayerId.TERMINAL if mover is None else mover

    def is_terminal(self) -> bool:
        return self.node.mover is None

    def _legal_actions(self, player: int) -> list[int]:
        return list(self.node.legal) if player == self.current_player() else []

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if not self.node.owed:
            raise ValueError("this is not a chance node")
        return list(self.node.chances())

    def _apply_action(self, action: int) -> None:
        self.node = self.node.after(action)

    def _action_to_string(self, player: int, action: int) -> str:
        if player == pyspiel.PlayerId.CHANCE:
            return f"deal {FACES[check_integer('chance outcome', action, 0, CARDS - 1)]}"
        return action_name(action)

    def returns(self) -> list[float]:
        """What the other APIs' rewards add up to, paid at the end."""
        if not self.is_terminal():
            return [0.0] * self.num_players()
        states = self.node.states
        states["points"] = states["scores"]
        return self.get_game().payoff.pay(states).tolist()

    def view(self, seat: int) -> View:
        """The seat's `jailbreak_env.View`, which is what our policies act on."""
        return self.node.view(seat, self.get_game().options)

    def resample_from_infostate(
        self, player_id: int, probability_sampler: Callable[[], float]
    ) -> "JailbreakState":
        game = self.get_game()
        player = check_integer("player_id", player_id, 0, game.num_players() - 1)
        rng = np.random.default_rng(int(probability_sampler() * 2**53))
        state = game.new_initial_state()
        for action in resample(self.node, player, game.options, rng):
            state.apply_action(action)
        for _ in self.node.chosen:  # nobody has seen these yet
            cards, odds = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(rng.choice(cards, p=odds))
        return state

    def __str__(self) -> str:
        """The whole table, hidden cards included."""
        node = self.node
        lines = [SPEC.text(node.states[0], tuple(range(self.num_players())))]
        if node.owed:
            seat, size = node.owed[0]
            cards = [FACES[card] for card in node.chosen] + ["?"] * (size - len(node.chosen))
            pile = "the cell" if seat == CELL else f"seat {seat}"
            lines.append(f"Dealing to {pile}: {spaced(cards)}")
        return "\n".join(lines)


class TableObserver:
    """The observation of every other API, with no memory."""

    def __init__(self) -> None:
        self.tensor = np.zeros(SPEC.observation.size, np.float32)
        self.dict = {name: self.tensor[part] for name, part in SPEC.observation.slices.items()}

    def set_from(self, state: Any, player: int) -> None:
        self.tensor[:] = state.view(player).observation

    def string_from(self, state: Any, player: int) -> str:
        view = state.view(player)
        return f"Seen by seat {player}\n{view}\nPlayed: {spaced(view.played) or 'nothing'}"


class RecallObserver:
    """Every event so far, less the cards that the player did not see."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._players = players = options["num_players"]
        events = players + 1 + dealt_deck_size(options) + most_decisions(options)
        shape = (options["rounds"], events, len(KINDS) + CARDS + VALUES + players)
        self.tensor = np.zeros(players + np.prod(shape), np.float32)
        self.dict = {"seat": self.tensor[:players], "events": self.tensor[players:].reshape(shape)}

    def set_from(self, state: Any, player: int) -> None:
        self.tensor[:] = 0
        self.dict["seat"][player] = 1
        rounds = rounds_of(state.node, self._players)
        for rows, events in zip(self.dict["events"], rounds, strict=False):
            if events:
                rows[: len(events)] = [_row(event, player, self._players) for event in events]

    def string_from(self, state: Any, player: int) -> str:
        rounds = (
            f"Round {number}: " + ", ".join([_words(event, player) for event in events])
            for number, events in enumerate(rounds_of(state.node, self._players), 1)
        )
        return "\n".join([f"Seen by seat {player}", *rounds])


@functools.lru_cache(maxsize=1 << 14)
def _words(event: Deal | Move, player: int) -> str:
    if isinstance(event, Deal):
        seen = event.seat in (player, CELL)
        cards = spaced(FACES[card] if seen else "?" for card in event.cards)
        return f"{'cell' if event.seat == CELL else f'p{event.seat}'} gets {cards}"
    parts = NAMES[event.action].split()
    for card in event.leaders:
        parts[parts.index(str(FACES[card]))] = f"L{FACES[card]}"
    return f"p{event.seat} {' '.join(parts)}"


@functools.lru_cache(maxsize=1 << 14)
def _row(event: Deal | Move, player: int, players: int) -> np.ndarray:
    """The kind, the count of each card, the leaders standing for each value, and the seat."""
    row = np.zeros(len(KINDS) + CARDS + VALUES + players, np.float32)
    kind, cards, leaders, seat = np.split(row, np.cumsum([len(KINDS), CARDS, VALUES]))
    if event.seat != CELL:
        seat[event.seat] = 1
    if isinstance(event, Deal):
        kind[KINDS.index("cell" if event.seat == CELL else "deal")] = 1
        if event.seat in (player, CELL):
            cards[:] = np.bincount(event.cards, minlength=CARDS)
        return row
    kind[max(KIND[event.action], 1) + 1] = 1  # here a set and a run are of one kind
    if DRAW_CELL <= event.action < STOP:
        cards[event.action - DRAW_CELL] = 1
    else:
        cards[:] = LAID[event.action]
        leaders[:] = [event.leaders.count(card) for card in range(VALUES)]
    return row


def load_game(num_players: int | None = None, *, reward: str = "margin", **options: Any) -> Any:
    """`pyspiel.load_game("python_jailbreak", ...)`, with the keywords of the environments.

    Args:
        num_players: Seats at the table. By default 4.
        reward: "margin" or "win".
        **options: The other rule options, as listed by `help(jailbreak_env.Game)`.

    Returns:
        An OpenSpiel game, with the usual action ids, in which each card is a chance node.
    """
    if num_players is not None:
        options["num_players"] = num_players
    check_built_in(reward, "OpenSpiel")
    return pyspiel.load_game(NAME, _parameters(SPEC.check_options(options), reward))


class ViewPolicy(spiel_policy.Policy):
    def __init__(self, game: JailbreakGame, player: Player) -> None:
        super().__init__(game, list(range(game.num_players())))
        self._player = player

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        seat = check_integer("the player to move", int(state.current_player()), 0)
        if player_id not in (None, seat):
            raise ValueError(f"it is seat {seat}'s move, not seat {brief(player_id)}'s")
        view = state.view(seat)
        seeds = np.array([zlib.crc32(view.states.tobytes())], np.uint64)
        odds = move_probabilities(self._player, Views.repeating(view, seeds))[0].tolist()
        return {action: odds[action] for action in view.legal_actions()}


def as_policy(game: Any, policy: Any) -> Any:
    """One of our policies as an OpenSpiel policy.

    The probabilities are exact for `random`, `greedy` and networks. Any other policy must be
    deterministic or have `assess(view)`. It may read `view.history`, but may not have `new_game`.

    Args:
        game: A game from `load_game`.
        policy: A policy's name or path, an object with `act`, or a function.

    Returns:
        An `open_spiel.python.policy.Policy` for every seat.
    """
    if not isinstance(game, JailbreakGame):
        raise ValueError(f"game must be a python_jailbreak game, not {brief(game)}")
    return ViewPolicy(game, check_knowable(as_player(policy, SPEC, seed=0)))


def _keep_the_gil(bot_type: Any) -> None:
    """These bots' own `step` releases the GIL, and so crashes on any state written in Python."""
    released = bot_type.step

    def step(bot: Any, state: Any) -> int:
        return (pyspiel.Bot.step if isinstance(state, JailbreakState) else released)(bot, state)

    bot_type.step = step


_keep_the_gil(pyspiel.MCTSBot)
_keep_the_gil(pyspiel.ISMCTSBot)
pyspiel.register_game(GAME_TYPE, JailbreakGame)
