"""Nothing from a private file or folder reaches other users through root's mount."""

import json
import os

import pytest

from support.checkpoints import write
from support.hub import COMMIT
from support.models import Tensor, counting, write_model, write_shards
from support.programs import run
from support.remote_fixtures import MODEL
from support.users import BOB, as_user, can_read

pytestmark = pytest.mark.usefixtures("root")
W = counting("F32", [2, 3])


def all_that_bob_sees(m):
    script = 'cd "$0" && find -L . .virtual/export && find -L . -type f -exec cat {} +'
    return run(*as_user(BOB), "sh", "-c", script, m.path, status=None).stdout


def private_bytes(folder):
    write_shards(folder, [{"a": W}, {"b": W}])
    write(folder / "model-00002-of-00002.safetensors", b"secret text").chmod(0o600)


def private_index(folder):
    write_model(folder / "model.safetensors", {"a": W})
    write(folder / "model.safetensors.index.json", b'{"weight_map": {"secret": 1}}').chmod(0o600)


def private_modules(folder):
    write_model(folder / "model.safetensors", {"a": W})
    write(folder / "modules.json", b'[{"path": "../secret"}]').chmod(0o600)


def private_pattern(folder):
    tensors = {"fc.weight": Tensor("I8", [2, 2]), "fc.weight_scale": counting("F32", [1]), "a": W}
    write_model(folder / "model.safetensors", tensors)
    group = {"targets": ["re:secret("], "weights": {"num_bits": 8, "strategy": "tensor"}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
    write(folder / "config.json", json.dumps({"quantization_config": config}).encode()).chmod(0o600)


def behind_a_link(make):
    def build(folder):
        write_model(folder / "unet/model.safetensors", {"a": W})
        (vault := folder.with_name("vault")).mkdir(0o700)
        (folder / "vae").symlink_to(vault)
        make(vault / "secret-1-of-2.safetensors")

    return build


@pytest.mark.parametrize(
    "build",
    [
        *[private_bytes, private_index, private_modules, private_pattern],
        behind_a_link(lambda path: write(path, b"cut")),
        behind_a_link(lambda path: path.symlink_to("nowhere")),
        behind_a_link(os.mkfifo),
    ],
)
def test_no_message_gives_a_private_file_away(mount, tmp_path, build):
    build(tmp_path / "m")
    m = mount(tmp_path / "m", "partial,dequantize")
    assert "secret" in m.log and "secret" not in all_that_bob_sees(m)


def test_a_public_model_stays_public_beside_a_private_folder(mount, tmp_path):
    write_model(tmp_path / "m/model.safetensors", {"shown": W})
    write(tmp_path / "m/config.json", b"{}")
    write(tmp_path / "m/vault/secret.txt", b"secret").parent.chmod(0o700)
    write(tmp_path / "m/unlisted/secret.txt", b"secret").parent.chmod(0o711)
    seen = all_that_bob_sees(mount(tmp_path / "m"))
    assert "shown" in seen and "vault/*" in seen and "secret" not in seen


@pytest.mark.parametrize("name", ["model-00002-of-00002.safetensors", "config.json"])
def test_a_private_download_is_not_served_as_the_hubs(mount, hub, tmp_path, name):
    edited = (hub.folder / name).read_bytes()[:-2] + b"!!"
    snapshot = tmp_path / "cache/huggingface/hub/models--org--name/snapshots" / COMMIT
    write(snapshot / name, edited).chmod(0o600)
    m = mount(MODEL)
    if name == "config.json":
        assert can_read(BOB, m / "b") and m.text(".export/safetensors/config.json") == "{}"
    else:
        assert not can_read(BOB, m / "b")
