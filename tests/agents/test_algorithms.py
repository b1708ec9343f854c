"""Your own algorithm: what it is handed, what is kept of it, and how its faults are reported."""

import copy
import json
import math
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from jailbreak_agents import load, selfplay
from jailbreak_agents.algorithms import PPO, TD, Choices, Learner
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.nn import MoveHead, network_inputs
from jailbreak_agents.training.own_state import check_own_attributes
from jailbreak_env import Game
from jailbreak_experiments.cli import main

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
RECIPES = Path(__file__).parents[2] / "experiments" / "recipes"
UNBOUNDED = {"players": 2, "games": 8, "rollout": 16, "eval_deals": 1, "progress": False}
SMALL = UNBOUNDED | {"steps": 256}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("jailbreak_agents.training.run.draw_curve", lambda _rows: b"")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.policy, self.value = nn.Linear(200, 4), MoveHead(4), nn.Linear(4, 1)

    def forward(self, inputs):
        hidden = self.trunk(inputs["observation"]).relu()
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]


class Reinforce(Learner):
    def loss(self, batch):
        logits, values = self.network(batch.inputs)
        chosen = logits.log_softmax(1).gather(1, batch.actions[:, None])[:, 0]
        return -(chosen * batch.advantages).mean() + (values - batch.returns).square().mean()


class Stateful(PPO):
    class Settings(PPO.Settings):
        stride: int = 1
        layers: tuple[int, ...] = (4,)

    def setup(self):
        self.slow, self.scale = copy.deepcopy(self.network), nn.Parameter(torch.ones(2))
        self.adam = torch.optim.Adam([self.scale], lr=0.25)
        self.count, self.seen, self._scratch = 0, np.zeros(2), []

    def after_update(self):
        self.count += self.settings.stride
        self.seen += 1
        self.slow.value[0].bias.data += 1
        self.scale.grad = torch.ones(2)
        self.adam.step()


def latest(run, file):
    return max(Path(run).glob("checkpoints/[0-9]*")) / file


def description(run):
    return json.loads(latest(run, "checkpoint.json").read_text())


def jailbreak(command):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    return stopped.value.code


def test_ppos_loss_written_densely_takes_the_same_steps(tmp_path):
    class Dense(PPO):
        def loss(self, batch):
            logits, values = self.network(batch.inputs)
            log_odds = logits.log_softmax(1)
            ratio = (log_odds.gather(1, batch.actions[:, None])[:, 0] - batch.log_probs).exp()
            gains = (batch.advantages - batch.advantages.mean()) / batch.advantages.std(False)
            gain = torch.minimum(ratio * gains, ratio.clamp(0.8, 1.2) * gains).mean()
            entropy = -(log_odds.exp() * log_odds).sum(1).mean()
            return (values - batch.returns).square().mean() - gain - 0.1 * entropy

    given = SMALL | {"entropy": 0.1, "final_entropy": 0.1, "players": [2, 3], "muon_rate": 0}
    runs = [selfplay(tmp_path / kind.__name__, algorithm=kind, **given) for kind in (PPO, Dense)]
    ours, dense = (load_file(latest(run, "weights.safetensors")) for run in runs)
    for name, weight in ours.items():
        np.testing.assert_allclose(dense[name], weight, atol=2e-4)


@pytest.mark.parametrize(
    ("base", "given"),
    [
        (Learner, {"game": "hunt", "options": {"max_hunts": 2}}),
        (PPO, {"players": [2, 5], "history": 2}),
        (PPO, {"network": Net, "mirror": True, "opponents": "greedy"}),
        (TD, {"move_layers": 8}),
        (TD, {"network": Net}),
    ],
)
def test_a_loss_is_handed_every_legal_move_and_what_was_played(base, given, tmp_path):
    checked = []

    class Checking(base):
        def loss(self, batch):
            scores, values = self.network(batch.inputs)
            legal = batch.inputs["action_mask"]
            assert legal.gather(1, batch.actions[:, None]).all()
            assert torch.equal(scores.softmax(1) > 0, legal) and legal.sum() > len(legal)
            if base is TD:
                torch.testing.assert_close(values, scores.amax(1))
                made, then = scores, batch.values
            else:
                torch.testing.assert_close(values, batch.values)
                made, then = scores.log_softmax(1), batch.log_probs
            torch.testing.assert_close(made.gather(1, batch.actions[:, None])[:, 0], then)
            torch.testing.assert_close(batch.returns, batch.values + batch.advantages)
            checked.append(len(values))
            return values.mean()

    run = selfplay(tmp_path, algorithm=Checking, **SMALL | given)
    assert len(checked) == 2  # one step an update, so the weights are still those that played
    assert load(run, network=Net).digest == run.policy.digest


def test_an_own_network_under_td_plays_by_its_values(tmp_path):
    policy = selfplay(tmp_path, algorithm="td", network=Net, **SMALL).policy
    view = Game(2, seed=0).view(0)
    logits, value = policy.module(network_inputs(view))
    worth = (logits[0] + value)[view.legal_actions()].detach()
    odds, best = policy.assess(view)
    assert best == pytest.approx(worth.max().item(), abs=1e-6)
    assert odds[view.legal_actions()] == pytest.approx((120 * worth).softmax(0).tolist(), abs=1e-5)


def test_a_dense_loss_trains_the_value_that_is_shown_beside_a_critic(tmp_path):
    run = selfplay(tmp_path, algorithm=Reinforce, critic_sees_hands=True, **SMALL)
    assert load_file(latest(run, "weights.safetensors"))["value.0.bias"] != 0


def test_its_settings_and_its_state_come_back_when_it_is_given_again(tmp_path, capsys):
    flags = f"--out {tmp_path} --algorithm {__name__}:Stateful"
    small = "--players 2 --games 8 --rollout 16 --eval-deals 1 --steps 256"
    assert jailbreak(f"selfplay {flags} {small} --set stride=x") == 1
    assert "stride must be an integer, not 'x'" in capsys.readouterr().err
    assert jailbreak(f"selfplay {flags} {small} --set stride=10") == 0
    for given, message in [
        ({}, "never imports code"),
        ({"algorithm": Reinforce}, "has algorithm = .*Stateful"),
        ({"algorithm": Stateful, "stride": 2}, "has stride = 10"),
    ]:
        with pytest.raises(ValueError, match=message):
            selfplay(tmp_path, resume=True, steps=384, **given)

    selfplay(tmp_path, algorithm=Stateful, resume=True, steps=384, progress=False)
    check_state(tmp_path, updates=3)


def check_state(run, updates):
    state = load_file(latest(run, "optimizer.safetensors"))
    assert state["own/count/#number"] == 10 * updates
    assert state["own/seen/#array"].tolist() == [updates] * 2
    assert state["own/slow/value.0.bias"] == state["own/adam/0.step"] == updates
    assert state["own/scale/#tensor"] == pytest.approx(1 - updates / 4, abs=1e-5)


def test_a_stored_run_of_an_own_algorithm_resumes(tmp_path):
    shutil.copytree(DATA / "checkpoint-v1-algorithm", tmp_path / "checkpoints" / "000000000256")
    run = selfplay(tmp_path, algorithm=Stateful, resume=True, steps=384, progress=False)
    check_state(run, updates=3)


def test_text_and_an_own_optimizers_rate_come_back_too(tmp_path):
    seen = []

    class Staged(Stateful):
        def setup(self):
            super().setup()
            self.stage = "warm-up"

        def after_update(self):
            seen.append((self.stage, self.adam.param_groups[0]["lr"]))
            self.stage = "main"
            self.adam.param_groups[0]["lr"] /= 2

    for steps in (128, 256):
        selfplay(tmp_path, algorithm=Staged, resume=True, steps=steps, **UNBOUNDED)
    assert seen == [("warm-up", 0.25), ("main", 0.125)]


def test_a_tensor_comes_back_in_the_type_that_it_had_last(tmp_path):
    seen = []

    class Averaging(PPO):
        def setup(self):
            self.mean = torch.tensor(0)
            self.actions = torch.zeros(0)

        def after_update(self):
            seen.append((self.mean.item(), self.actions.dtype))
            self.mean = self.mean + 0.25
            self.actions = torch.tensor([3])

    for steps in (128, 256):
        selfplay(tmp_path, algorithm=Averaging, resume=True, steps=steps, **UNBOUNDED)
    assert seen == [(0, torch.float32), (0.25, torch.int64)]


def test_what_after_update_records_is_logged_with_its_update(tmp_path):
    class Counting(Stateful):
        def after_update(self):
            self.count += 1
            self.record(count=self.count)

    selfplay(tmp_path, algorithm=Counting, **SMALL)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/count")
    assert [(point.step, point.value) for point in logged] == [(128, 1), (256, 2)]


def test_clipping_can_be_set_in_setup(tmp_path):
    norms = []

    class Clipped(PPO):
        def setup(self):
            self.max_grad_norm = 0.001

        def after_update(self):
            gradients = [each.grad.flatten() for each in self.network.parameters()]
            norms.append(torch.cat(gradients).norm().item())

    selfplay(tmp_path, algorithm=Clipped, **SMALL)
    assert norms == pytest.approx([0.001, 0.001], rel=0.01)


def test_none_infinity_and_steps_replace_a_classs_defaults_and_resume(tmp_path):
    seen = []

    class Limited(PPO):
        class Settings(PPO.Settings):
            seconds: float = 1000
            value_clip: float | None = 0.2
            most_kl: float = 0.01

        def after_update(self):
            seen.append((self.settings.value_clip, self.settings.most_kl))

    selfplay(tmp_path, algorithm=Limited, value_clip=None, most_kl=math.inf, steps=128, **UNBOUNDED)
    selfplay(tmp_path, algorithm=Limited, resume=True, **SMALL)
    assert seen == [(None, math.inf)] * 2


class Soft(Reinforce):
    class Settings(Reinforce.Settings):
        seconds: float = 0.001
        temperature: float | None = 2.0  # TD has a flag of this name


def test_what_is_not_given_keeps_the_classs_default(tmp_path):
    flags = f"--algorithm {__name__}:Soft --players 2 --games 4 --rollout 8 --eval-deals 1"
    assert jailbreak(f"exploit greedy {flags} --deals 2 --search-deals 0 --out {tmp_path}") == 0
    settings = description(tmp_path)["settings"]
    assert (settings["temperature"], settings["seconds"]) == (2, 0.001)


@pytest.mark.parametrize("value", [[], lambda: 0])
def test_state_that_a_checkpoint_cannot_hold_is_refused(value, tmp_path):
    class Remembering(Reinforce):
        def setup(self):
            self.replay = value

    with pytest.raises(ValueError, match=r"cannot hold Remembering.replay.*call it _replay"):
        selfplay(tmp_path / "run", algorithm=Remembering, **SMALL)
    assert not (tmp_path / "run").exists()


def test_an_edited_algorithm_is_not_resumed_unless_it_is_vouched_for(tmp_path):
    def mine(weight, default):
        class Mine(PPO):
            class Settings(PPO.Settings):
                bonus: float = default

            def loss(self, batch):
                return weight * super().loss(batch)

        return Mine

    same = UNBOUNDED | {"steps": 128, "resume": True}
    selfplay(tmp_path, algorithm=mine(1, 0.5), **same)
    assert selfplay(tmp_path, algorithm=mine(1, 0.5), **same).steps == 128
    for edited in (mine(2, 0.5), mine(1, 0.25)):
        with pytest.raises(ValueError, match="began with another algorithm than Mine"):
            selfplay(tmp_path, algorithm=edited, **same)
    edited.digest = "unchanged"
    assert selfplay(tmp_path, algorithm=edited, **same).steps == 128


class Pruned(Exception):
    pass


def test_a_hooks_exception_arrives_as_itself_and_frees_the_process(tmp_path):
    class Pruning(Reinforce):
        def after_update(self):
            with ThreadPoolExecutor(1) as pool:
                second = pool.submit(selfplay, tmp_path / "second", **SMALL)
            raise Pruned(second.exception())

    for folder in "ab":
        with pytest.raises(Pruned, match="already training"):
            selfplay(tmp_path / folder, algorithm=Pruning, **SMALL)
    assert not (tmp_path / "second").exists()


def test_a_module_that_differs_between_processes_is_refused():
    class TwoRanks(Ranks):
        def exchange(self, message, timeout):
            return [message, theirs or message]

    learner = Reinforce(*[None] * 5, TwoRanks(count=2), None)
    learner.critic = nn.Linear(1, 1, bias=False)
    theirs = None
    check_own_attributes(learner)
    theirs = json.dumps({"result": {"critic": [learner.critic.weight.item() + 0.01]}}).encode()
    with pytest.raises(ValueError, match=r"training its own Reinforce\.critic"):
        check_own_attributes(learner)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda loss: loss.nothing, AttributeError, "no attribute 'nothing'"),
        (lambda loss: loss.item(), ValueError, r"Faulty \(.*algorithms.py, line.*be one number"),
        (lambda loss: loss * torch.nan, ValueError, r"diverged: .* Faulty \(.*algorithms.py, line"),
    ],
)
def test_a_fault_in_the_loss_is_reported_and_keeps_the_checkpoint(spoil, error, message, tmp_path):
    class Faulty(Reinforce):
        def loss(self, batch):
            loss = super().loss(batch)
            return spoil(loss) if self.progress else loss

    with pytest.raises(error, match=message):
        selfplay(tmp_path, algorithm=Faulty, eval_every=128, **SMALL)
    assert (description(tmp_path)["steps"], description(tmp_path)["finished"]) == (128, False)
    assert np.isfinite(load(tmp_path).assess(Game(2).view(0))[1])


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (lambda first: Choices(first * 0 + 175, first), "illegal action"),
        (lambda first: Choices(first, first[:, None]), r"values of the shape \[8\], not \[8, 1\]"),
        (lambda first: first, "must return Choices"),
    ],
)
def test_a_wrong_answer_of_act_is_refused(choices, message, tmp_path):
    class Wrong(Reinforce):
        def act(self, inputs):
            return choices(inputs["action_mask"].int().argmax(1))

    with pytest.raises(ValueError, match=message):
        selfplay(tmp_path, algorithm=Wrong, **SMALL)


class Hiding(PPO):
    class Settings(PPO.Settings):
        rollout = 64


def with_default(name, value):
    body = {"__annotations__": {name: type(value)}, name: value}
    settings = type(PPO.Settings)("Settings", (PPO.Settings,), body)
    return type("Own", (PPO,), {"Settings": settings})


class Orphaned(PPO):
    class Settings:
        pass


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algorithm": Learner}, "must define loss"),
        ({"algorithm": Net}, "subclass of PPO, TD or Learner"),
        ({"algorithm": Hiding}, "Hiding.Settings.rollout would hide the setting"),
        ({"algorithm": Orphaned}, "must be a subclass of its base's Settings"),
        ({"algorithm": Reinforce, "entropy": 0.1}, "only ppo reads entropy"),
        ({"algorithm": Stateful, "layers": 0}, "each item an integer from 1 to 4096"),
        ({"algorithm": with_default("warm_start", "champion")}, "warm_start takes no default"),
        ({"algorithm": with_default("players", 2)}, "players lists table sizes"),
        ({"algorithm": with_default("log", Path("log"))}, "stores its settings as JSON"),
        ({"move_layers": 8, "move_features": False}, "move_layers need move_features"),
        ({"move_layers": 8, "game": "hunt"}, "a game that has those"),
        ({"seconds": 1, "steps": 1}, "steps or seconds, not both"),
        ({"seconds": 0}, "seconds must be a number"),
        ({"processes": 0}, "processes must be an integer"),
    ],
)
def test_what_cannot_train_is_refused_before_anything_is_written(given, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        selfplay(tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_a_budget_in_seconds_drives_the_schedules_and_carries_over(tmp_path, monkeypatch):
    clock, rates = [0.0], []
    monkeypatch.setattr("time.process_time", lambda: clock[0])

    def slow_rival(_observation, mask):
        clock[0] += 100  # evaluations are no part of the budget
        return mask.argmax()

    slow_rival.digest = "v1"

    class Costly(Reinforce):
        def after_update(self):
            rates.append(self.optimizer.adam.param_groups[0]["lr"])
            clock[0] += 2

    given = {"algorithm": Costly, "eval_against": slow_rival, "resume": True, **UNBOUNDED}
    given |= {"learning_rate": 0.01, "final_learning_rate": 0}
    selfplay(tmp_path, seconds=5, **given)
    run = selfplay(tmp_path, seconds=8, **given)
    assert rates == pytest.approx([0.01, 0.006, 0.002, 0.0025])
    curve = [(row["steps"], row["cpu_seconds"]) for row in run.evaluations]
    assert curve == [(0, 0), (128, 2), (256, 4), (384, 6), (512, 8)]
    assert (description(run)["cpu_seconds"], description(run)["finished"]) == (8, True)
    assert selfplay(tmp_path, steps=640, **given).evaluations[-1]["cpu_seconds"] == 10


def test_processes_share_an_algorithm_that_none_could_import(tmp_path):
    class Counting(Reinforce):
        class Settings(Reinforce.Settings):
            folder: str = ""

        def after_update(self):
            weights = torch.nn.utils.parameters_to_vector(self.network.parameters()).tolist()
            told = [weights, self.rollout.actions.tolist()]
            Path(self.settings.folder, f"{self.ranks.rank}.json").write_text(json.dumps(told))
            if self.progress >= 0.5 and self.ranks.rank == 1:
                raise Pruned("only here")

    class Transposed(Net):
        def __init__(self):
            super().__init__()
            self.trunk.weight = nn.Parameter(torch.randn(200, 4).T / 10)

    given = {"algorithm": Counting, "network": Transposed, "folder": str(tmp_path), "processes": 2}
    with pytest.raises(Pruned, match=r"only here\n.*rank 1 .*, line \d+"):
        selfplay(tmp_path / "run", **given, **SMALL | {"steps": 512, "eval_every": 256})
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first[0] == second[0] and first[1] != second[1]  # one network, and games of their own
    assert description(tmp_path / "run")["steps"] == 256


@pytest.mark.parametrize("name", ["regularised_selfplay", "deep_monte_carlo"])
def test_a_recipe_trains(name, tmp_path):
    recipe = RECIPES / f"{name}.py"
    flags = ["--seconds", "0.01", "--deals", "2", "--out", str(tmp_path)]
    assert runpy.run_path(str(recipe))["main"](flags).results[0]["players"] == 2
    first, last = (load_file(path) for path in sorted(tmp_path.glob("*/*/weights.safetensors")))
    assert all(np.isfinite(last[key]).all() and (last[key] != first[key]).any() for key in first)
    assert len(recipe.read_text().splitlines()) <= 80
