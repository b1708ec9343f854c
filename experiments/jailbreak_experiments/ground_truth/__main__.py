"""`python -m jailbreak_experiments.ground_truth`"""

import sys
from typing import Annotated, Any

import pyspiel
import typer

import jailbreak_agents
from jailbreak_env.engine.policy import as_policy
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.openspiel import load_game
from jailbreak_experiments.cli.flags import Options, rule_options
from jailbreak_experiments.exploitability.exact import Tree
from jailbreak_experiments.terminal import printable

CFR, SAMPLED = "cfr", "@sampled"


def command(
    policies: Annotated[
        list[str],
        typer.Argument(help=f"Policies; {CFR}; or a network and {SAMPLED}, to sample its moves."),
    ],
    iterations: Annotated[int, typer.Option(min=1, help="Iterations of CFR+.")] = 20,
    option: Options = None,
) -> None:
    """The points a game that a best response gains against each policy, in the tiny preset."""
    loaded = {name: _load(name) for name in policies if name != CFR}
    tree = Tree(load_game(**rule_options(MAIN_GAME, "tiny", option)))
    typer.echo(f"{tree.nodes:,} nodes, {tree.information_states:,} information states")
    width = max(len(printable(name)) for name in ["policy", *policies])
    typer.echo(f"{'policy':{width}}  exploitability  as seat 0  as seat 1")
    for name in policies:
        table = solve(tree, iterations) if name == CFR else tree.table(loaded[name])
        first, second = best_responses(tree, table)
        mean = (first + second) / 2
        typer.echo(f"{printable(name):{width}}  {mean:14.4f}  {first:+9.4f}  {second:+9.4f}")


def solve(tree: Tree, iterations: int) -> Any:
    solver = pyspiel.CFRPlusSolver(tree.game)
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    return solver.tabular_average_policy()


def best_responses(tree: Tree, table: Any) -> list[float]:
    """The margin of a best response to the tabular policy, from each seat."""
    return pyspiel.TabularBestResponseMDP(tree.game, table).compute_best_responses().br_values


def _load(name: str) -> Any:
    policy: Any = as_policy(jailbreak_agents.load(name.removesuffix(SAMPLED)), find_spec(MAIN_GAME))
    if name.endswith(SAMPLED):
        if not hasattr(policy, "deterministic"):
            raise ValueError(f"{SAMPLED} is for networks, and {name.removesuffix(SAMPLED)} is none")
        policy.deterministic = False
    return policy


def main(arguments: list[str] | None = None) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(command)
    try:
        app(arguments)
    except (ValueError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        raise SystemExit(1) from None


if __name__ == "__main__":
    main()
