"""The format .svg."""

import base64
import math
import random
from xml.etree import ElementTree

import pytest

from support import naive
from support.models import BITS, Tensor, counting, random_tensor, tensor_of, write_model
from support.pictures import MAGENTA, decode_png
from support.programs import CLI, run

SVG = "{http://www.w3.org/2000/svg}"


class Figure:
    def __init__(self, data):
        self.root = ElementTree.fromstring(data)
        self.texts = [text.text for text in self.all("text")]
        self.text = "\n".join(filter(None, self.texts))
        for element in self.root.iter():
            assert element.tag.removeprefix(SVG) in (
                "svg",
                "rect",
                "text",
                "path",
                "circle",
                "image",
            )
            for key, value in element.attrib.items():
                if key == "href":
                    assert value.startswith("data:image/png;base64,")
                else:
                    assert not key.startswith("on") and "nan" not in value and "inf" not in value

    def all(self, tag):
        return list(self.root.iter(SVG + tag))

    def heat_map(self):
        return decode_png(base64.b64decode(self.all("image")[0].get("href").split(",")[1]))

    def place_in_heat_map(self, circle):
        """From 0 to 1, down and across."""
        frame = self.all("image")[0].attrib
        return tuple(
            (float(circle.get(f"c{axis}")) - float(frame[axis])) / float(frame[size])
            for axis, size in [("y", "height"), ("x", "width")]
        )


def darkest(picture):
    cells = (
        (sum(c), y, x) for y, row in enumerate(picture) for x, c in enumerate(row) if c != MAGENTA
    )
    return min(cells)[1:]


@pytest.fixture(scope="module")
def damaged():
    rng = random.Random(1)
    values = [rng.gauss(0, 0.02) for _ in range(1920 * 300)]
    values[1440 * 300 + 75], values[20 * 300 + 200] = 500, math.nan
    return tensor_of("F32", [1920, 300], values)


def test_a_lone_outlier_and_a_nan_show(mount, damaged):
    figure = Figure(mount({"w": damaged}).read("w.svg"))
    for words in ["F32 [1920,300]", "max 500 at [1440,75]", "1 NaN", "[20,200]", "off the scale"]:
        assert words in figure.text
    picture = figure.heat_map()
    assert (len(picture), len(picture[0]), darkest(picture)) == (480, 300, (360, 75))
    assert picture[5][200] == MAGENTA and sum(row.count(MAGENTA) for row in picture) == 1
    assert figure.place_in_heat_map(figure.all("circle")[-1]) == pytest.approx(
        (0.75, 0.25), abs=0.01
    )
    assert {"0", "500", "1000", "1500", "row (axis 0)", "column (axis 1)"} <= set(figure.texts)


def test_a_transposed_tensor_is_drawn_as_it_is_shown(mount, damaged):
    figure = Figure(mount({"w": damaged}).read("w.T.svg"))
    assert figure.texts[0] == "w.T" and "max 500 at [75,1440]" in figure.text
    assert "[200,20]" in figure.text and darkest(figure.heat_map()) == (75, 480)


def test_rows_longer_than_a_read(mount):
    data = bytearray(b"\1" * (3 * 128_000))
    data[128_000 + 100_100] = 99
    figure = Figure(mount({"w": Tensor("U8", [3, 4, 32_000], data)}).read("w.svg"))
    assert "max 99 at [1,3,4100]" in figure.text and darkest(figure.heat_map()) == (160, 500)


def test_a_convolution_is_its_first_axis_by_the_rest(mount):
    array = naive.random_array(random.Random(1), [16, 4, 3, 3], "F32")
    picture = Figure(mount({"w": array.tensor()}).read("w.svg")).heat_map()
    # Large cells are stored large, so that no renderer blurs them.
    assert (len(picture), len(picture[0])) == (16 * 30, 36 * 17)
    picture = [row[::17] for row in picture[::30]]
    for (red, _, blue), value in zip((cell for row in picture for cell in row), array.values):
        assert abs(value) < 20 or (red > blue) == (value > 0)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 3100), (5050, 5049), (9999, 9899)])
def test_the_labels_of_near_extremes_stand_apart(tmp_path, low, high):
    values = [-1 if i == low else 1 if i == high else 0 for i in range(10_000)]
    model = write_model(tmp_path / "m", {"w": tensor_of("F32", [100, 100], values)})
    texts = Figure(run(CLI, "cat", model, "w.svg").stdout).all("text")
    a, b = (float(text.get("y")) for text in texts if text.text in ("min -1", "max 1"))
    assert abs(a - b) > 20


def test_a_vector_is_a_line(mount):
    figure = Figure(mount({"w": counting("F32", [100_000])}).read("w.svg"))
    assert not figure.all("image") and "max 99999 at [99999]" in figure.text
    assert max(path.get("d").count("L") for path in figure.all("path")) > 600


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>&amp;", 'a\x1b\n\uffff]]>"', "&" * 3000]
)
def test_a_name_stays_text(tmp_path, name):
    model = write_model(tmp_path / "m", {name: counting("F32", [2, 2])})
    (path,) = [line.split()[0] for line in run(CLI, "ls", model).stdout.splitlines()[1:2]]
    title = Figure(run(CLI, "cat", model, path + ".svg", text=False).stdout).texts[0]
    assert title == name[:1000].replace("\x1b\n\uffff", "\\x1b\\x0a\ufffd")


def test_any_values_and_shapes_fit_the_promised_size(mount):
    real = [dtype for dtype in BITS if not dtype.startswith(("F6_", "C"))]
    shapes = [[], [0], [0, 5], [1, 1], [640], [1282], [8, 8], [700, 2], [1] * 62 + [2, 700]]
    tensors = [random_tensor(d, s) for d in real for s in shapes if d != "F4" or len(s) > 2]
    for values in [
        [0],
        [math.nan],
        [1.7e308, -1.7e308],
        [5e-324, 0],
        [1, 1 + 2**-52],
        [1, math.inf],
    ]:
        tensors += [tensor_of("F64", s, (values * 640)[:640]) for s in ([640], [20, 32], [640, 1])]
        tensors.append(tensor_of("F64", [1000, 2], (values * 2000)[:2000]))
    m = mount({f"t{i}": tensor for i, tensor in enumerate(tensors)})
    for i, tensor in enumerate(tensors):
        data = m.read(f"t{i}.svg")
        assert len(data) == (m / f"t{i}.svg").stat().st_size and data.endswith(b" " * 1000 + b"\n")
        assert f"{tensor.dtype} {str(tensor.shape).replace(' ', '')}" in Figure(data).text
