"""Makes the table of baselines and its figure. Repeat the command to go on after a stop.

python experiments/baselines.py [--seconds 180] [--seeds 3] [--workers 1] [--out docs/baselines]

Each method trains with its defaults for the same CPU time, once for each seed. The runs are then
scored on the same deals, and so is the ladder. Its searches get the short protocol.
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

# MaskablePPO trains at one table size, against `heuristic`. The others play themselves at all four.
METHODS = {
    "MaskablePPO, MlpPolicy": functools.partial(train, policy="MlpPolicy", players=4),
    "MaskablePPO, MovePolicy": functools.partial(train, policy="MovePolicy", players=4),
    "PPO": functools.partial(selfplay, algorithm="ppo"),
    "TD": functools.partial(selfplay, algorithm="td"),
    "regularised self-play": functools.partial(selfplay, algorithm=Regularised),
    "Deep Monte Carlo": functools.partial(selfplay, algorithm=DeepMonteCarlo),
}
SEARCHES = [name for name in LADDER if name.startswith(("search", "master"))]
FAST = ["random", "greedy", *(name for name in LADDER if name not in SEARCHES)]
FULL, SHORT = "jailbreak-score-v2", "jailbreak-score-v2-short"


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


def one_table(evaluations):
    rows = []
    for protocol, evaluation in evaluations:
        for row in sorted(evaluation.results, key=lambda row: -row["score"]):
            steps = [run["steps"] for run in row.get("runs", ())]
            trained = f"{sum(steps) / len(steps) / 1e6:.1f} million" if steps else ""
            played = protocol if row["official"] else f"{protocol}, not official"
            rows.append([row["name"], played, str(evaluation.seed), trained, percent(row, "score")])
    return Table("", ["policy", "protocol", "seed", "decisions", "score"], rows, labels=3)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=180, help="CPU time of each run")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each method")
    parser.add_argument("--deals", type=int, help="only so many, for a trial; at most 12")
    parser.add_argument("--workers", type=int, default=1, help="processes that score")
    parser.add_argument("--work", type=Path, default=Path("runs/baselines"), help="runs and games")
    parser.add_argument("--out", type=Path, default=Path("docs/baselines"), help="the results")
    given = parser.parse_args(arguments)
    if given.seeds < 1 or given.deals not in (None, *range(1, 13)):
        parser.error("--seeds must be 1 or more, and --deals from 1 to 12")

    def score(name, protocol, policies=(), **settings):
        shared = {"deals": given.deals, "workers": given.workers, "resume": given.work / name}
        evaluation = evaluate(*policies, protocol=protocol, **shared, **settings)
        evaluation.save_json(given.out / f"{name}.json")
        return protocol, evaluation

    groups = train_all(given.work, given.seconds, given.seeds)
    methods = score("methods", FULL, groups=groups, curves_by="cpu_seconds")
    methods[1].save_curves(given.out / "methods.svg")
    ladder = score("ladder", FULL, FAST)
    if given.deals is None:  # the package shows these beside a partial score
        shares = published.by_table(ladder[1].results)
        with atomic_file(published.FILE) as file:
            file.write(f"{json.dumps(shares, indent=1)}\n".encode())
    table = one_table([methods, ladder, score("searches", SHORT, SEARCHES)])
    heading = f"<!-- Baselines: {given.seeds} runs of {given.seconds:g} CPU seconds -->"
    write_output(given.out / "table.md", f"{heading}\n\n{table.markdown()}\n")
    print(table.text())


if __name__ == "__main__":
    main()
