"""A random weight in each quantisation scheme, with its values worked out one at a time."""

import itertools
import json
import math
import random
import struct
from dataclasses import dataclass, field
from functools import partial

from support.models import BITS, Tensor, tensor_of, write_model
from support.naive import F4_VALUES, Array, random_array


def f32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def e4m3(code):
    exponent, mantissa = code >> 3 & 15, code & 7
    size = mantissa / 512 if exponent == 0 else (8 + mantissa) * 2.0 ** (exponent - 10)
    return -size if code >> 7 else size


def e5m2(code):
    return struct.unpack("<e", bytes([0, code]))[0]


class Grid:
    """A stored tensor, and the numbers that it stands for."""

    def __init__(self, shape, values, tensor=None):
        self.shape, self.values, self.tensor = list(shape), values, tensor

    def __getitem__(self, position):
        index = 0
        for at, length in zip(position, self.shape, strict=True):
            assert 0 <= at < length
            index = index * length + at
        return self.values[index]


def coded(rng, dtype, shape, codes, meaning):
    chosen = rng.choices(codes, k=math.prod(shape))
    return Grid(
        shape, [meaning(code) for code in chosen], Tensor(dtype, list(shape), bytes(chosen))
    )


def fp8(rng, shape, dtype="F8_E4M3"):
    return coded(rng, dtype, shape, [*range(127), *range(128, 255)], e4m3)


def e8m0(rng, shape, dtype="U8"):
    return coded(rng, dtype, shape, range(120, 130), lambda code: 2.0 ** (code - 127))


def int8(rng, shape):
    return coded(rng, "I8", shape, range(256), lambda code: code - 256 * (code > 127))


def floats(rng, shape, dtype="F32"):
    array = random_array(rng, shape, dtype)
    return Grid(shape, array.values, array.tensor())


def stream_of(codes, bits, unit):
    number = int("".join(f"{code:0{bits}b}" for code in reversed(codes)), 2)
    return number.to_bytes(-(-len(codes) * bits // unit) * unit // 8, "little")


def packed(rng, shape, bits, dtype="I32", order=None, meaning=lambda code: code):
    """A stream along each row. `order` says which of a word's codes is in each place."""
    codes = [rng.randrange(1 << bits) for _ in range(math.prod(shape))]
    stored = codes
    if order:
        stored = [codes[i + j] for i in range(0, len(codes), len(order)) for j in order]
    rows = [
        stream_of(stored[i : i + shape[-1]], bits, BITS[dtype])
        for i in range(0, len(codes), shape[-1])
    ]
    tensor = Tensor(dtype, [*shape[:-1], len(rows[0]) * 8 // BITS[dtype]], b"".join(rows))
    return Grid(shape, [meaning(code) for code in codes], tensor)


def packed_down(rng, shape, bits):
    across = packed(rng, shape[::-1], bits)
    words = Array("I32", across.tensor.shape, list(memoryview(across.tensor.data).cast("i")))
    values = Array("I32", across.shape, across.values).transposed().values
    return Grid(shape, values, words.transposed().tensor())


def fp4(rng, shape, dtype="U8"):
    return packed(rng, shape, 4, dtype, meaning=F4_VALUES.__getitem__)


def as_json(value):
    text = json.dumps(value).encode()
    return Tensor("U8", [len(text)], text)


@dataclass
class Case:
    """One layer, `l`, whose tensors are given by the rest of their names."""

    label: str
    parts: dict
    shape: list
    value_at: object
    config: dict | None = None
    name: str = "l.weight"
    files: dict = field(default_factory=dict)
    metadata: dict | None = None

    def __post_init__(self):
        self.tensors = {
            f"l.{leaf}": getattr(part, "tensor", part) for leaf, part in self.parts.items()
        }
        if self.config is not None:
            self.files["config.json"] = {"quantization_config": self.config}

    def array(self):
        positions = itertools.product(*map(range, self.shape))
        return Array("F32", self.shape, [f32(self.value_at(*position)) for position in positions])

    def write(self, folder):
        write_model(folder / "model.safetensors", self.tensors, self.metadata)
        for name, content in self.files.items():
            (folder / name).write_text(json.dumps(content, indent=2))
        return folder


def fp8_config(block):
    return {"quant_method": "fp8", "weight_block_size": block}


def block_fp8(rng, shape=(37, 70), block=(16, 32), scale="weight_scale_inv", config=True):
    q = fp8(rng, shape)
    counts = [-(-length // side) for length, side in zip(shape, block)]
    s = e8m0(rng, counts, "F8_E8M0") if scale == "scale" else floats(rng, counts)
    return Case(
        f"fp8 {block[0]}x{block[1]}",
        {"weight": q, scale: s},
        list(shape),
        lambda r, c: q[r, c] * s[r // block[0], c // block[1]],
        fp8_config(block) if config else None,
    )


def stacked_fp8(rng, block):
    h, b = block or (10, 20)
    q, s = fp8(rng, [3, 10, 20]), floats(rng, [3, -(-10 // h), -(-20 // b)], "BF16")
    parts = {"up": q, "up_scale_inv": s, "up_activation_scale": floats(rng, [3])}
    value = lambda e, r, c: q[e, r, c] * s[e, r // h, c // b]
    return Case(f"fp8 {h}x{b}", parts, q.shape, value, fp8_config(block), "l.up")


def simple_fp8(rng, scale, scale_shape):
    q, s = fp8(rng, [9, 50]), floats(rng, scale_shape, "BF16")
    label = "fp8 by tensor" if len(s.values) == 1 else "fp8 by channel"
    parts = {"weight": q, scale: s, "input_scale": floats(rng, [])}
    return Case(label, parts, q.shape, lambda r, c: q[r, c] * s.values[r % len(s.values)])


def dividing_fp8(rng, method):
    h, b = {"row": (1, 50), "block": (4, 16)}[method]
    q, s = fp8(rng, [9, 50]), floats(rng, [9] if method == "row" else [3, 4])
    config = fp8_config([h, b] if method == "block" else None)
    config |= {"weight_scale_method": method, "weight_scale_semantics": "inverse"}
    label = "fp8 by channel" if method == "row" else "fp8 4x16"
    value = lambda r, c: q[r, c] / s.values[r // h * -(-50 // b) + c // b]
    return Case(label, {"weight": q, "weight_scale_inv": s}, q.shape, value, config)


def mistral_fp8(rng):
    q, s = fp8(rng, [9, 50]), floats(rng, [3, 4])
    config = {"qformat_weight": "fp8_e4m3", "block_size_out": 4, "block_size_in": 16}
    value = lambda r, c: q[r, c] * s[r // 4, c // 16]
    files = {"params.json": {"dim": 50, "quantization": config}}
    return Case("fp8 4x16", {"weight": q, "qscale_weight": s}, q.shape, value, files=files)


def modelopt_experts(rng, algorithm):
    files = {"hf_quant_config.json": {"quantization": {"quant_algo": algorithm}}}
    g = floats(rng, [])
    if algorithm == "FP8":
        q = fp8(rng, [2, 6, 10])
        parts = {"up": q, "up_weight_scale": g, "up_input_scale": floats(rng, [])}
        value = lambda e, i, o: q[e, i, o] * g[()]
        return Case("fp8 by tensor", parts, q.shape, value, name="l.up", files=files)
    q, s = fp4(rng, [2, 7, 48]), fp8(rng, [2, 3, 7])
    order = itertools.product(range(2), range(24), range(7))
    stored = bytes(q.tensor.data[(e * 7 + o) * 24 + pair] for e, pair, o in order)
    parts = {"up": Tensor("U8", [2, 24, 7], stored), "up_weight_scale": s, "up_weight_scale_2": g}
    value = lambda e, i, o: q[e, o, i] * f32(s[e, i // 16, o] * g[()])
    return Case("nvfp4", parts, [2, 48, 7], value, name="l.up", files=files)


def comfyui(rng, in_header):
    q, s = coded(rng, "U8", [9, 20], range(40, 80), e5m2), floats(rng, [])
    form = {"format": "float8_e5m2"}
    parts = {"weight": q, "weight_scale": s} | ({} if in_header else {"comfy_quant": as_json(form)})
    header = {"_quantization_metadata": json.dumps({"layers": {"l": form}})} if in_header else None
    return Case("fp8 by tensor", parts, q.shape, lambda r, c: q[r, c] * s[()], metadata=header)


def fp4_in_fp8_model(rng):
    q, s = fp4(rng, [7, 96], "I8"), e8m0(rng, [7, 3], "F8_E8M0")
    value = lambda r, c: q[r, c] * s[r, c // 32]
    return Case("mxfp4", {"weight": q, "scale": s}, q.shape, value, fp8_config([128, 128]))


def gpt_oss(rng, separator="_"):
    q, s = fp4(rng, [2, 11, 64]), e8m0(rng, [2, 11, 2])
    q.tensor.shape = [2, 11, 2, 16]
    parts = {f"up{separator}blocks": q, f"up{separator}scales": s}
    if separator == ".":
        return Case(
            "mxfp4", parts, q.shape, lambda e, r, c: q[e, r, c] * s[e, r, c // 32], name="l.up"
        )
    value = lambda e, c, r: q[e, r, c] * s[e, r, c // 32]
    return Case("mxfp4", parts, [2, 64, 11], value, {"quant_method": "mxfp4"}, "l.up")


def compressed_config(form, **weights):
    groups = {"g": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}


def nvfp4(rng, divides):
    q, s, g = fp4(rng, [5, 48]), fp8(rng, [5, 3]), floats(rng, [1] if divides else [])
    (factor,) = g.values
    if divides:
        parts = {"weight_packed": q, "weight_scale": s, "weight_global_scale": g}
        value = lambda r, c: q[r, c] * f32(s[r, c // 16] / factor)
        return Case("nvfp4", parts, q.shape, value, compressed_config("nvfp4-pack-quantized"))
    parts = {"weight": q, "weight_scale": s, "weight_scale_2": g}
    files = {"hf_quant_config.json": {"quantization": {"quant_algo": "NVFP4"}}}
    value = lambda r, c: q[r, c] * f32(s[r, c // 16] * factor)
    return Case("nvfp4", parts, q.shape, value, files=files)


def compressed_mxfp4(rng):
    q, s = fp4(rng, [5, 64]), e8m0(rng, [5, 2])
    value = lambda r, c: q[r, c] * s[r, c // 32]
    config = compressed_config("mxfp4-pack-quantized")
    return Case("mxfp4", {"weight_packed": q, "weight_scale": s}, q.shape, value, config)


def compressed_int8(rng):
    q, s, z = int8(rng, [6, 40]), floats(rng, [6, 5], "F16"), int8(rng, [6, 5])
    parts = {"weight": q, "weight_scale": s, "weight_zero_point": z}
    config = compressed_config("int-quantized", strategy="group", group_size=8, symmetric=False)
    return Case(
        "int8 in 8", parts, q.shape, lambda r, c: (q[r, c] - z[r, c // 8]) * s[r, c // 8], config
    )


def groups_of(rng, inputs, size, order):
    """The group of each input, and the g_idx tensor if `order` calls for one."""
    groups = [i // size for i in range(inputs)]
    if order == "shuffled":
        rng.shuffle(groups)
    stored = [-1] * inputs if order == "unset" else groups
    return groups, order and tensor_of("I32", [inputs], stored)


def compressed_packed(rng, bits=4, has_zeros=False, order=None, shape=(21, 60)):
    rows, columns = shape
    u, s = packed(rng, shape, bits), floats(rng, [rows, columns // 20], "BF16")
    z = packed_down(rng, s.shape, bits) if has_zeros else None
    k, g_idx = groups_of(rng, columns, 20, order)
    parts = {"weight_packed": u, "weight_scale": s, "weight_shape": tensor_of("I64", [2], shape)}
    parts |= {
        leaf: part for leaf, part in [("weight_zero_point", z), ("weight_g_idx", g_idx)] if part
    }
    return Case(
        f"int{bits} in 20",
        parts,
        u.shape,
        lambda r, c: (u[r, c] - (z[r, k[c]] if z else 1 << bits - 1)) * s[r, k[c]],
        compressed_config(
            "pack-quantized",
            num_bits=bits,
            strategy="group",
            group_size=20,
            symmetric=not z,
            actorder="group" if order else None,
        ),
    )


def gptq(rng, bits=4, version=1, order="shuffled", shape=(32, 96)):
    outputs, inputs = shape
    u, s = (
        packed_down(rng, [inputs, outputs], bits),
        floats(rng, [-(-inputs // 40), outputs], "F16"),
    )
    z = packed(rng, s.shape, bits)
    if version == 1 and bits == 3:
        z.tensor.data = stream_of([(zero - 1) % 8 for zero in z.values], 3, 32)
    elif version == 1:
        ones = (2**32 - 1) // (2**bits - 1)
        words = [(word - ones) % 2**32 for word in memoryview(z.tensor.data).cast("I")]
        z.tensor.data = tensor_of("U32", [], words).data
    k, g_idx = groups_of(rng, inputs, 40, order)
    parts = {"qweight": u, "qzeros": z, "scales": s} | ({"g_idx": g_idx} if g_idx else {})
    config = {"bits": bits, "group_size": 40} | ({"format": "gptq_v2"} if version == 2 else {})
    config["desc_act"] = order == "shuffled"
    value = lambda r, c: (u[c, r] - z[k[c], r]) * s[k[c], r]
    files = {"quantize_config.json": config, "config.json": {}}
    return Case(f"gptq {bits} bits in 40", parts, list(shape), value, files=files)


def awq(rng, config=True):
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    u, z = (packed(rng, [rows, 56], 4, order=order) for rows in (48, 3))
    s = floats(rng, [3, 56], "F16")
    return Case(
        "awq 4 bits in 16",
        {"qweight": u, "qzeros": z, "scales": s},
        [56, 48],
        lambda r, c: (u[c, r] - z[c // 16, r]) * s[c // 16, r],
        {"quant_method": "awq", "version": "GEMM", "group_size": 16} if config else None,
    )


def inside(case, module):
    """The same layer as `l.MODULE`."""
    case.tensors = {f"l.{module}{name[1:]}": part for name, part in case.tensors.items()}
    case.name = f"l.{module}.weight"
    return case


def awq_after_scaled_activation(rng):
    case, divisors = inside(awq(rng), "down_proj"), floats(rng, [48])
    case.tensors["l.act.scales"] = divisors.tensor
    undivided = case.value_at
    case.value_at = lambda r, c: f32(undivided(r, c)) / divisors[c,]
    return case


def conv1d(rng, make):
    case = inside(make(rng), "c_fc")
    case.files["config.json"] = case.files.get("config.json", {}) | {"model_type": "gpt2"}
    as_linear = case.value_at
    case.shape, case.value_at = case.shape[::-1], lambda c, r: as_linear(r, c)
    return case


def mlx_affine(rng, bits, group=32):
    """A `group` of None leaves the size to the mode."""
    size = group or 64
    u = packed(rng, [2, 5, 3 * size], bits, "U32")
    s, b = (floats(rng, [2, 5, 3], "F16") for _ in "sb")
    config = {"quantization": {"bits": 4, "group_size": 128}}
    config["quantization"]["l"] = {"bits": bits, "group_size": group}
    return Case(
        f"mlx {bits} bits in {size}",
        {"weight": u, "scales": s, "biases": b},
        u.shape,
        lambda e, r, c: f32(u[e, r, c] * s[e, r, c // size]) + b[e, r, c // size],
        files={"config.json": config},
    )


def mlx_floats(rng, mode):
    bits, group = {"mxfp4": (4, 32), "mxfp8": (8, 32), "nvfp4": (4, 16)}[mode]
    q = fp4(rng, [5, 64], "U32") if bits == 4 else fp8(rng, [5, 64], "U32")
    q.tensor.shape = [5, 2 * bits]
    s = fp8(rng, [5, 4], "U8") if mode == "nvfp4" else e8m0(rng, [5, 2])
    value = lambda r, c: q[r, c] * s[r, c // group]
    config = {"bits": bits, "group_size": group, "mode": mode}
    return Case(f"mlx {mode}", {"weight": q, "scales": s}, q.shape, value, config)


def bitsandbytes_int8(rng):
    q, s = int8(rng, [7, 33]), floats(rng, [7])
    parts = {"weight": q, "SCB": s, "weight_format": tensor_of("U8", [], [0])}
    return Case("bitsandbytes int8", parts, q.shape, lambda r, c: f32(q[r, c] * s[r,]) / 127)


def bitsandbytes_4bit(rng, is_nested=False, storage="U8", shape=(13, 59), leaf="weight"):
    count = math.prod(shape)
    blocks = -(-count // 64)
    u, table = packed(rng, [count + count % 2], 4, storage, order=[1, 0]), floats(rng, [16])
    u.tensor.shape += [1]
    state = {"shape": shape, "blocksize": 64, "dtype": "float16"}
    parts = {"weight": u, "weight.quant_map": table, "weight.absmax": floats(rng, [blocks])}
    absmax = parts["weight.absmax"].values
    if is_nested:
        codes = coded(rng, "U8", [blocks], range(256), int)
        outer_table, outer = floats(rng, [256]), floats(rng, [-(-blocks // 5)])
        state |= {"nested_blocksize": 5, "nested_offset": f32(0.3)}
        parts |= {
            "weight.absmax": codes,
            "weight.nested_absmax": outer,
            "weight.nested_quant_map": outer_table,
        }
        absmax = [
            f32(f32(outer_table[code,] * outer[j // 5,]) + f32(0.3))
            for j, code in enumerate(codes.values)
        ]
    parts["weight.quant_state.bitsandbytes__nf4"] = as_json(state)
    flat = Grid(shape, [table[u[i,],] * absmax[i // 64] for i in range(count)])
    parts = {name.replace("weight", leaf): part for name, part in parts.items()}
    value = lambda *position: flat[position]
    return Case("bitsandbytes nf4 in 64", parts, list(shape), value, name=f"l.{leaf}")


SCHEMES = {
    "block fp8": block_fp8,
    "block fp8 with e8m0": partial(block_fp8, scale="scale"),
    "block fp8 alone": partial(block_fp8, shape=(130, 132), block=(128, 128), config=False),
    "stacked fp8": partial(stacked_fp8, block=[4, 8]),
    "stacked fp8 by matrix": partial(stacked_fp8, block=None),
    "fp8 by tensor": partial(simple_fp8, scale="scale_weight", scale_shape=[1]),
    "fp8 by tensor, inv": partial(simple_fp8, scale="weight_scale_inv", scale_shape=[]),
    "fp8 by channel": partial(simple_fp8, scale="weight_scale", scale_shape=[9, 1]),
    "fp8 by flat channel": partial(simple_fp8, scale="qscale_weight", scale_shape=[9]),
    "fp8 divided by row": partial(dividing_fp8, method="row"),
    "fp8 divided by block": partial(dividing_fp8, method="block"),
    "mistral fp8": mistral_fp8,
    "modelopt fp8 experts": partial(modelopt_experts, algorithm="FP8"),
    "modelopt nvfp4 experts": partial(modelopt_experts, algorithm="NVFP4"),
    "comfyui header": partial(comfyui, in_header=True),
    "comfyui marker": partial(comfyui, in_header=False),
    "fp4 in fp8": fp4_in_fp8_model,
    "gpt-oss": gpt_oss,
    "gpt-oss original": partial(gpt_oss, separator="."),
    "modelopt": partial(nvfp4, divides=False),
    "compressed nvfp4": partial(nvfp4, divides=True),
    "compressed mxfp4": compressed_mxfp4,
    "compressed int8": compressed_int8,
    "packed": compressed_packed,
    "packed with zeros": partial(compressed_packed, bits=8, has_zeros=True),
    "packed shuffled": partial(compressed_packed, has_zeros=True, order="shuffled"),
    "packed unset": partial(compressed_packed, bits=2, order="unset"),
    **{f"gptq {bits}": partial(gptq, bits=bits) for bits in (2, 3, 4, 8)},
    "gptq v2": partial(gptq, version=2, order=None),
    "awq": awq,
    "awq alone": partial(awq, config=False),
    "awq after a scaled activation": awq_after_scaled_activation,
    "gptq conv1d": partial(conv1d, make=gptq),
    "nf4 conv1d": partial(conv1d, make=bitsandbytes_4bit),
    "mlx with its mode's groups": partial(mlx_affine, bits=6, group=None),
    **{f"mlx {bits}": partial(mlx_affine, bits=bits) for bits in (2, 3, 4, 5, 6, 8)},
    **{f"mlx {mode}": partial(mlx_floats, mode=mode) for mode in ("mxfp4", "mxfp8", "nvfp4")},
    "bitsandbytes int8": bitsandbytes_int8,
    "nf4": bitsandbytes_4bit,
    "nf4 nested": partial(bitsandbytes_4bit, is_nested=True),
    "nf4 stored as bf16": partial(bitsandbytes_4bit, storage="BF16"),
    "nf4 experts": partial(bitsandbytes_4bit, is_nested=True, shape=(3, 8, 20), leaf="up"),
}


def case_of(scheme, **more):
    return SCHEMES[scheme](random.Random(scheme), **more)
