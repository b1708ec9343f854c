"""What the engine's tests share: tables, rule variants, and play that reaches escapes."""

import random

import numpy as np

import jailbreak_env
from jailbreak_env import Game, action_name

ENV_ID = "jailbreak_env/Jailbreak-v0"
TABLE_SIZES = (2, 3, 4, 5)
PHASES = ("turn", "after_shot", "draw", "optional_draw", "pass_draw", "last_pass_draw")


def position(hands, **changes):
    return {"hands": hands, "cell": [2, 2, 6, 7, 7], "deck": [8, 3, 1, 6, 4], **changes}


def game_at(hands, *moves, options=None, **changes):
    game = Game.from_position(position(hands, **changes), **(options or {}))
    for move in moves:
        game.step(move)
    return game


def legal_names(game):
    return {action_name(action) for action in game.legal_actions()}


def random_options(rng):
    """Any allowed rule options, with the ends of each range well represented."""

    def within(low, high):
        return rng.choice([low, high, rng.randint(low, high), rng.randint(low, high)])

    while True:
        players, copies = rng.randint(2, 5), within(1, 16)
        options = {
            "num_players": players,
            "rounds": rng.randint(1, 4),
            "hand_size": rng.choice([within(1, 12), within(1, 40)]),
            "cell_size": within(1, 16),
            "copies": copies,
            "leaders": within(0, 16 - copies),
            "highest_value": within(1, 8),
            "escapes_to_end": within(1, players - 1),
            "pass_on_empty_tunnel": rng.random() < 0.3,
            "opener": rng.choice(["rotate", "most_points", "fewest_points"]),
        }
        pack = copies * options["highest_value"] + options["leaders"]
        if players * options["hand_size"] + options["cell_size"] < pack:
            return options


def eager_action(legal, rng):
    """Mostly sheds cards, since random play never escapes; now and then does anything."""
    if rng.random() < 0.12:
        return rng.choice(legal)

    def worth(action):
        verb, *cards = action_name(action).split()
        return {"shoot": 20, "stop": 20, "play": len(cards)}.get(verb, 0) + rng.random()

    return max(legal, key=worth)


def moments(seed, **options):
    """One game at each decision, and at its end."""
    game, rng = Game(seed=seed, **options), random.Random(seed)
    while not game.is_over:
        yield game
        game.step(eager_action(game.legal_actions(), rng))
    yield game


def pick(masks, rng):
    """A random legal action for each mask; 0 for an empty one."""
    return (masks * rng.random(np.shape(masks))).argmax(axis=-1)


def margins(points):
    return [((sum(points) - own) / (len(points) - 1) - own) / 12 for own in points]


def win_rewards(scores):
    n, winners = len(scores), scores.count(min(scores))
    return [((own == min(scores)) / winners - 1 / n) * n / (n - 1) for own in scores]


def steady_action(observation, mask):
    """A policy with no randomness that still varies its play, for comparing APIs."""
    legal = np.flatnonzero(mask).tolist()
    return eager_action(legal, random.Random(observation.tobytes()))


def aec_episodes(seed, seats, **options):
    """What the seats in turn see and earn in consecutive AEC games of `steady_action`.

    One row a decision: observation, mask, reward until the seat's next decision, and the
    final observation if the game ended before that.
    """
    env = jailbreak_env.env(**options)
    for number, seat in enumerate(seats):
        env.reset(seed=None if number else seed)
        last, earned = None, 0.0
        for agent in env.agent_iter():
            seen, reward, ended, _, _ = env.last()
            if agent == f"player_{seat}":
                earned += reward
                if last is not None:
                    yield (*last, earned, seen["observation"] if ended else None)
                    earned = 0.0
                last = seen["observation"], seen["action_mask"]
            env.step(None if ended else steady_action(seen["observation"], seen["action_mask"]))
