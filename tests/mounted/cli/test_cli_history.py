"""`history`, and .reports/history.svg. Their arithmetic meets NumPy's in tests/interop."""

import json
import math
import os
import random
from xml.etree import ElementTree

import pytest

from support.distributed import WRITERS, write_dcp
from support.models import Tensor, counting, tensor_of, write_model
from support.programs import CLI, run
from support.remote_fixtures import MODEL
from support.terminal import on_terminal, without_colour

STEPS = [8, 9, 10, 20, 100, 200, 1000]


def weight(*values, dtype="F32"):
    return tensor_of(dtype, [len(values)], values)


def troubled_run(folder):
    """Layers 1 and 2 are frozen, layer 3 jumps at step 100, and layer 0 ends with a NaN."""
    rng = random.Random(1)
    layers = [[rng.gauss(0, 1) for _ in range(12)] for _ in range(4)]
    for step in STEPS:
        for i in (0, 3):
            size = 0.1 if (i, step) == (3, 100) else 0.001
            layers[i] = [value + rng.gauss(0, size) for value in layers[i]]
        if step == 1000:
            layers[0][6] = math.nan
        tensors = {f"h.{i}.w": tensor_of("F32", [3, 4], each) for i, each in enumerate(layers)}
        write_model(folder / f"checkpoint-{step}/model.safetensors", tensors)
    return folder


def write_run(folder, names, tensors=lambda i: {"w": weight(3 * 2**i, 4 * 2**i)}):
    for i, name in enumerate(names):
        write_model(folder / name, tensors(i))
    return folder


def history(*words, status=0):
    return json.loads(run(CLI, "history", *words, "--json", status=status).stdout)


def texts_of(svg):
    return [text.text or "" for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_one_command_names_all_three_troubles(tmp_path):
    found = history(troubled_run(tmp_path), status=1)
    assert found["checkpoints"] == [f"{tmp_path}/checkpoint-{step}" for step in STEPS]
    assert found["frozen"] == ["h.1.w", "h.2.w"]
    assert found["jumps"] == [{"checkpoint": 4, "name": "h.3.w"}]
    assert found["first_nonfinite"] == {"checkpoint": 6, "name": "h.0.w"}
    assert found["tensors"][0]["nonfinite"] == [0] * 6 + [1]
    shown = without_colour(on_terminal(CLI, "history", tmp_path, status=1)[0])
    for words in ["first at checkpoint-1000", "h.0.w[1,2]", "1 tensor at checkpoint-100,"]:
        assert words in shown
    assert shown.endswith("never changed: 2 of 4 tensors\n  h.{1..2}.w\n")
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    "names",
    [
        ["step_9.safetensors", "step_10.safetensors", "step_100.safetensors"],
        ["epoch=1-step=90.ckpt", "epoch=2-step=10.ckpt", "epoch=10-step=5.ckpt"],
        ["loss=0.9-step=5.pt", "loss=0.25-step=50.pt", "loss=0.3-step=500.pt"],
        ["epoch-0.25/m.sft", "epoch-0.5/m.sft", "epoch-1/m.sft"],
        ["epoch=1-loss=0.50.ckpt", "epoch=2-loss=-3.50.ckpt", "epoch=3-loss=nan.ckpt"],
        ["acc70_epoch1.pt", "acc50_epoch2.pt", "acc90_epoch3.pt"],
        ["m_12-30-2025_step1.pt", "m_12-31-2025_step2.pt", "m_01-01-2026_step3.pt"],
        ["epoch1_500.pt", "epoch1_1000.pt", "epoch2_500.pt"],
        ["rank8-5.pt", "rank8-10.pt", "rank8-15.pt"],
        ["9/m.sft", "010/m.sft", "11/m.sft"],
    ],
)
def test_the_order_is_that_of_the_numbers(tmp_path, names):
    write_run(tmp_path, [*names, "optim_1.pt", "optim_2.pt"])
    for name in ("logs-1", "logs-2"):
        (tmp_path / name).mkdir()
    (tensor,) = history(tmp_path)["tensors"]
    assert (tensor["l2"], tensor["relative"]) == ([5, 10, 20], [None, 1, 1])


def test_sources_are_taken_as_given_and_each_gets_the_options(tmp_path):
    write_run(
        tmp_path, ["s10", "s9"], lambda i: {"m.w": weight(3 * 2**i, 4 * 2**i), "x": weight(1)}
    )
    words = [tmp_path / "s10", tmp_path / "s9", "-o", "strip=m.,exclude=x"]
    assert history(*words)["tensors"] == [
        {"name": "w", "l2": [5, 10], "relative": [None, 1], "nonfinite": [0, 0]}
    ]
    assert "as they were given" in run(CLI, "history", *words).stderr


@pytest.mark.parametrize("kind", WRITERS)
def test_distributed_checkpoints(tmp_path, kind):
    for step in (1, 2):
        tensors = {"w": tensor_of("F32", [4, 4], [step] * 16), "v": counting("F32", [4, 2])}
        WRITERS[kind](tmp_path / f"global_step{step}", tensors)
    found = history(tmp_path)
    assert found["frozen"] == ["v"] and found["tensors"][1]["l2"] == [4, 8]


def test_damaged_and_unfinished_checkpoints_are_named_and_the_others_go_on(tmp_path):
    write_run(tmp_path, [f"c-{i}/model.safetensors" for i in range(3)])
    os.truncate(tmp_path / "c-1/model.safetensors", 20)
    (tmp_path / "c-3").mkdir()
    found = history(tmp_path, status=1)
    assert [each["checkpoint"] for each in found["unreadable"]] == [1, 3]
    assert found["tensors"][0]["relative"] == [None, None, 3, None]
    shown = run(CLI, "history", tmp_path, status=1).stdout
    assert "unreadable: c-1: " in shown and "unreadable: c-3: " in shown
    svg = run(CLI, "history", tmp_path, "--svg", status=1).stdout
    assert "Could not be read: c-1, c-3" in texts_of(svg)


@pytest.mark.parametrize("odd", range(4))
def test_a_checkpoint_of_which_only_the_optimizer_was_saved(tmp_path, odd):
    for step in range(4):
        folder = tmp_path / f"checkpoint-{step}"
        write_dcp(folder / "optimizer_0", {"state.w": weight(math.nan, 1)})
        if step != odd:
            write_dcp(folder / "pytorch_model_fsdp_0", {"model.w": weight(3, 4)})
    found = history(tmp_path, status=1)
    assert [each["checkpoint"] for each in found["unreadable"]] == [odd]
    assert (found["frozen"], found["first_nonfinite"]) == (["w"], None)
    assert [each["l2"] for each in found["tensors"]] == [
        [None if i == odd else 5 for i in range(4)]
    ]


def test_a_run_mounts_with_partial_while_a_save_is_under_way(tmp_path):
    for step in range(3):
        write_dcp(tmp_path / f"run/step-{step}", {"w": weight(step, 1)})
    (tmp_path / "run/step-2/.metadata").unlink()
    svg = run(CLI, "cat", tmp_path / "run", ".reports/history.svg", "-o", "partial").stdout
    assert "Could not be read: step-2" in texts_of(svg)
    assert ".metadata is missing" in run(CLI, "ls", tmp_path / "run", status=2).stderr


@pytest.mark.parametrize(
    ("options", "norms"),
    [
        ("like=base", {"h.0.w": [5, 10], "h.1.w": [1, 1]}),
        ("strip=module.,add=-1:base", {"h.0.w": [0, 5], "h.1.w": [0, 0]}),
        ("strip=module.,layers=[1:]", {"h.0.w": [1, 1]}),
        ("strip=module.,define=w.*=h.*.w[1:]", {"w.0": [4, 8], "w.1": [1, 1]}),
        ("strip=module.,set=h.0.w[0]=0", {"h.0.w": [4, 8], "h.1.w": [1, 1]}),
    ],
)
def test_options_that_reshape_each_checkpoint(tmp_path, options, norms):
    def tensors(i, prefix="module."):
        return {f"{prefix}h.0.w": weight(3 * 2**i, 4 * 2**i), f"{prefix}h.1.w": weight(0, 1)}

    write_model(tmp_path / "base", tensors(0, ""))
    write_run(tmp_path / "run", ["1.sft", "2.sft"], tensors)
    found = json.loads(run(CLI, "history", "run", "--json", "-o", options, cwd=tmp_path).stdout)
    assert {each["name"]: each["l2"] for each in found["tensors"]} == norms


def test_quantised_checkpoints_are_judged_by_their_real_values(tmp_path):
    def tensors(i):
        return {
            "fc.weight": Tensor("F8_E4M3", [2, 2], b"\x38" * 4),
            "fc.weight_scale": weight(2**i),
        }

    write_run(tmp_path, ["1/model.safetensors", "2/model.safetensors"], tensors)
    for folder in tmp_path.iterdir():
        (folder / "config.json").write_text('{"quantization_config": {"quant_method": "fp8"}}')
    assert history(tmp_path)["tensors"] == [
        {"name": "fc.weight", "l2": [2, 4], "relative": [None, 1], "nonfinite": [0, 0]}
    ]


def test_a_long_run_needs_few_open_files(tmp_path):
    write_run(tmp_path, [f"{i}/m.sft" for i in range(100)], lambda i: {"w": weight(i)})
    found = json.loads(run("prlimit", "--nofile=24:24", CLI, "history", tmp_path, "--json").stdout)
    assert found["tensors"][0]["l2"] == list(range(100))


def test_only_what_was_compared_throughout_is_frozen(tmp_path):
    def tensors(i):
        some = {"cast": weight(1, 2, dtype="F32" if i else "BF16"), "grown": weight(*[1] * (i + 1))}
        some |= {"from_zero": weight(i), "nan": weight(math.nan, 2), "ruined": weight(math.nan)}
        return some | ({"late": weight(1)} if i else {})

    found = history(write_run(tmp_path, ["1.pt", "2.pt", "3.pt"], tensors), status=1)
    assert found["frozen"] == ["cast", "nan", "ruined"] and found["jumps"] == []
    by_name = {each.pop("name"): list(each.values()) for each in found["tensors"]}
    assert by_name["late"] == [[None, 1, 1], [None, None, 0], [None, 0, 0]]
    assert by_name["nan"] == [[2, 2, 2], [None, 0, 0], [1, 1, 1]]
    assert by_name["ruined"] == [[None] * 3, [None] * 3, [1, 1, 1]]
    assert by_name["from_zero"][1] == [None, None, 1] and by_name["grown"][1] == [None] * 3
    shown = run(CLI, "history", tmp_path, status=1).stdout
    assert shown.endswith(
        "missing or reshaped in some checkpoint: 2 of 6 tensors\n  grown\n  late\n"
    )


def test_a_counter_of_steps_does_not_swamp_the_weights(tmp_path):
    write_run(
        tmp_path,
        ["1.pt", "2.pt"],
        lambda i: {"w": weight(4 + i), "step": weight(1 + 999 * i, dtype="I64")},
    )
    row = run(CLI, "history", tmp_path).stdout.splitlines()[2]
    assert row.split() == ["2.pt", "5", "0.25", "w", "0.25", "0"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"], "no two"),
        (["rank_0.pt", "rank_1.pt"], "no two"),
        (["m-Q4_0.gguf", "m-Q4_1.gguf", "m-Q8_0.gguf", "m.fp16.pt", "m.fp32.pt"], "no two"),
        (["text_encoder_2/m.pt", "text_encoder_3/m.pt", "2_Dense/m.pt", "3_Dense/m.pt"], "no two"),
        (["checkpoint-5/model.safetensors"], "no two"),
        (["a-1.pt", "a-2.pt", "ema-1.pt", "ema-2.pt"], "several series"),
    ],
)
def test_a_folder_that_is_no_run_is_refused(tmp_path, names, message):
    assert message in run(CLI, "history", write_run(tmp_path, names), status=2).stderr


def test_mistakes_do_not_pass_for_a_quiet_run(tmp_path):
    write_run(tmp_path, ["1.pt", "2.pt", "final/model.safetensors"], lambda i: {f"w{i}": weight(1)})
    refused = run(CLI, "history", tmp_path, status=2).stderr
    assert "final is left out" in refused and "the name and the shape" in refused
    for words in [[tmp_path, "-o", "include=x"], [tmp_path / "1.pt"], [tmp_path / "1.pt", "3.pt"]]:
        assert run(CLI, "history", *words, status=2).stdout == ""


def test_the_figure_in_a_mount_says_the_same(mount, tmp_path):
    m = mount(troubled_run(tmp_path / "run"))
    svg = m.read(".reports/history.svg")
    assert len(svg) == (m / ".reports/history.svg").stat().st_size
    assert {
        "First NaN or infinity: at checkpoint-1000, in h.0.w",
        "Jumped: 1 tensor at checkpoint-100",
        "Never changed: 2 tensors, with all of h.1, h.2",
        "h.3",
        "1000",
    } <= set(texts_of(svg))
    assert not (mount(tmp_path / "run/checkpoint-8") / ".reports/history.svg").exists()


def test_a_public_figure_shows_nothing_of_a_private_checkpoint(tmp_path):
    write_run(tmp_path, ["model.safetensors", "c-1/m.sft"])
    write_model(tmp_path / "c-2/m.sft", {"w": weight(1, 2), "secret": weight(1)}).chmod(0o600)
    svg = run(CLI, "cat", tmp_path, ".reports/history.svg").stdout
    assert "Could not be read: c-2" in texts_of(svg) and "secret" not in svg


def test_the_largest_figure_fits_its_promised_size(tmp_path):
    def tensors(i):
        value = weight(1 + i * 1e-4 + i // 5)
        return {f"{'&' * 90}.{n}.{'<' * 90}{chr(65 + n % 26)}": value for n in range(128)}

    write_run(tmp_path, [f"{i}{'&' * 90}/m.sft" for i in range(40)], tensors)
    svg = run(CLI, "cat", tmp_path, ".reports/history.svg").stdout
    assert svg.endswith(" " * 1000 + "\n") and "the other 3 kinds" in texts_of(svg)


def test_a_run_on_the_hub(hub):
    troubled_run(hub.folder / "run")
    found = history(f"{MODEL}/run", status=1)
    assert found["tensors"] == history(hub.folder / "run", status=1)["tensors"]
    assert found["frozen"] == ["h.1.w", "h.2.w"] and found["unreadable"] == []


@pytest.mark.parametrize("runs", [("seed0", "seed1"), ("lr0.01", "lr0.001")])
def test_two_runs_that_differ_in_a_number_are_not_joined(tmp_path, runs):
    write_run(tmp_path, [f"{each}_epoch{epoch}.pt" for each in runs for epoch in range(2)])
    assert "several series" in run(CLI, "history", tmp_path, status=2).stderr


def test_an_optimizers_state_does_not_swamp_the_norm(tmp_path):
    def tensors(i):
        return {"model.w": weight(3, 4), "optimizer.state.0.step": weight(1000 * (i + 1))}

    rows = run(CLI, "history", write_run(tmp_path, ["1.pt", "2.pt"], tensors)).stdout.splitlines()
    assert rows[2].split()[:3] == ["2.pt", "5", "0"]
