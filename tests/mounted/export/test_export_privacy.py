"""An export never shows a side file to someone who could not have read it."""

import os

import pytest

from support.checkpoints import write
from support.models import counting, write_model
from support.programs import run
from support.users import ALICE, BOB, can_read

pytestmark = pytest.mark.usefixtures("root")
CONFIG = ".export/safetensors/config.json"


@pytest.fixture
def weights(tmp_path):
    return write_model(tmp_path / "m/model.safetensors", {"w": counting("U8", [4])})


def make_private(path, owner):
    os.chown(path, owner, owner)
    path.chmod(0o600)
    return path


def secret(path, owner=0):
    return make_private(write(path, b"secret"), owner)


def assert_left_out(m):
    assert m.names(".export/safetensors") == ["OMITTED.txt", "model.safetensors"]
    assert m.names(".export/pytorch") == ["OMITTED.txt", "pytorch_model.bin"]


def test_a_public_side_file_is_shown_wherever_it_is(mount, weights, tmp_path):
    (weights.parent / "config.json").symlink_to(write(tmp_path / "elsewhere", b"{}"))
    assert can_read(BOB, mount(weights.parent) / CONFIG)


@pytest.mark.parametrize("how", ["mode", "access list", "link", "link into a private folder"])
def test_a_public_model_leaves_out_a_private_side_file(mount, weights, tmp_path, how):
    config = weights.parent / "config.json"
    if how == "mode":
        secret(config)
    elif how == "access list":
        run("setfacl", "-m", f"u:{BOB}:-", write(config, b"secret"))
    elif how == "link":
        config.symlink_to(secret(tmp_path / "secret"))
    else:
        config.symlink_to(write(tmp_path / "vault/file", b"secret"))
        (tmp_path / "vault").chmod(0o700)
    m = mount(weights.parent)
    assert can_read(BOB, m / "w") and "config.json" in m.text(".export/pytorch/OMITTED.txt")
    assert_left_out(m)


def test_a_private_model_brings_only_its_owners_side_files(mount, weights):
    make_private(weights, ALICE)
    config = secret(weights.parent / "config.json", ALICE)
    m = mount(weights.parent, f"uid={ALICE}")
    assert can_read(ALICE, m / CONFIG) and not can_read(BOB, m / CONFIG)
    make_private(config, BOB)
    assert_left_out(mount(weights.parent, f"uid={ALICE}"))


def test_root_follows_no_link_to_another_private_file_of_the_owners(mount, weights, tmp_path):
    make_private(weights, 0)
    (weights.parent / "config.json").symlink_to(secret(tmp_path / "shadow"))
    assert_left_out(mount(weights.parent, f"uid={ALICE}"))


def test_a_private_hub_cache_is_exported_whole(mount, weights, tmp_path):
    (weights.parent / "config.json").symlink_to(secret(tmp_path / "blobs/1"))
    weights.symlink_to(make_private(weights.rename(tmp_path / "blobs/2"), 0))
    assert mount(weights.parent).read(CONFIG) == b"secret"


@pytest.mark.parametrize(
    ("target", "owner", "is_shown"),
    [
        ("hub/models--a--b/blobs/1", ALICE, True),
        ("hub/blobs/cd/2", ALICE, True),
        ("hub/blobs/cd/2", BOB, False),
        ("hub/models--c--d/blobs/1", ALICE, False),
        ("token", ALICE, False),
    ],
)
def test_a_private_hub_cache_with_shared_blobs(mount, weights, tmp_path, target, owner, is_shown):
    home = tmp_path / "home"
    blob = write(home / "hub/blobs/ab/1", weights.read_bytes())
    os.chown(blob, ALICE, ALICE)
    repository = home / "hub/models--a--b"
    for link, to in {
        "blobs/large": blob,
        "snapshots/abc/model.safetensors": "../../blobs/large",
        "snapshots/abc/config.json": secret(home / target, owner),
    }.items():
        (repository / link).parent.mkdir(parents=True, exist_ok=True)
        (repository / link).symlink_to(to)
    home.chmod(0o700)
    m = mount(repository, f"uid={ALICE}")
    assert (can_read(ALICE, m / CONFIG), can_read(BOB, m / CONFIG)) == (is_shown, False)


def test_the_names_in_a_private_folder_stay_private(mount, tmp_path):
    write_model(tmp_path / "m/unet/model.safetensors", {"w": counting("U8", [4])})
    write(tmp_path / "m/model_index.json", b"{}")
    write(tmp_path / "vault/takeover-plans.txt", b"secret").parent.chmod(0o700)
    (tmp_path / "m/scheduler").symlink_to(tmp_path / "vault")
    m = mount(tmp_path / "m")
    assert m.names(".export/pytorch") == ["OMITTED.txt", "model_index.json", "unet"]
    assert "takeover" not in m.text(".export/pytorch/OMITTED.txt")


def test_so_do_the_subfolders_of_a_folder_that_cannot_be_listed(mount, weights):
    write(weights.parent / "takeover_tokenizer/vocab.txt", b"secret").parent.chmod(0o700)
    weights.parent.chmod(0o711)
    assert "takeover" not in mount(weights.parent).text(".export/pytorch/OMITTED.txt")
