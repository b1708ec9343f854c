"""A person's game against policies, apart from how it is shown."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.game import before_deal
from jailbreak_env.engine.games import Games
from jailbreak_env.engine.moves import move_names
from jailbreak_env.engine.play import CALLER, Seats, WrongAnswerError
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive_seed
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.pictures.words import sentence
from jailbreak_env.records import Record
from jailbreak_env.records.storage import append, check_appendable
from jailbreak_env.support.errors import brief, check_integer, check_seed, describe_exception
from jailbreak_env.support.files import user_path
from jailbreak_experiments.replay.opinions import Adviser, dismiss, load_singly


class Sitting:
    """`opponents` is empty (the champion), one for all other seats, or one each from the left.

    `table` is the game as it is shown: after a round's last move, that round's final table, until
    `next_round` is called. `loading` is passed on to `jailbreak_agents.load`.
    """

    _owed: bool  # the game has yet to be stored

    def __init__(
        self,
        opponents: Sequence[Any],
        *,
        game: str,
        options: Mapping[str, Any],
        seat: int | None = None,
        seed: int | None = None,
        position: Any = None,
        hint: Any = None,
        record: str | os.PathLike[str] | None = None,
        **loading: Any,
    ) -> None:
        self.spec, self._position, self._options = find_spec(game), position, dict(options)
        # Short enough to type again.
        self.seed = secrets.randbelow(10**9) if seed is None else check_seed(seed)
        if position is None:
            self._options.setdefault("num_players", max(len(opponents), 1) + 1)
        start = self._deal(self.seed)
        count = start.num_players
        self.seat = check_integer("seat", start.to_move if seat is None else seat, 0, count - 1)
        if len(opponents) not in (0, 1, count - 1):
            raise ValueError(
                f"{count} players need one opponent for all other seats or {count - 1} "
                f"of them, not {len(opponents)}"
            )

        default = "champion" if game == MAIN_GAME else self.spec.yardstick
        from_left = (list(opponents) or [default]) * (count - 1)
        sources = [default if hint is None else hint, *from_left]
        # One for each seat. The person's gives the hints.
        self._players = [
            load_singly(
                sources[(each - self.seat) % count],
                self.spec,
                derive_seed(self.seed, POLICIES, each),
                **loading,
            )
            for each in range(count)
        ]
        self.names = self._names("you")
        self._path = None
        if record is not None:
            if not isinstance(record, str | os.PathLike):
                raise ValueError(f"record must be a file's path, not {brief(record)}")
            check_appendable(record)
            self._path = user_path(record).resolve()
        self._begin(start, self.seed)

    @property
    def game(self) -> Any:
        """A copy of the game as it stands."""
        return self._games.game(0)

    @property
    def between_rounds(self) -> bool:
        return self.table.is_over and not self.game.is_over

    def next_round(self) -> None:
        self.table = self.game

    def next_game(self) -> None:
        self.leave()
        seed = derive_seed(self.seed, NEXT_GAME) % 10**9
        self._begin(self._deal(seed), seed)

    def leave(self) -> None:
        """Stop the outside programs, and make one attempt to store the game as it stands."""
        owed, self._owed = self._owed, False
        try:
            if owed and self._path and (record := self.record()).moves:
                append(self._path, record)
                self.is_saved = True
        finally:
            for player in self._players:
                dismiss(player)

    def record(self) -> Record:
        moves = move_names(self.spec, self._games.log.of(0))
        return Record.from_moves(self._start, moves, self._names("person"))

    def moves(self) -> list[str]:
        """The person's legal moves, with the leaders that each would spend."""
        return [self._spell(action) for action in self._view().legal_actions()]

    def move(self, typed: str) -> str:
        """Make the person's move and say what happened, or raise ValueError with the reason."""
        moves, state = self.moves(), self.table.states[0]
        if not moves:
            raise ValueError("you have no move to make now")
        if listed := re.fullmatch(r"\s*#\s*([0-9]{1,9})\s*", typed):
            if not 1 <= int(listed[1]) <= len(moves):
                raise ValueError(f"the list runs from #1 to #{len(moves)}, not to {brief(typed)}")
            action, detail = self.table.legal_actions()[int(listed[1]) - 1], 0
        else:
            action, detail = self.spec.parse_move(state, self.spec.read_typed(state, typed))
        if not self._games.try_step(self._games.rows, np.array([action]), np.array([detail])):
            why = self.spec.why_illegal(state, action)
            raise ValueError(f"you cannot {self.spec.action_names[action]}: {why}")
        return self._tell()

    def opponents_move(self) -> Iterator[str]:
        """Play up to the person's turn or the end of the round, and say what happens."""
        steps = self._seats.steps()
        while not self.table.is_over and self.table.to_move != self.seat:
            with random_state_seeded(derive_seed(int(self._games.policy_seeds[0]), POLICIES)):
                next(steps)
            yield self._tell()

    def hint(self) -> tuple[str, str]:
        """A move, and the advice in words. The adviser sees no more than the person does."""
        name = self._adviser.choice(self.table)
        action, detail = self.spec.parse_move(self.table.states[0], name)
        name = name if detail else self._spell(action)
        return name, f"Hint from {self._adviser.name}: {name}"

    def outcome(self) -> str:
        states = self._games.states
        if states["truncated"][0]:
            return "The game reached its length limit."
        share = shares_of(self.spec, states)[0, self.seat]
        return "You win!" if share == 1 else "You share the win." if share else "You lose."

    def scene(self) -> Scene:
        return self.spec.scene(self._view().states[0], (self.seat,))

    def picture(self) -> Picture:
        return self.spec.picture(self._view().states[0], (self.seat,), self.names)

    def _view(self) -> Any:
        return self.table.view(self.seat)

    def _names(self, person: str) -> list[str]:
        return [person if seat == self.seat else p.name for seat, p in enumerate(self._players)]

    def _spell(self, action: int) -> str:
        if self.spec.spell_move is None:
            return self.spec.action_names[action]
        return self.spec.spell_move(self.table.states[0], action)

    def _deal(self, seed: int) -> Any:
        if self._position is None:
            return self.spec.game_type(seed=seed, **self._options)
        game = self.spec.game_type.from_position(self._position, seed=seed, **self._options)
        if game.is_over:
            raise ValueError("the position's game is already over")
        return game

    def _begin(self, start: Any, seed: int) -> None:
        """If a policy's `new_game` fails, the game before stays as it was."""
        games = Games(self.spec, 1, start.options)
        games.load(games.rows, [start], np.array([seed], np.uint64))
        seats = Seats(games, self._players, _Referee(self.names))
        seating = [CALLER if seat == self.seat else seat for seat in range(start.num_players)]
        with random_state_seeded(derive_seed(seed, POLICIES)):
            seats.fill(games.rows, seating)
        self.seed, self._games, self._seats = seed, games, seats
        self._start = self.table = start
        self._owed, self.is_saved = True, False
        self._adviser = Adviser(self._players[self.seat], seed)

    def _tell(self) -> str:
        """Show the move that the engine has just made, and put it in words."""
        (move,) = move_names(self.spec, self._games.log.of(0)[-1:])
        self.table = before_deal(self.table, move) or self.game
        # Only the table can say how a round ended, and with what points.
        news = self.scene().last_move if self.table.is_over else self._view().history[-1]
        return sentence(str(news))


class _Referee:
    """Keeps no time, and stops the game at an opponent's first fault."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        pass

    def fault(self, player: int, row: int, error: BaseException) -> None:
        deed = error if isinstance(error, WrongAnswerError) else describe_exception(error)
        raise ValueError(f"policy {self._names[player]} {deed}") from error
