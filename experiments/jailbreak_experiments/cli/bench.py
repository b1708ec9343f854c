"""`jailbreak bench`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.support.errors import check_integer
from jailbreak_env.support.outputs import RESULT, check_outputs, write_output


def bench_command(
    sections: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SECTION]...",
            help="Any of speed, threads, sizes, jax, arena, training, learning and startup. "
            "By default all.",
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(help="The length of one sample.")] = 0.4,
    repeats: Annotated[int, typer.Option(help="Samples of each measurement.")] = 7,
    steps: Annotated[
        int | None, typer.Option(help="Decisions in the longest run of training and learning.")
    ] = None,
    json_path: Annotated[
        Path | None, typer.Option("--json", dir_okay=False, help="Also write the results here.")
    ] = None,
) -> None:
    """Time the environment, beside whichever peers are installed."""
    from jailbreak_experiments.benchmark.run import run
    from jailbreak_experiments.benchmark.sections import Effort

    if not 0.001 <= seconds <= 600:
        raise ValueError(f"--seconds must be from 0.001 to 600, not {seconds}")
    check_integer("--repeats", repeats, 1, 1000)
    if steps is not None:
        check_integer("--steps", steps, 1)
    check_outputs((json_path, RESULT))
    effort = Effort(seconds, repeats, steps)
    results = run(sections or [], effort, lambda text: print(text, end="\n\n", flush=True))
    if json_path:
        write_output(json_path, RESULT, json.dumps(results, indent=1) + "\n")
