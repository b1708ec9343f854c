"""`selfplay(backend="jax")` on CPU devices. Each run compiles for seconds, so there are few."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import jailbreak_agents
import jax
from jailbreak_agents import Mixture, selfplay
from jailbreak_agents.algorithms import PPO as TorchPPO
from jailbreak_agents.algorithms.jax_settings import JaxSettings
from jailbreak_agents.jax import PPO
from jailbreak_agents.jax.ppo import LEARNER, advantages
from jailbreak_env.jax import Outcome
from jailbreak_experiments import arena

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "checkpoint-v1-jax"
TINY = {"backend": "jax", "games": 16, "rollout": 8, "eval_deals": 1, "progress": False}

# Two hosts with two devices each, no torch, and a folder each. They train by a copy of ppo.py,
# which is changed to keep the deals. The second host is sent Ctrl-C, and then both resume.
HOST = """
import json, os, signal, sys
sys.modules["torch"] = None
import jax, numpy as np, pytest
rank = int(sys.argv[1])
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    "127.0.0.1:29611", 2, rank, coordinator_bind_address="127.0.0.1:29611",
    cluster_detection_method="deactivate",
)
import jailbreak_agents
from copied import PPO

deals, stops = set(), []

def keep(decks):
    deals.update(map(bytes, np.asarray(decks)))
    if rank == 1 and len(deals) > 500 and not stops:
        stops.append(os.kill(os.getpid(), signal.SIGINT))

class Watched(PPO):
    def update(self, learner, games, *rest):
        jax.debug.callback(keep, games.games.deck)
        return super().update(learner, games, *rest)

with pytest.raises(KeyboardInterrupt):
    jailbreak_agents.selfplay(
        f"run-{rank}", backend="jax", algorithm=Watched, players=2, rounds=1, games=32, rollout=32,
        layers=[64], batch_size=128, steps=40 * 4096, eval_every=10**6, eval_deals=50,
        eval_against="random", progress=False,
    )
again = {"algorithm": Watched, "resume": True, "progress": False}
with pytest.raises(ValueError, match="a resume needs backend"):
    jailbreak_agents.selfplay(f"run-{rank}", **again)
run = jailbreak_agents.selfplay(f"run-{rank}", backend="jax", **again)
found = {"steps": run.steps, "digest": run.policy.digest, "curve": run.evaluations}
print(json.dumps(found | {"deals": [deal.hex() for deal in deals]}))
"""


def described(run):
    return json.loads(max(Path(run).glob("checkpoints/*/checkpoint.json")).read_text())


def test_a_decision_is_paid_what_its_own_seat_gets_when_the_round_ends():
    seats = np.array([0, 1, 0, 1, 0, 1])[:, None]
    values = np.float32([0.5, 0.25, 0.75, 1, 2, 3])[:, None]
    over = np.array([0, 0, 1, 0, 0, 0], bool)[:, None]
    gains, complete = advantages(seats, values, over[..., None] * np.float32([1, -1]), over, 0.9)
    first = 0.75 - 0.5 + 0.9 * 0.25
    assert np.ravel(gains) == pytest.approx([first, -1 - 0.25, 1 - 0.75, 3 - 1, 0, 0])
    assert np.ravel(complete).tolist() == [True] * 4 + [False] * 2


def test_advantages_are_those_of_the_torch_backend():
    rng = np.random.default_rng(0)
    seats, values = rng.integers(4, size=(30, 9)), rng.random((30, 9), np.float32)
    over = rng.random((30, 9)) < 0.1
    rewards = rng.random((30, 9, 4), np.float32) * over[..., None]
    gains, complete = advantages(seats, values, rewards, over, 0.6)
    expected, usable = jailbreak_agents.advantages(seats, values, rewards, over, gae_lambda=0.6)
    assert np.asarray(gains) == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(complete, usable)


@pytest.mark.parametrize("reward", ["margin", "win"])
def test_each_table_size_is_paid_for_its_own_seats(reward):
    settings = JaxSettings(games=2, players=(2, 3), reward=reward)
    ppo = PPO(settings, settings.design(), np.array(LEARNER), history=0)
    points = np.array([[[0, 6, 0], [0, 3, 9]]])  # in the only round of both games
    outcome = Outcome(np.zeros((1, 2, 3)), None, None, points, points, np.zeros((1, 2), int))
    expected = margins = np.array([[6, -6, 0], [6, 1.5, -7.5]]) / 12
    if reward == "win":  # a gain of 1 in the chance counts as 2.5 points over fair * (1 - fair)
        gains = np.array([[2, -2, 0], [3, -1.5, -1.5]]) * 2.5 / 12
        expected = 0.25 * margins + 0.75 * gains
    assert np.asarray(jax.jit(ppo.rewards)(outcome))[0] == pytest.approx(expected, abs=1e-5)


def test_two_hosts_with_two_devices_each_train_one_network_without_torch(tmp_path):
    if not (shutil.which("ip") and sys.platform == "linux" and os.geteuid() == 0):
        pytest.skip("a network namespace needs root on Linux, and iproute2")
    shutil.copy(inspect.getfile(PPO), tmp_path / "copied.py")
    (tmp_path / "host.py").write_text(HOST)
    both = f"{sys.executable} host.py 0 >0.json & {sys.executable} host.py 1 >1.json && wait $!"
    command = ["unshare", "--net", "--uts", "sh", "-c"]
    command.append(f"hostname 127.0.0.1 && ip link set lo up && {{ {both}; }}")
    subprocess.run(command, cwd=tmp_path, check=True, timeout=900)

    first, second = (
        json.loads((tmp_path / f"{n}.json").read_text().splitlines()[-1]) for n in "01"
    )
    assert first["digest"] == second["digest"] == jailbreak_agents.load(tmp_path / "run-0").digest
    assert first["steps"] == second["steps"] == 40 * 4096
    assert len(list(tmp_path.glob("run-0/checkpoints/*"))) == 3  # the start, the stop and the end
    assert not (tmp_path / "run-1").exists()
    assert first["curve"][-1]["win_share"] > 0.9
    assert len(first["deals"]) > 20 * 2 * 32  # more than one device could have dealt
    assert not set(first["deals"]) & set(second["deals"])


class Noting(PPO):
    """Keeps who takes part."""

    played = None

    def play(self, weights, games, opponents, key):
        Noting.played = self.seating, [opponent.network.design for opponent in opponents]
        return super().play(weights, games, opponents, key)


def test_a_warm_start_trains_among_frozen_networks_and_its_own_past(tmp_path):
    opponents = Mixture({str(DATA / "checkpoint-v1-train"): 1, f"{STORED}@sampled": 1})
    run = selfplay(
        tmp_path,
        **TINY | {"games": 64, "rollout": 16},
        algorithm=Noting,
        warm_start=STORED,
        players=[2, 4],
        reward="win",
        hand_size=4,
        opponents=opponents,
        opponent_share=0.5,
        past_share=0.3,
        pool_size=1,
        snapshot_every=1,
        seconds=0.001,
    )
    seating, designs = Noting.played
    assert [design.history for design in designs] == [0, 2, 2]
    assert (seating[:, 0] == LEARNER).all() and (seating[32:] < 0).all()
    assert set(seating[1:32:2, 1:].flat) == {0, 1, 2}
    # One update, in which half the games give the learner a half or a quarter of their decisions.
    assert run.steps == pytest.approx(64 * 16 * (1 + 3 / 8) / 2, rel=0.1)

    stored = described(run)
    assert stored["wall_seconds"] >= 0.001 and stored["finished"]
    assert stored["settings"]["layers"] == [8] and stored["settings"]["dtype"] == "float32"
    assert len(stored["opponents_met"]) == 3
    assert list(tmp_path.glob("tensorboard/events.*")) and (tmp_path / "curve.png").exists()
    before, after = jailbreak_agents.load(STORED).weights, run.policy.weights
    assert 0 < max(np.abs(before[name] - after[name]).max() for name in before) < 0.01


def test_a_stored_run_plays_and_resumes(tmp_path):
    before = json.loads((STORED / "checkpoint.json").read_text())
    shutil.copytree(STORED, tmp_path / "checkpoints" / f"{before['steps']:012d}")
    with pytest.raises(ValueError, match=r"has entropy = 0\.2"):
        selfplay(tmp_path, resume=True, entropy=0.1)
    with pytest.raises(ValueError, match="--backend jax"):
        selfplay(tmp_path, resume=True, backend="torch")

    run = selfplay(tmp_path, resume=True, algorithm=PPO, steps=before["steps"] + 1, progress=False)
    assert run.steps > before["steps"]
    then = load_file(STORED / "optimizer.safetensors")
    now = load_file(max(tmp_path.glob("checkpoints/*/optimizer.safetensors")))
    assert now["optimizer/count"] == then["optimizer/count"] + 1
    # Its pool of two snapshots has moved on by one.
    assert np.array_equal(now["past/0/policy.0.weight"], then["past/1/policy.0.weight"])
    assert np.array_equal(now["past/1/policy.0.weight"], run.policy.weights["policy.0.weight"])
    assert arena(run, "random", deals=2, progress=False).results


class TooLarge(PPO):
    def update(self, learner, games, opponents, key, progress):
        more_than_can_be_addressed = jax.numpy.full((1 << 24, 1 << 24), progress)
        return learner, games, {"decisions": more_than_can_be_addressed}


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"algorithm": "td"}, "torch.*leave out backend"),
        ({"algorithm": TorchPPO}, "torch.*leave out backend"),
        ({"network": "some.module:Net"}, "torch.*leave out backend"),
        ({"move_features": True}, "move_features.*leave out backend"),
        ({"critic_sees_hands": True}, "critic_sees_hands.*leave out backend"),
        ({"reward": len}, "reward.*leave out backend"),
        ({"processes": 2}, "every device"),
        ({"game": "hunt"}, "no rules in JAX"),
        ({"opponents": "heuristic"}, "heuristic cannot play under JAX.*Leave out backend"),
        ({"warm_start": "champion-v1"}, "needs a plain network such as champion-v3"),
        ({"warm_start": "champion-v3", "layers": [8]}, "takes the shape of champion-v3"),
        ({"past_share": 0.5}, "opponents='self'"),
        ({"opponents": "self", "opponent_share": 0}, "would never play"),
        ({"final_entropy": 0}, "both be 0"),
        ({"device": "tpu"}, "JAX finds no device 'tpu'"),
        ({"backend": "flax"}, "backend must be one of"),
        ({"algorithm": TooLarge}, "ran out of memory.*lower games"),
    ],
)
def test_what_it_cannot_do_is_refused_before_anything_is_written(tmp_path, asked, words):
    with pytest.raises(ValueError, match=words):
        selfplay(tmp_path / "run", **TINY | asked)
    assert not (tmp_path / "run").exists()
