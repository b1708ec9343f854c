"""The PettingZoo AEC environment. It makes its own checks, since wrappers would triple a step."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from jailbreak_env.adapters.rendering import RENDER_MODES, render
from jailbreak_env.adapters.resets import game_at, position_in
from jailbreak_env.engine.game import refusal
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.engine.view import observe, whole_table
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import NEXT_GAME, derive_seed
from jailbreak_env.records.recorder import Recorder
from jailbreak_env.support.errors import (
    IllegalActionError,
    ResetNeededError,
    brief,
    check_choice,
    check_flag,
    check_seed,
)


class TableEnv(AECEnv):
    """Every seat is an agent. All agents stay to the end of the game, and end together."""

    def __init__(
        self,
        num_players: int | None = None,
        *,
        reward: str = "margin",
        on_illegal: str = "raise",
        render_mode: str | None = None,
        show_all_hands: bool = False,
        record: str | os.PathLike[str] | None = None,
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self._spec = spec = find_spec(game)
        if num_players is not None:
            options["num_players"] = num_players
        self._options = spec.check_options(options)
        self._payoff = Payoff(spec, reward, on_illegal)
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._all_hands = check_flag("show_all_hands", show_all_hands)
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
                observation=spec.observation_space(),
                action_mask=spaces.Box(0, 1, (spec.num_actions,), np.int8),
            )
            for agent in self.possible_agents
        }
        self.action_spaces: dict[str, spaces.Space] = {
            agent: spaces.Discrete(spec.num_actions) for agent in self._seats
        }
        self.state_space = spec.state_space()
        self.agents: list[str] = []
        self._game: Any = None
        self._seed: int | None = None
        self._paid = False
        self._recorder = None if record is None else Recorder(record)

    @property
    def game(self) -> Any:
        """The game being played, hidden cards and all."""
        if self._game is None:
            raise ResetNeededError("call reset() before using the environment")
        return self._game

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Deal from `seed`, or the last game's successor; or start at `options["position"]`."""
        position = position_in(options, self._options)
        if seed is None and self._seed is not None:
            next_seed = derive_seed(self._seed, NEXT_GAME)
        else:
            next_seed = check_seed(seed)
        if position is None:
            game = self._spec.game_type(seed=next_seed, **self._options)
        else:
            game = game_at(self._spec, position, self._options, seed, next_seed)
        if self._recorder is not None:
            self._recorder.end()
            self._recorder.begin(game)
        self._game, self._seed, self._paid = game, next_seed, False

        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[game.to_move]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._write_infos(None)
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        seat = self._seats.get(agent)
        if seat is None:
            raise ValueError(f"unknown agent {brief(agent)}; agents are {', '.join(self._seats)}")
        observation, mask = observe(self._spec, self.game.states, seat)
        return {"observation": observation, "action_mask": mask}

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.agents:
            raise self._not_running()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.infos[agent],
        )

    def step(self, action: Any) -> None:
        if not self.agents:
            raise self._not_running()
        agent, game = self.agent_selection, self._game
        if self.terminations[agent] or self.truncations[agent]:
            if action is not None:
                raise IllegalActionError("the game is over: step each agent with None, or reset()")
            self._was_dead_step(None)
            return

        number, detail = game._read_action(action)
        outcome = loops.step_one(game.states, number, detail)
        if outcome == loops.REFUSED:
            error = refusal(self._spec, game.states[0], number)
            if not self._payoff.forfeits:
                raise error
            self._payoff.warn_once(error)

        self._cumulative_rewards[agent] = 0.0
        if outcome == loops.REFUSED:
            self._settle(self._payoff.forfeit(game.states[0]), offender=agent)
        elif outcome == loops.SCORED:
            rewards = np.zeros((1, game.num_players))
            loops.pay_one(game.states, self._spec.point_value, self._payoff.for_win, rewards)
            self._settle(rewards[0], offender=None)
        elif self._paid:
            self.rewards, self._paid = dict.fromkeys(self.agents, 0.0), False
        self.agent_selection = self.possible_agents[game.to_move]
        if self._recorder is not None:
            if outcome != loops.REFUSED:
                self._recorder.moves.append(action if detail else number)
            if game.is_over:
                self._recorder.end(is_over=True)
        if self.render_mode == "human":
            self.render()

    def state(self) -> np.ndarray:
        """The observation of the seat to move, followed by all that it cannot see."""
        observation, _ = observe(self._spec, self.game.states, self.game.to_move)
        return whole_table(self._spec, self.game.states, observation[None])[0]

    def render(self) -> Any:
        return render(self.game, self.game.to_move, self.render_mode, self._all_hands)

    def close(self) -> None:
        """Records a game in progress as unfinished."""
        if self._recorder is not None:
            self._recorder.end()

    def _repr_html_(self) -> str | None:
        if self._game is None:
            return None
        return self._game.picture(all_hands=self._all_hands)._repr_html_()

    def _settle(self, rewards: np.ndarray, offender: str | None) -> None:
        self.rewards, self._paid = dict(zip(self.agents, rewards.tolist(), strict=True)), True
        self._accumulate_rewards()
        self._write_infos(offender)
        if self._game.is_over:
            truncated = self._game.states["truncated"].item()
            self.terminations = dict.fromkeys(self.agents, not truncated)
            self.truncations = dict.fromkeys(self.agents, truncated)

    def _write_infos(self, offender: str | None) -> None:
        self.infos = {
            agent: {"score": score, "illegal_action": agent == offender}
            for agent, score in zip(self.agents, self._game.scores, strict=True)
        }

    def _not_running(self) -> ResetNeededError:
        why = "no game has started" if self._game is None else "the game is over"
        return ResetNeededError(f"{why}: call reset()")


def env(num_players: int | None = None, **options: Any) -> TableEnv:
    """A PettingZoo AEC environment.

    Takes `reward`, `on_illegal`, `render_mode`, `show_all_hands`, `record` and the rule options.
    """
    return TableEnv(num_players, **options)
