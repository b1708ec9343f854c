"""The picture that games, views and environments hand out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jailbreak_env.pictures import markup
from jailbreak_env.pictures.layout import lay_out
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.pictures.shapes import to_svg
from jailbreak_env.support.errors import check_choice, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import MARK, PNG, SVG, output_file, write_output

if TYPE_CHECKING:
    from PIL.Image import Image

THEMES = {"light": ("#ffffff", "#1c1f2a"), "dark": ("#14171f", "#e9ebf2")}  # paper, ink


class Picture:
    """The table at one moment. It displays itself in a notebook, and prints as text."""

    def __init__(self, title: str, scene: Scene, text: str, names: Sequence[str] = ()) -> None:
        self._title, self._scene, self._text, self._names = title, scene, text, names

    def svg(self, theme: str | None = None) -> str:
        """SVG in the "light" or "dark" theme, or with None in the colours of the page around it."""
        colours = THEMES.get(check_choice("theme", theme, [None, *THEMES]))
        return to_svg(lay_out(self._title, self._scene, self._names), self._text, colours)

    def image(self, theme: str = "light", scale: int = 1) -> Image:
        """A Pillow image, `768 * scale` pixels wide."""
        from jailbreak_env.pictures.pixels import to_image

        colours = THEMES[check_choice("theme", theme, THEMES)]
        drawing = lay_out(self._title, self._scene, self._names)
        return to_image(drawing, colours, check_integer("scale", scale, 1, 4))

    def save(self, path: PathLike, theme: str = "light", scale: int = 1) -> None:
        """Write a .png or .svg file."""
        from PIL.PngImagePlugin import PngInfo

        if check_choice("the file's suffix", Path(path).suffix.lower(), (".png", ".svg")) == ".svg":
            write_output(path, SVG, self.svg(theme))
            return
        image, notes = self.image(theme, scale), PngInfo()
        notes.add_text("Software", MARK)
        with output_file(path, PNG) as file:
            image.save(file, "PNG", optimize=True, pnginfo=notes)

    def html(self) -> str:
        """For a notebook, in its colours. In a narrow pane, the SVG's text would be too small."""
        table = markup.table(self._scene, self._names)
        return markup.with_fallback(
            f'<style>{markup.style()}</style><div class="jailbreak-picture">'
            f"{self.svg()}{table}<p>{markup.text(self._scene.last_move)}</p></div>",
            self._text,
        )

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return self._text
