"""A person's game against policies, apart from how it is shown."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jailbreak_agents
from jailbreak_env.engine.player import policy_name
from jailbreak_env.engine.policy import Policy, as_policy
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive_seed
from jailbreak_env.pictures.layout import sentence
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.records.recorder import Recorder
from jailbreak_env.support.errors import brief, check_integer, check_seed
from jailbreak_experiments.replay.opinions import choice

STRONGEST = "champion"


class Sitting:
    """`opponents` is empty (the champion), one for all other seats, or one each from the left."""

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
        allow_pickle: bool = False,
    ) -> None:
        self.spec, self._position, self._allow_pickle = find_spec(game), position, allow_pickle
        # Short enough to type again.
        self.seed = secrets.randbelow(10**9) if seed is None else check_seed(seed)
        self._options = dict(options)
        if position is None:
            self._options.setdefault("num_players", max(len(opponents), 1) + 1)
        self.game = self._deal()
        players = self.game.num_players
        if seat is None:
            seat = self.game.to_move
        self.seat = check_integer("seat", seat, 0, players - 1)
        if len(opponents) not in (0, 1, players - 1):
            raise ValueError(
                f"{players} players need one opponent for all other seats or {players - 1} "
                f"of them, not {len(opponents)}"
            )

        sources = list(opponents) or [self._strongest()]
        self.names, self._policies = ["you"] * players, dict[int, Policy]()
        for step in range(1, players):
            other, source = (self.seat + step) % players, sources[(step - 1) % len(sources)]
            self.names[other], self._policies[other] = (
                policy_name(source),
                self._load(source, other),
            )
        hint = self._strongest() if hint is None else hint
        self._adviser, self._adviser_name = self._load(hint, self.seat), policy_name(hint)
        self._recorder = None if record is None else Recorder(record)
        self._begin_record()

    def next_game(self) -> None:
        self.leave()
        self.seed = derive_seed(self.seed, NEXT_GAME) % 10**9
        self.game = self._deal()
        self._begin_record()

    def leave(self) -> None:
        """Record the game as it stands, if that has not been done."""
        if self._recorder:
            self._recorder.end(self.game)

    def moves(self) -> list[str]:
        return [self.spec.action_names[action] for action in self._view().legal_actions()]

    def move(self, typed: str) -> str:
        """Make the person's move and say what happened, or raise ValueError with the reason."""
        if listed := re.fullmatch(r"\s*#\s*([0-9]{1,9})\s*", typed):
            moves = self.moves()
            if not 1 <= int(listed[1]) <= len(moves):
                raise ValueError(f"the list runs from #1 to #{len(moves)}, not to {brief(typed)}")
            typed = moves[int(listed[1]) - 1]
        # Not `game.step`, whose refusals list all legal moves: they are on the screen already.
        state = self.game.states[0]
        name = self.spec.read_typed(state, typed)
        action, _ = self.spec.parse_move(state, name)
        if action not in self.game.legal_actions():
            why = self.spec.why_illegal(state, action)
            raise ValueError(f"you cannot {self.spec.action_names[action]}: {why}")
        return self._step(name)

    def opponents_move(self) -> Iterator[str]:
        """Play up to the person's turn or the end, and say what happens."""
        while not self.game.is_over and self.game.to_move != self.seat:
            seat = self.game.to_move
            yield self._step(self._ask(self._policies[seat], self.names[seat]))

    def hint(self) -> tuple[str, str]:
        """A move, and the advice in words. The adviser sees no more than the person does."""
        action = self._ask(self._adviser, self._adviser_name)
        name = self.spec.action_names[action]
        return name, f"Hint from {self._adviser_name}: {name}"

    def outcome(self) -> str:
        merits = [score * self.spec.point_value for score in self.game.scores]
        if self.game.states["truncated"].item():
            return "The game reached its length limit."
        if merits[self.seat] < max(merits):
            return "You lose."
        return "You win!" if merits.count(max(merits)) == 1 else "You share the win."

    def scene(self) -> Scene:
        return self.spec.scene(self._view().states[0], (self.seat,))

    def picture(self) -> Picture:
        return self.spec.picture(self._view().states[0], (self.seat,), self.names)

    def _view(self) -> Any:
        return self.game.view(self.seat)

    def _deal(self) -> Any:
        if self._position is None:
            return self.spec.game_type(seed=self.seed, **self._options)
        game = self.spec.game_type.from_position(self._position, seed=self.seed, **self._options)
        if game.is_over:
            raise ValueError("the position's game is already over")
        return game

    def _begin_record(self) -> None:
        if self._recorder:
            names = ["person" if s == self.seat else name for s, name in enumerate(self.names)]
            self._recorder.begin(self.game, names)

    def _step(self, move: int | str) -> str:
        self.game.step(move)
        if self.game.is_over:
            self.leave()
        return sentence(self.scene().last_move)

    def _ask(self, policy: Policy, name: str) -> int:
        try:
            return choice(policy, self.game)
        except Exception as error:
            raise ValueError(f"policy {name} failed: {type(error).__name__}: {error}") from error

    def _load(self, source: Any, seat: int) -> Policy:
        if isinstance(source, str | os.PathLike):
            seed = derive_seed(self.seed, POLICIES, seat)
            source = jailbreak_agents.load(source, seed, allow_pickle=self._allow_pickle)
        return as_policy(source, self.spec)

    def _strongest(self) -> str:
        champion = jailbreak_agents.load(STRONGEST)
        try:
            as_policy(champion, self.spec)
        except ValueError:
            return self.spec.yardstick
        return STRONGEST
