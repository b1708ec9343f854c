"""Does memory help? Trains with and without history for the same CPU time, and compares them.

python experiments/recipes/memory_study.py [--seconds 120] [--seeds 3] [--deals 1000]
"""

import argparse
import time
from pathlib import Path

import jailbreak_agents
from jailbreak_experiments import evaluate

METHODS = {"history": 16, "none": 0}


def train(out: Path, history: int, steps: int, seed: int) -> float:
    """Returns the CPU seconds that it took."""
    began = time.process_time()
    jailbreak_agents.selfplay(
        out,
        algorithm="td",
        players=2,
        options={"rounds": 1},
        history=history,
        steps=steps,
        seed=seed,
        eval_every=steps,
        eval_deals=1,
        progress=False,
    )
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time for each run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--deals", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/memory"))
    args = parser.parse_args()

    for name, history in METHODS.items():
        train(args.out / f"compile-{name}", history, 1, 0)
        # A beginner's decisions cost more, so the last trial is about as long as a real run.
        steps = int(args.seconds * 4000) + 1
        for trial in range(2):
            seconds = train(args.out / f"timing-{name}-{trial}", history, steps, 0)
            steps = int(steps * args.seconds / seconds) + 1
        for seed in range(args.seeds):
            seconds = train(args.out / f"{name}-{seed}", history, steps, seed)
            print(f"{name}, seed {seed}: {steps:,} decisions in {seconds:.0f} s", flush=True)
    groups = {name: args.out / f"{name}-*" for name in METHODS}
    print(evaluate(groups=groups, players=2, deals=args.deals))


if __name__ == "__main__":
    main()
