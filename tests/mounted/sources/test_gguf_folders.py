"""Split GGUF files, and folders that hold several quantisations."""

import json

import pytest

from support.gguf import random_blocks, split_keys, write_gguf, write_parts
from support.models import counting, write_model
from support.programs import CLI, run

W = random_blocks("Q8_0", [2, 32])
PARTS = [{}, {"a": W, "b": W}, {"c": W}]


def listing(source, options="ro"):
    """The file that each path comes from, and the warnings."""
    result = run(CLI, "ls", "--json", source, "-o", options)
    return {t["path"]: t["source"].split("/")[-1] for t in json.loads(result.stdout)}, result.stderr


def test_any_part_or_their_folder_gives_the_whole_model(mount, tmp_path):
    parts = write_parts(tmp_path / "m/model.v1.5-Q8_0", PARTS)
    for source in [*parts, tmp_path / "m"]:
        m = mount(source)
        assert (m.names(), m.read("c"), m.log) == (["a", "b", "c"], W.data, "")
        assert m.attribute("c", "source") == str(parts[2])


@pytest.mark.parametrize("missing", [0, 2])
def test_a_missing_part_is_named(mount, refusal, tmp_path, missing):
    parts = write_parts(tmp_path / "m/model", PARTS)
    parts[missing].unlink()
    for source in [parts[1], tmp_path / "m"]:
        assert f"{parts[missing]} is missing" in refusal(source)
        m = mount(source, "partial")
        assert m.names() == ["a", "b", "c"][: 3 if missing == 0 else 2]
        assert len(m.log.splitlines()) == 1


def test_a_renamed_part_does_not_pass_for_the_model(refusal, tmp_path):
    (tmp_path / "alone").mkdir()
    part = write_parts(tmp_path / "m/model", PARTS)[1].rename(tmp_path / "alone/model.gguf")
    for source in [part, part.parent]:
        assert "is part 2 of 3" in refusal(source)


@pytest.mark.parametrize(
    ("tensors", "keys", "cause"),
    [
        ({"c": W}, split_keys(1, 3, 3), "is not another of the 3 parts"),
        ({"c": W}, split_keys(2, 4, 3), "is not another of the 3 parts"),
        ({"c": W}, [], "is not another of the 3 parts"),
        ({"c": W, "d": W}, split_keys(2, 3, 3), "hold 3 tensors, but they hold 4"),
        ({"a": W}, split_keys(2, 3, 3), "'a' is also in"),
    ],
)
def test_parts_that_disagree(refusal, tmp_path, tensors, keys, cause):
    parts = write_parts(tmp_path / "m/model", PARTS)
    write_gguf(parts[2], tensors, keys)
    assert cause in refusal(parts[0])


def test_a_merged_file_is_whole(tmp_path):
    source = write_gguf(tmp_path / "merged.gguf", {"a": W}, split_keys(0, 0, 1))
    assert listing(source) == ({"a": "merged.gguf"}, "")


@pytest.fixture
def repository(tmp_path):
    for name in ["m-Q4_K_M", "m-Q4_K", "m-UD-IQ2_XS", "mmproj-F16"]:
        write_gguf(tmp_path / f"{name}.gguf", {"v" if "proj" in name else "w": W})
    write_parts(tmp_path / "BF16/m-BF16", [{"w": W}, {"x": W}])
    return tmp_path


def test_quantisations_side_by_side_are_components(repository):
    shown, warnings = listing(repository)
    assert (sorted(shown), warnings) == (
        ["BF16/w", "BF16/x", "m-Q4_K/w", "m-Q4_K_M/w", "m-UD-IQ2_XS/w", "mmproj-F16/v"],
        "",
    )


@pytest.mark.parametrize(
    ("variant", "file"),
    [
        ("Q4_K_M", "m-Q4_K_M"),
        ("q4_k", "m-Q4_K"),
        ("IQ2_XS", "m-UD-IQ2_XS"),
        ("bf16", "m-BF16-00001-of-00002"),
    ],
)
def test_a_variant_picks_one_and_keeps_the_projector(repository, variant, file):
    shown, warnings = listing(repository, f"variant={variant},include=w,include=*v")
    assert (shown, warnings) == ({"w": f"{file}.gguf", "mmproj-F16/v": "mmproj-F16.gguf"}, "")


def test_a_variant_that_no_model_has_picks_nothing(repository):
    shown, warnings = listing(repository, "variant=F16")
    assert len(shown) == 6 and "no weights of the variant 'F16'" in warnings


def test_another_model_that_a_variant_leaves_out_is_named(repository):
    write_gguf(repository / "other-Q8_0.gguf", {"w": W})
    (warning,) = listing(repository, "variant=Q4_K_M")[1].splitlines()
    assert "other-Q8_0.gguf is left out" in warning


def test_a_lone_model_is_at_the_top_and_its_accessories_are_not(tmp_path):
    for name in ["m-imatrix-Q8_0", "m.mmproj-f16", "imatrix_m", "mtp-m"]:
        write_gguf(tmp_path / f"{name}.gguf", {"w": W})
    shown, _ = listing(tmp_path)
    assert sorted(shown) == ["imatrix_m/w", "m.mmproj-f16/w", "mtp-m/w", "w"]


def test_a_file_and_a_subfolder_of_one_name_are_both_shown(tmp_path):
    for name in ["Q8_0.gguf", "Q8_0/m.gguf", "more/a.gguf", "more/b.gguf"]:
        write_gguf(tmp_path / name, {"w": W})
    assert sorted(listing(tmp_path)[0]) == ["Q8_0.gguf/w", "Q8_0/w", "more/a/w", "more/b/w"]


@pytest.mark.parametrize("folder", ["", "unet/"])
def test_other_weights_win_and_the_gguf_is_named(tmp_path, folder):
    write_gguf(tmp_path / "model.gguf", {"w": W})
    write_model(tmp_path / folder / "model.safetensors", {"s": counting("F32", [1])})
    shown, warnings = listing(tmp_path)
    assert list(shown) == [folder + "s"]
    assert "model.gguf is left out; mount it by its own path" in warnings


def test_a_foreign_bin_does_not_hide_it(tmp_path):
    write_gguf(tmp_path / "model.gguf", {"w": W})
    (tmp_path / "tokenizer.bin").write_bytes(b"not weights at all")
    shown, warnings = listing(tmp_path)
    assert list(shown) == ["w"] and "tokenizer.bin is left out" in warnings
