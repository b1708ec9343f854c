"""Pictures of a table, as an animation."""

import math
from collections.abc import Sequence

from PIL import Image

from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import output_file

MOST_FRAMES = 2000  # Pillow holds a GIF's frames in memory
FRAME_MS = 700
LAST_FRAME_MS = 3000
PALETTE_SAMPLES = 8  # frames that the colours are taken from


def write_gif(path: PathLike, pictures: Sequence[Picture], theme: str) -> None:
    samples = pictures[:: math.ceil(len(pictures) / PALETTE_SAMPLES)]
    palette = _palette([picture.image(theme) for picture in samples])
    frames = (
        picture.image(theme).quantize(palette=palette, dither=Image.Dither.NONE)
        for picture in pictures
    )
    durations = [FRAME_MS] * (len(pictures) - 1) + [LAST_FRAME_MS]
    with output_file(path) as file:
        next(frames).save(
            file,
            "GIF",
            save_all=True,
            append_images=frames,
            duration=durations,
            loop=0,
        )


def _palette(samples: list[Image.Image]) -> Image.Image:
    """One palette for all frames, so that colours do not flicker and only changes are stored."""
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, height * index))
    return sheet.quantize(255, Image.Quantize.FASTOCTREE)
