"""The masters: the likeliest moves of a champion, tried in sampled worlds that it plays on.

Each trial plays on for a few decisions, then takes the network's value at the searcher's next
decision, or the points if the round ends first. Candidates share their worlds, and after each
stage those that are clearly behind are dropped.
"""

from typing import Any

import numpy as np

from jailbreak_agents.features.prospects import win_rewards
from jailbreak_agents.networks.policy import NetworkPolicy
from jailbreak_agents.one_am.beliefs import DEALS, Beliefs, pick_worlds
from jailbreak_agents.one_am.policy import OneAmPolicy
from jailbreak_agents.one_am.trials import try_moves
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.spec import SPEC


class Master(OneAmPolicy):
    """Searches with a network, for about `evaluations` of it a decision."""

    _release, reward, reads_history = "master-v0", "margin", False
    evaluations = 16000  # of the network; no stage starts once a decision has spent as many
    candidates = 4
    least_logit = -7.0  # below the best move's; rarer moves are not worth trying
    trust = 0.004  # reward that one unit of the champion's logit is worth
    depth = 16  # decisions that a trial plays before a value may end it
    worlds = 48  # in a stage
    deals = DEALS
    doubt = 1.5  # standard errors behind at which a candidate is dropped

    def __init__(self, network: NetworkPolicy, seed: int | None = None) -> None:
        super().__init__(seed)
        self._network = network

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """Probability 1 for the move that `act` would make now, and the reward that it expects.

        Asking changes no later move. Between close moves, another seed may choose otherwise.
        """
        self.check_game(view.spec)
        decisions = self._decisions
        views = self._alone(view)
        self._decisions = decisions
        action, value = self._search(views)
        probabilities = np.zeros(SPEC.num_actions)
        probabilities[action] = 1
        return probabilities, value

    def _settings(self) -> tuple[Any, ...]:
        tried = self.candidates, self.least_logit, self.trust, self.doubt
        work = self.evaluations, self.depth, self.worlds, self.deals
        return self._release, self._network.digest, *tried, *work

    def _choose(self, views: Views) -> np.ndarray:
        return np.array([self._search(views[i : i + 1])[0] for i in range(len(views))])

    def _worlds(self, view: Views, seeds: np.ndarray) -> np.ndarray:
        return pick_worlds(view.states, seeds, self.deals)

    def _search(self, view: Views) -> tuple[int, float]:
        """The best move, and its mean reward; the network's value if no other was worth trying."""
        moves, logits, values = self._network.score(view.observation, view.action_mask)
        logits -= logits.max()
        likeliest = np.argsort(-logits, kind="stable")[: self.candidates]
        likeliest = likeliest[logits[likeliest] >= self.least_logit]
        actions = moves.actions[likeliest]
        priors = self.trust * logits[likeliest]

        results, spent = np.empty((len(actions), 0)), 0
        while len(actions) > 1 and spent < self.evaluations:
            seeds = derive_seeds(view.seeds[0], results.shape[1] + np.arange(self.worlds))
            worlds, for_win = self._worlds(view, seeds), self.reward == "win"
            rewards, cost = try_moves(self._network, worlds, actions, self.depth, for_win=for_win)
            results, spent = np.hstack([results, rewards + priors[:, None]]), spent + cost
            order = np.argsort(-results.mean(axis=1), kind="stable")
            behind = results[order[0]] - results[order]
            error = behind.std(axis=1) / np.sqrt(behind.shape[1])
            keep = behind.mean(axis=1) < self.doubt * error
            keep[0] = True
            actions, priors, results = (each[order[keep]] for each in (actions, priors, results))
        value = results[0].mean() - priors[0] if spent else values[0]
        return int(actions[0]), float(value)


class MasterV1(Master):
    """Plays to win the game, in worlds that fit what the others did. Its values come sooner."""

    _release, reward, reads_history = "master-v1", "win", True
    evaluations = 4000
    least_logit = -8.0
    depth = 8
    worlds = 24

    def __init__(self, network: NetworkPolicy, beliefs: Beliefs, seed: int | None = None) -> None:
        super().__init__(network, seed)
        self._beliefs = beliefs

    def _settings(self) -> tuple[Any, ...]:
        return *super()._settings(), self._beliefs.settings[1]

    def _worlds(self, view: Views, seeds: np.ndarray) -> np.ndarray:
        return self._beliefs.worlds(view.states, view.log, seeds)

    def _search(self, view: Views) -> tuple[int, float]:
        action, value = super()._search(view)
        return action, float(win_rewards(view.states, np.array([value]))[0])
