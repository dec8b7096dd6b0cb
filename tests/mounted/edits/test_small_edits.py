"""set=, patches with an index or in text, and an overlay's upper folder."""

import math
import os
import random
import stat

import pytest

from support import naive
from support.checkpoints import as_zip, saved, write
from support.distributed import write_dcp
from support.exports import contents
from support.loose import as_npy
from support.models import counting, pack, tensor_of, write_model
from support.programs import CLI, run

W = counting("F32", [3, 4])


@pytest.fixture
def shown(tmp_path):
    """`shown(options, files)` gives the bytes of `w`, or with a status, the message."""

    def read(options="", files=None, tensor=W, status=0):
        model = write_model(tmp_path / "model.safetensors", {"w": tensor})
        for name, data in (files or {}).items():
            write(tmp_path / "patch" / name, data)
        options += f",patch={tmp_path}/patch" if files else ""
        result = run(CLI, "cat", model, "w", "-o", options, text=False, status=status)
        return result.stderr.decode() if status else result.stdout

    return read


def random_pick(rng, shape):
    """An index, and the positions that it picks, in its own order and shape."""
    positions = naive.Array("I64", shape, list(range(math.prod(shape))))
    while True:
        index, picked = naive.random_index(rng, positions)
        if picked.values and len(index) < 150:
            return index, picked


@pytest.mark.parametrize("seed", range(25))
def test_set_agrees_with_the_naive_model(shown, seed):
    rng = random.Random(seed)
    shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 3))]
    values, rules = list(range(math.prod(shape))), []
    for number in range(-1, -rng.randint(2, 5), -1):
        index, picked = random_pick(rng, shape)
        rules.append(f"set=w{index}={number}")
        values = [number if i in picked.values else value for i, value in enumerate(values)]
    assert shown(",".join(rules), tensor=counting("I16", shape)) == pack("I16", values)


@pytest.mark.parametrize("seed", range(30))
def test_a_patch_with_an_index_agrees_with_the_naive_model(shown, seed):
    rng = random.Random(seed)
    shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 3))]
    index, picked = random_pick(rng, shape)
    if seed % 2:
        index, picked = f"{index}.T", picked.transposed()
    new = tensor_of("F64", picked.shape, [-1 - i for i in range(len(picked.values))])
    files = {f"w{index}.npy": as_npy(new)} if seed % 3 else {f"w{index}.f64": new.data}
    if len(set(picked.values)) < len(picked.values):
        assert "only once" in shown("", files, counting("F32", shape), status=2)
        return
    values = [
        -1 - picked.values.index(i) if i in picked.values else i for i in range(math.prod(shape))
    ]
    assert shown("", files, counting("F32", shape)) == pack("F32", values)


@pytest.mark.parametrize("dtype", ["F16", "BF16", "F32", "F64"])
def test_nonfinite_picks_nan_and_infinity(shown, dtype):
    broken = tensor_of(dtype, [2, 2], [1, math.nan, -math.inf, 4])
    assert shown("set=*[nonfinite]=0.5,set=w[1,1]=2", tensor=broken) == pack(
        dtype, [1, 0.5, 0.5, 2]
    )


def test_set_reaches_a_distributed_checkpoint_and_keeps_ties(mount, tmp_path):
    m = mount(write_dcp(tmp_path / "step", {"w": W}), "set=w[1:,::3]=-1,dtype=f16")
    assert m.read("w") == pack("F16", [0, 1, 2, 3, -1, 5, 6, -1, -1, 9, 10, -1])
    tied = saved(W)
    model = write(tmp_path / "tied.pt", as_zip({"a": tied, "b": tied}))
    assert mount(model, "set=*[nonfinite]=0").attribute("b", "tied") == "a"
    assert "were tied" in mount(model, "set=a[0]=0").log


def test_a_large_integer_is_set_exactly(shown):
    assert shown(f"set=w[...]={2**63 - 1}", tensor=counting("I64", [])) == pack("I64", [2**63 - 1])


@pytest.mark.parametrize(
    ("options", "dtype", "words"),
    [
        ("set=w=0", "F32", "fc.weight[7,11]=0"),
        ("set=x[0]=0", "F32", "names no tensor"),
        ("set=*[0]=0", "F32", "only with [nonfinite]"),
        ("set=w[3]=0", "F32", "outside axis 0"),
        ("set=w[2:2]=0", "F32", "no position"),
        ("set=w[0]=zero", "F32", "expected a number"),
        ("set=w[0]=1e9", "F16", "does not fit F16"),
        ("set=w[0]=256", "U8", "not a value of U8"),
        ("set=w[0]=1.5", "I32", "not a value of I32"),
        ("set=w[nonfinite]=0", "I32", "all finite"),
    ],
)
def test_a_wrong_set_is_refused(shown, options, dtype, words):
    assert words in shown(options, tensor=counting(dtype, [3, 4]), status=2)


PATCHED = pack("F32", [1.5, -2, 2, 3, 3000, 0.25, *range(6, 12)])


@pytest.mark.parametrize(
    ("ending", "data"),
    [
        ("txt", b" 1.50000000e+00 -2.00000000e+00\n 3.00000000e+03  2.50000000e-01\n"),
        ("txt", b"# from savetxt; by hand\n1.5 -2\n\n+3D3 .25"),
        ("txt", "1.5\t\u22122\r\n3000\t0.25\r\n".encode("utf-16")),
        ("txt", b"1,5\t-2\r\n3000\t0,25\r\n\x1a"),
        ("csv", b"\xef\xbb\xbf1.5,-2,,\r\n3E+03,0.25,,\r\n,,,\r\n"),
        ("csv", b"sep=;\r\n1,5;-2\r\n3000;0,25\r\n"),
        ("csv", b'"1.5","-2"\r"3000", "0.25"\r'),
        ("csv", b'"1,5",-2\n3000,"0,25"\n'),
    ],
)
def test_text_as_people_save_it_gives_the_clean_result(shown, ending, data):
    assert shown("", {f"w[:2,:2].{ending}": data}) == PATCHED


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"a,b\n1,2\n3,4\n", "line 1: expected a number"),
        (b"1,2\n3\n", "line 2: it has 1 number, not 2"),
        (b"1,2\n", "ends after 2 numbers"),
        (b"1,2\n3,4\n5,6\n", "line 3: it is one line too many"),
        (b"1,,2\n3,4\n", "line 1: a cell is empty"),
        (b"1;2\n3,000;4\n", "line 2: a comma before three digits"),
        (b"1.000;2\n3,5;4\n", "line 2: the file has both"),
        (b"1,2\n3,1e39\n", "line 2: number 2 does not fit F32"),
        (b"", "ends after 0 numbers"),
    ],
)
def test_other_text_is_refused_with_its_line(shown, data, words):
    assert words in shown("", {"w[:2,:2].csv": data}, status=2)


@pytest.mark.parametrize("name", ["w.txt", "w.T.csv", "w[1].txt", "w[:,2,None].txt", "w[1,2].csv"])
@pytest.mark.parametrize("dtype", ["BF16", "F32", "F64", "I64"])
def test_a_view_in_text_is_its_own_patch(shown, name, dtype, tmp_path):
    tensor = naive.random_array(random.Random(1), [3, 4], dtype).tensor()
    text = run(CLI, "cat", write_model(tmp_path / "m.sft", {"w": tensor}), name, text=False).stdout
    assert shown("", {name: text}, tensor) == tensor.data


def test_several_files_may_patch_one_tensor_unless_they_overlap(shown):
    files = {"w[0,:2].txt": b"1.5\n-2\n", "w[1,:2]": pack("F32", [3000, 0.25])}
    assert shown("", files) == PATCHED
    assert "both give [1,1]" in shown("", files | {"w[1:,1].txt": b"0 0"}, status=2)


def test_a_patch_may_change_a_shape_but_no_rank(mount, shown, tmp_path):
    assert "another rank" in shown("", {"w.npy": as_npy(counting("F32", [12]))}, status=2)
    write(tmp_path / "patch/w.npy", as_npy(counting("F64", [5, 4])))
    m = mount({"w": counting("I16", [3, 4])}, f"patch={tmp_path}/patch")
    assert "from [3,4] to [5,4]" in m.log and m.read("w") == counting("I16", [5, 4]).data


def test_a_raw_file_of_two_possible_dtypes_is_refused(shown, tmp_path):
    half = counting("BF16", [3, 4])
    assert "'w.bf16' or 'w.f16'" in shown("dtype=f16", {"w": half.data}, half, status=2)
    (tmp_path / "patch/w").unlink()
    assert shown("dtype=f16", {"w.bf16": half.data}, half) == counting("F16", [3, 4]).data


def test_a_big_endian_copy_says_so_under_any_name(mount, tmp_path):
    m = mount({"w": W})
    assert m.attribute("w.be", "byteorder") == "big" and "user.byteorder" not in os.listxattr(
        m / "w"
    )
    (tmp_path / "loose").mkdir()
    run("cp", "--preserve=xattr", m / "w.be", tmp_path / "loose/other")
    assert mount(tmp_path / "loose").read("other") == W.data


def test_an_overlay_on_a_mount_is_a_writable_model(root, mount, tmp_path):
    m = mount({"a": W, "b": W, "c": W, "d": W})
    upper, work, top = (tmp_path / name for name in ("upper", "work", "top"))
    for folder in (upper, work, top):
        folder.mkdir()
    layers = f"lowerdir={m.path},upperdir={upper},workdir={work}"
    run("mount", "-t", "overlay", "overlay", "-o", layers, top)
    try:
        with (top / "a").open("r+b") as file:
            file.write(pack("F32", [9]))
        (top / "b").unlink()
        (top / "c").rename(top / "e")
    finally:
        run("umount", top)
    edited = contents(mount(m.source, f"patch={upper}"))
    expected = {"a": pack("F32", [9]) + W.data[4:], "d": W.data, "e": W.data}
    assert {name: data for name, (_, _, data) in edited.items()} == expected


def test_other_marks_of_an_overlay(root, shown, tmp_path):
    (tmp_path / "patch").mkdir()
    os.mknod(tmp_path / "patch/x", stat.S_IFCHR, 0)
    assert "whiteout, but names no tensor" in shown("", {"w": W.data}, status=2)
    (tmp_path / "patch/x").unlink()
    os.setxattr(tmp_path / "patch/w", "user.overlay.metacopy", b"")
    assert "metacopy=off" in shown("", {"w": W.data}, status=2)


def test_an_edit_of_an_export_in_an_overlay_is_not_passed_over(shown):
    files = {"w": W.data, ".export/safetensors/config.json": b"{}"}
    assert ".export was changed" in shown("", files, status=2)


def test_a_spreadsheets_error_is_no_comment(shown):
    assert "'#DIV/0!'" in shown("", {"w[:2,0].csv": b"1\n#DIV/0!\n2\n"}, status=2)


def test_a_column_with_decimal_commas_must_say_so(shown):
    assert "sep=;" in shown("", {"w[:2,0].csv": b"1,5\n2,5\n"}, status=2)
    assert shown("", {"w[:2,0].csv": b"sep=;\n1,5\n2,5\n"})[:4] == pack("F32", [1.5])
