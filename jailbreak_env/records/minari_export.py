"""Records as a Minari dataset. Minari knows neither seats nor masks."""

import itertools
import shutil
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from jailbreak_env.records.datasets import Moments, moments_of
from jailbreak_env.records.record import FINISHED, TRUNCATED
from jailbreak_env.records.storage import RecordSource
from jailbreak_env.support.errors import require_extra

KEYS = {"observations": "observation", "masks": "action_mask", "history": "history"}


def to_minari(
    source: RecordSource,
    dataset_id: str,
    *,
    reward: str = "margin",
    history: int | None = None,
    **metadata: Any,
) -> Any:
    """Write a new local Minari dataset, such as "jailbreak/champion-v0", and return it.

    Each seat of each game is an episode, with the steps of `transitions`. An observation is a dict
    of `observation`, `action_mask` and, if asked for, `history`; `infos` has `game` and `seat`.
    `metadata`, such as `author`, goes to `minari.create_dataset_from_buffers`.
    """
    require_extra("minari", "minari", "h5py")
    import minari
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.storage.datasets_root_dir import get_dataset_path

    if not ((named := DATASET_ID_RE.fullmatch(dataset_id)) and named["version"]):
        raise ValueError(f"a Minari id is like 'jailbreak/champion-v0', not {dataset_id!r}")
    if (folder := get_dataset_path(dataset_id)).exists():
        raise ValueError(f"the Minari dataset {dataset_id} already exists, in {folder}")
    games = moments_of(source, reward, history, [FINISHED, TRUNCATED])
    if (first := next(games, None)) is None:
        raise ValueError("there is no game that was played to its end")

    metadata.setdefault("description", f"{first.spec.env_id}, one episode a seat, reward={reward}")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"`?\w+`? is (set to )?None")  # optional metadata
            return minari.create_dataset_from_buffers(
                dataset_id,
                (each for game in itertools.chain([first], games) for each in _episodes(game)),
                observation_space=_observation_space(first),
                action_space=spaces.Discrete(first.spec.num_actions),
                **metadata,
            )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # half a dataset would load as if it were whole
        raise


def _observation_space(game: Moments) -> spaces.Dict:
    spec = game.spec
    highs = {"observations": spec.observation.high, "masks": 1, "history": spec.history.high}
    parts: dict[str, Any] = {}
    for name, array in game.seen.items():
        high = np.full(array.shape[1:], highs[name], array.dtype)
        parts[KEYS[name]] = spaces.Box(0, high, dtype=array.dtype.type)
    return spaces.Dict(parts)


def _episodes(game: Moments) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer

    for own, rewards in game.episodes():
        is_last = own[1:] == own[-1]
        steps: dict[str, Any] = {
            "observations": {KEYS[name]: array[own] for name, array in game.seen.items()},
            "actions": game.actions[own[:-1]],
            "rewards": rewards,
            "terminations": is_last & (not game.truncated),
            "truncations": is_last & game.truncated,
        }
        infos = {"game": np.full(len(own), game.index), "seat": game.seats[own]}
        yield EpisodeBuffer(**steps, infos=infos)
