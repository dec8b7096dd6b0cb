"""The tensors of a SOURCE or of a mounted folder, under the names that a state_dict would have."""

import errno
import json
import urllib.parse
from pathlib import Path

from safetensors_fs._calls import Info, Model

_TABLE = ".model/tensors.json"


# For each name, its path and facts. Each component starts its tensors' names: "unet/...".
Listing = dict[str, tuple[str, Info]]


def list_model(model: Model) -> Listing:
    return list_tensors(Path(model.source)) if model.is_mounted else _parse(model.read(_TABLE), [])


def list_tensors(folder: Path) -> Listing:
    folder = folder.resolve(strict=True)
    root = next((path for path in (folder, *folder.parents) if (path / _TABLE).exists()), None)
    if root is None or not folder.is_dir():
        raise OSError(errno.ENOTTY, "not a folder of a safetensors-fs mount", str(folder))
    return _parse((root / _TABLE).read_bytes(), list(folder.relative_to(root).parts))


def _parse(table: bytes, above: list[str]) -> Listing:
    # In the order of the sources, which is the fastest to read from a disk.
    entries = json.loads(table)
    entries.sort(key=lambda entry: (entry["source"], entry["offset"] or 0))
    tensors = {}
    for entry in entries:
        parts = entry["path"].split("/")
        if parts[: len(above)] == above:
            component = parts[len(above) : len(parts) - _depth(entry["name"], parts[-1])]
            info = Info(entry["dtype"], tuple(entry["shape"]), entry["bytes"])
            tensors["/".join([*component, entry["name"]])] = ("/".join(parts[len(above) :]), info)
    return tensors


def _depth(name: str, file_name: str) -> int:
    """How many parts of its path stand for a tensor's name. Only layout=nested takes several."""
    if file_name == "%self":
        return name.count(".") + 2
    return 1 if "." in urllib.parse.unquote(file_name) else name.count(".") + 1
