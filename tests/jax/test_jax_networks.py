"""`as_function` against the same networks as policies."""

from pathlib import Path

import numpy as np
import pytest

import jailbreak_agents
import jailbreak_env
import jax
from jailbreak_agents.jax import as_function

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"


def decisions(history=0):
    """Some of a game's middle, as arrays and as views."""
    batch = jailbreak_env.Batch(64, num_players=3, seed=0, history=history, rounds=1)
    step, greedy = batch.reset(), jailbreak_agents.load("greedy", seed=0)
    for _ in range(14):
        step = batch.step(greedy.act_batch(batch.views()))
    return step, batch.views()


@pytest.mark.parametrize(
    "source", ["champion-v3", DATA / "checkpoint-v1-train", DATA / "checkpoint-v1-jax"]
)
def test_a_function_gives_the_policys_probabilities_and_values(source):
    step, views = decisions(history=5)
    policy = jailbreak_agents.load(source)
    policy.reward = "margin"  # so that `assess` gives the network's own value
    probabilities, values = policy.assess_batch(views)

    logits, found = jax.jit(as_function(source))(step.observation, step.action_mask, step.history)
    assert np.asarray(jax.nn.softmax(logits)) == pytest.approx(probabilities, abs=1e-4)
    assert np.asarray(found) == pytest.approx(values, abs=1e-4)
    assert np.array_equal(logits == -1e9, step.action_mask == 0)


def test_it_takes_one_decision_and_can_be_an_argument_of_compiled_code():
    network, (step, _) = as_function("champion-v3"), decisions()
    call = jax.jit(lambda network, *seen: jax.vmap(network)(*seen))
    one_by_one, _ = call(network, step.observation, step.action_mask)
    together, _ = network(step.observation, step.action_mask)
    assert np.asarray(one_by_one) == pytest.approx(np.asarray(together), abs=1e-3)


def test_what_cannot_be_a_function_is_named():
    for name in ("champion-v1", "champion-v2", "heuristic"):
        with pytest.raises(ValueError, match=f"{name} cannot play under JAX.*champion-v3"):
            as_function(name)
    step, _ = decisions()
    with pytest.raises(ValueError, match="make the environment with history=2"):
        as_function(DATA / "checkpoint-v1-jax")(step.observation, step.action_mask)
