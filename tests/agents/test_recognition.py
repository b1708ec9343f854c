"""A run knows its network, its opponents and its own files again, or says that it does not."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

from jailbreak_agents import Mixture, load, selfplay
from jailbreak_agents.nn import MoveHead
from jailbreak_env import Batch, Game

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
SMALL = {"players": 2, "games": 8, "rollout": 16, "eval_deals": 1, "progress": False}
SMALL |= {"options": {"rounds": 1}, "steps": 128}
LONGER = {"resume": True, "steps": 256, "progress": False}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("jailbreak_agents.training.run.draw_curve", lambda _rows: b"")


class Headed(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.policy, self.value = nn.Linear(200, 4), MoveHead(4), nn.Linear(4, 1)

    def activate(self, hidden):
        return hidden.relu()

    def forward(self, inputs):
        hidden = self.activate(self.trunk(inputs["observation"]))
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]


class Renamed(Headed):
    pass


class Leaky(Headed):
    def activate(self, hidden):
        return nn.functional.leaky_relu(hidden, 0.1)


def compiled():
    return torch.compile(Headed(), backend="eager")


def latest(run):
    return max(Path(run).glob("checkpoints/[0-9]*[0-9]"))


def description(run):
    return json.loads((latest(run) / "checkpoint.json").read_text())


def test_a_network_is_known_by_its_code(tmp_path):
    view, run = Game(2, seed=0).view(0), selfplay(tmp_path, network=compiled, **SMALL)
    for network in (Headed, Renamed, compiled, [Leaky, nn.Identity, Renamed]):
        assert load(run, network=network).assess(view)[1] == run.policy.assess(view)[1]
    with pytest.raises(ValueError, match="Leaky is not the code that these weights were"):
        load(run, network=Leaky)
    with pytest.raises(ValueError, match="is not the code"):
        selfplay(run, network=Leaky, **LONGER)
    assert selfplay(run, network=[Leaky, Renamed], **LONGER).steps == 256


def test_stored_answers_still_tell_the_classes_apart():
    assert type(load(DATA / "checkpoint-v1-answers", network=[Leaky, Renamed]).module) is Renamed
    with pytest.raises(ValueError, match="Leaky does not answer as that network did"):
        load(DATA / "checkpoint-v1-answers", network=Leaky)


def test_an_older_checkpoint_is_known_by_the_name_of_its_class():
    older = DATA / "checkpoint-v1-own"  # names test_runs:Headed
    assert type(load(older, network=[Leaky, Headed]).module) is Headed
    with pytest.raises(ValueError, match="give it under its old name"):
        load(older, network=Leaky)


def test_a_network_that_its_weights_do_not_rebuild_is_refused_at_once(tmp_path):
    class Projected(Headed):
        def __init__(self):
            super().__init__()
            self.projection = torch.randn(4, 4)  # neither a parameter nor a buffer

        def activate(self, hidden):
            return hidden @ self.projection

    with pytest.raises(ValueError, match="its state_dict lacks"):
        selfplay(tmp_path / "run", network=Projected, **SMALL)
    assert not (tmp_path / "run").exists()


def test_a_network_in_bfloat16_trains_resumes_and_plays(tmp_path):
    def halved():
        return Headed().to(torch.bfloat16)

    first = selfplay(tmp_path, network=halved, **SMALL).policy
    assert load(tmp_path, network=halved).digest == first.digest
    later = selfplay(tmp_path, network=halved, **LONGER).policy
    assert not torch.equal(later.module.trunk.weight, first.module.trunk.weight)


def test_the_layout_of_a_parameter_changes_nothing_over_a_resume(tmp_path):
    def transposed():
        network = Headed()
        network.trunk.weight = nn.Parameter(network.trunk.weight.data.T.contiguous().T)
        return network

    weights = []
    for network in (Headed, transposed):
        run = selfplay(tmp_path / network.__name__, network=network, muon_rate=0, **SMALL)
        weights.append(selfplay(run, network=network, **LONGER).policy.module.trunk.weight)
    torch.testing.assert_close(*weights)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(40, 2, 8, 0.0, batch_first=True)
        self.policy, self.value = nn.Linear(40, 176), nn.Linear(40, 1)

    def attend(self, past, padding):
        return self.layer(past, src_key_padding_mask=padding)

    def forward(self, inputs):
        hidden = self.attend(inputs["history"], ~inputs["history"].any(2))[:, -1]
        return self.policy(hidden), self.value(hidden)[:, 0]


def test_attention_over_an_empty_history_trains_or_is_told_why_not(tmp_path):
    class ByHand(Attending):
        def attend(self, past, padding):
            return (past @ past.mT).masked_fill(padding[:, None], -torch.inf).softmax(2) @ past

    policy = selfplay(tmp_path / "a", network=Attending, history=3, **SMALL).policy
    assert np.isfinite(policy.assess(Game(2, seed=0).view(0))[1])
    with pytest.raises(ValueError, match="first history is all padding"):
        selfplay(tmp_path / "b", network=ByHand, history=3, **SMALL)


class Mixing:
    def __init__(self, share):
        self.share = share

    def act(self, view):
        return view.legal_actions()[-(np.random.random() < self.share)]


@pytest.mark.parametrize("role", ["opponents", "eval_against"])
def test_a_resume_needs_the_same_digest_or_the_users_word(role, tmp_path):
    def mixing(digest):
        policy = Mixing(0.5)
        policy.digest = digest
        return {role: policy}

    selfplay(tmp_path / "a", **SMALL, **mixing(None))
    with pytest.raises(ValueError, match="@digest=unchanged"):
        selfplay(tmp_path / "a", **LONGER, **mixing(None))
    assert selfplay(tmp_path / "a", **LONGER, **mixing("unchanged")).steps == 256

    selfplay(tmp_path / "b", **SMALL, **mixing("v1"))
    with pytest.raises(ValueError, match="Mixing"):
        selfplay(tmp_path / "b", **LONGER, **mixing("v2"))
    assert selfplay(tmp_path / "b", **LONGER, **mixing("v1")).steps == 256


def test_a_run_records_whom_it_and_its_warm_start_have_met(tmp_path):
    league = Mixture({"greedy": 1, "champion": 1})
    first = selfplay(tmp_path / "a", layers=4, opponents=league, eval_against="random", **SMALL)
    with pytest.raises(ValueError, match="has changed"):
        selfplay(first, opponents=Mixture({"greedy": 1, "champion": 2}), **LONGER)
    stored = description(selfplay(tmp_path / "b", warm_start=first, opponents="heuristic", **SMALL))
    met = stored["opponents_met"]
    assert {"greedy", "heuristic"} <= met.keys() and "random" not in met
    assert met["champion"] == load("champion").digest
    assert (stored["settings"]["warm_start"], stored["finished"]) == (str(first), True)


@pytest.mark.parametrize("name", ["planted:act", "planted:act@sampled", "llm:model"])
def test_no_file_has_code_imported_or_a_server_called(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    Path("planted.py").write_text("open('imported', 'w').close()")
    folder = shutil.copytree(DATA / "checkpoint-v1-selfplay", "run/checkpoints/16384")
    for setting in ("opponents", "eval_against", "algorithm", "network", "warm_start", "reward"):
        Path("run.toml").write_text(f'{setting} = "{name}"')
        with pytest.raises(ValueError, match="only a flag may"):
            selfplay("new", config="run.toml")
    for setting in ("opponents", "eval_against", "algorithm", "reward"):
        stored = json.loads((DATA / "checkpoint-v1-selfplay/checkpoint.json").read_text())
        stored["settings"][setting] = name
        Path(folder, "checkpoint.json").write_text(json.dumps(stored))
        with pytest.raises(ValueError, match="give it again"):
            selfplay("run", resume=True, steps=20_000)
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("optimizer.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-4] + b"????")),
        ("weights.safetensors", Path.unlink),
        ("checkpoint.json", lambda path: path.write_text("{")),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(file, damage, tmp_path):
    selfplay(tmp_path, layers=4, **SMALL | {"steps": 256, "eval_every": 128})
    damage(latest(tmp_path) / file)
    with pytest.warns(UserWarning, match=r"goes on from .*128 instead"):
        run = selfplay(tmp_path, **LONGER)
    assert [row["steps"] for row in run.evaluations] == [0, 128, 256]
    assert load_file(latest(run) / "optimizer.safetensors")["0.step"] == 2
    assert (tmp_path / "checkpoints" / "000000000256.damaged").is_dir()

    for path in tmp_path.glob(f"checkpoints/*[0-9]/{file}"):
        damage(path)
    with pytest.raises(ValueError, match="no earlier one can be resumed"):
        selfplay(tmp_path, **LONGER)


def test_a_run_of_an_earlier_release_claims_no_cpu_time(tmp_path):
    shutil.copytree(DATA / "checkpoint-v1-td", tmp_path / "checkpoints" / "16384")
    with pytest.raises(ValueError, match="no record of its CPU time"):
        selfplay(tmp_path, resume=True, seconds=1)
    run = selfplay(tmp_path, resume=True, steps=16385, progress=False)
    assert (run.steps, run.evaluations[-1]["cpu_seconds"]) == (18432, None)


@pytest.mark.parametrize("name", ["champion-v0", "champion-v1"])
def test_a_waiting_seat_has_a_value_and_no_move(name):
    policy, batch = load(name), Batch(40, num_players=2, rounds=1, seed=0, history=1)
    batch.reset()
    for _ in range(14):
        batch.step(policy.act_batch(batch.views()))
    games = [batch.game(row) for row in range(40)]
    odds, waiting = policy.assess_batch([game.view(1 - game.to_move) for game in games])
    moving = policy.assess_batch([game.view(game.to_move) for game in games])[1]
    assert not odds.any() and np.corrcoef(waiting, moving)[0, 1] < -0.2

    # Whatever seat 1 holds, seat 0 escapes with its last card.
    position = Game(2, rounds=1, seed=0).position()
    hand = position["hands"][0]
    position["hands"][0], position["deck"] = hand[:1], position["deck"] + hand[1:]
    game = Game.from_position(position, rounds=1)
    assert policy.assess(game.view(1))[1] == pytest.approx(-1)  # twelve points, or the game
    assert policy.act_batch(game.view(0)).tolist() == [policy.act(game.view(0))]
