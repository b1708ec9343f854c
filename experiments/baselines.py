"""Makes the table of baselines and its figure. Repeat the command to go on after a stop.

python experiments/baselines.py [--seconds 60] [--seeds 3] [--workers 1] [--out docs/baselines]

Each method trains with its defaults for the same CPU time, once for each seed. The runs are then
scored on the same deals. The ladder is scored too, but for its searches, which would take hours.
"""

import argparse
import functools
import json
from pathlib import Path

from jailbreak_agents import selfplay, train
from jailbreak_agents.ladder.names import LADDER
from jailbreak_env.support.files import atomic_file
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments import evaluate
from jailbreak_experiments.evaluation import published
from jailbreak_experiments.reports.table import Table, percent
from recipes.deep_monte_carlo import DeepMonteCarlo
from recipes.regularised_selfplay import Regularised

# MaskablePPO takes one table size, and plays its own snapshots there. The others play themselves
# at all four sizes.
METHODS = {
    "MaskablePPO, MlpPolicy": functools.partial(train, policy="MlpPolicy", players=4),
    "MaskablePPO, MovePolicy": functools.partial(train, policy="MovePolicy", players=4),
    "PPO": functools.partial(selfplay, algorithm="ppo"),
    "TD": functools.partial(selfplay, algorithm="td"),
    "regularised self-play": functools.partial(selfplay, algorithm=Regularised),
    "Deep Monte Carlo": functools.partial(selfplay, algorithm=DeepMonteCarlo),
}
PROTOCOL = "jailbreak-score-v2"
SEARCHES = ("search", "master")
OPPONENTS = ["random", "greedy", *(name for name in LADDER if not name.startswith(SEARCHES))]


def train_all(work, seconds, seeds):
    """Each method's runs. One that has finished is left as it is."""
    groups = {}
    for name, method in METHODS.items():
        folder = work / "-".join(name.replace(",", "").lower().split())
        groups[name] = [
            method(folder / str(seed), seconds=seconds, seed=seed, eval_deals=1, resume=True).folder
            for seed in range(seeds)
        ]
    return groups


def score(name, given, *policies, **settings):
    """Evaluate, going on from the games under `--work`, and save the result as NAME.json."""
    shared = {"deals": given.deals, "workers": given.workers, "resume": given.work / name}
    evaluation = evaluate(*policies, protocol=PROTOCOL, **shared, **settings)
    evaluation.save_json(given.out / f"{name}.json")
    return evaluation


def one_table(evaluations):
    rows = []
    for evaluation in evaluations:
        for row in sorted(evaluation.results, key=lambda row: -row["score"]):
            steps = [run["steps"] for run in row.get("runs", ())]
            trained = f"{sum(steps) / len(steps) / 1e6:.1f} million" if steps else ""
            played = PROTOCOL if row["official"] else f"{PROTOCOL}, not official"
            rows.append([row["name"], played, str(evaluation.seed), trained, percent(row, "score")])
    return Table("", ["policy", "protocol", "seed", "decisions", "score"], rows, labels=3)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="CPU time of each run")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each method")
    parser.add_argument("--deals", type=int, help="only so many, for a trial; at most 12")
    parser.add_argument("--workers", type=int, default=1, help="processes that score")
    parser.add_argument("--work", type=Path, default=Path("runs/baselines"), help="runs and games")
    parser.add_argument("--out", type=Path, default=Path("docs/baselines"), help="the results")
    given = parser.parse_args(arguments)
    if given.seeds < 1 or given.deals not in (None, *range(1, 13)):
        parser.error("--seeds must be 1 or more, and --deals from 1 to 12")

    groups = train_all(given.work, given.seconds, given.seeds)
    methods = score("methods", given, groups=groups, curves_by="cpu_seconds")
    methods.save_curves(given.out / "methods.svg")
    ladder = score("ladder", given, *OPPONENTS)
    if given.deals is None:  # the package shows these beside a partial score
        shares = published.by_table(ladder.results)
        with atomic_file(published.FILE) as file:
            file.write(f"{json.dumps(shares, indent=1)}\n".encode())
    table = one_table([methods, ladder])
    heading = f"<!-- Baselines: {given.seeds} runs of {given.seconds:g} CPU seconds -->"
    write_output(given.out / "table.md", f"{heading}\n\n{table.markdown()}\n")
    print(table.text())


if __name__ == "__main__":
    main()
