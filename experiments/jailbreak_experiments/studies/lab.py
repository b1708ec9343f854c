"""What the studies share: their policies, their games, and the form of their findings."""

import dataclasses
import importlib
import json
from collections.abc import Sequence
from typing import Any

from jailbreak_env import __version__
from jailbreak_env.engine.policy import Policy, as_player
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.support.errors import check_choice, check_integer, check_seed
from jailbreak_experiments.progress import progress_bar
from jailbreak_experiments.reports.cells import one_line
from jailbreak_experiments.reports.plot import Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.catalogue import LADDER, STUDIES
from jailbreak_experiments.studies.rounds import Rounds, play_rounds
from jailbreak_experiments.tournament.entrants import Entrant, enter
from jailbreak_experiments.tournament.isolation import isolated
from jailbreak_experiments.tournament.plan import CHUNKS
from jailbreak_experiments.tournament.run import arena

FORMAT, VERSION = "jailbreak-study", 1
FEWEST_DEALS, MOST_DEALS = 2, 1_000_000
BATCH = 500  # games in play at a time


@dataclasses.dataclass(frozen=True)
class Findings:
    rows: list[dict[str, Any]]
    tables: list[Table]
    plot: Plot


class Lab:
    """Policies from weakest to strongest. Studies that need the same games share them."""

    def __init__(
        self, policies: Sequence[str] = LADDER, seed: int = 0, network: Any = None
    ) -> None:
        if len(set(policies)) < len(policies):
            raise ValueError("a study takes each policy once")
        self.seed = check_seed(seed)
        self.ladder = [
            enter(source, SPEC, one_line(source), network=network) for source in policies
        ]
        self.strongest = self.ladder[-1]
        self._played: dict[tuple[Any, ...], Rounds] = {}

    def self_play(self, entrant: Entrant, deals: int, **options: Any) -> Rounds:
        """Every call plays the same deals: those of the arena, for the same seed."""
        options = SPEC.check_options(options)
        key = (entrant.name, deals, *options.values())
        if key not in self._played:
            unit, parts = f"games of {entrant.name}, {options['num_players']} players", []
            with progress_bar(unit, deals) as advance:
                for start in range(0, deals, BATCH):
                    stop = min(start + BATCH, deals)
                    with isolated(
                        {0: entrant.policy}, derive_seed(self.seed, CHUNKS, start)
                    ) as own:
                        player = as_player(own[0], SPEC, name=entrant.name)
                        parts.append(play_rounds(player, options, self.seed, start, stop))
                    advance(stop - start)
            self._played[key] = Rounds.joined(parts)
        return self._played[key]

    def close(self) -> None:
        for entrant in self.ladder:
            entrant.close()

    def duel(
        self, name: str, policy: Policy, field: Entrant, deals: int, **options: Any
    ) -> dict[str, Any]:
        """The arena's figures for one of `policy` among copies of `field`."""
        names = [name, field.name]
        result = arena(policy, field.policy, deals=deals, seed=self.seed, names=names, **options)
        keys = ("policy", "players", "win_share", "win_share_ci", "margin", "margin_ci")
        return {key: result.results[0][key] for key in keys}

    def run(self, name: str, deals: int | None) -> tuple[list[Table], dict[str, str]]:
        """A study's tables, and the text of its files by their names."""
        entry = STUDIES[check_choice("study", name, STUDIES)]
        deals = entry.deals if deals is None else deals
        deals = check_integer("deals", deals, FEWEST_DEALS, MOST_DEALS)
        findings = importlib.import_module(f"{__package__}.{name}").study(self, deals)
        document = {
            "format": FORMAT,
            "version": VERSION,
            "study": name,
            "release": __version__,
            "environment": SPEC.env_id,
            "entrants": [entrant.describe() for entrant in self.ladder],
            "deals": deals,
            "seed": self.seed,
            "rows": findings.rows,
        }
        parts = [table.markdown() for table in findings.tables]
        parts.append(f"{deals:,} deals for each table, seed {self.seed}.")
        parts.append(f"![{entry.question}]({name}.svg)")
        return findings.tables, {
            f"{name}.json": json.dumps(document, indent=1) + "\n",
            f"{name}.svg": findings.plot.svg() + "\n",
            f"{name}.md": "\n\n".join(parts) + "\n",
        }
