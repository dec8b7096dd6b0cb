"""rename=, view= and lists of positions."""

import json
import random
import time

import pytest

from support import naive, quantised
from support.checkpoints import write
from support.exports import SAFETENSORS, contents, header_of
from support.models import counting, pack, tensor_of, write_model
from support.mounts import errno_of
from support.programs import CLI, run
from support.users import BOB, can_read


def named(*names):
    return {name: tensor_of("U8", [1], [i]) for i, name in enumerate(names)}


@pytest.mark.parametrize(
    ("before", "rules", "after"),
    [
        (
            ["a.gamma", "a.beta", "b"],
            ["*.gamma:*.weight", "*.beta:*.bias"],
            ["a.weight", "a.bias", "b"],
        ),
        (["a", "b"], ["a:b", "b:a"], ["b", "a"]),
        (["a.b.c.d"], ["*.*:*_*"], ["a_b.c.d"]),
        (["a.b.c.d"], ["*.*.d:*+*"], ["a+b.c"]),
        (["ab", "aab"], ["a**b:<*><*>"], ["<><>", "<><a>"]),
        (["aba", "a"], ["a*a:*"], ["b", "a"]),
        (["x?[", "xy["], ["x?[:a:b\\,c"], ["a:b,c", "xy["]),
        (["a", "b"], ["a:x", "*:y"], ["x", "y"]),
    ],
)
def test_rename(mount, before, rules, after):
    m = mount(named(*before), ",".join(f"rename={rule}" for rule in rules))
    assert {name: m.read(name)[0] for name in m.names()} == {
        name: i for i, name in enumerate(after)
    }


def test_rename_works_within_components_after_strip(mount, tmp_path):
    for component in "ab":
        write_model(tmp_path / f"m/{component}/model.safetensors", named("p.w"))
    m = mount(tmp_path / "m", "strip=p.,rename=w:v,view=b/v:.f32")
    assert contents(m) == {"a/v": ("U8", [1], b"\0"), "b/v": ("F32", [1], bytes(4))}


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("rename=*.gama:*.weight", 32, "did you mean 'norm.gamma'?"),
        ("rename=*.gamma:*.beta", 32, "both 'norm.gamma' and 'norm.beta' 'norm.beta'"),
        ("rename=a:*", 1, "no more stars than FROM"),
        ("rename=a", 1, "FROM:TO"),
        ("view=*.betta:.T", 32, "did you mean 'norm.beta'?"),
        ("view=*:[0of2]", 32, "does not fit 'norm.gamma', which is U8 [1]: axis 0 has 1"),
        ("view=*:[:,0of2]", 32, "view=*:[:,0of2] does not fit"),
        ("view=*:.npy", 1, "no format"),
        ("view=*:.be", 1, "no .be"),
    ],
)
def test_a_mistake_is_refused(refusal, tmp_path, options, status, cause):
    source = write_model(tmp_path / "a.safetensors", named("norm.gamma", "norm.beta"))
    assert cause in refusal(source, options, status)


@pytest.mark.parametrize("rule", ["rename={}:x", "view={}:.T"])
def test_many_stars_do_not_multiply_the_work(refusal, tmp_path, rule):
    """Backtracking would not end within the lifetime of the machine."""
    source = write_model(tmp_path / "a.safetensors", named("a" * 100_000))
    assert "matches no tensor" in refusal(source, rule.format("*a" * 200 + "*b*"))


@pytest.mark.parametrize("seed", range(4))
def test_random_views_meet_the_naive_model(mount, seed):
    rng = random.Random(seed)
    arrays = {f"t{i}": naive.random_array(rng, [4, 6, 2][: i % 4]) for i in range(40)}
    views = {name: naive.random_view(rng, array) for name, array in arrays.items()}
    options = ",".join(f'view="{name}:{steps}"' for name, (steps, _) in views.items())
    m = mount({name: array.tensor() for name, array in arrays.items()}, options)
    assert contents(m) == {n: (a.dtype, a.shape, a.tensor().data) for n, (_, a) in views.items()}


def test_only_a_view_that_converts_is_exempt_from_dtype(mount):
    tensors = dict.fromkeys("abc", counting("F32", [2, 3]))
    before = time.time() - 1
    m = mount(tensors, "dtype=bf16,view=a:.f32,view=[ab]:.T")
    exported = header_of(m.read(SAFETENSORS))
    assert [(exported[n]["dtype"], exported[n]["shape"]) for n in "abc"] == [
        ("F32", [2, 3]),
        ("BF16", [3, 2]),
        ("BF16", [2, 3]),
    ]
    assert (m / "b").stat().st_mtime > before


def test_a_view_of_a_dequantised_weight_is_rounded_once(mount, tmp_path):
    case = next(iter(quantised.SCHEMES.values()))(random.Random(1))
    source = write_model(tmp_path / "q/model.safetensors", case.tensors).parent
    for name, document in case.files.items():
        (source / name).write_text(json.dumps(document))
    exact = mount(source, "dequantize,dtype=f32")
    [name] = [
        t["path"] for t in json.loads(exact.text(".model/tensors.json")) if "quantization" in t
    ]
    assert mount(source, f"dequantize,view={name}:.T.f32").read(name) == exact.read(name + ".T")
    assert mount(source, f"dequantize,dtype=f16,view={name}:.T").read(name) == exact.read(
        name + ".T.f16"
    )


def test_export_warns_of_what_a_view_made_infinite(tmp_path):
    source = write_model(tmp_path / "a.safetensors", {"w": tensor_of("F32", [2], [1, 1e9])})
    result = run(CLI, "export", source, tmp_path / "out", "-o", "view=w:.f16")
    assert "1 value of tensor 'w' became infinite" in result.stderr


@pytest.fixture
def table(tmp_path):
    return write_model(tmp_path / "a.safetensors", {"w": counting("I32", [100, 20])})


def rows(*positions):
    return pack("I32", [p % 100 * 20 + i for p in positions for i in range(20)])


@pytest.mark.parametrize(
    "data",
    [
        b"7\n-1\n7\n",
        b"7\r\n-1\r\n7",
        b"\xef\xbb\xbf 7\t\n\n  \n-1\n007\n\n",
        "7\r\n-1\r\n7\r\n".encode("utf-16"),
    ],
)
def test_a_list_as_people_save_it(table, tmp_path, data):
    write(tmp_path / "lists/ids.txt", data)
    assert run(
        CLI, "cat", table, f"w[@{tmp_path}/lists/../lists/ids.txt]", text=False
    ).stdout == rows(7, -1, 7)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"1\n\n2 3\n", "line 3: expected one position, such as 42, found '2 3'"),
        (b"id\n1\n", "line 1: expected one position"),
        (b"1\n2.0\n", "line 2: expected one position"),
        (b"1\n" + b"9" * 30, "line 2: expected one position"),
        (b"1\n\n100\n", "line 3: row 100 is outside axis 0, which has 100"),
    ],
)
def test_a_bad_list_names_its_line(table, tmp_path, data, cause):
    write(tmp_path / "ids", data)
    result = run(CLI, "cat", table, "w[@ids]", cwd=tmp_path, status=None)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert f"ids, {cause}" in result.stderr


def test_long_gathers(table):
    positions = random.Random(1).choices(range(100), k=100_000)
    text = "\n".join(map(str, positions)).encode()
    assert run(CLI, "cat", table, "w[@/dev/stdin]", input=text, text=False).stdout == rows(
        *positions
    )
    columns = run(CLI, "cat", table, "w[1,@/dev/stdin]", input=b"3\n0", text=False).stdout
    assert columns == pack("I32", [23, 20])
    name = f"w[{'and'.join(map(str, positions[:500]))}]"
    assert run(CLI, "cat", table, name, text=False).stdout == rows(*positions[:500])


def test_a_list_shapes_a_mount_but_no_name_in_it_reads_one(mount, root, table, tmp_path):
    ids = write(tmp_path / "ids", b"3\n1\n")
    m = mount(table, f"view=w:[@{ids}]")
    assert m.read("w") == rows(3, 1)
    assert can_read(BOB, m / "w")
    assert errno_of(m.read, "w[@ids]") == "EINVAL"
    ids.chmod(0o600)
    assert not can_read(BOB, mount(table, f"view=w:[@{ids}]") / "w")
