"""What must hold of every state of each game, checked on many states at once."""

import numpy as np

from jailbreak_env.engine.observations import observe_movers
from playing import random_options


def one_am_holds(states):
    first = states[0]
    pack = np.where(np.arange(9) < first["highest_value"], first["copies"], 0)
    pack[8] = first["leaders"]
    hands, running = states["hands"], ~states["is_over"]
    in_deck = np.arange(128) < states["deck_size"][:, None]
    slots = (9 * np.arange(len(states))[:, None] + states["deck"])[in_deck]
    deck = np.bincount(slots, minlength=9 * len(states)).reshape(-1, 9)
    assert (hands.sum(axis=1) + states["cell"] + states["played"] + deck == pack).all()
    assert min(states[pile].min() for pile in ("cell", "played", "known", "deck_size")) >= 0
    assert (states["known"] <= hands).all()
    assert (states["hand_sizes"] == hands.sum(axis=2)).all()
    assert (states["cell"].sum(axis=1) + states["cell_gaps"] == first["cell_size"]).all()
    assert (states["tunnel_size"] <= states["played"].sum(axis=1)).all()
    assert (states["tunnel_leaders"].sum(axis=1) <= states["played"][:, 8]).all()
    sizes = states["hand_sizes"][:, : first["num_players"]]
    assert ((sizes == 0).sum(axis=1) == states["escaped"]).all()
    assert (states["escaped"][running] < first["escapes_to_end"]).all()
    assert (sizes[np.arange(len(states)), states["to_move"]][running] > 0).all()


def hunt_holds(states):
    cards = [states["hands"], states["pot"]]
    for pile, size in (("reserve", "reserve_size"), ("out", "out_size"), ("prisons", "convicts")):
        held = np.where(np.arange(52) < states[size][..., None], states[pile], -1)
        cards.append(held.reshape(len(states), -1))
    cards = np.concatenate(cards, axis=1)
    slots = (52 * np.arange(len(states))[:, None] + cards)[cards >= 0]
    assert cards.max() < 52
    assert (np.bincount(slots, minlength=52 * len(states)) == 1).all()
    assert (states["reserve_size"][~states["is_over"]] > 0).all()


def hunt_options(rng):
    return {"num_players": rng.randint(2, 10), "max_hunts": rng.choice([1, 5, 30, 10_000])}


# A new game needs an entry: how to draw its options, and its own invariants.
BY_GAME = {"one_am": (random_options, one_am_holds), "hunt": (hunt_options, hunt_holds)}


def check_states(spec, states):
    """Returns the movers' observations and masks."""
    BY_GAME[spec.name][1](states)
    assert ((states["to_move"] >= 0) & (states["to_move"] < states["num_players"])).all()
    observations, masks = observe_movers(spec, states)
    assert (masks.any(axis=1) != states["is_over"]).all()
    assert observations.min() >= 0 and (observations <= spec.observation.high).all()
    return observations, masks
