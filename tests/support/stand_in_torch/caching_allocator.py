"""The accounts of torch's CUDA caching allocator: which segments it would reserve, and how it would
cut them. It follows c10/cuda/CUDACachingAllocator.cpp, for one stream and ordinary segments.
"""

import dataclasses
import itertools
import math

import torch

MIB = 1 << 20


def round_up(size, unit):
    return size + -size % unit


@dataclasses.dataclass(eq=False)
class Block:
    size: int
    is_small: bool
    segment: list = dataclasses.field(repr=False)  # Its blocks, in the order of their addresses.
    is_free: bool = True


class CachingAllocator:
    def __init__(self, settings):
        self.segments, self.capacity = [], math.inf
        self.configure(settings)

    def configure(self, text):
        settings = dict(item.split(":") for item in text.split(",") if item)
        self.backend = settings.get("backend", "native")
        self.max_split_size = float(settings.get("max_split_size_mb", "inf")) * MIB
        self.divisions = int(settings.get("roundup_power2_divisions", 0))

    def snapshot(self):
        if self.backend != "native":
            raise RuntimeError(f"{self.backend} does not support snapshot")
        limit = -1 if self.max_split_size == math.inf else int(self.max_split_size)
        divisions = {str(1 << power): self.divisions for power in range(16)}
        settings = {"max_split_size": limit, "roundup_power2_divisions": divisions}
        return {"allocator_settings": settings}

    def blocks(self):
        return itertools.chain.from_iterable(self.segments)

    def reserved(self, device=None):
        return sum(block.size for block in self.blocks())

    def allocated(self, device=None):
        return sum(block.size for block in self.blocks() if not block.is_free)

    def stats(self, device=None):
        return {"segment.large_pool.current": sum(not s[0].is_small for s in self.segments)}

    def empty_cache(self):
        self.segments = [s for s in self.segments if not all(block.is_free for block in s)]

    def allocate(self, size):
        step = (1 << size.bit_length() - 1) // self.divisions if self.divisions > 1 else 0
        size = round_up(size, max(step, 512))
        block = self._cached_block(size) or self._new_segment(size)
        rest = block.size - size
        if rest >= 512 if block.is_small else size < self.max_split_size and rest > MIB:
            remainder = Block(rest, block.is_small, block.segment)
            block.segment.insert(block.segment.index(block) + 1, remainder)
            block.size = size
        block.is_free = False
        return block

    def free(self, block):
        block.is_free = True
        for left, right in reversed(list(itertools.pairwise(block.segment))):
            if left.is_free and right.is_free:
                left.size += right.size
                block.segment.remove(right)

    def _cached_block(self, size):
        pool = (b for b in self.blocks() if b.is_free and b.is_small == (size <= MIB))
        best = min((b for b in pool if b.size >= size), key=lambda b: b.size, default=None)
        too_large = self.max_split_size if size < self.max_split_size else size + 20 * MIB
        return best if best and best.size < too_large else None

    def _new_segment(self, size):
        whole = 20 * MIB if MIB < size < 10 * MIB else round_up(size, 2 * MIB)
        if self.reserved() + whole > self.capacity:
            self.empty_cache()
        if self.reserved() + whole > self.capacity:
            raise torch.cuda.OutOfMemoryError(f"no room for {whole} bytes")
        segment = []
        segment.append(Block(whole, size <= MIB, segment))
        self.segments.append(segment)
        return segment[0]
