"""like=BASE."""

import json
import re
import shlex

import pytest

from support.checkpoints import as_zip, saved, write
from support.distributed import write_dcp
from support.exports import contents, files_in
from support.models import Tensor, counting, random_tensor, write_model
from support.programs import CLI, run

EMBEDDING = "model.embed_tokens.weight"
SHAPES = {EMBEDDING: [8, 3], "model.norm.weight": [3], "model.layers.0.mlp.gate.weight": [2, 3]}
EXPERTS = "model.layers.0.mlp.experts"
MATRICES = {"gate_proj": [4, 3], "up_proj": [4, 3], "down_proj": [3, 4]}


def small(dtype, shape, seed):
    """Values that every float dtype holds."""
    count = len(counting("U8", shape).data)
    return counting(dtype, [count + seed]).data[-Tensor(dtype, shape).size :]


def tensors_of(dtype, seed=0, is_stacked=False):
    shapes = SHAPES | {f"{EXPERTS}.{e}.{m}.weight": s for e in (0, 1) for m, s in MATRICES.items()}
    tensors = {
        name: Tensor(dtype, shape, small(dtype, shape, seed + i))
        for i, (name, shape) in enumerate(shapes.items())
    }
    if is_stacked:
        for name, parts in {
            "gate_up_proj": ["gate_proj", "up_proj"],
            "down_proj": ["down_proj"],
        }.items():
            data = b"".join(
                tensors.pop(f"{EXPERTS}.{e}.{m}.weight").data for e in (0, 1) for m in parts
            )
            tensors[f"{EXPERTS}.{name}"] = Tensor(
                dtype, [2, 8, 3] if len(parts) > 1 else [2, 3, 4], data
            )
    return tensors


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


@pytest.fixture
def base(tmp_path):
    write(tmp_path / "base/config.json", b'{"vocab_size": 8, "tie_word_embeddings": true}')
    write(tmp_path / "base/tokenizer.json", b"{}")
    return write_model(tmp_path / "base/model.safetensors", tensors_of("BF16")).parent


@pytest.fixture
def export(base, tmp_path):
    def attempt(tensors, options="", status=0):
        step = write_model(tmp_path / "step.safetensors", tensors)
        command = (CLI, "export", step, tmp_path / "out", "-o", f"like={base},{options}")
        return run(*command, status=status).stderr

    return attempt


TRAINED = tensors_of("F32", 50, is_stacked=True)


def is_the_trained_model(folder, is_stacked=False):
    expected = write_model(folder.with_name("want.sft"), tensors_of("BF16", 50, is_stacked))
    return run(CLI, "diff", expected, folder, status=None).returncode == 0


def test_a_checkpoint_becomes_a_model_like_its_base(base, tmp_path):
    state = under("model._orig_mod.", TRAINED | {"lm_head.weight": TRAINED[EMBEDDING]})
    state |= {f"optim.state.{name}.exp_avg": tensor for name, tensor in TRAINED.items()}
    step = write_dcp(tmp_path / "step", state)
    log = run(CLI, "export", step, tmp_path / "out", "-o", f"like={base}").stderr
    assert len(log.splitlines()) == 1 and "drops 5 tensors" in log and "'optim.*'" in log
    assert files_in(tmp_path / "out") == files_in(base)
    assert is_the_trained_model(tmp_path / "out")

    readme = run(CLI, "cat", step, ".model/README", "-o", f"like={base}").stdout
    plain = [word for line in re.findall(r"^  -o .*", readme, re.M) for word in shlex.split(line)]
    run(CLI, "export", step, tmp_path / "plain", *plain)
    assert is_the_trained_model(tmp_path / "plain")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda name: name,
        lambda name: f"module.{name}",
        lambda name: f"state_dict.net.{name}",
        lambda name: name.removeprefix("model."),
        lambda name: name.replace(".0.mlp.", ".0._checkpoint_wrapped_module.mlp."),
        lambda name: name.replace(".mlp.", ".block_sparse_moe."),
    ],
)
def test_wrappers_and_a_prefix_are_dropped(export, wrap, tmp_path):
    assert export({wrap(name): tensor for name, tensor in TRAINED.items()}) == ""
    assert is_the_trained_model(tmp_path / "out")


def test_experts_are_stacked_too_and_mixtrals_names_are_known(export, base, tmp_path):
    def as_mixtral(name):
        for ours, theirs in {
            "gate_proj": "w1",
            "up_proj": "w3",
            "down_proj": "w2",
            "mlp": "block_sparse_moe",
        }.items():
            name = name.replace(ours, theirs)
        return name

    write_model(base / "model.safetensors", tensors_of("BF16", is_stacked=True))
    export({as_mixtral(name): tensor for name, tensor in tensors_of("F32", 50).items()})
    assert is_the_trained_model(tmp_path / "out", is_stacked=True)


def test_no_tensor_of_the_base_is_read(mount, base, tmp_path):
    (base / "model.safetensors").unlink()
    data = as_zip({name: saved(tensor) for name, tensor in tensors_of("BF16").items()})
    write(base / "pytorch_model.bin", data.replace(tensors_of("BF16")[EMBEDDING].data, bytes(48)))
    step = write_model(tmp_path / "step.safetensors", TRAINED)
    run(CLI, "check", step, "-o", f"like={base}")
    run(CLI, "export", step, tmp_path / "out", "-o", f"like={base}")
    (base / "pytorch_model.bin").chmod(0o600)
    m = mount(step, f"like={base}")
    assert m.attribute(EMBEDDING, "source") == str(step)
    assert (m / EMBEDDING).stat().st_mode & 0o777 == 0o600


def without(name, tensors=TRAINED):
    return {key: tensor for key, tensor in tensors.items() if key != name}


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        (under("model.", TRAINED) | under("ema.", tensors_of("F32")), ["'ema.'", "'model.'"]),
        (TRAINED | {"score.weight": TRAINED[EMBEDDING]}, ["'score.weight' left over"]),
        (without("model.norm.weight"), ["lacks 'model.norm.weight'", "fill=model.norm.weight"]),
        (
            TRAINED | {"model.norm.weight": counting("F32", [4])},
            ["[4]", "[3]", "model.norm.weight"],
        ),
        (TRAINED | {"model.norm.weight": counting("I64", [3])}, ["I64", "BF16"]),
        (TRAINED | {f"{EXPERTS}.down_proj": counting("F32", [3, 3, 4])}, ["3 experts"]),
        (
            TRAINED | {"lm_head.weight": random_tensor("F32", [8, 3])},
            ["'lm_head.weight'", "differ"],
        ),
        ({"other": TRAINED[EMBEDDING]}, ["none of its names"]),
    ],
)
def test_what_does_not_fit_is_refused_by_name(export, tensors, words, tmp_path):
    message = export(tensors, status=2)
    assert [word for word in words if word not in message] == [] and not (tmp_path / "out").exists()


def test_transposed_experts_get_rules_to_choose_from(export, tmp_path):
    def transposed(tensor):
        experts, rows, columns = tensor.shape
        order = [
            (e * rows + r) * columns + c
            for e in range(experts)
            for c in range(columns)
            for r in range(rows)
        ]
        return Tensor(
            "F32", [experts, columns, rows], b"".join(tensor.data[4 * i :][:4] for i in order)
        )

    tensors = TRAINED | {name: transposed(t) for name, t in TRAINED.items() if len(t.shape) == 3}
    rules = re.findall(r"'(define=[^']*)'", export(tensors, status=2))
    halves = [rule for rule in rules if "::2" not in rule]
    assert (len(rules), len(halves)) == (5, 3)
    export(tensors, ",".join(halves))
    assert is_the_trained_model(tmp_path / "out")


def test_fill_takes_only_what_is_missing(mount, base, tmp_path):
    step = write_model(tmp_path / "step.safetensors", without("model.norm.weight"))
    shown = contents(mount(step, f"like={base},fill=*"))
    assert shown["model.norm.weight"][2] == tensors_of("BF16")["model.norm.weight"].data
    assert shown[EMBEDDING][2] == tensors_of("BF16", 50)[EMBEDDING].data
    assert "fill= takes" not in run(CLI, "ls", step, "-o", f"like={base},fill=*").stderr
    one = f"like={base},include=*embed_tokens*,fill=*"
    assert "fill= takes" in run(CLI, "ls", step, "-o", one).stderr
    assert "like=" in run(CLI, "ls", step, "-o", "fill=*", status=2).stderr


def test_a_grown_vocabulary_reaches_the_config(export, tmp_path):
    assert "tokenizer" in export(TRAINED | {EMBEDDING: counting("F32", [10, 3])})
    assert json.loads((tmp_path / "out/config.json").read_text())["vocab_size"] == 10


def test_a_quantised_base_counts_as_dequantised(export, base, tmp_path):
    gate = "model.layers.0.mlp.gate.weight"
    codes = {gate: random_tensor("F8_E4M3", [2, 3]), f"{gate}_scale_inv": counting("F32", [1, 1])}
    write_model(base / "model.safetensors", tensors_of("BF16") | codes)
    scheme = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    write(
        base / "config.json",
        json.dumps({"dtype": "bfloat16", "quantization_config": scheme}).encode(),
    )
    export(TRAINED)
    assert is_the_trained_model(tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text()) == {"dtype": "bfloat16"}


def test_diff_suggests_it(base, tmp_path):
    step = write_model(tmp_path / "step.safetensors", under("net.", TRAINED))
    assert f"-b 'like={base}'" in run(CLI, "diff", base, step, status=1).stdout
    write_model(step, under("net.", without(EMBEDDING)))
    assert "like=" not in run(CLI, "diff", base, step, status=1).stdout
