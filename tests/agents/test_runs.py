"""Training from Python: runs, users' own networks, and what goes wrong with them."""

import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import jailbreak_agents
from jailbreak_agents import load, selfplay, train
from jailbreak_agents.algorithms import PPO
from jailbreak_agents.networks.checkpoint import Checkpoint
from jailbreak_agents.networks.inputs import Design
from jailbreak_agents.nn import MoveHead
from jailbreak_env import PRESETS, Game
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments import arena
from jailbreak_experiments.cli import main

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
SMALL = {"players": 2, "games": 8, "rollout": 16, "eval_deals": 2, "progress": False}
SMALL |= {"options": {"rounds": 1}, "steps": 128}
both = pytest.mark.parametrize("trainer", [selfplay, train])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh())
        self.policy, self.value, self.unused = nn.Linear(8, 176), nn.Linear(8, 1), nn.Linear(2, 2)

    def forward(self, inputs):
        assert inputs.keys() - {"history"} == {"observation", "action_mask"}
        seen = [inputs[name].flatten(1) for name in ("observation", "history") if name in inputs]
        hidden = self.trunk(torch.cat(seen, dim=1))
        return self.policy(hidden), self.value(hidden)[:, 0]


class First:
    seeds = ()

    def __init__(self, seed=None):
        First.seeds += (seed,)

    def act(self, view):
        return view.legal_actions()[0]


def face_value(end):
    return -(end.hands[:, :, :8] @ np.arange(1, 9))


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, request):
    """Drawing would take most of these tests' time."""
    if "curve" not in request.node.name:
        monkeypatch.setattr("jailbreak_agents.training.run.draw_curve", lambda _rows: b"")


def steps_saved(folder):
    return [int(path.name) for path in sorted(folder.glob("checkpoints/[0-9]*"))]


def jailbreak(command):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    return stopped.value.code


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


@both
def test_a_run_has_its_policy_and_a_curve_for_each_opponent(trainer, tmp_path):
    (tmp_path / ".DS_Store").touch()
    before = random_state()
    run = trainer(tmp_path, **SMALL, eval_against=["random,heuristic", First()])
    assert random_state() == before
    assert sys.float_info.min / 2 > 0  # subnormal floats are back
    assert [(row["steps"], row["opponent"]) for row in run.evaluations] == [
        (steps, name) for steps in (0, 128) for name in ("random", "heuristic", "First")
    ]
    stored = json.loads((tmp_path / "checkpoints/000000000128/checkpoint.json").read_text())
    assert stored["evaluations"] == run.evaluations
    assert run.policy.digest == load(run).digest
    assert run._repr_png_() == (tmp_path / "curve.png").read_bytes()

    with pytest.raises(ValueError, match=r"First.*give it again"):
        trainer(tmp_path, resume=True)


def test_a_run_is_measured_at_each_tenth_against_the_first_champion(tmp_path):
    run = selfplay(tmp_path, **SMALL | {"steps": 20 * 128, "eval_deals": 1, "layers": 4})
    points = [(row["steps"], row["opponent"]) for row in run.evaluations]
    assert points == [(256 * tenth, "champion-v0") for tenth in range(11)]


def test_an_own_network_trains_resumes_and_plays_only_when_given(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = selfplay("run", network=Net, history=3, **SMALL)
    for attempt in (lambda: load("run"), lambda: selfplay("run", resume=True)):
        with pytest.raises(ValueError, match=f"--network {__name__}:Net"):
            attempt()
    assert jailbreak(f"selfplay --out run --resume --steps 256 --network {__name__}:Net") == 0

    before = random_state()
    policy, view = load("run", network=Net), Game(2, seed=0).view(0)
    assert random_state() == before
    assert policy.digest != first.policy.digest
    assert policy.digest == load("run", network=f"{__name__}:Net").digest
    seen = {
        "observation": view.observation,
        "history": view.history_array(3),
        "action_mask": view.action_mask,
    }
    logits, _ = policy.module({name: torch.tensor(array)[None] for name, array in seen.items()})
    assert policy.act(view) == max(view.legal_actions(), key=lambda action: logits[0, action])
    results = [
        arena(each, "random", deals=4, network=Net, progress=False) for each in ("run", policy)
    ]
    assert results[0].results[0]["margin"] == results[1].results[0]["margin"]

    flags = f"--games 4 --rollout 8 --steps 1 --eval-deals 1 --network {__name__}:Net"
    assert jailbreak(f"exploit run {flags} --deals 2 --search-deals 0 --out response") == 0
    assert jailbreak(f"train --opponents run {flags} --out masked") == 0
    assert jailbreak(f"train {flags} --out refused") == 1
    assert "give network and opponents to selfplay" in capsys.readouterr().err
    with pytest.raises(ValueError, match="do not fit the network"):
        load("run", network=lambda: nn.Linear(1, 1))


def test_the_default_network_trains_against_a_run_with_an_own_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    selfplay("own", network=Net, **SMALL)
    command = "selfplay --players 2 --games 4 --rollout 8 --steps 1 --eval-deals 1 --opponents own"
    assert jailbreak(command) == 1
    assert "put 'default' first" in " ".join(capsys.readouterr().err.split())
    for more in ("", "--resume --steps 64"):
        assert jailbreak(f"{command} --network default --network {__name__}:Net {more}") == 0
    assert load("runs/selfplay").training["steps"] == 64  # it loads with no class

    with pytest.raises(ValueError, match="layers shapes the default network"):
        selfplay("warm", warm_start="own", network=Net, layers=4, **SMALL)
    with pytest.raises(ValueError, match="leave out 'default'"):
        selfplay("warm", warm_start="own", network=["default", Net], **SMALL)


def test_a_damaged_earlier_checkpoint_costs_train_only_an_opponent(tmp_path):
    train(tmp_path, **SMALL)
    (tmp_path / "checkpoints/000000000000/weights.safetensors").write_bytes(b"")
    with pytest.warns(UserWarning, match="goes on without that opponent"):
        assert train(tmp_path, resume=True, steps=256, progress=False).steps == 256


class Headed(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.policy, self.value = nn.Linear(200, 4), MoveHead(4), nn.Linear(4, 1)

    def forward(self, inputs):
        hidden = self.trunk(inputs["observation"]).relu()
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]


def test_an_own_network_goes_through_the_arenas_workers():
    match = {"network": Headed, "deals": 4, "rounds": 1, "progress": False}
    one, two = (arena(DATA / "checkpoint-v1-own", "random", workers=n, **match) for n in (1, 2))
    assert one.results[0]["margin"] == two.results[0]["margin"]


@pytest.mark.parametrize(("name", "network"), [("lookahead", None), ("td", None), ("own", Headed)])
def test_a_stored_checkpoint_of_each_new_design_plays_as_it_did(name, network):
    folder = DATA / f"checkpoint-v1-{name}"
    game, policy, moves = Game(2, seed=0), load(folder, network=network), []
    while not game.is_over:
        moves.append(policy.act(game.view(game.to_move)))
        game.step(moves[-1])
    assert moves == json.loads((folder / "moves.json").read_text())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda logits, value: (logits[:, :9], value), r"\[n, 176\] and \[n\].*\[8, 9\] and \[8\]"),
        (lambda logits, value: (logits, value[:, None]), r"returned \[8, 176\] and \[8, 1\]"),
        (lambda logits, value: logits, r"must return \(logits, value\)"),
    ],
)
def test_a_faulty_network_is_named_before_anything_is_written(change, message, tmp_path):
    class Faulty(Net):
        def forward(self, inputs):
            return change(*super().forward(inputs))

    with pytest.raises(ValueError, match=message):
        selfplay(tmp_path / "run", network=Faulty, **SMALL)
    assert not (tmp_path / "run").exists()


def misbehaving(deed):
    """A network that does something in its third update."""

    class Later(Net):
        updates = 0

        def forward(self, inputs):
            logits, value = super().forward(inputs)
            self.updates += self.training
            return logits, value + (deed() or 0 if self.training and self.updates == 3 else 0)

    return Later


def test_divergence_is_named_and_leaves_the_last_good_checkpoint(tmp_path):
    network = misbehaving(lambda: torch.inf)
    with pytest.raises(ValueError, match="diverged: the loss is not finite"):
        selfplay(tmp_path, network=network, **SMALL | {"steps": 999, "eval_every": 256})
    assert steps_saved(tmp_path) == [0, 256]
    assert np.isfinite(load(tmp_path, network=network).assess(Game(2).view(0))[1])


def test_maskable_ppo_that_diverges_says_so(tmp_path, monkeypatch):
    def run_away(model):
        model.policy.action_net.bias.data[127] = 1e9  # legal moves fall below masked ones

    monkeypatch.setattr("sb3_contrib.MaskablePPO.train", run_away)
    with pytest.raises(ValueError, match="diverged"):
        train(tmp_path, policy="MlpPolicy", **SMALL | {"steps": 999})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stop_that_arrives_twice_saves_at_once(number, tmp_path):
    network = misbehaving(lambda: signal.raise_signal(number) or signal.raise_signal(number))
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt, match=r"saved.*goes on from there"):
        selfplay(tmp_path, network=network, **SMALL | {"steps": 9999})
    assert (steps_saved(tmp_path), signal.getsignal(number)) == ([0, 384], handler)
    run = selfplay(tmp_path, network=network, resume=True, steps=384, progress=False)
    assert [row["steps"] for row in run.evaluations] == [0, 384]  # it makes up the evaluation


def test_a_stop_during_the_last_evaluation_is_not_swallowed(tmp_path):
    stops = []

    def interrupting(observation, mask):
        if 128 in steps_saved(tmp_path) and not stops:
            stops.append(signal.raise_signal(signal.SIGINT))
        return mask.argmax()

    with pytest.raises(KeyboardInterrupt, match="Stopped and saved"):
        selfplay(tmp_path, eval_against=interrupting, **SMALL)
    assert load(tmp_path).training["finished"]


@both
@pytest.mark.parametrize("role", ["opponents", "eval_against"])
def test_a_policys_exception_arrives_as_itself_and_costs_no_training(trainer, role, tmp_path):
    def leaves(_observation, mask):
        return sys.exit(0) if len(steps_saved(tmp_path)) > 1 else int(mask.argmax())

    with pytest.raises(SystemExit):
        trainer(tmp_path, **SMALL | {role: leaves, "steps": 999, "eval_every": 128})
    assert steps_saved(tmp_path) == [0, 128]


@both
def test_the_seed_reaches_an_opponent(trainer, tmp_path):
    seen = []
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        First.seeds = ()
        trainer(tmp_path / name, opponents=f"{__name__}:First", seed=seed, **SMALL)
        seen.append(First.seeds)
    assert seen[0] == seen[1] and not {*seen[0]} & {*seen[2]}


@both
def test_rule_options_are_keywords_and_help_lists_them_with_the_settings(trainer, tmp_path):
    (tmp_path / "run.toml").write_text("rounds = 3\ncell_size = 4")
    given = SMALL | {"players": None, "config": tmp_path / "run.toml"}  # its rounds=1 wins
    run = trainer(tmp_path / "run", num_players=3, hand_size=np.int64(8), **given)
    (table,) = run.policy.training["options"]
    assert {"num_players": 3, "rounds": 1, "hand_size": 8, "cell_size": 4}.items() <= table.items()
    assert trainer(run, resume=True, hand_size=8, highest_value=8, progress=False).steps == 128
    with pytest.raises(ValueError, match="has options ="):
        trainer(run, resume=True, hand_size=9)
    for name in {*run.policy.training["settings"], *table} - {"num_players"}:
        assert f"\n    {name}: " in trainer.__doc__


@both
def test_an_own_reward_is_trained_on_and_needed_again(trainer, tmp_path):
    same = SMALL | {"hand_size": 2, "layers": 4, "eval_deals": 1}
    run = trainer(tmp_path / "own", reward=face_value, **same)
    other = trainer(tmp_path / "other", reward=lambda end: -face_value(end), **same)
    assert load(run).digest != load(other).digest

    longer = {"resume": True, "steps": 256, "progress": False}
    for given, message in [
        ({}, "give it again as --reward"),
        ({"reward": "margin"}, "has reward = .*face_value"),
        ({"reward": lambda end: -face_value(end)}, "began with another reward"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainer(run, **longer, **given)
    assert trainer(run, reward=f"{__name__}:face_value", **longer).steps == 256


@pytest.mark.parametrize("opponents", [None, "greedy"])
def test_a_rollout_holds_the_own_reward_and_no_other(opponents, tmp_path):
    paid = set()

    class Watching(PPO):
        def after_update(self):
            paid.update(np.unique(self.rollout.rewards).tolist())

    given = {"algorithm": Watching, "opponents": opponents, "hand_size": 2, "eval_deals": 1}
    selfplay(tmp_path, reward=lambda end: np.full(end.totals.shape, 7), **SMALL | given)
    assert paid == {0, 7}


def test_exploit_takes_no_reward_function(tmp_path, capsys):
    assert jailbreak(f"exploit greedy --reward {__name__}:face_value --out {tmp_path}") == 1
    assert "measures wins and margins" in capsys.readouterr().err


def test_a_resumed_run_needs_its_opponent_but_not_its_warm_start(tmp_path):
    source = selfplay(tmp_path / "source", layers=8, history=2, **SMALL)
    selfplay(tmp_path / "run", warm_start=source, opponents=source, **SMALL)
    moved = shutil.copytree(source, tmp_path / "moved")
    selfplay(source, resume=True, steps=256, progress=False)
    with pytest.raises(ValueError, match="has changed"):
        selfplay(tmp_path / "run", resume=True, steps=256)
    shutil.rmtree(source)
    run = selfplay(tmp_path / "run", resume=True, steps=256, opponents=moved, progress=False)
    assert run.steps == 256


def test_a_warm_start_takes_its_shape_from_a_checkpoint_with_no_settings(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"trunk.0": (6, 200), "trunk.1": (5, 6), "policy.0": (176, 5), "value.0": (1, 5)}
    weights = {}
    for layer, shape in shapes.items():
        weights[f"{layer}.weight"] = rng.normal(size=shape).astype(np.float16)
        weights[f"{layer}.bias"] = rng.normal(size=shape[0]).astype(np.float16)
    Checkpoint(SPEC, Design(mirror=True), weights, {}).save(tmp_path / "plain")

    run = selfplay(tmp_path / "run", warm_start=tmp_path / "plain", **SMALL)
    settings = run.policy.training["settings"]
    assert settings["layers"] == [6, 5] and settings["mirror"] and not settings["move_features"]
    view = Game(2, seed=0).view(0)
    started = load(tmp_path / "run/checkpoints/000000000000")
    assert started.assess(view)[1] == load(tmp_path / "plain").assess(view)[1]


def test_a_stored_run_or_a_config_never_starts_a_program(tmp_path):
    program = f"exec:touch {tmp_path / 'ran'}"
    stored = shutil.copytree(DATA / "checkpoint-v1-selfplay", tmp_path / "checkpoints" / "16384")
    description = json.loads((stored / "checkpoint.json").read_text())
    description["settings"]["opponents"] = program
    (stored / "checkpoint.json").write_text(json.dumps(description))
    with pytest.raises(ValueError, match="give it again"):
        selfplay(tmp_path, resume=True, steps=20_000)
    (tmp_path / "run.toml").write_text(f'eval_against = ["greedy,{program}"]')
    with pytest.raises(ValueError, match="only a flag may"):
        selfplay(tmp_path / "new", config=tmp_path / "run.toml")
    assert not (tmp_path / "ran").exists()


def test_a_curve_that_cannot_be_replaced_and_a_stray_rank_cost_nothing(tmp_path, monkeypatch):
    def replace(path, target):
        if Path(target).name == "curve.png":
            raise PermissionError("a viewer holds it")
        os.replace(path, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setenv("RANK", "1")
    with pytest.warns(UserWarning, match="curve.png could not be redrawn"):
        assert selfplay(tmp_path, **SMALL).folder == tmp_path
    assert steps_saved(tmp_path) == [0, 128]


def test_a_truncated_game_is_a_draw_as_in_the_arena(tmp_path):
    run = selfplay(tmp_path, **SMALL | {"game": "hunt", "options": {"max_hunts": 2}})
    assert [row["win_share"] for row in run.evaluations] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"round": 1}, "unknown setting 'round'.*rounds"),
        ({"rounds": 0}, "rounds must be an integer"),
        ({"game": "hunt", "rounds": 1}, "unknown setting 'rounds'"),
        ({"num_players": 2, "players": 3}, "differs from num_players=2"),
        ({"reward": "points"}, "reward must be 'margin', 'win', or a function"),
        ({"reward": "math:pi"}, "not a function"),
        ({"game": "hunt", "reward": face_value}, "takes no reward function"),
        ({"network": Net, "layers": 8}, "layers shapes the default network"),
        ({"network": Net, "warm_start": "champion"}, "needs a run of your own network"),
        ({"network": nn.Linear}, "built with no arguments"),
        ({"network": dict}, "must be a torch.nn.Module"),
        ({"eval_against": "nobody"}, "unknown policy 'nobody'"),
        ({"options": PRESETS["tiny"], "players": 3}, "differs from num_players=2"),
        ({"history": 1024, "games": 4096}, "history must be at most"),
    ],
)
def test_bad_settings_write_nothing(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        selfplay(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_network_from_another_library_is_saved_and_plays(tmp_path):
    weights = {"policy.0.weight": np.zeros((176, 200)), "policy.0.bias": np.arange(176)}
    weights |= {"value.0.weight": np.zeros((1, 200)), "value.0.bias": [0.5]}
    jailbreak_agents.save_network(tmp_path / "net", weights, trainer="by hand")
    policy, view = load(tmp_path / "net"), Game(seed=0).view(0)
    assert (policy.act(view), policy.assess(view)[1]) == (view.legal_actions()[-1], 0.5)
    with pytest.raises(ValueError, match="already exists"):
        jailbreak_agents.save_network(tmp_path / "net", weights)

    # As nn.Sequential(Linear, ReLU, Linear) numbers its layers.
    for layer in ("trunk.0", "trunk.2"):
        weights |= {f"{layer}.weight": np.eye(200), f"{layer}.bias": np.zeros(200)}
    with pytest.raises(ValueError, match=r"would play without 'trunk\.2\.weight'"):
        jailbreak_agents.save_network(tmp_path / "gap", weights)
    assert not (tmp_path / "gap").exists()
