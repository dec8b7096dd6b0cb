"""The reference model of views: arrays as flat lists, and steps done one element at a time."""

import itertools
import math
import struct
from dataclasses import dataclass

from support.models import Tensor, pack

F4_VALUES = [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)]
MANTISSA_BITS = {"F16": 11, "BF16": 8, "F32": 24, "F64": 53}


def rounded(value, dtype):
    """To nearest even. Only F16's range has ends that the tests' values can pass."""
    if math.isinf(value) or (dtype == "F16" and abs(value) >= 65520):
        return math.copysign(math.inf, value)
    step = math.frexp(value)[1] - MANTISSA_BITS[dtype]
    step = max(step, -24) if dtype == "F16" else step
    return math.copysign(math.ldexp(round(math.ldexp(value, -step)), step), value)


@dataclass
class Array:
    dtype: str
    shape: list
    values: list

    def tensor(self):
        if self.dtype != "F4":
            return Tensor(self.dtype, self.shape, pack(self.dtype, self.values))
        codes = [
            [struct.pack("f", v) for v in F4_VALUES].index(struct.pack("f", value))
            for value in self.values
        ]
        pairs = zip(codes[::2], codes[1::2])
        return Tensor("F4", self.shape, bytes(low + 16 * high for low, high in pairs))

    def strides(self):
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def take(self, picks):
        """Each axis gets a list of positions, or one position, which drops it."""
        lists = [pick if isinstance(pick, list) else [pick] for pick in picks]
        offsets = [[i * stride for i in each] for each, stride in zip(lists, self.strides())]
        values = [self.values[sum(parts)] for parts in itertools.product(*offsets)]
        return Array(self.dtype, [len(pick) for pick in picks if isinstance(pick, list)], values)

    def transposed(self):
        offsets = [[i * step for i in range(n)] for n, step in zip(self.shape, self.strides())]
        values = [self.values[sum(parts)] for parts in itertools.product(*offsets[::-1])]
        return Array(self.dtype, self.shape[::-1], values)

    def converted(self, dtype):
        return Array(dtype, self.shape, [rounded(value, dtype) for value in self.values])

    def reduced(self, step):
        """Not rounded to F32, since the last digit depends on the order of the additions."""
        *shape, length = self.shape
        runs = (self.values[i * length : (i + 1) * length] for i in range(math.prod(shape)))
        if step == "l2":
            return Array("F32", shape, [math.hypot(*run) for run in runs])
        return Array("F32", shape, [max(map(abs, run), default=0) for run in runs])


def random_array(random, shape, dtype=None):
    dtype = dtype or random.choice(["U8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"])

    def value():
        if dtype == "F4":
            return random.choice(F4_VALUES)
        if dtype in MANTISSA_BITS:
            return rounded(random.uniform(0.01, 1000) * random.choice([1, -1]), dtype)
        return random.randint(0, 255) if dtype == "U8" else random.randint(-30000, 30000)

    return Array(dtype, list(shape), [value() for _ in range(math.prod(shape))])


def random_term(random, length):
    """The text of a position, a range or a part, and what it picks."""
    kind = random.randrange(5) if length else 2
    if kind == 0:
        position = random.randrange(-length, length)
        return str(position), position % length
    if kind == 1:
        total = random.choice([n for n in range(1, length + 1) if length % n == 0])
        part, share = random.randrange(total), length // total
        return f"{part}of{total}", list(range(part * share, (part + 1) * share))
    bounds = [random.choice([None, None, random.randint(-length - 2, length + 2)]) for _ in "ab"]
    bounds.append(random.choice([None, None, 1, 2, 3, 8, -1, -2]))
    text = ":".join("" if bound is None else str(bound) for bound in bounds)
    return text.removesuffix(":"), list(range(length)[slice(*bounds)])


def random_axis(random, length):
    terms = [random_term(random, length) for _ in range(random.choice([1, 1, 1, 2, 3]))]
    if len(terms) == 1:
        return terms[0]
    positions = [p for _, pick in terms for p in (pick if isinstance(pick, list) else [pick])]
    return "and".join(text for text, _ in terms), positions


def random_index(random, array):
    rank = len(array.shape)
    start = random.randint(0, rank)
    end = random.randint(start, rank)  # The axes in between are left to "...".
    before, after = (
        [random_axis(random, length) for length in part]
        for part in (array.shape[:start], array.shape[end:])
    )
    texts = [text for text, _ in before] + ["..."] + [text for text, _ in after]
    if before and not after and random.random() < 0.8:
        texts.pop()
    whole = [list(range(length)) for length in array.shape[start:end]]
    picks = [pick for _, pick in before] + whole + [pick for _, pick in after]
    return f"[{','.join(texts)}]", array.take(picks)


def random_view(random, array):
    """A chain of steps, and the array that it must give."""
    name = ""
    for _ in range(random.randint(1, 4)):
        choice = random.random()
        if choice < 0.2 or array.dtype == "F4":
            target = random.choice(list(MANTISSA_BITS))
            step, result = f".{target.lower()}", array.converted(target)
        elif choice < 0.45:
            step, result = ".T", array.transposed()
        else:
            step, result = random_index(random, array)
        if len(name + step) < 200 and len(result.values) < 100_000:
            name, array = name + step, result
    return name, array
