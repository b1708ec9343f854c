"""Pictures as an animated GIF."""

import os
from collections.abc import Sequence

from PIL import Image

from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.files import atomic_file

FRAME_MS, LAST_FRAME_MS = 700, 3000


def write_gif(path: str | os.PathLike[str], pictures: Sequence[Picture], theme: str) -> None:
    palette = _palette([each.image(theme) for each in pictures[:: -(-len(pictures) // 8)]])
    frames = (
        each.image(theme).quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures
    )
    durations = [FRAME_MS] * (len(pictures) - 1) + [LAST_FRAME_MS]
    with atomic_file(path) as file:
        next(frames).save(
            file, "GIF", save_all=True, append_images=frames, duration=durations, loop=0
        )


def _palette(samples: list[Image.Image]) -> Image.Image:
    """One palette for all frames, so that colours do not flicker and only changes are stored."""
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, height * index))
    return sheet.quantize(255, Image.Quantize.FASTOCTREE)
