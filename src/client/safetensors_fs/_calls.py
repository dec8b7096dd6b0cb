"""The C library's functions, with Python's types and errors."""

import contextlib
import ctypes
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from safetensors_fs import _library
from safetensors_fs._arrays import Memory, memory_of
from safetensors_fs._library import library

Path = str | os.PathLike[str]
Route = Literal["auto", "direct", "staged", "local"]

# What comes before the user or the host of an address, even of a mistyped one.
_ADDRESS_START = re.compile(
    r"""  \bht[tps]+ (?: [:;/]{2,} | : )
        | ://
        | ^ (?!hf:) (?= [^/]* : [^/]* @ [^/]+ [/.:]                     # me:pw@host.org
                      | [^/]+ (?: \.[a-z]+ | :\d+ ) / .* \? .* = )      # host.org/file?key=
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A user and a password, which may hold any character; a colon before digits alone is a port.
_LOGIN = re.compile(r"^[^/?#]*:(?!\d*(?:[/?#]|$))[^@]*@(?:[^?]*@)?|^[^/?#]*@")


@dataclass(frozen=True)
class Info:
    dtype: str
    shape: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Report:
    """How many bytes took each route. `reason` tells why the local one had to be taken."""

    direct_bytes: int
    staged_bytes: int
    local_bytes: int
    reason: str

    @property
    def route(self) -> str:
        """Such as "direct", or "direct+staged" if they differed."""
        sizes = (self.direct_bytes, self.staged_bytes, self.local_bytes)
        return "+".join(name for name, size in zip(_library.ROUTES[1:], sizes) if size)


@dataclass(frozen=True)
class Worker:
    is_running: bool
    name: str
    driver_version: int
    requests: int
    pinned_bytes: int


class Model:
    """A mounted folder or a SOURCE, while it is open."""

    def __init__(self, source: Path, handle: ctypes.c_void_p) -> None:
        self.source, self._handle = source, handle
        self.is_mounted = bool(library().stfs_model_is_mounted(handle))

    def info(self, path: str) -> Info:
        found = _library.Info()
        library().stfs_model_describe(self._handle, _encode(path), found)
        return _info_from(found, self._name_of(path))

    def read(self, path: str) -> bytes:
        size, head = ctypes.c_uint64(), _library.Head()
        library().stfs_model_read(self._handle, _encode(path), None, size, head)
        _check(head, self._name_of(path))
        buffer = ctypes.create_string_buffer(size.value)
        library().stfs_model_read(self._handle, _encode(path), buffer, size, head)
        _check(head, self._name_of(path))
        return buffer.raw

    def copy(self, targets: list[tuple[str, Memory]], route: Route) -> Report:
        table = _library.targets(
            [_encode(path) for path, _ in targets], [memory for _, memory in targets]
        )
        arguments = (self._handle, table, len(table), _number_of("route", route, _library.ROUTES))
        copy, report = library().stfs_model_copy, _library.Report()
        _run_interruptibly(lambda cancel: copy(*arguments, cancel, report))
        item = report.head.item
        _check(report.head, self._name_of(targets[item][0] if item >= 0 else None))
        reason = report.head.message.decode(errors="replace")
        return Report(report.direct_bytes, report.staged_bytes, report.local_bytes, reason)

    def _name_of(self, path: str | None) -> Path:
        name = _without_secrets(self.source)
        return name if path is None else os.path.join(name, _without_secrets(path))


@contextlib.contextmanager
def open_model(source: Path, options: str) -> Iterator[Model]:
    """What a mount would warn of, as it is made, becomes Python's warnings here."""
    handle, head, open_it = ctypes.c_void_p(), _library.Head(), library().stfs_model_open
    arguments = (_encode(source), _encode(options))
    try:
        _run_interruptibly(lambda cancel: open_it(*arguments, cancel, handle, head))
        _check(head, source)
        model = Model(source, handle)
        if not model.is_mounted:
            for line in model.read(".model/warnings.txt").decode(errors="replace").splitlines():
                warnings.warn(line, RuntimeWarning, stacklevel=4)
        yield model
    finally:
        library().stfs_model_close(handle)


def info(path: Path, name: str | None = None, *, options: str = "") -> Info:
    """The dtype, shape and size in bytes of a tensor or view. It needs no GPU.

    `path` is a file of a mount; or, with the `name` of one in it, a mounted folder or a SOURCE.
    """
    if name is not None:
        with open_model(path, options) as model:
            return model.info(name)
    if options:
        raise ValueError("options need a SOURCE and a name")
    found = _library.Info()
    library().stfs_describe(_encode(path), found)
    return _info_from(found, path)


def worker(
    folder: Path, device: int = 0, action: Literal["status", "start", "release"] = "status"
) -> Worker:
    """Reports on the mount's worker for a GPU, after starting or ending it if that is asked."""
    state = _library.Device()
    number = _number_of("action", action, _library.ACTIONS)
    library().stfs_worker(_encode(folder), device, number, state)
    _check(state.head, folder)
    name = state.name.decode(errors="replace")
    return Worker(
        bool(state.is_running), name, state.driver_version, state.requests, state.pinned_bytes
    )


def copy_into(
    folder: Path,
    arrays: Mapping[str, Any],
    *,
    route: Route = "auto",
    check_dtype: bool = True,
    options: str = "",
) -> Report:
    """Fills each array with the tensor or view that has its path in a mounted folder or a SOURCE.

    An array is contiguous, and has its file's dtype and number of bytes; shapes are not compared.
    All are checked before the first is written, and are ready for any stream afterwards.
    """
    targets = []
    for path, array in arrays.items():
        try:
            memory = memory_of(array)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{_without_secrets(path)}: {error}") from None
        targets.append((path, memory if check_dtype else memory._replace(dtype=None)))
    with open_model(folder, options) as model:
        return model.copy(targets, route)


def _info_from(found: _library.Info, path: Path) -> Info:
    _check(found.head, path)
    return Info(found.dtype.decode(), tuple(found.shape[: found.rank]), found.size)


def _without_secrets(path: Path) -> Path:
    """The library redacts its messages. This is for the paths that Python adds to an error."""
    text = os.fsdecode(path)
    start = _ADDRESS_START.search(text)
    if not start:
        return path
    scheme, rest = text[: start.end()], text[start.end() :]
    if scheme != "hf://" or ":" in rest.partition("/")[0]:  # hf://NAME@REVISION has no user.
        rest = _LOGIN.sub("", rest)
    return scheme + re.split(r"\?|#(?=.*=)", rest)[0]


def _run_interruptibly(call: Callable[[ctypes.c_int], object]) -> None:
    """Python handles no signal during a foreign call, so another thread makes it."""
    cancel, writing = ctypes.c_int(0), threading.Lock()

    def run() -> None:
        with writing:
            call(cancel)

    thread = threading.Thread(target=run, name="safetensors_fs")
    try:
        thread.start()
        thread.join()
    finally:
        # The caller may free the arrays as soon as an exception gets out. This is a lock because
        # a join that was interrupted once can return early the next time.
        cancel.value = 1
        with writing:
            pass


def _number_of(what: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise ValueError(f"the {what} is one of {', '.join(names)}, not {name!r}")
    return names.index(name)


def _encode(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {_without_secrets(path)!r} holds a zero byte")
    return encoded


def _check(head: _library.Head, path: Path) -> None:
    if head.error:
        message = head.message.decode(errors="replace")
        raise OSError(head.error, message, os.fspath(_without_secrets(path)))
