"""What `jailbreak advise` says of the moves at one table."""

from jailbreak_agents.advice import ADVISER, Move, Trials, unlearned, weigh
from jailbreak_env import View
from jailbreak_experiments.replay.wording import in_words, spelled
from jailbreak_experiments.reports.table import Table


def advise(view: View, top: int, seed: int, evaluations: int) -> tuple[Table, str]:
    """Rank the legal moves by the chance to win, and say how sure that order is.

    Args:
        view: of the seat to move.
        top: how many moves the table lists.
        seed: decides the sampled deals.
        evaluations: about how often the network is asked.

    Returns:
        A table of the best moves, and the verdict in words.
    """
    trials = weigh(view, seed=seed, evaluations=evaluations)
    return _table(view, trials, top), _verdict(view, trials)


def percent(share: float, error: float) -> str:
    return f"{share:.1%} ± {error:.1%}"


def _table(view: View, trials: Trials, top: int) -> Table:
    ranked = trials.ranked
    rows = []
    for move in ranked[:top]:
        worth = trials.worth(move)
        lead = trials.lead(ranked[0], move)
        chance = percent(worth.win_chance, worth.win_error)
        behind = "" if move == ranked[0] else percent(lead.win_chance, lead.win_error)
        rows.append([_named(view, [move]), chance, behind, f"{worth.points:+z.2f}"])
    title = f"Moves for seat {view.seat}: the best {len(rows)} of {len(ranked)}"
    note = (
        "± is a standard error. Points are this round's: the others' cards left, on average, less "
        f"seat {view.seat}'s. Each move was tried on the same {trials.deals:,} deals of the unseen "
        f"cards, with the network of {ADVISER} playing on for every seat."
    )
    return Table(title, ["move", "chance to win", "behind the best", "points"], rows, note)


def _verdict(view: View, trials: Trials) -> str:
    best, *contenders = trials.contenders()
    level = [move for move in contenders if trials.lead(best, move).win_error == 0]
    close = [move for move in contenders if move not in level]
    lines = [f"Best: {_named(view, [best])}"]
    if level:
        lines.append(f"As likely to win on every deal: {_named(view, level)}")
    if close:
        lines.append(f"Too close to call, so one may be better: {_named(view, close)}")
    if len(trials.points) > 1 + len(contenders):
        lines.append("All other moves are less likely to win, with 95% confidence.")
    lines.append(unlearned(view))
    return "\n".join(lines).strip()


def _named(view: View, moves: list[Move]) -> str:
    return ", ".join(in_words(spelled(view, move)) for move in moves)
