"""The PettingZoo AEC environment. It makes its own checks, since wrappers would triple a step."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from jailbreak_env.adapters.common import RENDER_MODES, game_at, position_in, render
from jailbreak_env.adapters.spaces import Discrete, observation_spaces, state_space
from jailbreak_env.engine.game import advance, dealt
from jailbreak_env.engine.log import check_window
from jailbreak_env.engine.observations import FIRST, observe, whole_table
from jailbreak_env.engine.rewards import Payoff, Reward
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.engine.view import make_game
from jailbreak_env.kernels.chance import NEXT_GAME, derive_seed
from jailbreak_env.records.storage import Recorder
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import (
    IllegalActionError,
    ResetNeededError,
    brief,
    check_choice,
    check_flag,
    check_seed,
)


class TableEnv(OwnsMemory, AECEnv):
    """What `jailbreak_env.env` returns, and with its arguments.

    Every seat is an agent. All agents stay to the end of the game, and end together.
    """

    def __init__(
        self,
        num_players: int | None = None,
        *,
        reward: Reward = "margin",
        on_illegal: str = "raise",
        render_mode: str | None = None,
        show_all_hands: bool = False,
        record: str | os.PathLike[str] | None = None,
        history: int | None = None,
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self._spec = spec = find_spec(game)
        if num_players is not None:
            options["num_players"] = num_players
        self._options = spec.check_options(options)
        self._blank = spec.blank_state(self._options)
        self._payoff = Payoff(spec, reward, on_illegal)
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._all_hands = check_flag("show_all_hands", show_all_hands)
        self._history = check_window(history)
        self.metadata = {
            "name": spec.env_id.partition("/")[2].lower().replace("-", "_"),
            "render_modes": list(RENDER_MODES),
            "render_fps": 2,
            "is_parallelizable": False,
        }
        self.possible_agents = [f"player_{seat}" for seat in range(self._options["num_players"])]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.observation_spaces = {
            agent: spaces.Dict(
                [
                    *observation_spaces(spec, self._history).items(),
                    ("action_mask", spaces.Box(0, 1, (spec.num_actions,), np.int8)),
                ]
            )
            for agent in self.possible_agents
        }
        self.action_spaces: dict[str, spaces.Space] = {
            agent: Discrete(spec.num_actions) for agent in self._seats
        }
        self.state_space = state_space(spec)
        self.agents: list[str] = []
        self._game: Any = None
        self._seed: int | None = None
        self._paid = False
        self._offender: str | None = None
        self._infos: dict[str, dict[str, Any]] | None = None
        self._recorder = None if record is None else Recorder(record)

    @property
    def game(self) -> Any:
        """The game being played, hidden cards and all."""
        if self._game is None:
            raise ResetNeededError("call reset() before using the environment")
        return self._game

    @property
    def infos(self) -> dict[str, dict[str, Any]]:
        """New after every step, since wrappers write into them; and made only when asked for."""
        if self._infos is None:
            self._infos = {agent: self._info(agent) for agent in self.agents}
        return self._infos

    @infos.setter
    def infos(self, infos: dict[str, dict[str, Any]]) -> None:
        self._infos = infos

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Start a game.

        Args:
            seed: It fixes every deal. Without one, the seed is derived from the last game's.
            options: `{"position": ...}` starts from that table, as `Game.from_position` does.
        """
        position = position_in(options, self._options)
        if seed is None and self._seed is not None:
            next_seed = derive_seed(self._seed, NEXT_GAME)
        else:
            next_seed = check_seed(seed)
        if position is None:
            game = make_game(self._spec, dealt(self._blank, next_seed), self._options)
        else:
            game = game_at(self._spec, position, self._options, seed, next_seed)
        if self._recorder is not None:
            self._recorder.end(self._game)
            self._recorder.begin(game)
        self._game = game
        self._seed = next_seed
        self._paid = False

        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[game.to_move]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._scores = game.scores
        self._offender = None
        self._infos = None
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        """What a seat sees now.

        Args:
            agent: Its name, such as "player_0".

        Returns:
            A dict of `observation`, float32 `[200]`; `action_mask`, int8 `[176]`, which is zero
            unless the seat is to move; and with a history, `history`, float32 `[history, 40]`.
        """
        seat = self._seats.get(agent)
        if seat is None:
            raise ValueError(f"unknown agent {brief(agent)}; agents are {', '.join(self._seats)}")
        game = self._game or self.game  # which raises before the first reset
        observation, mask = observe(self._spec, game.states, seat)
        seen = {"observation": observation, "action_mask": mask}
        if self._history:
            events = game.log.observe(self._spec, game.states, FIRST, FIRST + seat, self._history)
            seen["history"] = events[0]
        return seen

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        for _ in range(max_iter):
            if not self.agents:
                return
            yield self.agent_selection

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.agents:
            raise self._not_running()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self._info(agent) if self._infos is None else self._infos[agent],
        )

    def step(self, action: Any) -> None:
        """Move for `agent_selection`.

        Args:
            action: An action id or a move's name. Once the game is over, None for each agent.
        """
        if not self.agents:
            raise self._not_running()
        agent = self.agent_selection
        game = self._game
        if self.terminations[agent] or self.truncations[agent]:
            if action is not None:
                raise IllegalActionError("the game is over: step each agent with None, or reset()")
            self._was_dead_step(None)
            return

        try:
            rewards = advance(game, action, self._payoff)
        except BaseException as error:
            if self._payoff.is_spoilt_by(error):
                self.agents = []
            raise
        self._cumulative_rewards[agent] = 0.0
        self._infos = None
        if rewards is not None:
            self._settle(rewards, agent)
        elif self._paid:
            self.rewards = dict.fromkeys(self.agents, 0.0)
            self._paid = False
        self.agent_selection = self.possible_agents[game.states["to_move"].item()]
        if self._recorder is not None and game.is_over:
            self._recorder.end(game)
        if self.render_mode == "human":
            self.render()

    def state(self) -> np.ndarray:
        """float32 `[369]`: the mover's observation, then all that it cannot see."""
        observation, _ = observe(self._spec, self.game.states, self.game.to_move)
        return whole_table(self._spec, self.game.states, observation[None])[0]

    def render(self) -> Any:
        """The table as the mover sees it, in the form that `render_mode` names."""
        return render(self.game, self.game.to_move, self.render_mode, self._all_hands)

    def close(self) -> None:
        """Records a game in progress as unfinished."""
        if self._recorder is not None:
            self._recorder.end(self._game)

    def _repr_html_(self) -> str | None:
        if self._game is None:
            return None
        return self._game.picture(all_hands=self._all_hands).html()

    def _settle(self, rewards: np.ndarray, mover: str) -> None:
        self.rewards = dict(zip(self.agents, rewards.tolist(), strict=True))
        self._paid = True
        self._accumulate_rewards()
        state = self._game.states[0]
        self._scores = self._game.scores
        self._offender = mover if state["forfeited"] else None
        if state["is_over"]:
            truncated = bool(state["truncated"])
            self.terminations = dict.fromkeys(self.agents, not truncated)
            self.truncations = dict.fromkeys(self.agents, truncated)

    def _info(self, agent: str) -> dict[str, Any]:
        return {
            "score": self._scores[self._seats[agent]],
            "illegal_action": agent == self._offender,
        }

    def _not_running(self) -> ResetNeededError:
        why = "no game has started" if self._game is None else "the game is over"
        return ResetNeededError(f"{why}: call reset()")


def env(num_players: int | None = None, **options: Any) -> TableEnv:
    """A PettingZoo AEC environment, in which every seat is an agent.

    Args:
        num_players: Seats at the table. By default 4.
        reward: "margin" pays each round's points, and "win" pays only the end of the game. Or your
            own function, from a `RoundEnd` to `[rounds, players]`.
        on_illegal: "raise" refuses an illegal action, and "forfeit" makes the mover lose the game.
        render_mode: What `render` gives: None, "ansi", "human" or "rgb_array".
        show_all_hands: Whether `render` shows the hidden cards.
        record: The path of a file of records, to which each game is added.
        history: How many past events an observation has, under the key "history".
        game: "one_am", or "hunt", which has other sizes and rule options.
        **options: The other rule options.

    Returns:
        The environment, with agents "player_0", "player_1" and so on. Call `reset()` first.
    """
    return TableEnv(num_players, **options)
