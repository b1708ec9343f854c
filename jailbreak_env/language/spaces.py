"""The text environment's spaces, where Gymnasium's `Text` falls short."""

import multiprocessing
import string
from collections.abc import Sequence
from multiprocessing.sharedctypes import SynchronizedString
from typing import Any

from gymnasium import spaces
from gymnasium.vector import utils

LONGEST_PROMPT = 65_536  # characters


class Reply(spaces.Text):
    """Holds any text, since a model may write any character. Samples are short and printable."""

    def __init__(self) -> None:
        super().__init__(200, min_length=0, charset=string.printable)

    def contains(self, x: object) -> bool:
        return isinstance(x, str)


class Prompt(spaces.Text):
    """Text that an `AsyncVectorEnv` can pass through shared memory.

    That class reads its shared memory once, and counts on the result to change along with it. An
    array does, but the strings that Gymnasium reads for a `Text` stay as they first were.
    """

    def __init__(self) -> None:
        super().__init__(LONGEST_PROMPT, charset=string.printable)


class _SharedPrompts(Sequence[str]):
    """The prompts that are in shared memory now. A copy of it is a tuple."""

    def __init__(self, buffers: list[SynchronizedString]) -> None:
        self._buffers = buffers

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        return self._buffers[index].value.decode()

    def __deepcopy__(self, _memo: object) -> tuple[str, ...]:
        return tuple(self)


@utils.create_shared_memory.register(Prompt)
def _create(space: Prompt, n: int = 1, ctx: Any = multiprocessing) -> list[SynchronizedString]:
    return [ctx.Array("c", space.max_length) for _ in range(n)]


@utils.write_to_shared_memory.register(Prompt)
def _write(_space: Prompt, index: int, prompt: str, buffers: list[SynchronizedString]) -> None:
    buffers[index].value = prompt.encode()


@utils.read_from_shared_memory.register(Prompt)
def _read(_space: Prompt, buffers: list[SynchronizedString], n: int = 1) -> _SharedPrompts:
    return _SharedPrompts(buffers)
