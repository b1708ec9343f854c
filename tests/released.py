"""Digests of seeded play through each interface, which no release may change.

tests/data/released/play.json holds what release 0.1.0 gave: `python tests/released.py` printed it.
"""

import hashlib
import json

import gymnasium
import numpy as np

import jailbreak_env

IDS = {"one_am": "jailbreak_env/Jailbreak-v0", "hunt": "jailbreak_env/Hunt-v0"}


class Dicer:
    """Its moves depend on the order in which it is asked."""

    def __init__(self):
        self.rng = np.random.default_rng(1)

    def act(self, view):
        return self.rng.choice(view.legal_actions())


def pick(masks, rng):
    return np.where(masks, rng.random(masks.shape), -1).argmax(axis=-1)


def aec(game):
    env = jailbreak_env.env(3, game=game)
    for seed in (5, None):
        env.reset(seed=seed)
        for seat, agent in enumerate(env.agents):
            env.action_space(agent).seed(seat)
        for agent in env.agent_iter():
            seen, reward, terminated, _, info = env.last()
            yield seen["observation"], reward, info["score"], env.state()
            env.step(None if terminated else env.action_space(agent).sample(seen["action_mask"]))


def single(game, opponents):
    env, rng = gymnasium.make(IDS[game], opponents=opponents), np.random.default_rng(0)
    for seed in (5, None, None):
        (_, info), ended = env.reset(seed=seed), False
        while not ended:
            observation, reward, ended, _, info = env.step(pick(info["action_mask"], rng))
            mask, *facts = info.values()
            yield observation, reward, mask * (not ended), *facts


def vector(game, opponents):
    envs, rng = gymnasium.make_vec(IDS[game], 5, opponents=opponents), np.random.default_rng(0)
    _, infos = envs.reset(seed=[5, 6, 7, 8, 9])
    for _ in range(120):
        *arrays, infos = envs.step(pick(infos["action_mask"], rng))
        yield *arrays, infos["seat"], infos["score"]


def batch(game):
    games, rng = jailbreak_env.Batch(5, seed=[5, 6, 7, 8, 9], game=game), np.random.default_rng(0)
    step = games.reset()
    for _ in range(400):
        step = games.step(pick(step.action_mask, rng))
        yield step.observation, step.rewards, step.scores, step.terminated


def sampled(game):
    played = {"one_am": jailbreak_env.Game, "hunt": jailbreak_env.hunt.Game}[game](3, seed=5)
    for seed in range(20):
        played.step(played.legal_actions()[-1])
        yield [json.dumps(played.view(seed % 3).sample_game(seed).position())]


CASES = {
    **{f"{each.__name__} {game}": (each, game) for each in (aec, batch, sampled) for game in IDS},
    **{
        f"{each.__name__} {game} {name}": (each, game, opponents)
        for each in (single, vector)
        for game, name, opponents in [
            ("one_am", "greedy", "greedy"),
            ("one_am", "champion", "champion"),
            ("one_am", "mixed", lambda: [Dicer(), "random", Dicer()]),
            ("hunt", "mixed", lambda: ["random", Dicer(), "odds"]),
        ]
    },
}


def digest(case):
    play, *arguments = CASES[case]
    total = hashlib.sha256()
    for values in play(*(each() if callable(each) else each for each in arguments)):
        for value in values:
            total.update(np.asarray(value).tobytes())
    return total.hexdigest()[:16]


if __name__ == "__main__":
    print(json.dumps({case: digest(case) for case in CASES}, indent=1))
