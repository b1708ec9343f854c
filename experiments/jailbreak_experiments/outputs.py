"""Checking where results will go before the work that makes them."""

import os
import tempfile

from jailbreak_env.support.files import user_path


def check_writable(*paths: str | os.PathLike[str] | None) -> None:
    """Fail now, and not after an hour of play, if these files could not be written."""
    files = [user_path(path) for path in paths if path is not None]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("two outputs name the same file")
    for file in files:
        if file.exists() and not file.is_file():
            raise ValueError(f"cannot write {file}: it is a folder or a device, not a file")
        folder = next(parent for parent in file.resolve().parents if parent.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(f"cannot write {file}: {error.strerror} ({folder})") from None
