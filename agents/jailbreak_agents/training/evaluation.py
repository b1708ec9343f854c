"""A quick measure of a policy in training, on deals that it never trains on."""

from typing import Any

import numpy as np

from jailbreak_agents.training.settings import Settings
from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.kernels.chance import derive_seed, derive_seeds

# Streams of a run's seed.
TRAINING, EVALUATION, OPPONENTS = 1, 2, 3


def evaluate(policy: Any, opponent: Player, settings: Settings, players: int) -> dict[str, Any]:
    """Play each deal from every seat among the opponent. A run always uses the same deals."""
    spec = settings.spec
    games = Games(spec, settings.eval_deals * players, settings.table(players))
    deals, own = np.divmod(games.rows, players)
    games.start(games.rows, derive_seeds(derive_seed(settings.seed, EVALUATION), deals))
    seats = Seats(games, [as_player(policy, spec), opponent])
    seats.fill(games.rows, np.arange(players) != own[:, None])
    seats.play()
    return {
        "players": players,
        "opponent": opponent.name,
        "win_share": float(shares_of(spec, games.states)[games.rows, own].mean()),
        "mean_points": float(games.states["scores"][games.rows, own].mean()),
    }
