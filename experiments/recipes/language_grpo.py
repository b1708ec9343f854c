"""TRL (`pip install trl`): GRPO on positions from play, rewarded by the champion's values."""

import argparse
import functools
import random
from pathlib import Path

from datasets import Dataset
from torch import cuda
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from jailbreak_agents import action_values, load
from jailbreak_env import Game, IllegalActionError, View, action_id
from jailbreak_env.language import read_reply, write_prompt

INVALID = -1.0  # the reward for a reply that has no legal move, or was cut off
values_at = functools.cache(functools.partial(action_values, evaluations=10_000))


def positions(count: int, seed: int) -> list[View]:
    champion, rng, views = load("champion-v2@sampled", seed), random.Random(seed), []
    while len(views) < count:
        game = Game(2, rounds=1, seed=rng.getrandbits(63))
        while not game.is_over:
            view = game.view(game.to_move)
            if len(view.legal_actions()) > 1 and rng.random() < 0.1:  # a few from each game
                views.append(view)
            game.step(champion.act(view))
    return views[:count]


def reward(view: View, reply: str) -> float:
    """By the points that the move gains: from 0 for the worst legal one to 1 for the best."""
    try:
        move = action_id(read_reply(view, reply))
    except IllegalActionError:
        return INVALID
    points = {action: worth[0] for action, worth in values_at(view).items()}
    worst, best = min(points.values()), max(points.values())
    return (points[move] - worst) / (best - worst or 1)


def main(arguments: list[str] | None = None) -> GRPOTrainer:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--steps", type=int, default=500, help="updates, of one position each")
    parser.add_argument("--group", type=int, default=8, help="replies to each position")
    parser.add_argument("--tokens", type=int, default=512, help="the longest reply")
    parser.add_argument("--opening", default="", help="begins a one-line reply, for a tiny model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/grpo"), help="a new folder")
    args = parser.parse_args(arguments)
    if (out := args.out.expanduser()).exists():
        parser.error(f"{out} exists already; name a new folder with --out")
    views, tokenizer = positions(args.steps, args.seed), AutoTokenizer.from_pretrained(args.model)
    chats = [[{"role": "user", "content": write_prompt(view)}] for view in views]
    texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    rows = [{"prompt": text + args.opening, "row": row} for row, text in enumerate(texts)]

    def pay(row: int, text: str, tokens: list[int]) -> float:
        if args.opening and "\n" in text.lstrip():
            return reward(views[row], f"{args.opening} {text.lstrip().splitlines()[0]}")
        return reward(views[row], args.opening + text) if len(tokens) < args.tokens else INVALID

    def champion(row: list, completions: list, completion_ids: list, **_: object) -> list[float]:
        return list(map(pay, row, completions, completion_ids))

    settings = {"num_generations": args.group, "per_device_train_batch_size": args.group}
    settings |= {"max_steps": args.steps, "max_completion_length": args.tokens, "seed": args.seed}
    config = GRPOConfig(str(out), logging_steps=1, bf16=cuda.is_available(), **settings)
    trainer = GRPOTrainer(args.model, champion, config, Dataset.from_list(rows))
    trainer.train()
    return trainer


if __name__ == "__main__":
    main()
