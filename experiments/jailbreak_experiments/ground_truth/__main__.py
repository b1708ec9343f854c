"""`python -m jailbreak_experiments.ground_truth`"""

import sys

from jailbreak_experiments import cli


def main(arguments: list[str] | None = None) -> None:
    cli.main(["ground-truth", *(sys.argv[1:] if arguments is None else arguments)])


if __name__ == "__main__":
    main()
