"""Building blocks for your own `torch.nn.Module`. Importing them imports torch."""

from jailbreak_agents.networks import lookahead
from jailbreak_agents.networks.design import Design, has_features
from jailbreak_agents.networks.inputs import NO_HISTORY
from jailbreak_agents.networks.modules import Inputs, MoveHead, make_inputs
from jailbreak_env.engine.view import Views

__all__ = ["HAND_FEATURES", "MOVE_FEATURES", "MoveHead", "network_inputs"]

# The named slices of a row of `inputs["move_features"]` and of `inputs["hand_features"]`.
MOVE_FEATURES: dict[str, slice] = dict(lookahead.MOVE.slices)
HAND_FEATURES: dict[str, slice] = dict(lookahead.HAND.slices)


def network_inputs(views: Views, history: int = 0) -> Inputs:
    """The tensors that `selfplay` would give your network for `batch.views()`, features included.

    Use it to try a network out, or to have the move features in a training loop of your own.
    """
    wanted = has_features(views.spec)
    design = Design(move_features=wanted, lookahead=wanted, module="any", history=history)
    histories = views.history_array(history) if history else NO_HISTORY
    return make_inputs(design, views.observation, views.action_mask, histories)[0]
