"""A quick measure of a policy in training, on deals that it never trains on."""

from typing import Any

import numpy as np

from jailbreak_agents.training.settings import Settings
from jailbreak_env.engine.games import Tables
from jailbreak_env.engine.policy import Baseline, Policy
from jailbreak_env.engine.rewards import win_shares
from jailbreak_env.kernels.chance import derive_seed, derive_seeds

# Streams of a run's seed.
TRAINING, EVALUATION = 1, 2


def evaluate(policy: Policy, settings: Settings, players: int) -> dict[str, Any]:
    """Play each deal from every seat against the yardstick. A run always uses the same deals."""
    spec = settings.spec
    tables = Tables(spec, settings.eval_deals * players, settings.table(players))
    deals, seats = np.divmod(tables.rows, players)
    tables.start(tables.rows, derive_seeds(derive_seed(settings.seed, EVALUATION), deals))
    seating = (np.arange(players) != seats[:, None]).astype(int)
    tables.play([policy, Baseline(spec.yardstick)], seating)
    scores = tables.states["scores"][:, :players]
    return {
        "players": players,
        "win_share": float(win_shares(spec, scores)[tables.rows, seats].mean()),
        "mean_points": float(scores[tables.rows, seats].mean()),
    }
