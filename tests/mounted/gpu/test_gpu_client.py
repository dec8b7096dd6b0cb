"""The C library, through the Python module. Torch has tests of its own in tests/interop."""

import collections
import errno
import json
import os
import signal
import sys

import pytest

from support import gpu
from support.gpu import MIB
from support.gpu_processes import device_state, start_python, workers_of
from support.models import Tensor, counting, pack, random_tensor, write_model
from support.mounts import wait_until

pytest_plugins = ["support.gpu_fixtures"]
ROUTES = ["direct", "staged", "local"]
W = random_tensor("U8", [5000])
MODEL = {"w": W, "f": counting("F32", [4, 6]), "e": Tensor("U8", [0])}


def failure_of(action, *arguments, **options):
    with pytest.raises(OSError) as caught:
        action(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_fills_more_than_a_batch_holds(gpu_mount, client, buffer, big, route):
    model = {f"{'long name ' * (i % 20)}{i}": random_tensor("U8", [i * 7]) for i in range(300)}
    model["big"] = big
    m = gpu_mount(model, CUDA_VISIBLE_DEVICES="1,0")
    expected = {name: tensor.data for name, tensor in model.items()} | {"big[::3]": big.data[::3]}
    targets = {
        name: buffer(len(data), device=i % 7 // 6)
        for i, (name, data) in enumerate(expected.items())
    }
    for target in targets.values():
        target.start_filling(1)
    report = client.copy_into(m.path, targets, route=route)
    assert (report.route, report.reason) == (route, "")
    assert getattr(report, f"{route}_bytes") == sum(map(len, expected.values()))
    assert [name for name, target in targets.items() if not target.holds(expected[name])] == []
    assert len(workers_of(m)) == (0 if route == "local" else 2)


def test_each_kind_of_memory_takes_its_own_route(gpu_mount, client, buffer):
    m = gpu_mount(MODEL)
    kinds = {"w[:1000]": "plain", "w[1000:2000]": "managed", "w[2000:3000]": "pooled"}
    targets = {name: buffer(1000, kind=kind) for name, kind in kinds.items()}
    error = failure_of(client.copy_into, m.path, targets, route="direct")
    assert (error.errno, error.filename) == (errno.EOPNOTSUPP, str(m / "w[1000:2000]"))
    assert all(target.is_untouched() for target in targets.values())

    report = client.copy_into(m.path, targets)
    assert (report.route, report.direct_bytes, report.staged_bytes) == ("direct+staged", 1000, 2000)
    assert b"".join(target.read() for target in targets.values()) == W.data[:3000]


def test_staging_makes_do_with_a_smaller_buffer(gpu_mount, own_driver, client, buffer):
    w = random_tensor("U8", [7 * MIB])
    m, target = gpu_mount({"w": w}), buffer(w.size, kind="pooled")
    own_driver.record_calls()
    own_driver.plan_fault("cuMemAlloc", 1, 2)
    assert client.copy_into(m.path, {"w": target}).route == "staged"
    assert own_driver.calls().count("cuMemcpyDtoDAsync") == 2
    assert target.holds(w.data)


@pytest.mark.parametrize(
    "options, daemon, own_traits, reason, error",
    [
        ("gpu=off", {}, "", "gpu=off", errno.EOPNOTSUPP),
        ("", {"FAKE_CUDA_TRAITS": "exclusive"}, "", "compute mode", errno.EBUSY),
        ("", {"FAKE_CUDA_TRAITS": "no_import"}, "", "MAP_FAILED", errno.EBADR),
        ("", {"CUDA_VISIBLE_DEVICES": "1"}, "", "CUDA_VISIBLE_DEVICES", errno.ENODEV),
        ("", {}, "no_export", "NOT_SUPPORTED", errno.EREMOTEIO),
    ],
)
def test_where_the_daemon_cannot_reach_us_the_local_route_is_taken(
    gpu_mount, client, buffer, options, daemon, own_traits, reason, error
):
    m = gpu_mount(MODEL, options, **daemon)
    os.environ["FAKE_CUDA_TRAITS"] = own_traits
    gpu.call("cuInit", 0)
    targets = {"w": buffer(W.size), "w[::-1]": buffer(W.size, kind="managed")}
    assert failure_of(client.copy_into, m.path, targets, route="staged").errno == error
    report = client.copy_into(m.path, targets)
    assert report.route == "local" and reason in report.reason
    assert targets["w"].holds(W.data) and targets["w[::-1]"].holds(W.data[::-1])


def test_a_dead_worker_is_reported_rather_than_hidden(gpu_mount, worker_driver, client, buffer):
    m = gpu_mount(MODEL)
    worker_driver.plan_fault("cuMemcpyHtoDAsync", 1, "crash")
    assert failure_of(client.copy_into, m.path, {"w": buffer(W.size)}).errno == errno.ECONNRESET


@pytest.mark.parametrize("options", ["", "gpu=off"])
def test_one_wrong_target_keeps_all_from_being_written(gpu_mount, client, buffer, options):
    m = gpu_mount(MODEL, options)
    good = {f"w[{i}:{i + 1}]": buffer(1) for i in range(130)}
    host, too_long = buffer(W.size), buffer(10)
    host.__cuda_array_interface__["data"] = (id(host), False)
    too_long.__cuda_array_interface__["shape"] = (W.size,)
    for path, target, error, words in [
        ("missing", buffer(1), errno.ENOENT, "missing"),
        ("w", buffer(4999), errno.EBADE, "has 5000 bytes, but 4999"),
        ("w", buffer(5001), errno.EBADE, "has 5000 bytes, but 5001"),
        ("w", buffer(0), errno.EBADE, "has 5000 bytes, but 0"),
        ("f", buffer(96, typestr="<i4"), errno.EMEDIUMTYPE, "is F32, but I32"),
        (f"../{m.path.name}/w", buffer(W.size), errno.EINVAL, "relative"),
        (str(m / "w"), buffer(W.size), errno.EINVAL, "relative"),
        ("w.npy", buffer(5128), errno.EINVAL, "not a tensor"),
        ("./" * 5000 + "w", buffer(W.size), errno.ENAMETOOLONG, ""),
        ("w", host, errno.EFAULT, "not in a GPU's memory"),
        ("w", too_long, errno.EOVERFLOW, "do not fit"),
    ]:
        failure = failure_of(client.copy_into, m.path, good | {path: target})
        assert (failure.errno, failure.filename) == (error, os.path.join(m.path, path))
        assert words in failure.strerror
    assert all(target.is_untouched() for target in good.values()) and not workers_of(m)


def test_the_array_interface_is_checked(gpu_mount, client, buffer):
    m, target = gpu_mount(MODEL), buffer(96, typestr="<f4")
    plain = target.__cuda_array_interface__ | {"shape": (4, 1, 6)}

    def copy(changes, **options):
        target.__cuda_array_interface__ = plain | changes
        return client.copy_into(m.path, {"f": target}, **options)

    for changes in [
        {"strides": (4, 4, 16)},
        {"data": (target.address, True)},
        {"mask": target},
        {"typestr": ">f4"},
        {"typestr": "<U1"},
    ]:
        with pytest.raises(ValueError, match=r"^f: "):
            copy(changes)
    with pytest.raises(ValueError, match="not 'fast'"):
        copy({}, route="fast")
    with pytest.raises(TypeError, match="bytearray"):
        client.copy_into(m.path, {"f": bytearray(96)})
    with pytest.raises(ValueError, match="zero byte"):
        client.copy_into(m.path, {"f\0": target})
    assert target.is_untouched()

    assert copy({"strides": (24, 1000, 4)}).route == copy({"typestr": "|V4"}).route == "direct"
    assert copy({"typestr": "<i4"}, check_dtype=False).route == "direct"
    assert target.read() == pack("F32", range(24))


@pytest.mark.parametrize("route", ROUTES)
def test_a_failure_at_each_of_the_clients_driver_calls_is_an_error(
    gpu_mount, own_driver, client, buffer, route
):
    m = gpu_mount(MODEL, "gpu_idle=1000")
    targets = {"w": buffer(W.size), "w[1:]": buffer(W.size - 1)}
    client.copy_into(m.path, targets, route=route)
    own_driver.record_calls()
    client.copy_into(m.path, targets, route=route)
    counts = collections.Counter(own_driver.calls())
    assert counts["cuCtxSynchronize"] == 1

    # Nothing can be done about a failure to clean up. The stream's last wait is part of that.
    counts["cuStreamSynchronize"] -= 1
    cleanups = ("cuInit", "Destroy", "Free", "Unregister", "PopCurrent")
    for function, count in counts.items():
        for number in range(1, 0 if function.endswith(cleanups) else count + 1):
            own_driver.plan_fault(function, number, 700)
            failure = failure_of(client.copy_into, m.path, targets, route=route)
            assert failure.errno == errno.EREMOTEIO and function in failure.strerror


@pytest.mark.parametrize("route", ROUTES)
def test_a_changed_source_is_an_error_that_names_the_tensor(gpu_mount, client, buffer, route):
    m = gpu_mount(MODEL)
    os.utime(m.source, (1, 1))
    targets = {"e": buffer(0), "w": buffer(W.size)}
    failure = failure_of(client.copy_into, m.path, targets, route=route)
    assert (failure.errno, failure.filename) == (errno.EIO, str(m / "w"))
    assert targets["w"].is_untouched()


def test_info_and_worker(gpu_mount, client, tmp_path):
    m = gpu_mount(MODEL, "gpu_idle=1000")
    assert client.info(m / "f[1:].T.bf16") == client.Info("BF16", (6, 3), 36)
    assert failure_of(client.info, m / "missing").errno == errno.ENOENT
    for failure in (failure_of(client.info, m.source), failure_of(client.worker, tmp_path)):
        assert failure.errno == errno.ENOTTY and "not in a safetensors-fs mount" in failure.strerror
    assert not client.worker(m.path, 1).is_running
    assert client.worker(m.path, 1, "start").name == "Stand-in GPU 1"
    assert not client.worker(m.path, 1, "release").is_running and not workers_of(m)
    assert failure_of(client.worker, m.path, 2).errno == errno.ENODEV
    assert client.copy_into(m.path, {}).route == ""


def test_ctrl_c_stops_a_copy_and_arrives_only_when_writing_has_stopped(gpu_mount, worker_driver):
    m = gpu_mount({"w": Tensor("U8", [200])})
    worker_driver.plan_fault("cuStreamSynchronize", 1, "stall")
    script = """
import signal, sys, safetensors_fs
from support.gpu import Buffer
def on_interrupt(*_):
    print("signal", flush=True)
    raise KeyboardInterrupt
signal.signal(signal.SIGINT, on_interrupt)
targets = {f"w[{i}]": Buffer(1) for i in range(200)}
try:
    safetensors_fs.copy_into(sys.argv[1], targets)
except KeyboardInterrupt:
    print(sum(not target.is_untouched() for target in targets.values()), "torch" in sys.modules)
    for target in targets.values():
        target.free()
"""
    with start_python(script, m.path) as caller:
        worker_driver.wait_for_fault()
        caller.send_signal(signal.SIGINT)
        assert caller.stdout.readline() == "signal\n"
        worker_driver.end_stall()
        written, imported_torch = caller.stdout.read().split()
    assert caller.returncode == 0 and 32 <= int(written) < 200 and imported_torch == "False"
    wait_until(lambda: device_state(m).requests == 0, "the request to end")


@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_load_lists_tensors_under_their_own_names(mount, client, tmp_path, layout):
    names = ["a.b", "a.b.c", "x/y%", ".dot", "", "plain"]
    for component in ("unet", "vae"):
        write_model(tmp_path / f"model/{component}/model.safetensors", dict.fromkeys(names, W))
    (tmp_path / "model/model_index.json").write_text(json.dumps({}))
    m = mount(tmp_path / "model", f"layout={layout}")
    list_tensors = sys.modules["safetensors_fs._listing"].list_tensors

    assert list(list_tensors(m.path)) == [f"{c}/{name}" for c in ("unet", "vae") for name in names]
    assert list(list_tensors(m / "vae")) == names
    for name, (path, info) in list_tensors(m / "vae").items():
        assert m.attribute(f"vae/{path}", "name") == name and info == client.info(m / "vae" / path)
    assert failure_of(list_tensors, tmp_path).errno == errno.ENOTTY
