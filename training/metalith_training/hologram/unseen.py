"""Letters and shapes for testing. No font and none of these outlines is ever trained on."""

import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from metalith_optics.hologram_chain import to_peak

FONTS = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSerif.ttf", "DejaVuSansMono-BoldOblique.ttf")
FINER = 8  # shapes are drawn this much finer, then averaged
EACH_SHAPE = 26


def _as_images(pictures: list[Image.Image]) -> np.ndarray:
    return to_peak(np.array([np.asarray(picture)[::-1] for picture in pictures], np.float32))


def letters(size: int) -> np.ndarray:
    """A to Z and a to z in four fonts, antialiased."""
    pictures = []
    for name in FONTS:
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), round(0.8 * size))
        for letter in string.ascii_letters:
            pictures.append(Image.new("L", (size, size)))
            left, top, right, bottom = font.getbbox(letter)
            corner = ((size - left - right) // 2, (size - top - bottom) // 2)
            ImageDraw.Draw(pictures[-1]).text(corner, letter, 255, font)
    return _as_images(pictures)


def _outlines() -> list[list[np.ndarray]]:
    """Each shape as its outline and any hole, in the complex plane and of radius about 1."""

    def polygon(corners: int) -> np.ndarray:
        return np.exp(2j * np.pi * np.arange(corners) / corners)

    disc, angle = polygon(90), np.linspace(0, 2 * np.pi, 90)
    star = polygon(10) * np.tile([1, 0.45], 5)
    cross = np.outer(polygon(4), [1 - 0.25j, 1 + 0.25j, 0.25 + 0.25j]).ravel()
    arrow = np.array([1, 0.1 + 0.7j, 0.1 + 0.25j, -1 + 0.25j, -1 - 0.25j, 0.1 - 0.25j, 0.1 - 0.7j])
    heart = np.sin(angle) ** 3 + 1j * (np.cos(np.outer(angle, [1, 2, 3, 4])) @ [13, -5, -2, -1]) / 16
    return [[disc], [disc, 0.6 * disc], [polygon(3)], [polygon(6)], [star], [cross], [arrow], [heart]]


def shapes(size: int) -> np.ndarray:
    """Discs, rings, triangles, hexagons, stars, crosses, arrows and hearts; half have hard edges."""
    rng, pictures = np.random.default_rng(0), []
    for outlines in _outlines():
        for _ in range(EACH_SHAPE):
            scale = rng.uniform(0.22, 0.38) * np.exp(2j * np.pi * rng.random())
            center = complex(*rng.uniform(0.44, 0.56, 2))
            picture = Image.new("L", (size * FINER,) * 2)
            for outline, grey in zip(outlines, (255, 0), strict=False):
                points = (center + scale * outline) * size * FINER
                ImageDraw.Draw(picture).polygon([(point.real, point.imag) for point in points], grey)
            pictures.append(picture.reduce(FINER))
    images = _as_images(pictures)
    images[::2] = images[::2] > 0.5
    return images
