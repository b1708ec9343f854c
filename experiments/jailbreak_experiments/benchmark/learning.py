"""The learner's efficiency: what default self-play wins against `champion-v0` for its CPU time."""

import tempfile
import time
from pathlib import Path
from typing import Any

import jailbreak_agents
from jailbreak_experiments.benchmark.timing import Effort
from jailbreak_experiments.tournament.run import arena

OPPONENT = "champion-v0"
STEPS = 2_000_000  # of the longest run; each of the others is half the next
POINTS = 3
DECISIONS_PER_DEAL = 1000  # a longer run is measured on more deals


def learning(effort: Effort) -> dict[str, Any]:
    """One run for each point of the curve, since a run's schedules depend on its length."""
    longest, rows = effort.steps or STEPS, []
    deals = max(min(longest, STEPS) // DECISIONS_PER_DEAL, 2)
    with tempfile.TemporaryDirectory() as folder:

        def trained(name: str, steps: int) -> jailbreak_agents.Run:
            return jailbreak_agents.selfplay(
                Path(folder, name),
                players=2,
                options={"rounds": 1},
                steps=steps,
                eval_every=steps,
                eval_deals=1,
                progress=False,
            )

        first = trained("warm-up", 1)  # imports and compiles; `first.steps` is one rollout
        for steps in sorted({max(longest >> halvings, first.steps) for halvings in range(POINTS)}):
            began = time.process_time()
            run = trained(str(steps), steps)
            seconds = time.process_time() - began
            row = arena(run.policy, OPPONENT, players=2, deals=deals, progress=False).results[0]
            shares = {name: row[name] for name in ("win_share", "win_share_ci")}
            rows.append({"steps": run.steps, "seconds": seconds, **shares})
    return {"opponent": OPPONENT, "deals": deals, "rows": rows}
