"""Plays through each interface of a base install. It runs from a user's project folder."""

import importlib.resources
import importlib.util
import sys

import agents.mine
import gymnasium

import jailbreak_env

assert jailbreak_env.__file__.startswith(sys.prefix), jailbreak_env.__file__
for heavy in ("torch", "jax"):
    assert importlib.util.find_spec(heavy) is None, f"the base install brought {heavy}"
for package in ("jailbreak_env", "jailbreak_agents", "jailbreak_experiments"):
    assert importlib.resources.files(package).joinpath("py.typed").is_file(), package

for env in (jailbreak_env.env(render_mode="rgb_array"), jailbreak_env.hunt.env(render_mode="ansi")):
    env.reset(seed=0)
    assert len(env.render())
    for _ in env.agent_iter():
        seen, _, terminated, truncated, _ = env.last()
        env.step(None if terminated or truncated else agents.mine.first(None, seen["action_mask"]))
    assert env.unwrapped.game.is_over

solo = gymnasium.make("jailbreak_env/Jailbreak-v0", num_players=2, opponents="champion")
info, terminated = solo.reset(seed=0)[1], False
while not terminated:
    _, _, terminated, _, info = solo.step(info["action_mask"].argmax())
assert info["score"] > 0 and not info["illegal_action"]

vector = gymnasium.make_vec("jailbreak_env/Jailbreak-v0", 4)
assert not vector.step(vector.reset(seed=0)[1]["action_mask"].argmax(axis=1))[2].any()
batch = jailbreak_env.Batch(4, seed=0)
assert batch.step(batch.reset().action_mask.argmax(axis=1)).action_mask.any(axis=1).all()
