"""The search of the masters: the likeliest moves of a network, tried in sampled worlds.

In each trial the network plays on for a few decisions. The trial is then worth the network's value
at the searcher's next decision, or the points if the round ends first. Candidates share their
worlds, and after each stage those that are clearly behind are dropped.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jailbreak_agents.features.prospects import round_rewards, win_rewards
from jailbreak_agents.one_am_policy import OneAmPolicy
from jailbreak_agents.search.trials import Guide, play_among, play_trials
from jailbreak_agents.search.worlds import Sampler
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.game import SPEC

Asked = Views | Sequence[BaseView] | BaseView


@dataclasses.dataclass(eq=False, repr=False)
class Master(OneAmPolicy):
    """Searches with a network, and plays for the reward that it learned."""

    release: str
    network: Guide
    sampler: Sampler
    seed: dataclasses.InitVar[int | None] = None
    others: Player | None = None  # who plays the other seats in a trial, if not the network
    evaluations: int = 4000  # of the network; no stage starts once a decision has spent as many
    candidates: int = 4
    least_logit: float = -8.0  # below the best move's; rarer moves are not worth trying
    trust: float = 0.004  # reward that one unit of the network's logit is worth
    depth: int | None = 8  # decisions before a value may end a trial; None plays out the round
    worlds: int = 24  # in a stage
    doubt: float = 1.5  # standard errors behind at which a candidate is dropped

    stateless = True
    digest = OneAmPolicy.digest  # one that is only inherited does not count

    def __post_init__(self, seed: int | None) -> None:
        super().__init__(seed)
        self.reward = self.network.reward
        self.training = self.network.training
        self.reads_history = self.sampler.reads_history or self.others is not None

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """Search a position. Asking changes no later move.

        Args:
            view: That of the seat to move.

        Returns:
            Probabilities, `[actions]`, with 1 for the move that `act` would make now, and the
            reward that it expects. Between close moves, another seed may choose otherwise.
        """
        probabilities, values = self.assess_batch(view)
        return probabilities[0], float(values[0])

    def assess_batch(self, views: Asked) -> tuple[np.ndarray, np.ndarray]:
        """`assess` several positions.

        Args:
            views: `batch.views()`, a list of views, or one view.

        Returns:
            The probabilities, `[n, actions]`, and the expected rewards, `[n]`.
        """
        actions, values = self._search_each(self._asked_about(views))
        return np.eye(SPEC.num_actions)[actions], values[np.arange(len(actions)), actions]

    def move_values(self, views: Asked) -> np.ndarray:
        """Search several positions, and keep the value of every candidate.

        Args:
            views: As for `assess_batch`.

        Returns:
            The reward that the search expects of each move, `[n, actions]`; NaN if not tried.
        """
        return self._search_each(self._asked_about(views))[1]

    def _asked_about(self, given: Asked) -> Views:
        """Each view with the seed that `act` would draw next, which stays there to be drawn."""
        decisions = self._decisions
        seed = self._next_seeds(1)
        views = self._checked(given)
        self._decisions = decisions
        return Views(views.spec, views.states, views.options, seed.repeat(len(views)), views.log)

    def _settings(self) -> tuple[object, ...]:
        tried = self.candidates, self.least_logit, self.trust, self.doubt
        work = self.evaluations, self.depth, self.worlds
        return self.release, self.network.digest, *tried, *work, *self.sampler.settings

    def _choose(self, views: Views) -> np.ndarray:
        return self._search_each(views)[0]

    def _search_each(self, views: Views) -> tuple[np.ndarray, np.ndarray]:
        if self.reads_history:
            views.log.check_kept()
        actions = np.empty(len(views), np.int64)
        values = np.full((len(views), SPEC.num_actions), np.nan)
        for row in range(len(views)):
            view = views[row : row + 1]
            actions[row] = self._search(view, values[row])
            if self.reward == "win":
                values[row] = win_rewards(view.states, values[row])
        return actions, values

    def _search(self, view: Views, values: np.ndarray) -> int:
        """The best move. Each candidate's `round_rewards` go into `values`."""
        moves, logits, expected = self.network.score_movers(view.states)
        logits -= logits.max()
        likeliest = np.argsort(-logits, kind="stable")[: self.candidates]
        likeliest = likeliest[logits[likeliest] >= self.least_logit]
        actions = moves.actions[likeliest]
        priors = self.trust * logits[likeliest]
        values[actions[0]] = expected[0]  # stands if no other move is worth trying

        results = np.empty((len(actions), 0))
        spent = 0
        while len(actions) > 1 and spent < self.evaluations:
            seeds = derive_seeds(view.seeds[0], results.shape[1] + np.arange(self.worlds))
            worlds = self.sampler.worlds(view.states, view.log, seeds)
            rewards, cost = self._try(view, worlds, actions)
            results = np.hstack([results, rewards + priors[:, None]])
            spent += cost
            means = results.mean(axis=1)
            order = np.argsort(-means, kind="stable")
            # Moves that were dropped stay as far behind the best as their shared worlds showed.
            best = actions[order[0]]
            values += np.nan_to_num(means[order[0]] - priors[order[0]] - values[best])
            values[actions] = means - priors
            behind = results[order[0]] - results[order]
            error = behind.std(axis=1) / np.sqrt(behind.shape[1])
            keep = behind.mean(axis=1) < self.doubt * error
            keep[0] = True
            actions, priors, results = (each[order[keep]] for each in (actions, priors, results))
        return int(actions[0])

    def _try(self, view: Views, worlds: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, int]:
        """The mover's `round_rewards`, `[actions, worlds]`, and the evaluations that it took."""
        if self.others is None:
            endings = play_trials(self.network, worlds, actions, self.depth)
        else:
            endings = play_among(self.network, self.others, view, worlds, actions, self.depth)
        root = worlds[0]
        rewards = endings.values
        ended = np.isnan(endings.values)
        before = root["scores"][None, : root["num_players"]].astype(np.int64)
        left = np.array([root["rounds"] - root["round"]])
        earned = round_rewards(before, endings.totals[ended], left, self.reward == "win")
        rewards[ended] = earned[:, root["to_move"]]
        return rewards, endings.evaluations
