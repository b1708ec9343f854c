"""Building blocks for your own `torch.nn.Module`. Importing them imports torch."""

from typing import Any

from jailbreak_agents.features import lookahead
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, input_arrays
from jailbreak_agents.networks.modules import Inputs, MoveHead, as_inputs
from jailbreak_env.engine.policy import as_views

__all__ = ["HAND_FEATURES", "MOVE_FEATURES", "MoveHead", "network_inputs"]

# The named slices of a row of `inputs["move_features"]` and of `inputs["hand_features"]`.
MOVE_FEATURES: dict[str, slice] = dict(lookahead.MOVE.slices)
HAND_FEATURES: dict[str, slice] = dict(lookahead.HAND.slices)


def network_inputs(views: Any, history: int = 0) -> Inputs:
    """The tensors that `selfplay` would give your network for `batch.views()`, features included.

    Use it to try a network out, or to have the move features in a training loop of your own.
    """
    views = as_views(views)
    design = Design("lookahead" if has_features(views.spec) else "", history=history)
    histories = views.history_array(history) if history else NO_HISTORY
    return as_inputs(input_arrays(design, views.observation, views.action_mask, histories)[0])
