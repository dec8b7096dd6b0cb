"""Merging an adapter and averaging models, beside PEFT and a script. The files lie in memory."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import peft
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import save_file

from benchmarks import harness, inputs
from benchmarks.harness import MIB, Bench, report, report_limit, seconds_of, watch
from benchmarks.reading import on_fresh_mount

# Each layer has 128 MiB of BF16.
LAYERS, WIDTH = 8, 2048
TALL_ROWS = inputs.ROWS


def write_llama(folder: Path) -> Path:
    config = transformers.LlamaConfig()
    config.update({"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "vocab_size": 256})
    config.update({"num_hidden_layers": LAYERS, "num_attention_heads": 16})
    config.update({"num_key_value_heads": 16, "head_dim": WIDTH // 16, "dtype": "bfloat16"})
    with torch.device("meta"):
        shapes = transformers.LlamaForCausalLM(config).state_dict()
    config.save_pretrained(folder)
    tensors = {name: inputs.weights(*tensor.shape) for name, tensor in shapes.items()}
    inputs.save(tensors, folder / "model.safetensors")
    return folder


def write_adapter(folder: Path, model: Path, rank: int) -> Path:
    """In float32, as PEFT saves it, for every matrix but the embedding and the head."""
    factors, modules = {}, set()
    with safe_open(model, "pt") as file:
        for name in file.keys():  # noqa: SIM118
            if not name.endswith("_proj.weight"):
                continue
            rows, columns = file.get_slice(name).get_shape()
            module = name.removesuffix(".weight")
            modules.add(module.rpartition(".")[2])
            for half, shape in {"A": (rank, columns), "B": (rows, rank)}.items():
                factors[f"base_model.model.{module}.lora_{half}.weight"] = torch.randn(shape) / 50
    peft.LoraConfig(r=rank, target_modules=sorted(modules)).save_pretrained(str(folder))
    inputs.save(factors, folder / "adapter_model.safetensors")
    return folder


def merge_with_peft(base: Path, adapter: Path, output: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16)
    peft.PeftModel.from_pretrained(model, adapter).merge_and_unload().save_pretrained(output)


def average_with_torch(models: list[Path], output: Path) -> None:
    """Holds one tensor of each model at a time, and the result."""
    first, *others = (safe_open(model / "model.safetensors", "pt") for model in models)
    means = {}
    for name in first.keys():  # noqa: SIM118
        total = first.get_tensor(name).float()
        for other in others:
            total += other.get_tensor(name)
        means[name] = total.div_(len(models)).bfloat16()
    output.mkdir()
    save_file(means, output / "model.safetensors")


def race_export(
    bench: Bench, base: Path, options: str, peer: Callable[[Path], None]
) -> tuple[float, float, int]:
    """Our seconds, the peer's, and our peak of memory."""
    output = base.with_name("output")

    def command() -> list[str | Path]:
        return [bench.build / "safetensors-fs", "export", base, output, "-o", options]

    def timed(work: Callable[[], None]) -> float:
        seconds = seconds_of(work)
        shutil.rmtree(output)
        return seconds

    ours = partial(timed, lambda: harness.run(*command()))
    times = bench.race({"ours": ours}, {"peer": partial(timed, partial(peer, output))})
    peak = watch(*command())[0]
    shutil.rmtree(output)
    return times["ours"], times["peer"], peak


def exporting(bench: Bench, folder: Path) -> None:
    base = write_llama(folder / "base")
    for rank, target in ((16, 4), (128, 2)):
        adapter = write_adapter(folder / f"rank-{rank}", base / "model.safetensors", rank)
        peer = partial(merge_with_peft, base, adapter)
        ours, theirs, peak = race_export(bench, base, f"lora={adapter}", peer)
        work = f"Export 1 GiB of BF16, with rank {rank} on every matrix"
        report(work, ours, "PEFT's load, merge and save", theirs, target)
        report_limit("Its anonymous memory meanwhile", peak / MIB, 64, "MiB")
        shutil.rmtree(adapter)

    models = [base, *(Path(shutil.copytree(base, folder / name)) for name in "bc")]
    options = ",".join(f"average={model}" for model in models[1:])
    ours, theirs, peak = race_export(bench, base, options, partial(average_with_torch, models))
    report("Export the mean of three such models", ours, "a script with `safe_open`", theirs, 2)
    report_limit("Its anonymous memory meanwhile", peak / MIB, 64, "MiB")


def reading(bench: Bench, folder: Path) -> None:
    name, source = "up_proj.weight", folder / "matrix.safetensors"
    inputs.save({name: inputs.weights(TALL_ROWS, inputs.COLUMNS)}, source)
    options = f"lora={write_adapter(folder / 'adapter', source, 16)}"

    def cat(mount: Path) -> None:
        harness.run("cat", mount / name)

    times = bench.race(
        {"merged": on_fresh_mount(bench, source, cat, options)},
        {"stored": on_fresh_mount(bench, source, cat)},
    )
    work, size = "`cat` of a merged tensor of 1 GiB, rank 16", 2 * TALL_ROWS * inputs.COLUMNS
    report(work, times["merged"], "the stored tensor", times["stored"], 0.6, size)
    with bench.mount(source, options) as mounted:
        cat(mounted.path)
        report_limit("Its anonymous memory afterwards", mounted.anonymous_bytes() / MIB, 64, "MiB")


def run(bench: Bench) -> None:
    transformers.utils.logging.disable_progress_bar()
    for part in (exporting, reading):
        with tempfile.TemporaryDirectory(prefix="stfs-bench-", dir="/dev/shm") as folder:
            part(bench, Path(folder))
