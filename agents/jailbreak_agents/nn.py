"""Building blocks for your own `torch.nn.Module`. Importing them imports torch."""

from collections.abc import Sequence

from jailbreak_agents.features import lookahead
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, input_arrays
from jailbreak_agents.networks.modules import Inputs, MoveHead, as_inputs
from jailbreak_env.engine.policy import as_views
from jailbreak_env.engine.view import BaseView, Views

__all__ = ["HAND_FEATURES", "MOVE_FEATURES", "MoveHead", "network_inputs"]

# The named slices of a row of `inputs["move_features"]` and of `inputs["hand_features"]`.
MOVE_FEATURES: dict[str, slice] = dict(lookahead.MOVE.slices)
HAND_FEATURES: dict[str, slice] = dict(lookahead.HAND.slices)


def network_inputs(views: Views | BaseView | Sequence[BaseView], history: int = 0) -> Inputs:
    """Make the tensors that your network reads, to try it out or for a training loop of your own.

    Args:
        views: `n` decisions: `batch.views()`, a list of views, or one view.
        history: How many of the latest events to add. The games must keep their history.

    Returns:
        A dict of tensors, in which `m` counts the legal moves of all the decisions.

        - `observation`: `[n, 200]`.
        - `action_mask`: bool `[n, 176]`.
        - `history`: `[n, history, 40]`, if `history` is not 0.
        - `hand_features`: `[n, 39]`, whose columns `HAND_FEATURES` names.
        - `move_features`: `[m, 70]`, whose columns `MOVE_FEATURES` names.
        - `move_rows` and `move_actions`: `[m]`, each move's decision and action.
        - `move_starts`: `[n + 1]`, each decision's first move, and last `m`.

        Hunt has other sizes, and no features.
    """
    batch = as_views(views)
    design = Design("lookahead" if has_features(batch.spec) else "", history=history)
    histories = batch.history_array(history) if history else NO_HISTORY
    arrays, _ = input_arrays(design, batch.observation, batch.action_mask, histories)
    return as_inputs(arrays)
