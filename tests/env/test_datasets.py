"""Records as arrays, transitions, a split and a Minari dataset."""

import dataclasses
import multiprocessing
import os
import random
import signal

import minari
import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import Game, records
from recorded import MOVES, POSITION, SHORT, eager_record, short_record, write_lines

SEEN = {"observations": "observation", "masks": "action_mask", "history": "history"}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "games.jsonl"


def observed_steps(path, games, **options):
    """Every decision as PettingZoo's loop tells it to the seat that made it."""
    env, rng, steps = jailbreak_env.env(3, history=5, record=path, **options), random.Random(0), []
    for number in range(games):
        env.reset(seed=number)
        latest, early = {}, {}
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            if step := latest.get(agent):
                step |= {f"next_{name}": seen[key] for name, key in SEEN.items()}
                step |= {"terminated": terminated, "truncated": truncated}
                step["rewards"] = reward + early.pop(agent, 0)
                for each in steps:
                    each["returns"] += reward * (each["who"] == (number, agent))
            else:
                early[agent] = reward
            action = None if terminated or truncated else rng.choice(env.game.legal_actions())
            if action is not None:
                step = {name: seen[key] for name, key in SEEN.items()}
                step |= {"actions": action, "seats": env.game.to_move, "games": number}
                step |= {"returns": 0.0, "who": (number, agent)}
                steps.append(step)
                latest[agent] = step
            env.step(action)
    return steps


def assert_same(batches, steps, names):
    assert set(batches[0]) == set(names)
    assert {len(batch["actions"]) for batch in batches[:-1]} <= {50}
    for name in names:
        found = np.concatenate([batch[name] for batch in batches])
        np.testing.assert_allclose(found, [step[name] for step in steps], atol=1e-5, err_msg=name)


CHOICES = [*SEEN, "actions", "seats", "games"]
TRANSITIONS = [*CHOICES, *(f"next_{name}" for name in SEEN), "rewards", "terminated", "truncated"]


@pytest.mark.parametrize("reward", ["margin", "win"])
@pytest.mark.parametrize(("game", "games"), [("one_am", 2), ("hunt", 8)])
def test_datasets_hold_what_the_recorded_env_showed_and_paid(game, games, reward, path):
    steps = observed_steps(path, games, game=game, reward=reward)
    asked = {"reward": reward, "batch_size": 50, "history": 5}
    assert_same(list(records.arrays(path, **asked)), steps, [*CHOICES, "returns"])
    assert_same(list(records.transitions(path, **asked)), steps, TRANSITIONS)
    assert not {"history", "next_history"} & set(next(records.transitions(path)))


@pytest.mark.parametrize("options", [{"rounds": 2}, {"game": "hunt", "max_hunts": 3}])
def test_minari_loads_an_episode_for_each_seat(options, path):
    steps = observed_steps(path, 2, **options)
    assert any(step["truncated"] for step in steps) == ("max_hunts" in options)
    assert_same(list(records.transitions(path, history=5, batch_size=50)), steps, TRANSITIONS)

    records.to_minari(path, "jailbreak/test-v0", history=5, author="Ada")
    dataset = minari.load_dataset("jailbreak/test-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (6, len(steps))
    assert dataset.storage.metadata["author"] == {"Ada"}
    for episode in dataset.iterate_episodes():
        who = episode.infos["game"][0], f"player_{episode.infos['seat'][0]}"
        own = [step for step in steps if step["who"] == who]
        assert episode.actions.tolist() == [step["actions"] for step in own]
        assert episode.rewards == pytest.approx([step["rewards"] for step in own], abs=1e-5)
        assert episode.terminations.tolist() == [step["terminated"] for step in own]
        assert episode.truncations.tolist() == [step["truncated"] for step in own]
        for name, key in SEEN.items():
            expected = [*(step[name] for step in own), own[-1][f"next_{name}"]]
            assert np.array_equal(episode.observations[key], expected)
            assert all(row in dataset.observation_space[key] for row in episode.observations[key])


def test_a_failed_export_leaves_no_dataset_and_replaces_none(path):
    with pytest.raises(ValueError, match="game 2"):
        records.to_minari(write_lines(path, SHORT, {}), "short-v0")
    assert records.to_minari(short_record(), "short-v0").total_steps == len(MOVES)
    for source, name, message in [
        (short_record(), "short-v0", "already exists"),
        (short_record(), "../short", "a Minari id is like"),
        ([], "empty-v0", "no game"),
    ]:
        with pytest.raises(ValueError, match=message):
            records.to_minari(source, name)
    assert minari.load_dataset("short-v0").total_steps == len(MOVES)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_one_players_episodes_read_back_with_its_name(path, data_format):
    games = [short_record(names) for names in (["Bo", "Ada"], ["Bo", "Cy"], ["Ada", "Bo"])]
    records.to_minari(games, "our/ada-v0", player="Ada", data_format=data_format)
    assert [*minari.list_local_datasets()] == ["our/ada-v0"]
    first, second = minari.load_dataset("our/ada-v0")
    assert [jailbreak_env.action_name(each) for each in first.actions] == MOVES[3:6]
    assert (first.infos["game"].tolist(), first.infos["seat"].tolist()) == ([0] * 4, [1] * 4)
    assert (len(second), second.infos["game"][0], second.infos["seat"][0]) == (4, 2, 0)
    assert second.infos["player"].tolist() == ["Ada"] * 5


@pytest.mark.parametrize("dataset", [records.arrays, records.transitions])
def test_arrays_hold_one_players_decisions_on_request(dataset):
    games = [short_record(names) for names in (["Bo", "Ada"], ["Bo", "Cy"], ["Ada", "Bo"])]
    (whole,), (own,) = dataset(games), dataset(games, player="Ada")
    for name, array in whole.items():
        assert np.array_equal(own[name], array[[3, 4, 5, 14, 15, 16, 20]])
    with pytest.raises(ValueError, match=r"no game has the player 'ada'.*'Ada', 'Bo', 'Cy'"):
        list(dataset(games, player="ada"))


@pytest.mark.parametrize(
    "options", [{"rounds": 1, "history": 4}, {"game": "hunt", "reward": "win"}], ids=str
)
def test_a_dataset_recovers_an_environment_that_shows_the_same(path, options):
    env = jailbreak_env.env(3, record=path, **options)
    env.reset(seed=5)
    first = env.game.to_move
    while not env.game.is_over:
        env.step(env.game.legal_actions()[0])
    asked = {name: options[name] for name in ("history", "reward") if name in options}
    dataset = records.to_minari(path, "same-v0", **asked)
    # Datasets that users have stored name this function.
    assert dataset.env_spec.entry_point == "jailbreak_env.records.minari_export:environment"
    recovered = dataset.recover_environment(seat=first)
    observation, _ = recovered.reset(seed=5)
    (episode,) = (each for each in dataset if each.infos["seat"][0] == first)
    assert recovered.observation_space == dataset.observation_space
    assert set(observation) == set(episode.observations)
    for key, rows in episode.observations.items():
        assert np.array_equal(observation[key], rows[0]) and observation[key].dtype == rows.dtype
    assert recovered.step(episode.actions[0])[0] in dataset.observation_space


def test_a_killed_export_leaves_nothing_that_loads_and_a_second_writer_is_refused(path):
    def killed():
        yield from [short_record()] * 3
        os.kill(os.getpid(), signal.SIGKILL)

    def overtaken():
        yield from [short_record()] * 2
        with pytest.raises(ValueError, match="another process is writing"):
            records.to_minari(short_record(), "our/a-v0")

    forking = multiprocessing.get_context("fork")
    writer = forking.Process(target=records.to_minari, args=(killed(), "our/a-v0"))
    writer.start()
    writer.join()
    assert (writer.exitcode, minari.list_local_datasets()) == (-signal.SIGKILL, {})
    assert records.to_minari(overtaken(), "our/a-v0").total_episodes == 4
    left = {each.name for each in (path.parent / "minari" / "our").iterdir()}
    assert left == {"a-v0", "namespace_metadata.json"}


def test_a_split_keeps_each_deal_on_one_side(path):
    starts = [Game(2, seed=seed) for seed in range(100)]
    games = [
        records.Record.from_moves(start, [start.legal_actions()[choice]])
        for choice in (0, -1)
        for start in starts
    ]
    records.write(path, games)
    train, test = (
        [record.seed for record in side] for side in records.split(path, test=0.3, seed=1)
    )
    assert sorted(train + test) == sorted(2 * [*range(100)])
    assert not set(train) & set(test)
    assert 40 <= len(test) <= 80
    # The cards decide, and not the seed, the order or the other games.
    others = (dataclasses.replace(game, seed=None, players=[str(game.seed)]) for game in games[:50])
    side = records.split(others, test=0.3, seed=1)[1]
    assert [int(record.players[0]) for record in side] == [n for n in range(50) if n in test]
    assert list(side) == list(side) != []
    assert [record.seed for record in records.split(games, test=0.3, seed=2)[1]] != test


def test_a_split_knows_a_position_however_it_was_typed(path):
    typed = {**POSITION, "hands": [["l", 7, "5", 3], [8, 1, 8, 1]]}
    write_lines(path, SHORT, {**SHORT, "position": typed})
    sizes = {len(list(records.split(path, test=0.5, seed=seed)[1])) for seed in range(12)}
    assert sizes == {0, 2}
    with pytest.raises(ValueError, match="between 0 and 1"):
        records.split(path, test=10)


def test_games_of_two_kinds_are_refused():
    hunt = records.Record.from_moves(jailbreak_env.hunt.Game(2, seed=0), [])
    with pytest.raises(ValueError, match="game 2 is of hunt"):
        list(records.transitions([eager_record(2, 0, rounds=1), hunt]))


def test_arrays_read_no_further_than_their_batch_and_leave_out_unfinished_games(path):
    write_lines(path, SHORT, "not a record")
    batch = next(records.arrays(path, batch_size=7))
    assert batch["returns"].tolist() == [0.25, 0.25, 0.25, -0.25, -0.25, -0.25, 0.25]
    write_lines(path, {**SHORT, "moves": MOVES[:2]}, SHORT)
    with pytest.warns(UserWarning, match="1 game.* left out"):
        (batch,) = records.arrays(path)
    assert batch["games"].tolist() == [1] * 7


def test_arrays_take_one_record_but_not_several_paths():
    assert len(next(records.arrays(short_record()))["actions"]) == len(MOVES)
    with pytest.raises(ValueError, match="one file's path"):
        next(records.arrays(["a.jsonl", "b.jsonl"]))
