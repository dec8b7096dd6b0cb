"""The GPU without a mount."""

import errno
import os

import pytest

from support import checkpoints
from support.adapters import flat, matrix, pair, plus, write_base, write_peft
from support.gpu_processes import start_python
from support.models import counting, pack, write_model, write_shards
from support.programs import CLI, run
from support.remote_fixtures import MODEL, A

pytest_plugins = ["support.gpu_fixtures"]
W = counting("F32", [4, 6])


def failure_of(action, *arguments, **options):
    with pytest.raises(OSError) as caught:
        action(*arguments, **options)
    return caught.value


def test_a_source_gives_what_a_mount_would(client, buffer, big, tmp_path):
    source = write_shards(tmp_path / "model", [{"m.w": W}, {"m.big": big}])
    options = "strip=m.,dtype=bf16,view=w:.T"
    expected = {
        path: run(CLI, "cat", source, path, "-o", options, text=False).stdout
        for path in ["w", "big", "big[::3]", "w.l2"]
    }
    targets = {path: buffer(len(data), typestr="|V1") for path, data in expected.items()}
    report = client.copy_into(source, targets, options=options)
    assert report.route == "local" and "not mounted" in report.reason
    assert [path for path, target in targets.items() if not target.holds(expected[path])] == []
    assert client.info(source, "w[1:]", options=options) == client.Info("BF16", (5, 4), 40)


def test_an_adapter_is_merged_on_the_way(client, buffer, tmp_path):
    weight, up, down = matrix(6, 4), matrix(6, 2), matrix(2, 4)
    base = write_base(tmp_path / "base", {"fc.weight": weight})
    adapter = write_peft(tmp_path / "adapter", pair("fc", up, down))
    target = buffer(96, typestr="<f4")
    client.copy_into(base, {"fc.weight": target}, options=f"lora={adapter}")
    assert target.holds(pack("F32", flat(plus(weight, up, down, 2))))


def test_it_needs_no_fuse_and_no_privilege(root, own_driver, tmp_path):
    source = checkpoints.write(tmp_path / "m.bin", checkpoints.as_zip({"w": checkpoints.saved(W)}))
    script = """
import os, sys, safetensors_fs
from support.gpu import Buffer
target = Buffer(96, typestr="<f4")
safetensors_fs._library.library()
os.setuid(65534)
safetensors_fs.copy_into(sys.argv[1], {"w": target})
print(target.read().hex())
"""
    no_devices = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "-"]
    with start_python(script, source, wrapper=no_devices) as caller:
        assert caller.stdout.read().strip() == W.data.hex()


def test_a_model_on_a_server(hub, client, buffer):
    target = buffer(len(A), typestr="<f4")
    client.copy_into(MODEL, {"a": target}, options="cache_size=0")
    assert target.holds(A)


def test_mistakes_are_named_before_anything_is_written(client, buffer, tmp_path):
    source, target = write_model(tmp_path / "m.safetensors", {"w": W}), buffer(96, typestr="<f4")
    for where, arrays, more, code, words in [
        (tmp_path / "absent", {}, {}, errno.ENOENT, "absent"),
        (source, {}, {"options": "dequantise_it"}, errno.EINVAL, "unknown option"),
        (source, {}, {"options": "dtype=f16"}, errno.EMEDIUMTYPE, "is F16"),
        (source, {}, {"route": "direct"}, errno.EOPNOTSUPP, "not mounted"),
        (source, {"v": buffer(1)}, {}, errno.ENOENT, "'v'"),
        (source, {"w.npy": buffer(1)}, {}, errno.EINVAL, "not a tensor"),
        ("http://me:secret@127.0.0.1:bad/m?secret", {}, {}, errno.EINVAL, ""),
    ]:
        failure = failure_of(client.copy_into, where, {"w": target} | arrays, **more)
        assert failure.errno == code and words in failure.strerror and "secret" not in str(failure)
    assert target.is_untouched()


def test_what_is_left_out_is_a_warning(client, buffer, tmp_path):
    source = write_shards(tmp_path / "model", [{"w": W}, {"lost": W}])
    os.remove(source / "model-00002-of-00002.safetensors")
    assert "00002-of" in failure_of(client.copy_into, source, {}).strerror
    with pytest.warns(RuntimeWarning, match="00002-of") as caught:
        client.copy_into(source, {"w": buffer(96, typestr="<f4")}, options="partial")
    assert caught[0].filename == __file__


def test_a_mount_takes_no_options_but_its_files_are_sources(gpu_mount, client, buffer):
    m, target = gpu_mount({"w": W}), buffer(48, typestr="<f2")
    failure = failure_of(client.copy_into, m.path, {"w": target}, options="dtype=f16")
    assert failure.errno == errno.EINVAL and "takes no options" in failure.strerror
    for source in [".export/safetensors", "w.safetensors"]:
        assert client.copy_into(m / source, {"w": target}, options="dtype=f16").route == "local"
    assert target.holds(m.read("w.f16"))
