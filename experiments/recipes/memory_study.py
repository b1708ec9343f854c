"""Does memory help? Trains with and without history for the same CPU time, and compares them.

python experiments/recipes/memory_study.py [--seconds 120] [--seeds 3] [--deals 1000]
"""

import argparse
from pathlib import Path

import jailbreak_agents
from jailbreak_experiments import evaluate

METHODS = {"history": 16, "none": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time for each run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--deals", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/memory"))
    args = parser.parse_args()

    for name, history in METHODS.items():
        for seed in range(args.seeds):
            run = jailbreak_agents.selfplay(
                args.out / f"{name}-{seed}",
                algorithm="td",
                players=2,
                options={"rounds": 1},
                history=history,
                seconds=args.seconds,
                seed=seed,
                eval_deals=1,
                progress=False,
            )
            print(f"{name}, seed {seed}: {run.steps:,} decisions", flush=True)
    groups = {name: args.out / f"{name}-*" for name in METHODS}
    print(evaluate(groups=groups, players=2, deals=args.deals))


if __name__ == "__main__":
    main()
