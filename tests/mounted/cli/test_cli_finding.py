"""What `diff`, `check` and `ls` do to show what went wrong, where, and how badly."""

import json
import math
import random
import shlex

import pytest

from support import checkpoints
from support.models import Tensor, counting, pack, tensor_of, write_model
from support.programs import CLI, run
from support.terminal import on_terminal, without_colour

RNG = random.Random(1)
VALUES = [RNG.gauss(0, 1) for _ in range(200 * 300)]
W = tensor_of("F32", [200, 300], VALUES)


def changed(change):
    """W, with `change(row, column, value)` in each place."""
    return tensor_of("F32", [200, 300], (change(*divmod(i, 300), v) for i, v in enumerate(VALUES)))


def noisy(share):
    return changed(lambda row, column, value: value + RNG.gauss(0, share))


@pytest.fixture
def models(tmp_path):
    return lambda a, b: (write_model(tmp_path / "a", a), write_model(tmp_path / "b", b))


def report(*arguments):
    return json.loads(run(CLI, "diff", *arguments, "--json", status=1).stdout)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda r, c, v: v + RNG.gauss(0, 0.01), ""),
        (lambda r, c, v: 2 * v + RNG.gauss(0, 0.01), "B is about A times 2"),
        (lambda r, c, v: 0, "B is all zeros"),
        (lambda r, c, v: v + (r in (5, 17, 99)), "only rows 5, 17, 99"),
        (lambda r, c, v: v + (c % 3 == 1), "100 of 300 columns (1, 4, 7, 10, 13, ...)"),
        (lambda r, c, v: v + (r == 7) + (c == 9), "60% in row 7; 40% in column 9"),
        (lambda r, c, v: 500 if (r, c) == (3, 4) else v, "only at [3,4]"),
        (lambda r, c, v: 500 if (r, c) == (3, 4) else v + RNG.gauss(0, 0.01), "100% at [3,4]"),
        (lambda r, c, v: math.nan if (r, c) == (3, 4) else v, "1 not finite, at [3,4]"),
    ],
)
def test_a_note_says_where(models, change, note):
    pair = models({"w": W}, {"w": changed(change)})
    title, row, _ = run(CLI, "diff", *pair, status=1).stdout.splitlines()
    assert row[title.index("relative") + len("relative") :].strip() == note


@pytest.mark.parametrize("shape", [[9, 3_000_001], [5_000_000, 5], [3000, 7, 1000]])
def test_rows_and_columns_across_the_parts_of_a_large_tensor(models, shape):
    count = math.prod(shape)
    places = sorted([0, 2**23 - 1, 2**23, 2**24 + 1, 2**24 + 2, count - 2, count - 1, 5_000_001])
    data = bytearray(count)
    for place in places:
        data[place] = 1
    pair = models({"w": Tensor("I8", shape)}, {"w": Tensor("I8", shape, data)})
    found = report(*pair)["changed"][0]["values"]
    rows = sorted({place // (count // shape[0]) for place in places})
    columns = sorted({place % shape[-1] for place in places})
    assert (found["rows"], found["first_rows"], found["relative"]) == (len(rows), rows[:5], None)
    expected = (None, []) if shape[-1] > 2**20 else (len(columns), columns[:5])
    assert (found["columns"], found["first_columns"]) == expected


def test_lines_of_complex_expanded_and_tiny_values(models, tmp_path):
    def lines(*pair):
        found = report(*pair)["changed"][0]["values"]
        return [found[key] for key in ("rows", "first_rows", "columns", "first_columns")]

    a, b = (Tensor("C64", [2, 2], pack("F32", [1, 1, 1, 1, 1, 1, x, x])) for x in (1, 2))
    assert lines(*models({"w": a}, {"w": b})) == [1, [1], 1, [1]]
    a, b = (tensor_of("F64", [2, 2], [0, x, 0, 0]) for x in (0, 5e-324))
    assert lines(*models({"w": a}, {"w": b})) == [1, [0], 1, [1]]
    a, b = (counting("F32", []), tensor_of("F32", [], [1]))
    assert lines(*models({"w": a}, {"w": b})) == [None, [], None, []]
    for x in (1, 2):
        view = checkpoints.view(
            checkpoints.Storage("F32", pack("F32", [1, x])), (1 << 36, 2), (0, 1)
        )
        checkpoints.write(tmp_path / f"{x}.bin", checkpoints.as_zip({"w": view}))
    assert lines(tmp_path / "1.bin", tmp_path / "2.bin") == [1 << 36, [0, 1, 2, 3, 4], 1, [1]]


def test_the_worst_come_first(models):
    with_nan = changed(lambda row, column, value: math.nan if row + column == 0 else value)
    b = {"a": noisy(0.01), "b": noisy(0.2), "gone": counting("U8", [1]), "n": with_nan, "z": W}
    pair = models(dict.fromkeys(b, W) | {"z": Tensor("F32", [200, 300])}, b)
    assert [entry["name"] for entry in report(*pair)["changed"]] == list("abnz")
    assert [entry["name"] for entry in report(*pair, "--sort=relative")["changed"]] == list("nzba")
    shown, _ = on_terminal(CLI, "diff", *pair, "--sort", "relative", status=1, columns=200)
    rows = shown.splitlines()[1:-1]
    assert [without_colour(row).split()[1] for row in rows] == [*"nzba", "gone"]
    assert len({row[:5] for row in rows[1:4]}) == 3


@pytest.mark.parametrize(
    ("in_a", "in_b"), [("model.", ""), ("", "_orig_mod.a,b "), ("enc_model.", "dec_model.")]
)
def test_the_hint_about_a_prefix_works(models, in_a, in_b):
    names = [f"layers.{i}.weight" for i in range(12)]
    one = counting("U8", [1])
    pair = models(*({p + name: one for name in names} | {"head": one} for p in (in_a, in_b)))
    hint = report(*pair)["hint"]
    assert f"hint: {hint}" in run(CLI, "diff", *pair, status=1).stdout
    assert run(CLI, "diff", *pair, *shlex.split(hint.split("; add")[1])).stdout.startswith("same")


def test_unrelated_names_get_no_hint(models):
    a, b = (dict.fromkeys(names.split(), W) for names in ("a.w b.w c.w", "x.w y.w z.w"))
    assert "hint" not in report(*models(a, b))


def layered(layers, kinds, tensor):
    return {f"model.layers.{i}.{kind}.weight": tensor for i in layers for kind in kinds}


def test_folded_names_expand_to_the_very_tensors(tmp_path):
    small = counting("U8", [1])
    tensors = layered(range(30), ["up"], counting("U8", [3])) | layered([0, 2, 4, 6], ["q"], small)
    tensors |= layered([0, 1, 2, 7], [f"experts.{i}" for i in range(4)], small)
    tensors |= layered([8], ["experts.0"], small) | layered([30], ["up"], small)
    tensors |= {f"lora_blocks_{i}_attn": small for i in range(3)} | {"v.007": small}
    model = write_model(tmp_path / "m", tensors)
    rows = [line.split() for line in run(CLI, "ls", model, "--layers").stdout.splitlines()[1:-1]]
    assert ["model.layers.{0..29}.up.weight", "U8", "[3]", "90", "B", "77.6%"] in rows
    assert len(rows) == 7
    expanded = run("bash", "-c", "echo " + " ".join(row[0] for row in rows)).stdout.split()
    assert sorted(expanded) == sorted(tensors)


def grid_of(text):
    """{(kind, layer): cell} from the tables whose title is a stack's."""
    cells = {}
    for table in without_colour(text).split("\n\n")[:-1]:
        (_, *layers), *rows = (line.split() for line in table.splitlines())
        cells |= {(kind, int(i)): cell for kind, *row in rows for i, cell in zip(layers, row)}
    return cells


def test_grids_have_every_layer_and_fit_a_terminal(models):
    one = tensor_of("F32", [2], [1, -2])
    a = layered(range(40), ["down", "up"], one) | {"head": one}
    b = a | layered([3], ["up"], tensor_of("F32", [2], [100, -200]))
    b |= layered([38], ["down"], tensor_of("F32", [2], [1, math.nan]))
    pair = models(a, b)
    for words, usual, odd in [(["diff", *pair], ".", "99"), (["check", pair[1]], "2", "200")]:
        expected = {(f"{kind}.weight", i): usual for kind in ("down", "up") for i in range(40)}
        expected |= {("up.weight", 3): odd, ("down.weight", 38): "NaN"}
        shown, _ = on_terminal(CLI, *words, "--layers", status=1)
        piped = run(CLI, *words, "--layers", status=1).stdout
        assert grid_of(piped) == expected and "\nhead " in piped
        tens, units, down, up, legend = without_colour(shown).splitlines()[:5]
        assert tens[-40:] == " " * 10 + "1" * 10 + "2" * 10 + "3" * 10
        assert units == "model.layers.N.  " + "0123456789" * 4
        plain = "." if usual == "." else "░"
        assert down[17:] == plain * 38 + "N" + plain and up[17:] == plain * 3 + "█" + plain * 36
        assert legend.endswith(f"█ up to {odd}  N NaN")
        assert max(map(len, without_colour(shown).splitlines())) <= 80
        assert "\x1b[31m█\x1b" in shown and "\x1b[41mN" in shown
        wide, _ = on_terminal(CLI, *words, "--layers", status=1, columns=200)
        assert grid_of(wide) == expected


def test_experts_share_a_cell_that_shows_the_worst(tmp_path):
    tensors = layered([0, 1], [f"experts.{i}" for i in range(64)], counting("U8", [2]))
    model = write_model(tmp_path / "m", tensors | layered([1], ["experts.9"], counting("U8", [8])))
    cells = grid_of(run(CLI, "check", model, "--layers").stdout)
    assert cells == {("experts.*.weight", 0): "1", ("experts.*.weight", 1): "7"}


def test_narrow_tables_tell_projections_apart(models):
    kinds = ["mlp.down_proj", "mlp.gate_proj", "mlp.up_proj"]
    pair = models(layered([22], kinds, W), layered([22], kinds, noisy(0.01)))
    rows = without_colour(on_terminal(CLI, "diff", *pair, status=1)[0]).splitlines()[1:4]
    assert [row.split()[1] for row in rows] == [f"…22.{kind}.weight" for kind in kinds]
