"""Saying where in a user's own code an error arose."""

import sysconfig
import traceback
from pathlib import Path

OUR_PACKAGES = ("jailbreak_env", "jailbreak_agents", "jailbreak_experiments")


def describe_exception(error: BaseException) -> str:
    """Such as "raised KeyError: 3 (bot.py, line 12)"."""
    return f"raised {type(error).__name__}: {error}{place_in_user_code(error)}"


def place_in_user_code(error: BaseException) -> str:
    """The last line that the error passed through which is neither ours nor a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


def _is_users(file: str) -> bool:
    foreign = {*OUR_PACKAGES, "site-packages", "dist-packages"}
    standard = file.startswith(("<frozen", sysconfig.get_path("stdlib")))
    return not (standard or foreign & set(Path(file).parts) or file.endswith(".pyx"))
