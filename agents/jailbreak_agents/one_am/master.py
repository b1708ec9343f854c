"""`master`: the likeliest moves of the champion, tried in sampled worlds that it plays on.

Each trial plays on for a few decisions, then takes the network's value at the searcher's next
decision, or the points if the round ends first. Candidates share their worlds, and after each
stage those that are clearly behind are dropped.
"""

import numpy as np

from jailbreak_agents.networks.inputs import best_moves
from jailbreak_agents.networks.policy import NetworkPolicy
from jailbreak_agents.one_am.policy import OneAmPolicy
from jailbreak_agents.one_am.worlds import likely_worlds
from jailbreak_env.engine.view import BaseView, Views, observe_movers
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.rules import apply
from jailbreak_env.one_am.spec import POINT_VALUE, SPEC
from jailbreak_env.one_am.state import SEATS


class Master(OneAmPolicy):
    evaluations = 16000  # of the network; no stage starts once a decision has spent as many
    candidates = 4
    least_logit = -7.0  # below the best move's; rarer moves are not worth trying
    trust = 0.004  # reward that one unit of the champion's logit is worth
    depth = 16  # decisions that a trial plays before a value may end it
    worlds = 48  # in a stage
    deals = 64  # uniform deals that a world is picked from
    doubt = 1.5  # standard errors behind at which a candidate is dropped

    def __init__(self, network: NetworkPolicy, seed: int | None = None) -> None:
        super().__init__(seed)
        self._network = network

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """The champion's probabilities and value, before any search."""
        return self._network.assess(view)

    def _choose(self, views: Views) -> np.ndarray:
        return np.array(
            [
                self._search(views.states[row : row + 1], seed)
                for row, seed in enumerate(views.seeds)
            ]
        )

    def _search(self, view: np.ndarray, seed: np.uint64) -> int:
        moves, logits, _ = self._network.score(*observe_movers(SPEC, view))
        logits -= logits.max()
        likeliest = np.argsort(-logits, kind="stable")[: self.candidates]
        likeliest = likeliest[logits[likeliest] >= self.least_logit]
        actions = moves.actions[likeliest]
        priors = self.trust * logits[likeliest]

        results, spent = np.empty((len(actions), 0)), 0
        while len(actions) > 1 and spent < self.evaluations:
            seeds = derive_seeds(seed, results.shape[1] + np.arange(self.worlds))
            rewards, cost = self._try(view, actions, seeds)
            results, spent = np.hstack([results, rewards + priors[:, None]]), spent + cost
            order = np.argsort(-results.mean(axis=1), kind="stable")
            behind = results[order[0]] - results[order]
            error = behind.std(axis=1) / np.sqrt(behind.shape[1])
            keep = behind.mean(axis=1) < self.doubt * error
            keep[0] = True
            actions, priors, results = (each[order[keep]] for each in (actions, priors, results))
        return int(actions[0])

    def _try(
        self, view: np.ndarray, actions: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """The reward of each action in each world, and the network evaluations that it took."""
        seat = view["to_move"].item()
        states = np.zeros(len(actions) * len(seeds), view.dtype)
        _fill(states, likely_worlds(view, seeds, self.deals))
        trials, chosen = np.arange(len(states)), np.repeat(actions, len(seeds))
        rewards, going = np.zeros((len(states), SEATS)), np.ones(len(states), bool)
        played = cost = 0
        while count := _advance(states, trials, chosen, going, rewards):
            states, trials, played, cost = states[:count], trials[:count], played + 1, cost + count
            moves, logits, hidden = self._network.score(*observe_movers(SPEC, states))
            chosen = moves.actions[best_moves(logits, moves.starts)]
            going = (states["to_move"] != seat) | (played < self.depth)
            rewards[trials[~going], seat] = self._network.values(hidden[~going])
        return rewards[:, seat].reshape(len(actions), -1), max(cost, len(seeds))


@kernel
def _fill(states: np.ndarray, worlds: np.ndarray) -> None:
    for i in range(len(states)):
        states[i] = worlds[i % len(worlds)]
        states[i].rounds = states[i].round  # no need to deal a round that will not be played


@kernel
def _advance(
    states: np.ndarray,
    trials: np.ndarray,
    actions: np.ndarray,
    going: np.ndarray,
    rewards: np.ndarray,
) -> int:
    """Move the trials that go on, pay those whose round ends, and pack the rest to the front."""
    count = 0
    for i in range(len(states)):
        state = states[i]
        if not going[i]:
            continue
        if apply(state, actions[i], 0):
            loops.pay(state, POINT_VALUE, False, rewards, trials[i])
        else:
            states[count], trials[count] = state, trials[i]
            count += 1
    return count
