"""The tensors below a folder of a mount, under the names that a state_dict would give them."""

import errno
import json
import urllib.parse
from pathlib import Path

from safetensors_fs._calls import Info

_TABLE = ".model/tensors.json"


def list_tensors(folder: Path) -> dict[str, tuple[str, Info]]:
    """For each name, the path from `folder`. Each component below it starts names: "unet/..."."""
    folder = folder.resolve(strict=True)
    root = next((path for path in (folder, *folder.parents) if (path / _TABLE).exists()), None)
    if root is None or not folder.is_dir():
        raise OSError(errno.ENOTTY, "not a folder of a safetensors-fs mount", str(folder))
    above = list(folder.relative_to(root).parts)

    # In the order of the sources, which is the fastest to read from a disk.
    entries = json.loads((root / _TABLE).read_bytes())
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
