"""A widget for text that is sent with Enter."""

import asyncio
from collections.abc import Callable, Mapping

import ipywidgets as widgets

TEXT_DELAY = 0.5  # seconds within which the typed text follows its Enter key


class TextBox(widgets.Text):
    """A box that hands over its text on Enter, and not when it loses the focus.

    The browser reports Enter first, and then the text, but only if that has changed. Sending each
    keystroke instead would not do: they are held back while the kernel is busy, and Enter is not.
    """

    value: str

    def __init__(self, placeholder: str, take: Callable[[str], None]) -> None:
        super().__init__(placeholder=placeholder, continuous_update=False)
        self._take = take
        self._entered = False
        self.on_msg(self._on_message)
        self.observe(lambda _change: self._hand_over(), "value")

    def _on_message(self, _widget: object, content: Mapping[str, object], _buffers: object) -> None:
        if content.get("event") != "submit":
            return
        self._entered = True
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # outside a kernel, no text is on its way
            self._hand_over()
        else:
            loop.call_later(TEXT_DELAY, self._hand_over)

    def _hand_over(self) -> None:
        if not self._entered:
            return
        self._entered = False
        typed = self.value.strip()
        if typed:
            self.value = ""
            self._take(typed)
