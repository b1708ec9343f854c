"""`export`, and the ONNX files that it writes."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from sb3_contrib import MaskablePPO
from torch import nn

from jailbreak_agents import export, load, selfplay
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.nn import MoveHead, network_inputs
from jailbreak_agents.sb3 import JailbreakVecEnv, MovePolicy
from jailbreak_env import OBSERVATION_SLICES, Batch
from jailbreak_experiments import arena
from jailbreak_experiments.cli import main

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "exported-v1.onnx"  # of checkpoint-v1-lookahead
SMALL = {"players": 2, "steps": 128, "games": 8, "rollout": 8, "eval_deals": 1, "progress": False}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.LSTM(40, 8, batch_first=True)
        self.table = nn.Sequential(nn.Linear(200, 8), nn.RMSNorm(8))
        self.policy, self.value = MoveHead(8), nn.Linear(8, 1)

    def summary(self, history):
        return self.memory(history)[0][:, -1]

    def forward(self, inputs):
        hidden = self.summary(inputs["history"]) + self.table(inputs["observation"])
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]


class Attention(Recurrent):
    def __init__(self):
        super().__init__()
        self.memory = nn.Linear(40, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def summary(self, history):
        return self.layer(self.memory(history), src_key_padding_mask=~history.any(2))[:, -1]


class CountsRows(Recurrent):
    def summary(self, history):
        return history.reshape(len(history), -1)[:, -8:]


class EndsOtherwise(CountsRows):
    def forward(self, inputs):
        logits, value = super().forward(inputs)
        is_last_round = inputs["observation"][:, OBSERVATION_SLICES["round"].start + 1] == 0
        return (-logits if is_last_round.any() else logits), value


class Unknown(CountsRows):
    def summary(self, history):
        return torch.special.erfinv(super().summary(history).tanh() / 2)


def positions(game="one_am", moves=11):
    batch = Batch(50, seed=1, num_players=3, history=4, game=game)
    step = batch.reset()
    for _ in range(moves):
        step = batch.step(step.action_mask.argmax(axis=1))
    return batch.views()


def assert_alike(file, original, views):
    exported = load(file)
    for found, wanted in zip(
        *(each.assess_batch(views) for each in (exported, original)), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert exported.reward == original.reward
    assert json.loads(onnx.load(file).metadata_props[0].value)["batched"]


@pytest.mark.parametrize(
    "source",
    ["champion-v0", "champion-v1", DATA / "checkpoint-v1-train", DATA / "checkpoint-v1-td"],
)
def test_our_networks_answer_as_before(source, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(source), "--out", str(tmp_path / "a.onnx")])
    assert_alike(tmp_path / "a.onnx", load(source), positions())
    assert resolve(tmp_path / "a.onnx").training == resolve(source).training


@pytest.mark.slow
@pytest.mark.parametrize(("network", "algorithm"), [(Recurrent, "td"), (Attention, "ppo")])
def test_a_run_of_an_own_network_needs_its_class_no_more(network, algorithm, tmp_path):
    settings = {"network": network, "algorithm": algorithm, "history": 4, "mirror": True}
    run = selfplay(tmp_path / "run", **settings, **SMALL)
    export(run, tmp_path / "a.onnx", network=network)
    for moves in (0, 11):
        assert_alike(tmp_path / "a.onnx", run.policy, positions(moves=moves))


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (MovePolicy, {"history": 4}),
        ("MultiInputPolicy", {"history": 4}),
        ("MlpPolicy", {"game": "hunt"}),
    ],
)
def test_an_sb3_model_plays_as_it_predicts(policy, options, tmp_path):
    model = MaskablePPO(policy, JailbreakVecEnv(4, **options), n_steps=16, seed=0).learn(1)
    export(model, tmp_path / "a.onnx")
    views = positions(options.get("game", "one_am"))
    seen = {"observation": views.observation, "history": views.history_array(4)}
    seen = seen if "history" in options else views.observation
    moves = model.predict(seen, action_masks=views.action_mask, deterministic=True)[0]
    assert load(tmp_path / "a.onnx").act_batch(views).tolist() == moves.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_bare_module_plays_even_if_it_counts_its_rows(dtype, tmp_path):
    torch.manual_seed(0)
    module, views = CountsRows().to(dtype), positions()
    export(module, tmp_path / "a.onnx", history=4)
    values = module.float()(network_inputs(views, 4))[1].detach()
    np.testing.assert_allclose(load(tmp_path / "a.onnx").assess_batch(views)[1], values, atol=1e-5)


def test_what_cannot_be_exported_leaves_no_file(tmp_path, capfd):
    with pytest.raises(ValueError, match="answers otherwise"):
        export(EndsOtherwise(), tmp_path / "a.onnx", history=4)
    with pytest.raises(ValueError, match="erfinv"):
        export(Unknown(), tmp_path / "a.onnx", history=4)
    assert not capfd.readouterr().out
    for source in ("heuristic", "master-v1", STORED):
        with pytest.raises(ValueError, match=r"cannot export .* only a run"):
            export(source, tmp_path / "a.onnx")
    with pytest.raises(ValueError, match="looks ahead"):
        export("champion-v2", tmp_path / "a.onnx")
    with pytest.raises(ValueError, match="allow-pickle"):
        export(DATA / "0.2.0" / "model.zip", tmp_path / "a.onnx")
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        export("champion", tmp_path / "a.bin")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("release", ["released", "0.2.0"])
def test_an_export_moves_an_earlier_file_aside(release, tmp_path):
    out, source = tmp_path / "a.onnx", DATA / release / "model.zip"
    shutil.copy(STORED, out)
    with pytest.warns(UserWarning, match="moved to"):
        export(source, out, allow_pickle=True)
    assert (tmp_path / "a.onnx.old1").read_bytes() == STORED.read_bytes()
    assert_alike(out, load(source, allow_pickle=True), positions())


def test_a_stored_file_plays_and_samples_as_its_checkpoint_does():
    views = positions()
    for way in ("", "@sampled"):
        ours = pickle.loads(pickle.dumps(load(f"{STORED}{way}")))
        theirs = load(f"{DATA / 'checkpoint-v1-lookahead'}{way}")
        assert ours.act_batch(views).tolist() == theirs.act_batch(views).tolist()
    assert ours.digest != load(STORED).digest
    with pytest.raises(ValueError, match="another game"):
        ours.act_batch(positions("hunt"))


@pytest.mark.slow
def test_two_architectures_meet_by_path_on_workers(tmp_path):
    export(Recurrent(), tmp_path / "a.onnx", history=4)
    alone, shared = (
        arena(tmp_path / "a.onnx", STORED, players=2, rounds=1, deals=4, workers=workers).results
        for workers in (1, 2)
    )
    assert [row["mean_points"] for row in alone] == [row["mean_points"] for row in shared]


@pytest.mark.slow
def test_a_file_plays_with_no_torch():
    code = f"""
import sys
sys.modules["torch"] = None
import jailbreak_agents, jailbreak_env
game = jailbreak_env.Game(seed=0)
game.step(jailbreak_agents.load({str(STORED)!r}).act(game.view(0)))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def rewritten(change):
    """The stored file after a change to its model or its facts, with a checksum that fits."""
    model = onnx.load(STORED)
    facts = json.loads(model.metadata_props[0].value) | {"checksum": "sha256:" + "0" * 64}
    change(model, facts)
    model.metadata_props[0].value = json.dumps(facts)
    content = model.SerializeToString()
    return content.replace(b"0" * 64, hashlib.sha256(content).hexdigest().encode(), 1)


def refer_outside(model, _facts):
    tensor = onnx.TensorProto(name="far", data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    branch = onnx.helper.make_graph([], "branch", [], [], [tensor])
    model.graph.node.append(onnx.helper.make_node("If", ["x"], ["y"], then_branch=branch))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (refer_outside, "external data"),
        (lambda _, facts: facts.update(version=2), "format version is 2"),
        (lambda _, facts: facts.update(environment="Jailbreak-v9"), "another environment version"),
        (lambda _, facts: facts.pop("network"), "facts are malformed"),
        (lambda model, _: model.graph.node.pop(0), "cannot load its graph"),
    ],
)
def test_a_file_that_is_not_as_we_write_them_is_refused(change, reason, tmp_path):
    (tmp_path / "a.onnx").write_bytes(rewritten(change))
    with pytest.raises(ValueError, match=rf"cannot load .*a\.onnx: .*{reason}"):
        load(tmp_path / "a.onnx")


def test_a_damaged_foreign_or_huge_file_is_refused(tmp_path):
    whole, foreign, file = STORED.read_bytes(), onnx.load(STORED), tmp_path / "a.onnx"
    del foreign.metadata_props[:]
    constants = [each.t.raw_data for node in foreign.graph.node for each in node.attribute]
    weights = max(constants, key=len)
    cases = {whole[:length]: "truncated" for length in range(0, len(whole), 997)}
    cases[b"version https://git-lfs"] = "not an ONNX file"
    cases[foreign.SerializeToString()] = "did not write it"
    cases[whole.replace(weights, weights[::-1])] = "checksum differs"
    for content, reason in cases.items():
        file.write_bytes(content)
        with pytest.raises(ValueError, match=reason):
            load(file)
    os.truncate(file, 2**30 + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        load(file)
