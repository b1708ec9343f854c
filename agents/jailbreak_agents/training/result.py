"""What the trainers return."""

import dataclasses
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A finished run. It can stand for its folder's path, and in a notebook shows its curve.

    Each of `evaluations` has `steps`, `players`, `opponent`, `win_share` and `mean_points`. Under
    torchrun, only the rank that keeps the folder has those, and on the others `folder` is None.
    """

    folder: Path | None
    steps: int
    policy: Any = dataclasses.field(repr=False)
    evaluations: list[dict[str, Any]] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        if self.folder is None:
            raise ValueError("another rank keeps this run's folder")
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def _repr_png_(self) -> bytes | None:
        from jailbreak_agents.training.curve import draw_curve

        return draw_curve(self.evaluations) if self.evaluations else None
