"""`jailbreak ground-truth`"""

from typing import Annotated, Any

import typer

from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.probabilities import check_knowable
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_experiments.cli import flags
from jailbreak_experiments.terminal import printable

CFR, SAMPLED = "cfr", "@sampled"
MOST_ITERATIONS = 1_000_000


def command(
    policies: Annotated[
        list[str],
        typer.Argument(
            metavar="POLICY...",
            help=f"Policies; {CFR}; or a network and {SAMPLED}, to sample its moves.",
        ),
    ],
    iterations: Annotated[
        int, typer.Option(min=1, max=MOST_ITERATIONS, help="Iterations of CFR+.")
    ] = 20,
    option: flags.Options = None,
    network: flags.Network = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Compute the points a game that a best response gains against each policy.

    The game is the tiny preset, which --option changes.

    Example: jailbreak ground-truth greedy cfr
    """
    from jailbreak_experiments.exploitability.exact import best_responses, plans_of, solve
    from jailbreak_experiments.exploitability.tree import Tree
    from jailbreak_experiments.progress import progress_bar

    loading = {"network": network, "allow_pickle": allow_pickle}
    players = {name: _load(name, loading) for name in policies if name != CFR}
    tree = Tree(flags.rule_options(MAIN_GAME, "tiny", option))
    typer.echo(f"{tree.nodes:,} nodes, {tree.information_states:,} information states")
    width = max(len(printable(name)) for name in ["policy", *policies])
    typer.echo(f"{'policy':{width}}  exploitability  as seat 0  as seat 1")
    for name in policies:
        if name == CFR:
            plans = solve(tree, iterations)
        else:
            with progress_bar("information states", tree.information_states) as advance:
                plans = plans_of(tree, players[name], advance)
        first, second = best_responses(tree, plans)
        mean = (first + second) / 2
        typer.echo(f"{printable(name):{width}}  {mean:14.4f}  {first:+9.4f}  {second:+9.4f}")


def _load(name: str, loading: dict[str, Any]) -> Player:
    source = name.removesuffix(SAMPLED)
    player = as_player(source, find_spec(MAIN_GAME), seed=0, **loading)
    if name != source:
        if not hasattr(player.policy, "deterministic"):
            raise ValueError(f"{SAMPLED} is for networks, and {source} is none")
        player.policy.deterministic = False
    return check_knowable(player)
