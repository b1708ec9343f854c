"""Transcripts that freeze version 0: its deals, rules, observations and baselines.

`python tests/golden.py` rewrites them. A change to one needs a new environment version, since
it would silently change every trained network and every published result.
"""

import hashlib
from pathlib import Path

import jailbreak_agents
import jailbreak_env

FOLDER = Path(__file__).parent / "data" / "transcripts"
VARIANT = {"rounds": 2, "hand_size": 4, "cell_size": 2, "copies": 4, "leaders": 6}
VARIANT |= {"highest_value": 5, "escapes_to_end": 2, "pass_on_empty_tunnel": True}
TRANSCRIPTS = {
    **{f"greedy-{n}-players": ("greedy", n, {"num_players": n}) for n in (2, 3, 4, 5)},
    "random-4-players": ("random", 2**64 - 1, {"num_players": 4}),
    "greedy-variant": ("greedy", 7, {"num_players": 3, **VARIANT}),
}


def transcript(policy_name, seed, options):
    """Each deal, and each move after a digest of all that the environment showed before it."""
    env, policy = jailbreak_env.env(**options), jailbreak_agents.load(policy_name, seed=seed)
    env.reset(seed=seed)
    game, lines, dealt = env.unwrapped.game, [f"{policy_name}, seed {seed}, {options}"], 0
    while not game.is_over:
        table = game.position()
        if table["round"] > dealt:
            dealt = table["round"]
            lines += [
                f"{key}: {table[key]}" for key in ("round", "scores", "hands", "cell", "deck")
            ]
        shown = [array for agent in env.agents for array in env.observe(agent).values()]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in [*shown, env.state()]))
        action = policy.act(game.view(game.to_move))
        move = jailbreak_env.action_name(action)
        lines.append(f"{digest.hexdigest()[:8]} seat {game.to_move}: {move}")
        env.step(action)
    return "\n".join([*lines, f"final scores: {game.scores}", ""])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, recipe in TRANSCRIPTS.items():
        (FOLDER / f"{name}.txt").write_text(transcript(*recipe))
