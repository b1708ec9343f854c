"""The benchmark's results as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jailbreak_experiments.benchmark import sections
from jailbreak_experiments.reports.cells import percent
from jailbreak_experiments.reports.table import Table

Data = Mapping[str, Any]

RATIO_TARGETS = {
    sections.AEC: 1,
    sections.SAMPLING: 0.7,
    sections.VS_GREEDY: 1,
    sections.VS_CHAMPION: 0.12,
    sections.BATCH: 40,
    sections.HISTORY: 15,
    sections.PLAYOUTS: 40,
}


def machine_text(machine: Data) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{machine['processor']}, {machine['cores']} cores, {machine['system']}.\n{versions}."


def section_text(name: str, data: Data) -> str:
    title, write = _SECTIONS[name]
    return f"### {title}\n\n" + (
        f"Not run: {data['skipped']}" if "skipped" in data else write(data)
    )


def targets_text(results: Data) -> str:
    """Empty if no section that ran has a target."""
    done = {name: data for name, data in results.items() if "skipped" not in data}
    rows = [[*cells, "yes" if met else "NO"] for *cells, met in _targets(done)]
    if not rows:
        return ""
    return "### Targets\n\n" + _table(["", "target", "measured", "met"], rows)


def _targets(results: Data) -> Iterator[tuple[str, str, str, bool]]:
    for row in results.get("speed", {}).get("rows", []):
        if (least := RATIO_TARGETS.get(row["name"])) and (ratio := row["ratio"]):
            yield row["name"], f"at least {least}x the yardstick", _ratio(ratio), ratio >= least
    if data := results.get("jax"):
        ratio = data["rows"][0]["ratio"]
        yield "the JAX game", "at least 0.5x Pgx's leduc_holdem", _ratio(ratio), ratio >= 0.5
    if data := results.get("training"):
        share = data["environment_seconds"] / data["seconds"]
        yield "share of training in the environment", "under 5%", f"{share:.1%}", share < 0.05
    if data := results.get("sizes"):
        size = data["state_bytes"]
        yield "state of a game", "at most 512 bytes", f"{size} bytes", size <= 512
    if data := results.get("startup"):
        warm, cold = data["warm_seconds"]["median"], data["cold_seconds"]
        yield "import to first move, warm", "at most 2 s", f"{warm:.1f} s", warm <= 2
        yield "import to first move, cold", "at most 20 s", f"{cold:.1f} s", cold <= 20


def _contenders(data: Data) -> str:
    rows = [
        [
            row["name"],
            *(row[key] or "none" for key in ("players", "observation_size", "actions")),
            *_rate(row["decisions_per_second"]),
            _ratio(row["ratio"]),
        ]
        for row in data["rows"]
    ]
    return _table(["", "players", "observation", "actions", "decisions/s", "range", "ratio"], rows)


def _speed(data: Data) -> str:
    notes = [
        "The games differ, so this compares environments as they come, not engines on equal work.",
        "Ratios are to the yardstick, crazy_eights, with or without observations as the row is.",
    ]
    if missing := data["not_installed"]:
        notes.append(f"Not run: {'; '.join(missing)}. {next(iter(missing.values()))}")
    return _contenders(data) + "\n\n" + "\n".join(notes)


def _threads(data: Data) -> str:
    rows = [
        [f"{r['games']:,}", r["threads"], *_rate(r["decisions_per_second"]), _ratio(r["ratio"])]
        for r in data["rows"]
    ]
    return _table(["games", "threads", "decisions/s", "range", "speed-up"], rows)


def _sizes(data: Data) -> str:
    rows = [
        [
            f"{row['games']:,}",
            *_rate(row["decisions_per_second"]),
            _rounded(1e9 / row["decisions_per_second"]["median"]),
            _rounded(row["peak_bytes"] / row["games"]),
        ]
        for row in data["rows"]
    ]
    return _table(["games", "decisions/s", "range", "ns a decision", "peak bytes a game"], rows)


def _arena(data: Data) -> str:
    rows = [[row["players"], *_rate(row["games_per_second"])] for row in data["rows"]]
    return _table(["players", "games/s", "range"], rows)


def _training(data: Data) -> str:
    row = [f"{data['steps']:,}", f"{data['seconds']:.1f}", f"{data['environment_seconds']:.2f}"]
    return _table(["decisions", "CPU seconds", "of them in the environment"], [row])


def _learning(data: Data) -> str:
    rows = [
        [f"{row['steps']:,}", f"{row['seconds']:.1f}", percent(row, "win_share")]
        for row in data["rows"]
    ]
    return _table(["decisions", "CPU seconds", f"whole games won against {data['opponent']}"], rows)


def _startup(data: Data) -> str:
    warm = data["warm_seconds"]
    rows = [
        ["warm", f"{warm['median']:.2f}", f"{warm['low']:.2f} to {warm['high']:.2f}"],
        ["cold", f"{data['cold_seconds']:.2f}", "one run"],
    ]
    return _table(["kernel cache", "seconds", "range"], rows)


_SECTIONS = {
    "speed": ("Beside the peers, on one core", _speed),
    "threads": ("Batch.step on several threads", _threads),
    "sizes": ("Batch.step from 1 to 100,000 games", _sizes),
    "jax": ("The JAX game beside Pgx, in one scan on one core", _contenders),
    "arena": ("The arena, greedy against greedy, on one core", _arena),
    "training": ("jailbreak train, four players, against greedy", _training),
    "learning": ("Self-play on single two-player rounds, on one core", _learning),
    "startup": ("From a new process to the first move", _startup),
}


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}"


def _rate(rate: Data) -> tuple[str, str]:
    low, high = (rate[end] / rate["median"] - 1 for end in ("low", "high"))
    return _rounded(rate["median"]), f"{low:+.0%} to {high:+.0%}"


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def _table(head: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return Table("", head, [list(map(str, row)) for row in rows]).markdown()
