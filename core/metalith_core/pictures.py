"""Pictures as arrays `[y, x]`, with row 0 at the lowest y: a picture's top row is the highest y."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from metalith_core.errors import InputError
from metalith_core.files import PathLike, whole_file

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP", "PPM")  # none of these starts another program
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm", ".ppm", ".pbm")
MOST_PIXELS = 64_000_000


def _grey(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith("I"):
        return np.asarray(picture, np.float32) / 65535
    if picture.mode == "F":
        return np.array(picture)
    if not picture.has_transparency_data:
        return np.asarray(picture.convert("L"), np.float32) / 255
    grey, opacity = (
        np.asarray(band, np.float32) / 255 for band in picture.convert("RGBA").convert("LA").split()
    )
    # Black ink on a clear ground would otherwise be all dark: the ink is what was drawn.
    return opacity if opacity.min() < 1 and not (grey * opacity).any() else grey * opacity


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    """Pillow decodes on first use, so faults inside the block are the file's too."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=FORMATS) as picture,
        ):
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield picture
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has more than {MOST_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a picture. Save it as one of {', '.join(FORMATS)}.") from error
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{path}: {reason}.") from error


def read_picture(path: PathLike) -> np.ndarray:
    """Grey levels from 0 (black or transparent) to 1, in float32, turned as a viewer shows them."""
    with _opened(path) as picture:
        grey = _grey(ImageOps.exif_transpose(picture))
    if not 0 <= grey.min() <= grey.max() <= 1:
        raise InputError(f"{path}: holds values beyond black and white. Save it with 8 or 16 bits a pixel.")
    return np.ascontiguousarray(grey[::-1])


def read_colours(path: PathLike, most_side: int) -> np.ndarray:
    """Red, green, blue and opacity, uint8 `[y, x, 4]`, reduced by a whole factor to at most `most_side`."""
    with _opened(path) as picture:
        # A JPEG decodes far faster at a reduced size.
        picture.draft(None, (picture.width * most_side // (2 * max(picture.size)) + 1, 1))
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode[0] in "IF":  # which Pillow would clip, and not scale
            picture = Image.fromarray(np.rint(255 * _grey(picture).clip(0, 1)).astype(np.uint8))
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
        return np.asarray(picture.reduce(-(-max(picture.size) // most_side)).convert("RGBA"))[::-1]


def write_picture(path: PathLike, grey: np.ndarray) -> None:
    """An 8-bit picture of grey levels from 0 to 1."""
    with whole_file(path) as scratch:
        Image.fromarray(np.rint(255 * grey[::-1]).astype(np.uint8)).save(scratch)
