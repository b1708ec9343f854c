"""`MovePolicy`, models as entrants, and what `train` adds to them."""

import io
import json
import os
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from jailbreak_agents import load, train
from jailbreak_agents.sb3 import JailbreakVecEnv, MovePolicy
from jailbreak_env import Batch, Game
from jailbreak_experiments import arena

DATA = Path(__file__).parents[1] / "data"
ENV_ID, TABLE = "jailbreak_env/Jailbreak-v0", {"num_players": 2, "rounds": 1}
BRIEF = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0, "device": "cpu"}
SMALL = {"games": 8, "rollout": 8, "layers": [8], "eval_deals": 2, "progress": False}


def positions(history=None):
    batch = Batch(40, seed=0, history=history, **TABLE)
    step = batch.reset()
    for _ in range(7):
        step = batch.step(step.action_mask.argmax(axis=1))
    seen = {"observation": step.observation, "history": step.history} if history else None
    return batch.views(), seen or step.observation, step.action_mask


def description(run):
    return json.loads(max(Path(run).glob("checkpoints/*/checkpoint.json")).read_text())


@pytest.mark.slow
def test_move_policy_soon_beats_greedy():
    settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 2, "learning_rate": 2e-3}
    model = MaskablePPO(MovePolicy, JailbreakVecEnv(128, **TABLE), seed=0, **settings)
    result = arena(model.learn(16_000), "greedy", players=2, deals=50)
    assert result.results[0]["win_share"] > 0.85


@pytest.mark.parametrize("history", [None, 3])
def test_a_model_is_evaluated_saved_and_trained_on(history, tmp_path):
    options = {**TABLE, "history": history}
    evaluation = MaskableEvalCallback(
        make_vec_env(ENV_ID, env_kwargs=options), eval_freq=16, n_eval_episodes=1, verbose=0
    )
    model = MaskablePPO(MovePolicy, gymnasium.make(ENV_ID, **options), **BRIEF)
    model.learn(32, callback=evaluation).save(tmp_path / "model.zip")
    assert np.isfinite(evaluation.best_mean_reward)

    views, seen, masks = positions(history)
    moves = model.predict(seen, action_masks=masks, deterministic=True)[0]
    assert masks[np.arange(40), moves].all()
    for source in (model, tmp_path / "model.zip"):
        assert load(source, allow_pickle=True).act_batch(views).tolist() == moves.tolist()

    loaded = MaskablePPO.load(tmp_path / "model.zip", device="cpu")
    for each in (model, loaded):  # the optimizer's momenta are restored too
        each.set_env(JailbreakVecEnv(1, **options))
        each.set_random_seed(1)
        each.learn(16)
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict())


def test_a_zip_of_an_earlier_release_keeps_its_optimizers_state():
    path = DATA / "0.3.0" / "move-policy.zip"
    with zipfile.ZipFile(path) as archive:
        stored = torch.load(io.BytesIO(archive.read("policy.optimizer.pth")))
    model = MaskablePPO.load(path, device="cpu", custom_objects=BRIEF | {"learning_rate": 1e-3})
    torch.testing.assert_close(model.policy.optimizer.state_dict()["state"], stored)
    assert any(each.any() for each in stored.values())


def test_policy_kwargs_choose_the_layers_and_the_optimizer():
    chosen = {"net_arch": [12], "optimizer_class": torch.optim.SGD}
    model = MaskablePPO(MovePolicy, JailbreakVecEnv(1), policy_kwargs=chosen, **BRIEF).learn(16)
    assert type(model.policy.optimizer) is torch.optim.SGD
    # 200 observed and 39 hand features in; 70 move features and a value out.
    assert sum(each.numel() for each in model.policy.parameters()) == 240 * 12 + 13 * 71


def test_the_default_optimizer_takes_torchs_requests_or_says_what_to_give():
    model = MaskablePPO(MovePolicy, JailbreakVecEnv(1), learning_rate=0.01, **BRIEF).learn(16)
    optimizer = model.policy.optimizer
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    optimizer.step()
    scheduler.step()
    assert model.get_parameters()["policy.optimizer"]["param_groups"][0]["lr"] == 0.005
    optimizer.zero_grad(set_to_none=True)
    assert all(each.grad is None for each in model.policy.parameters())
    with pytest.raises(ValueError, match="optimizer_class"):
        decay = {"optimizer_kwargs": {"weight_decay": 1e-4}}
        MaskablePPO(MovePolicy, JailbreakVecEnv(1), policy_kwargs=decay)


@pytest.mark.filterwarnings("ignore")
def test_an_update_that_is_not_finite_is_refused_before_it_is_made():
    model = MaskablePPO(MovePolicy, JailbreakVecEnv(1), **BRIEF | {"n_steps": 17})
    with pytest.raises(ValueError, match="minibatch of one decision"):
        model.learn(17)
    assert all(each.isfinite().all() for each in model.policy.parameters())
    next(model.policy.parameters()).data.fill_(torch.nan)
    with pytest.raises(ValueError, match="not finite"):
        model.learn(17)


def test_no_code_from_another_python_is_run(tmp_path):
    class Local(MovePolicy):  # a zip holds its bytecode, as it does that of a class in a notebook
        def predict_values(self, obs):
            return super().predict_values(obs)

    def saved_elsewhere(policy):
        model = MaskablePPO(policy, JailbreakVecEnv(1), lambda _: 1 / int(os.environ["RATE"]))
        with mock.patch("platform.python_version", return_value="3.7.0"):
            model.save(tmp_path / "model.zip")
        return tmp_path / "model.zip"

    with mock.patch.dict(os.environ, RATE="1000"):
        path = saved_elsewhere(MovePolicy)
    assert len(load(path, allow_pickle=True).act_batch(positions()[0])) == 40
    with mock.patch.dict(os.environ, RATE="1000"), pytest.raises(ValueError, match="of Python"):
        load(saved_elsewhere(Local), allow_pickle=True)


def test_what_move_policy_cannot_read_is_refused():
    with pytest.raises(ValueError, match="norm_obs=False"):
        MaskablePPO(MovePolicy, VecNormalize(JailbreakVecEnv(2)), **BRIEF).learn(1)
    with pytest.raises(ValueError, match="a wrapper has changed"):
        MaskablePPO(MovePolicy, VecFrameStack(JailbreakVecEnv(2), 2))
    with pytest.raises(ValueError, match=r"Hunt has no move features.*MlpPolicy"):
        MaskablePPO(MovePolicy, JailbreakVecEnv(2, game="hunt"))
    env = VecNormalize(JailbreakVecEnv(2), norm_obs=False)
    model = MaskablePPO(MovePolicy, env, **BRIEF).learn(1)
    with pytest.raises(ValueError, match="needs action_masks"):
        model.predict(env.reset())
    with pytest.raises(ValueError, match="cards that the observed hand lacks"):
        model.predict(env.reset(), action_masks=np.ones((2, 176)))


def test_a_rollout_far_too_long_gets_advice(monkeypatch):
    monkeypatch.setattr("jailbreak_agents.sb3.policy.LONG_ROLLOUT", 32)
    with warnings.catch_warnings(action="error"):
        MaskablePPO(MovePolicy, JailbreakVecEnv(2), **BRIEF).learn(64)
    with pytest.warns(UserWarning, match="n_steps=32"):
        MaskablePPO(MovePolicy, JailbreakVecEnv(3), **BRIEF).learn(1)


def test_a_policy_is_saved_and_loaded_by_itself(tmp_path):
    policy = MaskablePPO(MovePolicy, JailbreakVecEnv(1), policy_kwargs={"net_arch": [8]}).policy
    policy.save(tmp_path / "policy.pt")
    loaded = MovePolicy.load(tmp_path / "policy.pt")
    torch.testing.assert_close(loaded.state_dict(), policy.state_dict())


def test_a_model_that_would_play_otherwise_than_it_trained_is_no_entrant(tmp_path):
    model = MaskablePPO("MlpPolicy", VecNormalize(JailbreakVecEnv(2)), **BRIEF).learn(1)
    model.save(tmp_path / "model.zip")
    reloaded = MaskablePPO.load(tmp_path / "model.zip", model.get_env())
    reloaded.save(tmp_path / "again.zip")
    unwrapped = MaskablePPO.load(tmp_path / "model.zip", JailbreakVecEnv(2))
    other = MaskablePPO(
        "MlpPolicy", gymnasium.wrappers.NormalizeObservation(gymnasium.make(ENV_ID))
    )
    for source in (model, reloaded, unwrapped, other, *tmp_path.glob("*.zip")):
        with pytest.raises(ValueError, match="VecNormalize"):
            load(source, allow_pickle=True)
    rewards_only = VecNormalize(JailbreakVecEnv(2), norm_obs=False)
    model = MaskablePPO("MlpPolicy", rewards_only, **BRIEF).learn(1)
    model.set_env(rewards_only)
    assert load(model).digest
    with pytest.raises(ValueError, match="a PPO model knows no action masks"):
        load(PPO("MlpPolicy", JailbreakVecEnv(1), device="cpu"))


def test_the_unit_of_a_models_values_is_not_guessed():
    model = MaskablePPO("MlpPolicy", JailbreakVecEnv(2, **TABLE), **BRIEF)
    with pytest.raises(ValueError, match="seat 1 is not to move"):
        load(model).assess(Game(seed=0, **TABLE).view(1))


def test_a_seated_model_is_frozen():
    model = MaskablePPO("MlpPolicy", JailbreakVecEnv(2, **TABLE), **BRIEF).learn(1)
    views, policy = positions()[0], load(model)
    before = policy.assess_batch(views)
    model.get_env().set_opponents(model)
    model.learn(1)
    np.testing.assert_equal(policy.assess_batch(views), before)
    assert (load(model).assess_batch(views)[1] != before[1]).all()


@pytest.mark.parametrize("policy", [None, "MlpPolicy"])
def test_a_runs_checkpoint_answers_as_its_zip_does(policy, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)  # as on Windows
    run = train(tmp_path, steps=128, policy=policy, **SMALL)
    stored, views = description(run), positions()[0]
    assert stored["settings"]["policy"] == (policy or "MovePolicy")
    ours, theirs = load(run), load(tmp_path / "model.zip", allow_pickle=True)
    for found, wanted in zip(ours.assess_batch(views), theirs.assess_batch(views), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_run_of_an_earlier_release_resumes_as_it_was(tmp_path):
    shutil.copytree(DATA / "checkpoint-v1-train", tmp_path / "checkpoints" / "000000016384")
    with pytest.raises(ValueError, match="has policy = MlpPolicy"):
        train(tmp_path, resume=True, policy="MovePolicy")
    for steps in (16_385, 18_433):  # and once more from what this release stored
        run = train(tmp_path, resume=True, steps=steps, progress=False)
    assert run.steps == 20_480
    assert {row["opponent"] for row in run.evaluations} == {"greedy"}
    assert [*description(run)["opponents_met"]] == ["greedy"]
    model = MaskablePPO.load(tmp_path / "model.zip", device="cpu")
    assert not isinstance(model.policy, MovePolicy)
    assert model.policy.optimizer.param_groups[0]["lr"] == 0.002


def test_hunt_trains_an_mlp_policy_for_a_budget_of_seconds(tmp_path):
    with pytest.raises(ValueError, match="Hunt has no move features"):
        train(tmp_path, game="hunt", policy="MovePolicy")
    stored = description(train(tmp_path, game="hunt", seconds=0.05, **SMALL))
    assert stored["settings"]["policy"] == "MlpPolicy"
    assert stored["finished"] and stored["cpu_seconds"] >= 0.05
