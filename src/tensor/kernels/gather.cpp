#include "tensor/kernels/gather.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The two sides of a box that a kernel handles in one call.
struct Plane {
  Side rows;
  Side columns;
};

// Rows are the side along which the source is densest: with them, a cache line is fetched once.
size_t choose_row_side(const Box& box) {
  const size_t last = box.rank - 1;
  size_t best = last;
  for (size_t i = last; i-- > 0;) {
    const Side& side = box.sides[i];
    if (side.count == 1) continue;
    if (box.sides[last].source_step == 1) return i;
    if (best == last || std::abs(side.source_step) < std::abs(box.sides[best].source_step))
      best = i;
  }
  return best;
}

template <class Visit>
void walk_planes(const Box& box, size_t row_side, size_t side, int64_t source, uint64_t target,
                 const Visit& visit) {
  const size_t last = box.rank - 1;
  if (side == last) {
    const Side rows = row_side == last ? Side{1, 0, 0} : box.sides[row_side];
    return visit(Plane{rows, box.sides[last]}, source, target);
  }
  const Side& here = box.sides[side];
  for (uint64_t i = 0; i < (side == row_side ? 1 : here.count); ++i) {
    walk_planes(box, row_side, side + 1, source + static_cast<int64_t>(i) * here.source_step,
                target + i * here.target_step, visit);
  }
}

template <class Visit>
void for_each_plane(const Box& box, const Visit& visit) {
  walk_planes(box, choose_row_side(box), 0, box.source, box.target, visit);
}

template <class T>
const std::byte* advance(const std::byte* from, uint64_t count, int64_t step) {
  return from + static_cast<int64_t>(count) * step * static_cast<int64_t>(sizeof(T));
}

// The hardware does not prefetch across pages, so short rows far apart would each wait for memory.
template <class T>
void copy_rows(const Plane& plane, const std::byte* source, std::byte* target) {
  constexpr uint64_t rows_ahead = 8;
  const size_t length = plane.columns.count * sizeof(T);
  for (uint64_t row = 0; row < plane.rows.count; ++row) {
    if (row + rows_ahead < plane.rows.count) {
      const std::byte* ahead = advance<T>(source, row + rows_ahead, plane.rows.source_step);
      for (size_t i = 0; i < std::min<size_t>(length, 1024); i += 64) __builtin_prefetch(ahead + i);
    }
    std::memcpy(target + row * plane.rows.target_step * sizeof(T),
                advance<T>(source, row, plane.rows.source_step), length);
  }
}

template <class T>
void copy_column(Side rows, const std::byte* source, std::byte* target) {
  for (uint64_t row = 0; row < rows.count; ++row) {
    std::memcpy(target + row * rows.target_step * sizeof(T),
                advance<T>(source, row, rows.source_step), sizeof(T));
  }
}

#if HWY_TARGET != HWY_SCALAR

// Every `Step`th element of `Step` vectors, by halving again and again.
template <int Step, class D>
HWY_INLINE hn::Vec<D> load_every(D d, const hn::TFromD<D>* source) {
  if constexpr (Step == 1) {
    // The hardware's own prefetching stops at the end of each page.
    __builtin_prefetch(source + 4096 / sizeof(*source));
    return hn::LoadU(d, source);
  } else {
    const auto low = load_every<Step / 2>(d, source);
    return hn::ConcatEven(d, load_every<Step / 2>(d, source + Step / 2 * hn::Lanes(d)), low);
  }
}

// Returns how many elements it copied; the rest are too near `end` for a whole vector's load.
template <class T>
uint64_t copy_strided_vectors(uint64_t count, int64_t step, const std::byte* source,
                              const std::byte* end, std::byte* target) {
  uint64_t done = 0;
  T* out = reinterpret_cast<T*>(target);
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const auto load_at = [&](uint64_t index) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const T*>(advance<T>(source, index, step)));
  };

  if (step == 2 || step == 4 || step == 8) {
    const auto vector_bytes = static_cast<ptrdiff_t>(lanes * step * sizeof(T));
    for (; done + lanes <= count && end - advance<T>(source, done, step) >= vector_bytes;
         done += lanes) {
      const auto* first = reinterpret_cast<const T*>(advance<T>(source, done, step));
      hn::StoreU(step == 2   ? load_every<2>(d, first)
                 : step == 4 ? load_every<4>(d, first)
                             : load_every<8>(d, first),
                 d, out + done);
    }
  } else if (step == -1) {
    if constexpr (sizeof(T) > 1) {
      for (; done + lanes <= count; done += lanes) {
        hn::StoreU(hn::Reverse(d, load_at(done + lanes - 1)), d, out + done);
      }
    }
  } else if (step > 0 && step < (1 << 20)) {
    // Narrow elements are gathered as 32-bit words, then cut down.
    using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    using Offset = std::make_signed_t<Word>;
    const hn::ScalableTag<Word> words;
    const hn::RebindToSigned<decltype(words)> signed_words;
    const hn::Rebind<T, decltype(words)> narrow;
    const size_t batch = hn::Lanes(words);
    HWY_ALIGN Offset distances[hn::MaxLanes(words)];
    for (size_t i = 0; i < batch; ++i) distances[i] = static_cast<Offset>(i * step * sizeof(T));
    const auto offsets = hn::Load(signed_words, distances);
    for (; done + batch <= count; done += batch) {
      if (end - advance<T>(source, done + batch - 1, step) < ptrdiff_t{sizeof(Word)}) break;
      const auto* first = reinterpret_cast<const Word*>(advance<T>(source, done, step));
      const auto gathered = hn::GatherOffset(words, first, offsets);
      if constexpr (sizeof(T) == sizeof(Word)) {
        hn::StoreU(gathered, narrow, out + done);
      } else {
        hn::StoreU(hn::TruncateTo(narrow, gathered), narrow, out + done);
      }
    }
  }
  return done;
}

// Transposes a square of 16 bytes a side. Each round of interleaving moves one bit of every
// element's position from its vector's number to its lane's.
template <class T>
HWY_INLINE void transpose_tile(const std::byte* source, int64_t step, T* target, size_t pitch) {
  constexpr size_t n = 16 / sizeof(T);
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> v[n];
#pragma GCC unroll 16
  for (size_t i = 0; i < n; ++i) {
    v[i] = hn::LoadU(d, reinterpret_cast<const T*>(advance<T>(source, i, step)));
  }
  constexpr int rounds = std::countr_zero(n);
#pragma GCC unroll 4
  for (int round = 0; round < rounds; ++round) {
    hn::Vec<decltype(d)> mixed[n];
#pragma GCC unroll 8
    for (size_t i = 0; i < n / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, v[i], v[i + n / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + n / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < n; ++i) v[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < n; ++i) hn::StoreU(v[i], d, target + i * pitch);
}

// For a plane whose rows are adjacent in the source. It goes by blocks of a cache line each way,
// assembled on the stack: strides that are powers of two would otherwise evict half-written lines.
// Returns how many columns it copied.
template <class T>
uint64_t transpose_columns(const Plane& plane, const std::byte* source, const std::byte* end,
                           std::byte* target) {
  constexpr size_t tile = 16 / sizeof(T);
  constexpr size_t block = 64 / sizeof(T);
  const int64_t step = plane.columns.source_step;
  const uint64_t rows = plane.rows.count;
  const auto bytes_loaded = static_cast<ptrdiff_t>((rows + tile - 1) / tile * 16);
  HWY_ALIGN T staged[block * block];

  uint64_t column = 0;
  for (; column + block <= plane.columns.count; column += block) {
    if (end - advance<T>(source, step > 0 ? column + block - 1 : column, step) < bytes_loaded)
      break;
    const bool has_next = column + 2 * block <= plane.columns.count;
    for (uint64_t row = 0; row < rows; row += block) {
      const size_t height = std::min<uint64_t>(block, rows - row);
      const std::byte* corner = advance<T>(source, column, step) + row * sizeof(T);
      for (size_t c = 0; c < block; c += tile) {
        for (size_t i = 0; has_next && i < tile; ++i) {
          __builtin_prefetch(advance<T>(corner, block + c + i, step), 0, 2);
        }
        for (size_t r = 0; r < height; r += tile) {
          transpose_tile(advance<T>(corner, c, step) + r * sizeof(T), step, staged + r * block + c,
                         block);
        }
      }
      for (size_t r = 0; r < height; ++r) {
        std::memcpy(target + ((row + r) * plane.rows.target_step + column) * sizeof(T),
                    staged + r * block, 64);
      }
    }
  }
  return column;
}

#endif

template <class T>
void copy_plane(const Plane& plane, const std::byte* source, [[maybe_unused]] const std::byte* end,
                std::byte* target) {
  const int64_t step = plane.columns.source_step;
  if (plane.columns.count == 1) return copy_column<T>(plane.rows, source, target);
  if (step == 1) return copy_rows<T>(plane, source, target);

  uint64_t transposed = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) <= 8) {
    if (plane.rows.source_step == 1) transposed = transpose_columns<T>(plane, source, end, target);
  }
#endif
  for (uint64_t row = 0; row < plane.rows.count; ++row) {
    const std::byte* from = advance<T>(source, row, plane.rows.source_step);
    std::byte* to = target + row * plane.rows.target_step * sizeof(T);
    uint64_t column = transposed;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) <= 8) {
      if (column == 0) column = copy_strided_vectors<T>(plane.columns.count, step, from, end, to);
    }
#endif
    for (; column < plane.columns.count; ++column) {
      std::memcpy(to + column * sizeof(T), advance<T>(from, column, step), sizeof(T));
    }
  }
}

template <class T>
void gather_as(const Box& box, const std::byte* source, std::byte* target) {
  const std::byte* end = source + (box.lowest() + box.extent()) * sizeof(T);
  for_each_plane(box, [&](const Plane& plane, int64_t from, uint64_t to) HWY_ATTR {
    copy_plane<T>(plane, source + from * sizeof(T), end, target + to * sizeof(T));
  });
}

void unpack_row(const Side& columns, const uint8_t* source, int64_t first, uint8_t* target) {
  uint64_t done = 0;
  const auto unpack_one = [&] {
    const int64_t index = first + static_cast<int64_t>(done) * columns.source_step;
    target[done++] = (source[index / 2] >> (index % 2 * 4)) & 15;
  };
  if (columns.source_step == 1) {
    if (first % 2 != 0) unpack_one();
    const hn::ScalableTag<uint8_t> d;
    for (; done + 2 * hn::Lanes(d) <= columns.count; done += 2 * hn::Lanes(d)) {
      const auto pairs = hn::LoadU(d, source + (first + done) / 2);
      hn::StoreInterleaved2(hn::And(pairs, hn::Set(d, 15)), hn::ShiftRight<4>(pairs), d,
                            target + done);
    }
  }
  while (done < columns.count) unpack_one();
}

void gather_elements(const Box& box, size_t width, const std::byte* source, std::byte* target) {
  switch (width) {
    case 1: return gather_as<uint8_t>(box, source, target);
    case 2: return gather_as<uint16_t>(box, source, target);
    case 4: return gather_as<uint32_t>(box, source, target);
    case 8: return gather_as<uint64_t>(box, source, target);
    default: return gather_as<__uint128_t>(box, source, target);
  }
}

void gather_packed(const Box& box, const std::byte* source, std::byte* target) {
  for_each_plane(box, [&](const Plane& plane, int64_t from, uint64_t to) HWY_ATTR {
    for (uint64_t row = 0; row < plane.rows.count; ++row) {
      unpack_row(plane.columns, reinterpret_cast<const uint8_t*>(source),
                 from + static_cast<int64_t>(row) * plane.rows.source_step,
                 reinterpret_cast<uint8_t*>(target) + to + row * plane.rows.target_step);
    }
  });
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(gather_elements);
HWY_EXPORT(gather_packed);

void gather(const Box& box, size_t width, const std::byte* source, std::byte* target) {
  HWY_DYNAMIC_DISPATCH(gather_elements)(box, width, source, target);
}

void gather_nibbles(const Box& box, const std::byte* source, std::byte* target) {
  HWY_DYNAMIC_DISPATCH(gather_packed)(box, source, target);
}

}  // namespace stfs
#endif
