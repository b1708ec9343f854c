"""A person's game against policies, apart from how it is shown."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents import advice
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import BUILT_IN
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.names import LATEST_CHAMPION
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.game import BaseGame, before_deal
from jailbreak_env.engine.moves import move_names
from jailbreak_env.engine.play import CALLER, deal
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive_seed
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.records.record import Record
from jailbreak_env.support.errors import (
    IllegalActionError,
    brief,
    check_integer,
    check_seed,
    describe_exception,
)
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.human.saving import GameFiles
from jailbreak_experiments.replay.opinions import Onlooker, dismiss, single_player
from jailbreak_experiments.replay.replay import PERSON
from jailbreak_experiments.replay.wording import in_words, spelled

SEEDS = 10**9  # short enough to type again


class Turn(NamedTuple):
    seat: int | None  # None for a deal
    words: str


class Hint(NamedTuple):
    move: str  # as `Sitting.moves` lists it
    words: str


class Sitting:
    """Takes the arguments of `play`.

    `table` is the game as it is shown. After a round's last move it stays that round's final table,
    until `next_round` is called.
    """

    table: BaseGame
    turns: list[Turn]

    def __init__(
        self,
        opponents: Sequence[object],
        *,
        game: str,
        options: Mapping[str, object],
        seat: int | None,
        seed: int | None,
        position: Mapping[str, object] | PathLike | None,
        hint: object,
        record: PathLike | None,
        network: object,
        allow_pickle: bool = False,
    ) -> None:
        self.spec = find_spec(game)
        self._position = position
        self._options: dict[str, Any] = dict(options)
        if position is None:
            self._options.setdefault("num_players", max(len(opponents), 1) + 1)
        seed = secrets.randbelow(SEEDS) if seed is None else check_seed(seed)
        start = self._deal(seed)
        count = start.num_players
        self.seat = check_integer("seat", start.to_move if seat is None else seat, 0, count - 1)

        baseline = BUILT_IN + self.spec.yardstick
        if not opponents:
            opponents = [BUILT_IN + LATEST_CHAMPION if game == MAIN_GAME else baseline]
        if len(opponents) not in (1, count - 1):
            raise ValueError(
                f"{count} players need one opponent for all other seats or {count - 1} "
                f"of them, not {len(opponents)}"
            )
        if hint is None and game != MAIN_GAME:
            hint = baseline

        def load(policy: object, seat: int) -> Entrant:
            own_seed = derive_seed(seed, POLICIES, seat)
            return resolve(policy, seed=own_seed, allow_pickle=allow_pickle, network=network)

        self._other_seats = [(self.seat + steps) % count for steps in range(1, count)]
        from_left = list(opponents) * (count - 1) if len(opponents) == 1 else opponents
        entrants = list(map(load, from_left, self._other_seats))
        self._opponents = [single_player(entrant, self.spec) for entrant in entrants]
        self.names = self._names("you")

        warnings = [entrant.unlearned(start.options) for entrant in entrants]
        if hint is None:
            self._hint_player = None  # the adviser gives the hints
            warnings.append(advice.unlearned(start.view(self.seat)))
        else:
            hinting = load(hint, self.seat)
            self._hint_player = single_player(hinting, self.spec)
            warnings.append(hinting.unlearned(start.options))
        self.warnings = sorted({warning for warning in warnings if warning})

        self.files = GameFiles()
        if record is not None:
            self.files.add(record)
        self._begin(start, seed)

    @property
    def game(self) -> BaseGame:
        """A copy of the game as it stands."""
        return self._games.game(0)

    @property
    def between_rounds(self) -> bool:
        return self.table.is_over and not self.game.is_over

    @property
    def has_moved(self) -> bool:
        return any(turn.seat == self.seat for turn in self.turns)

    def next_round(self) -> None:
        self.table = self.game
        self.turns.append(Turn(None, self.scene().stage))

    def next_game(self) -> None:
        self.dismiss()
        seed = derive_seed(self.seed, NEXT_GAME) % SEEDS
        self._begin(self._deal(seed), seed)

    def dismiss(self) -> None:
        """Stop the outside programs."""
        for player in [*self._opponents, self._hint_player]:
            if player is not None:
                dismiss(player)

    def record(self) -> Record:
        moves = move_names(self.spec, self._games.log.of(0))
        return Record.from_moves(self._start, moves, self._names(PERSON))

    def save(self) -> None:
        """Bring the files up to date, once the person has moved. They keep their own errors."""
        if self.has_moved:
            self.files.save(self.record())

    def last_game(self) -> Record | None:
        """The latest stored game with these players and rules."""
        table = self.spec.name, self._start.options, self._names(PERSON)
        for record in self.files.recent_games():
            if (record.game, record.options, record.players) == table:
                return record
        return None

    def resume(self, record: Record) -> None:
        """Take up a stored game. The seed in its first table decides the later deals."""
        start = next(record.games())
        self._begin(start, start.states["seed"].item(), record)
        for move in record.moves:
            self._make(*self.spec.parse_move(self.table.states[0], move))
            if self.between_rounds:
                self.next_round()

    def moves(self) -> list[str]:
        """The person's legal moves in words, with the leaders that each would spend."""
        return [in_words(spelled(self.table, action)) for action in self._view().legal_actions()]

    def move(self, typed: str) -> str:
        """Make the person's move and say what happened, or raise ValueError with the reason."""
        legal = self._legal_actions()
        listed = re.fullmatch(r"\s*#\s*([0-9]{1,9})\s*", typed)
        if not listed:
            state = self.table.states[0]
            return self._make(*self.spec.parse_move(state, self.spec.read_typed(state, typed)))
        number = int(listed[1])
        if not 1 <= number <= len(legal):
            raise ValueError(f"the list runs from #1 to #{len(legal)}, not to {brief(typed)}")
        return self._make(legal[number - 1], 0)

    def opponents_move(self) -> Iterator[str]:
        """Play up to the person's turn or the end of the round, and say what happens."""
        steps = self._seats.steps()
        while not self.table.is_over and self.table.to_move != self.seat:
            with random_state_seeded(derive_seed(int(self._games.policy_seeds[0]), POLICIES)):
                next(steps)
            yield self._tell()

    def hint(self) -> Hint:
        """Whoever gives it sees no more than the person does."""
        self._legal_actions()
        if self._onlooker is None:
            giver = advice.ADVISER
            move = in_words(spelled(self.table, advice.advised_move(self._view())))
        else:
            giver = self._onlooker.name
            move = in_words(self._onlooker.choice(self.table))
        return Hint(move, f"Hint from {giver}: {move}")

    def outcome(self) -> str:
        states = self._games.states
        if states["truncated"][0]:
            return "The game reached its length limit."
        share = shares_of(self.spec, states)[0, self.seat]
        if share == 1:
            return "You win!"
        return "You share the win." if share else "You lose."

    def scene(self) -> Scene:
        return self.spec.scene(self._view().states[0], (self.seat,))

    def _view(self) -> BaseView:
        return self.table.view(self.seat)

    def _legal_actions(self) -> list[int]:
        """The person's. Raises ValueError if there is none."""
        legal = self._view().legal_actions()
        if not legal:
            raise ValueError("you have no move to make now")
        return legal

    def _names(self, person: str) -> list[str]:
        """By seat."""
        names = [person] * (len(self._opponents) + 1)
        for seat, opponent in zip(self._other_seats, self._opponents, strict=True):
            names[seat] = opponent.name
        return names

    def _deal(self, seed: int) -> BaseGame:
        if self._position is None:
            return self.spec.game_type(seed=seed, **self._options)
        game = self.spec.game_type.from_position(self._position, seed=seed, **self._options)
        if game.is_over:
            raise ValueError("the position's game is already over")
        return game

    def _begin(self, start: BaseGame, seed: int, continued: Record | None = None) -> None:
        """If a policy's `new_game` fails, the game before stays as it was."""
        seating = np.full(start.num_players, CALLER)
        seating[self._other_seats] = range(len(self._opponents))
        referee = _Referee([opponent.name for opponent in self._opponents])
        with random_state_seeded(derive_seed(seed, POLICIES)):
            seats = deal(
                self._opponents,
                start.options,
                [seed],
                seating,
                starts=[start],
                referee=lambda _games: referee,
                keep_log=True,
            )
        self.files.begin(continued)
        self.seed = seed
        self.table = start
        self.turns = []
        self._start = start
        self._seats = seats
        self._games = seats.games
        self._onlooker = None if self._hint_player is None else Onlooker(self._hint_player, seed)

    def _make(self, action: int, detail: int) -> str:
        if not self._games.try_step(self._games.rows, np.array([action]), np.array([detail])):
            why = self.spec.why_illegal(self.table.states[0], action)
            raise ValueError(f"you cannot {in_words(self.spec.action_names[action])}: {why}")
        return self._tell()

    def _tell(self) -> str:
        """Show the move that the engine has just made, and put it in words."""
        mover = self.table.to_move
        (move,) = move_names(self.spec, self._games.log.of(0)[-1:])
        self.table = before_deal(self.table, move) or self.game
        # Only the table can say how a round ended, and with what points.
        news = str(self.scene().last_move if self.table.is_over else self._view().history[-1])
        deed = re.sub(rf"\bseat {self.seat}\b", "you", news.removeprefix(f"seat {mover} "))
        words = f"You {deed}" if mover == self.seat else f"Seat {mover} {deed}"
        if self.turns and self.turns[-1].seat == mover:
            self.turns[-1] = Turn(mover, f"{self.turns[-1].words}, then {deed}")
        else:
            self.turns.append(Turn(mover, words))
        return words


class _Referee:
    """Keeps no time, and stops the game at an opponent's first fault."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        pass

    def fault(self, player: int, row: int, error: BaseException) -> None:
        name = self._names[player]
        if isinstance(error, IllegalActionError):  # which lists the legal moves, and so the hand
            raise ValueError(
                f"policy {name} gave no legal move. The details would show its cards, "
                "so try it in the arena to see them"
            ) from None
        raise ValueError(f"policy {name} {describe_exception(error)}") from error
