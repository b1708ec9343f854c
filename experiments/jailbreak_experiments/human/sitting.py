"""A person's game against policies, apart from how it is shown."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.entrants.names import BUILT_IN
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.names import BEST_CHAMPION, BEST_MASTER
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.game import before_deal
from jailbreak_env.engine.moves import move_names
from jailbreak_env.engine.play import CALLER, WrongAnswerError, deal
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive_seed
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.records.record import UNFINISHED, Record
from jailbreak_env.records.storage import check_appendable, read_last, update
from jailbreak_env.support.errors import brief, check_integer, check_seed, describe_exception
from jailbreak_env.support.files import PathLike, real_path
from jailbreak_experiments.replay.opinions import Adviser, dismiss, single_player, spelled

FILE = "runs/played.jsonl"  # where a notebook's games go
RECENT = 20  # games at the end of a file, among which one to continue is sought


class Sitting:
    """Takes the arguments of `play`. `loading` is passed on to `jailbreak_agents.load`.

    `table` is the game as it is shown: after a round's last move, that round's final table, until
    `next_round` is called. `turns` has a seat and a sentence for each turn, and None for a deal.
    """

    turns: list[tuple[int | None, str]]
    _stored: Record | None  # this game, as the file has it

    def __init__(
        self,
        opponents: Sequence[Any],
        game: str,
        options: Mapping[str, Any],
        seat: int | None,
        seed: int | None,
        position: Any,
        hint: Any,
        record: PathLike | None,
        **loading: Any,
    ) -> None:
        self.spec, self._position, self._options = find_spec(game), position, dict(options)
        # Short enough to type again.
        seed = secrets.randbelow(10**9) if seed is None else check_seed(seed)
        if position is None:
            self._options.setdefault("num_players", max(len(opponents), 1) + 1)
        start = self._deal(seed)
        count = start.num_players
        self.seat = check_integer("seat", start.to_move if seat is None else seat, 0, count - 1)
        if len(opponents) not in (0, 1, count - 1):
            raise ValueError(
                f"{count} players need one opponent for all other seats or {count - 1} "
                f"of them, not {len(opponents)}"
            )

        opponent, adviser = BEST_CHAMPION, BEST_MASTER
        if game != MAIN_GAME:
            opponent = adviser = self.spec.yardstick
        from_left = (list(opponents) or [BUILT_IN + opponent]) * (count - 1)
        given = [BUILT_IN + adviser if hint is None else hint, *from_left]
        entrants = []  # one for each seat; the person's gives the hints
        for each in range(count):
            dice = derive_seed(seed, POLICIES, each)
            entrants.append(resolve(given[(each - self.seat) % count], seed=dice, **loading))
        self._players = [single_player(entrant, self.spec) for entrant in entrants]
        self.warnings = sorted({each.unlearned(start.options) or "" for each in entrants} - {""})
        self.names = self._names("you")
        self.path: Path | None = None
        if record is not None:
            self.store_in(record)
        self._begin(start, seed)

    @property
    def game(self) -> Any:
        """A copy of the game as it stands."""
        return self._games.game(0)

    @property
    def between_rounds(self) -> bool:
        return self.table.is_over and not self.game.is_over

    @property
    def has_moved(self) -> bool:
        return any(seat == self.seat for seat, _ in self.turns)

    @property
    def is_saved(self) -> bool:
        return self._stored == self.record()

    def next_round(self) -> None:
        self.table = self.game
        self.turns.append((None, self.scene().stage))

    def next_game(self) -> None:
        self.dismiss()
        seed = derive_seed(self.seed, NEXT_GAME) % 10**9
        self._begin(self._deal(seed), seed)

    def dismiss(self) -> None:
        """Stop the outside programs."""
        for player in self._players:
            dismiss(player)

    def record(self) -> Record:
        moves = move_names(self.spec, self._games.log.of(0))
        return Record.from_moves(self._start, moves, self._names("person"))

    def store_in(self, path: PathLike) -> None:
        """Choose the file for `save`."""
        check_appendable(path)
        if real_path(path) != self.path:
            self.path, self._stored = real_path(path), None

    def save(self) -> None:
        """Bring the file up to date, once the person has moved. A failure may be tried again."""
        if self.path and self.has_moved and (record := self.record()) != self._stored:
            update(self.path, self._stored, record)
            self._stored = record

    def left_unfinished(self) -> Record | None:
        """The file's last game with these players and rules, if it can go on."""
        table = self.spec.name, self._start.options, self._names("person")
        for record in reversed(read_last(self.path, RECENT) if self.path else []):
            if (record.game, record.options, record.players) == table:
                return record if record.end == UNFINISHED else None
        return None

    def resume(self, record: Record) -> None:
        """Go on with a game of the file. The seed in its first table decides the later deals."""
        start = next(record.games())
        self._begin(start, start.states["seed"].item())
        for move in record.moves:
            self._make(*self.spec.parse_move(self.table.states[0], move))
            if self.between_rounds:
                self.next_round()
        self._stored = record

    def moves(self) -> list[str]:
        """The person's legal moves, with the leaders that each would spend."""
        return [spelled(self.table, action) for action in self._view().legal_actions()]

    def move(self, typed: str) -> str:
        """Make the person's move and say what happened, or raise ValueError with the reason."""
        legal, state = self._view().legal_actions(), self.table.states[0]
        if not legal:
            raise ValueError("you have no move to make now")
        if listed := re.fullmatch(r"\s*#\s*([0-9]{1,9})\s*", typed):
            if not 1 <= int(listed[1]) <= len(legal):
                raise ValueError(f"the list runs from #1 to #{len(legal)}, not to {brief(typed)}")
            return self._make(legal[int(listed[1]) - 1], 0)
        return self._make(*self.spec.parse_move(state, self.spec.read_typed(state, typed)))

    def opponents_move(self) -> Iterator[str]:
        """Play up to the person's turn or the end of the round, and say what happens."""
        steps = self._seats.steps()
        while not self.table.is_over and self.table.to_move != self.seat:
            with random_state_seeded(derive_seed(int(self._games.policy_seeds[0]), POLICIES)):
                next(steps)
            yield self._tell()

    def hint(self) -> tuple[str, str]:
        """A move, and the advice in words. The adviser sees no more than the person does."""
        if not self.moves():
            raise ValueError("you have no move to make now")
        name = self._adviser.choice(self.table)
        return name, f"Hint from {self._adviser.name}: {name}"

    def outcome(self) -> str:
        states = self._games.states
        if states["truncated"][0]:
            return "The game reached its length limit."
        share = shares_of(self.spec, states)[0, self.seat]
        return "You win!" if share == 1 else "You share the win." if share else "You lose."

    def scene(self) -> Scene:
        return self.spec.scene(self._view().states[0], (self.seat,))

    def _view(self) -> Any:
        return self.table.view(self.seat)

    def _names(self, person: str) -> list[str]:
        return [person if seat == self.seat else p.name for seat, p in enumerate(self._players)]

    def _deal(self, seed: int) -> Any:
        if self._position is None:
            return self.spec.game_type(seed=seed, **self._options)
        game = self.spec.game_type.from_position(self._position, seed=seed, **self._options)
        if game.is_over:
            raise ValueError("the position's game is already over")
        return game

    def _begin(self, start: Any, seed: int) -> None:
        """If a policy's `new_game` fails, the game before stays as it was."""
        seating = [CALLER if seat == self.seat else seat for seat in range(start.num_players)]
        with random_state_seeded(derive_seed(seed, POLICIES)):
            self._seats = deal(
                self._players,
                start.options,
                [seed],
                seating,
                starts=[start],
                referee=lambda _games: _Referee(self.names),
                keep_log=True,
            )
        self.seed, self._games = seed, self._seats.games
        self._start = self.table = start
        self.turns, self._stored = [], None
        self._adviser = Adviser(self._players[self.seat], seed)

    def _make(self, action: int, detail: int) -> str:
        if not self._games.try_step(self._games.rows, np.array([action]), np.array([detail])):
            why = self.spec.why_illegal(self.table.states[0], action)
            raise ValueError(f"you cannot {self.spec.action_names[action]}: {why}")
        return self._tell()

    def _tell(self) -> str:
        """Show the move that the engine has just made, and put it in words."""
        (move,), mover = move_names(self.spec, self._games.log.of(0)[-1:]), self.table.to_move
        self.table = before_deal(self.table, move) or self.game
        # Only the table can say how a round ended, and with what points.
        news = str(self.scene().last_move if self.table.is_over else self._view().history[-1])
        deed = re.sub(rf"\bseat {self.seat}\b", "you", news.removeprefix(f"seat {mover} "))
        words = f"You {deed}" if mover == self.seat else f"Seat {mover} {deed}"
        if self.turns and self.turns[-1][0] == mover:
            self.turns[-1] = mover, f"{self.turns[-1][1]}, then {deed}"
        else:
            self.turns.append((mover, words))
        return words


class _Referee:
    """Keeps no time, and stops the game at an opponent's first fault."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        pass

    def fault(self, player: int, row: int, error: BaseException) -> None:
        deed = error if isinstance(error, WrongAnswerError) else describe_exception(error)
        raise ValueError(f"policy {self._names[player]} {deed}") from error
