import numpy as np
import pytest
from PIL import Image

from metalith_core.errors import InputError

CLEAR, WHITE, BLACK = (0, 0, 0, 0), (255, 255, 255, 255), (0, 0, 0, 255)
RED, BLUE, YELLOW = (220, 30, 30, 255), (10, 40, 140, 255), (250, 220, 0, 255)


def drawn(ground, left, right, hole):
    """A square with a hole in its upper half, and a bar beside it: 200 × 100, off centre on its page."""
    picture = Image.new("RGBA", (420, 160), ground)
    for colour, box in ((left, (30, 10, 130, 110)), (right, (180, 10, 230, 110)), (hole, (55, 20, 105, 60))):
        picture.paste(colour, box)
    return picture


@pytest.fixture
def wanted(problem_of, tmp_path):
    def read(picture, name="logo.png"):
        picture.save(tmp_path / name)
        target = {"kind": "logo", "image": tmp_path / name, "size_mm": [2.5, 2.5]}
        return problem_of(target).goals[0].measure.wanted

    return read


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("dark on white.png", drawn(WHITE, BLACK, BLACK, WHITE).convert("1")),
        ("white on blue.gif", drawn(BLUE, WHITE, WHITE, BLUE).convert("RGB")),
        ("colours.jpg", drawn(WHITE, BLUE, YELLOW, WHITE).convert("RGB")),
        ("print.jpg", drawn(WHITE, RED, BLUE, WHITE).convert("CMYK")),
        ("large.jpg", drawn(WHITE, RED, BLUE, WHITE).convert("RGB").resize((4200, 1600), 0)),
        ("deep.png", Image.fromarray(np.array(drawn(RED, BLUE, BLUE, RED).convert("L"), np.uint16) * 257)),
        ("clear with a white cut-out.png", drawn(CLEAR, RED, BLACK, WHITE)),
        ("clear for a dark page.png", drawn(CLEAR, YELLOW, WHITE, CLEAR)),
    ],
)
def test_any_ink_is_fully_lit_upright_centred_and_in_proportion(wanted, name, picture):
    expected = np.zeros((80, 80))
    expected[24:56, 8:40] = expected[24:56, 56:72] = 1
    expected[40:53, 16:32] = 0
    found = wanted(picture, name)
    assert ((found > 0.5) != expected).mean() < 0.01
    assert found[26:38, 10:38].min() > 0.99 and found[26:54, 58:70].min() > 0.99


def test_a_logo_that_could_not_be_seen_is_refused(wanted):
    for ground in (WHITE, CLEAR):
        with pytest.raises(InputError, match="all one colour"):
            wanted(Image.new("RGBA", (9, 9), ground))
    hairlines = np.full((1000, 1000), 255, np.uint8)
    hairlines[5::100, 5:-5] = 0
    with pytest.raises(InputError, match="bolder lines"):
        wanted(Image.fromarray(hairlines))
