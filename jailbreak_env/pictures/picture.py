"""The picture that games, views and environments hand out."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jailbreak_env.pictures.layout import lay_out_narrow, lay_out_wide
from jailbreak_env.pictures.notebook import either_width, with_fallback
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.pictures.shapes import Drawing
from jailbreak_env.pictures.svg import to_svg
from jailbreak_env.support.errors import check_choice, check_integer
from jailbreak_env.support.files import atomic_file, write_atomically

if TYPE_CHECKING:
    from PIL.Image import Image

THEMES = {"light": ("#ffffff", "#1c1f2a"), "dark": ("#14171f", "#e9ebf2")}  # paper, ink


class Picture:
    """The table at one moment. It displays itself in a notebook, and prints as text."""

    def __init__(self, title: str, scene: Scene, text: str, names: Sequence[str] = ()) -> None:
        self._heading = f"{title} · {scene.stage}" if scene.stage else title
        self._scene, self._text = scene, text
        self._names = ["".join(c if c.isprintable() else "?" for c in name) for name in names]

    def svg(self, theme: str | None = None) -> str:
        """SVG in the "light" or "dark" theme, or with None in the colours of the page around it."""
        colours = THEMES.get(check_choice("theme", theme, [None, *THEMES]))
        return to_svg(self.drawing(), self._text, colours)

    def image(self, theme: str = "light", scale: int = 1) -> Image:
        """A Pillow image, `768 * scale` pixels wide."""
        from jailbreak_env.pictures.pixels import to_image

        colours = THEMES[check_choice("theme", theme, THEMES)]
        return to_image(self.drawing(), colours, check_integer("scale", scale, 1, 4))

    def save(self, path: str | os.PathLike[str], theme: str = "light", scale: int = 1) -> None:
        """Write a .png or .svg file."""
        if check_choice("the file's suffix", Path(path).suffix.lower(), (".png", ".svg")) == ".svg":
            write_atomically(path, self.svg(theme))
            return
        image = self.image(theme, scale)
        with atomic_file(path) as file:
            image.save(file, "PNG", optimize=True)

    def drawing(self, narrow: bool = False) -> Drawing:
        """The shapes that make the picture, laid out for a wide screen or for a phone."""
        lay_out = lay_out_narrow if narrow else lay_out_wide
        return lay_out(self._heading, self._scene, self._names)

    def html(self) -> str:
        """For a notebook of any width, in its colours."""
        wide, narrow = self.svg(), to_svg(self.drawing(narrow=True), self._text)
        return with_fallback(either_width(wide, narrow), self._text)

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return self._text
