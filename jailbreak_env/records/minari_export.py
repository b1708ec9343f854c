"""Records as a Minari dataset. Minari knows neither seats nor masks."""

import itertools
import os
import shutil
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from jailbreak_env.engine.rewards import check_built_in
from jailbreak_env.records.datasets import Moments, moments_of
from jailbreak_env.records.record import FINISHED, TRUNCATED
from jailbreak_env.records.storage import RecordSource
from jailbreak_env.support.errors import brief, check_choice, printable, require_extra
from jailbreak_env.support.files import locked, move

if TYPE_CHECKING:
    from minari import MinariDataset
    from minari.data_collector import EpisodeBuffer

KEYS = {"observations": "observation", "masks": "action_mask", "history": "history"}
FORMATS = {"hdf5": "h5py", "arrow": "pyarrow", "parquet": "pyarrow"}
ROOT = "MINARI_DATASETS_PATH"
ENTRY_POINT = "jailbreak_env.records.minari_export:environment"  # stored datasets name it

_root_lock = threading.Lock()  # held while the variable `ROOT` is read or changed


def to_minari(
    source: RecordSource,
    dataset_id: str,
    *,
    reward: str = "margin",
    history: int | None = None,
    player: str | None = None,
    **metadata: Any,
) -> "MinariDataset":
    """Write recorded games as a new local Minari dataset. It appears whole or not at all.

    Args:
        source: A file of records, a record, or several records.
        dataset_id: A name that no dataset has yet, such as "jailbreak/expert-v0".
        reward: "margin" or "win".
        history: How many of the latest events each observation holds. By default none.
        player: Keep only the seats that this player had. By default all seats.
        **metadata: Passed to `minari.create_dataset_from_buffers`, such as `author` or
            `data_format`.

    Returns:
        The dataset. Each seat of each game is an episode, with the steps that `transitions` gives.
        An observation is a dict of `observation`, `action_mask` and any `history`. `infos` has
        `game`, `seat` and `player`.
    """
    data_format = check_choice("data_format", metadata.get("data_format") or "hdf5", FORMATS)
    require_extra("minari", "minari", FORMATS[data_format])
    from minari import MinariDataset

    check_built_in(reward, "A Minari dataset, which stores the reward's name,")
    games = moments_of(source, reward, history, player, [FINISHED, TRUNCATED])
    folder = _folder_of(dataset_id)
    first = next(games, None)
    if first is None:
        raise ValueError("there is no game that was played to its end")
    env_id = first.spec.env_id
    settings = {"env_id": env_id, "reward": reward, "history": history, **first.record.options}
    env = EnvSpec(env_id, ENTRY_POINT, kwargs=settings, disable_env_checker=True)
    seats = "a seat" if player is None else f"for each seat of {player}"
    metadata.setdefault("description", f"{env_id}, one episode {seats}, reward={reward}")
    metadata.setdefault("env", env)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder, busy=f"another process is writing the Minari dataset {dataset_id}"):
        _check_new(folder)
        draft = folder.with_name(f".{folder.name}.partial")  # Minari overlooks hidden folders
        shutil.rmtree(draft, ignore_errors=True)  # what an export that was killed has left
        try:
            dataset = _empty_dataset(draft, dataset_id, metadata)
            episodes = _episodes(itertools.chain([first], games), first, data_format)
            dataset.storage.update_episodes(episodes)
            if not dataset.storage.total_episodes:
                raise ValueError(f"{player} made no move in these games")
            move(draft / dataset_id, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return MinariDataset(folder / "data")


def environment(env_id: str, **settings: Any) -> gymnasium.Env:
    """What `recover_environment` makes: the Gymnasium environment, observed as the dataset is."""
    env: Any = gymnasium.make(env_id, **settings).unwrapped
    seen = env.observation_space
    parts = dict(seen) if isinstance(seen, spaces.Dict) else {"observation": seen}
    parts["action_mask"] = spaces.Box(0, 1, (env.action_space.n,), np.int8)

    def with_mask(observation: Any) -> dict[str, np.ndarray]:
        own = observation if isinstance(observation, dict) else {"observation": observation}
        return {**own, "action_mask": env.action_masks().astype(np.int8)}

    return gymnasium.wrappers.TransformObservation(env, with_mask, spaces.Dict(parts))


def _folder_of(dataset_id: str) -> Path:
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.storage import get_dataset_path

    named = isinstance(dataset_id, str) and DATASET_ID_RE.fullmatch(dataset_id)
    if not (named and named["version"]):
        raise ValueError(f"a Minari id is like 'jailbreak/expert-v0', not {brief(dataset_id)}")
    with _root_lock:
        return _check_new(get_dataset_path(dataset_id))


def _check_new(folder: Path) -> Path:
    if folder.exists():
        raise ValueError(f"the Minari dataset {folder} already exists: give it another version")
    return folder


def _empty_dataset(root: Path, dataset_id: str, metadata: dict[str, Any]) -> "MinariDataset":
    """A dataset under another root, which Minari takes only from an environment variable."""
    import minari
    from minari.namespace import create_namespace, list_local_namespaces

    with _root_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"`?\w+`? is (set to )?None")  # optional metadata
        namespace = dataset_id.rpartition("/")[0]
        if namespace and namespace not in list_local_namespaces():
            create_namespace(namespace)
        before = os.environ.get(ROOT)
        os.environ[ROOT] = str(root)
        try:
            return minari.create_dataset_from_buffers(dataset_id, [], **metadata)
        finally:
            del os.environ[ROOT]
            if before is not None:
                os.environ[ROOT] = before


def _episodes(
    games: Iterable[Moments], first: Moments, data_format: str
) -> Iterator["EpisodeBuffer"]:
    from minari.data_collector import EpisodeBuffer

    alike = True
    for game in games:
        alike &= game.record.options == first.record.options
        for own, rewards in game.episodes():
            seat = int(game.seats[own[0]])
            if not game.wanted[seat]:
                continue
            is_last = own[1:] == own[-1]
            player = _stored_text(printable(game.names[seat]), data_format)
            facts = {"game": game.index, "seat": seat, "player": player}
            steps: dict[str, Any] = {
                "observations": {KEYS[name]: array[own] for name, array in game.seen.items()},
                "actions": game.actions[own[:-1]],
                "rewards": rewards,
                "terminations": is_last & (not game.truncated),
                "truncations": is_last & game.truncated,
                # Lists, since Minari cannot read a flat array back from Arrow or Parquet.
                "infos": {name: [value] * len(own) for name, value in facts.items()},
            }
            yield EpisodeBuffer(**steps)
    if not alike:
        warnings.warn(
            "the games differ in their table size or rules; the dataset's environment has the "
            "first game's",
            stacklevel=4,
        )


def _stored_text(text: str, data_format: str) -> str | np.ndarray:
    """h5py reads HDF5's own strings back as bytes, but NumPy's as the text that they were."""
    if data_format != "hdf5":
        return text
    import h5py

    array = np.array(text)
    return array.astype(h5py.opaque_dtype(array.dtype))
