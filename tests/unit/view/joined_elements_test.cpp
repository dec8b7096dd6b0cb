#include "view/joined_elements.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "support/random.h"
#include "support/stored_array.h"
#include "view/computed_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

struct Cuboid {
  Shape start;
  Shape sizes;
};

// Sometimes as a pinwheel of five, which no sequence of straight cuts gives.
void cut_randomly(const Cuboid& whole, test::Random& random, std::vector<Cuboid>& pieces) {
  const size_t rank = whole.sizes.size();
  const size_t x = rank > 0 ? random.below(rank) : 0;
  if (rank == 0 || whole.sizes[x] < 2 || random.below(7) == 0) return pieces.push_back(whole);
  const size_t y = (x + 1) % rank;
  const auto part = [&](Interval along_x, Interval along_y) {
    Cuboid piece = whole;
    for (const auto& [axis, interval] : {std::pair{y, along_y}, {x, along_x}}) {
      piece.start[axis] = whole.start[axis] + interval.begin;
      piece.sizes[axis] = interval.size();
    }
    cut_randomly(piece, random, pieces);
  };
  const uint64_t w = whole.sizes[x];
  const uint64_t h = whole.sizes[y];
  if (x != y && w > 2 && h > 2 && random.below(3) == 0) {
    part({0, w - 1}, {0, 1});
    part({w - 1, w}, {0, h - 1});
    part({1, w}, {h - 1, h});
    part({0, 1}, {1, h});
    return part({1, w - 1}, {1, h - 1});
  }
  const uint64_t middle = 1 + random.below(w - 1);
  part({0, middle}, {0, h});
  part({middle, w}, {0, h});
}

struct RandomCut {
  explicit RandomCut(test::Random& random) {
    for (uint64_t rank = random.below(5); rank > 0; --rank) shape.push_back(1 + random.below(7));
    cut_randomly({Shape(shape.size()), shape}, random, pieces);
    std::ranges::shuffle(pieces, std::mt19937_64(random.bits()));
  }

  // Nothing if a piece sticks out.
  std::optional<Tiling> tiling() const {
    Tiling made(shape);
    for (const auto& [start, sizes] : pieces) {
      if (!made.add(start, sizes)) return std::nullopt;
    }
    return made;
  }

  Shape shape;
  std::vector<Cuboid> pieces;
};

std::string random_steps(const Shape& shape, test::Random& random) {
  std::string index;
  for (const uint64_t length : std::span(shape).first(random.below(shape.size() + 1))) {
    const uint64_t a = random.below(length);
    const uint64_t b = random.below(length);
    const std::array<std::string, 6> choices{
        ":",
        std::to_string(a),
        fmt::format("{}:{}", std::min(a, b), std::max(a, b) + 1),
        fmt::format("::{}", random.one_of({2, 3, -1, -2})),
        fmt::format("{}::-1", a),
        fmt::format("{}and{}and:", a, b)};
    index += (index.empty() ? "[" : ",") + choices[random.below(choices.size())];
  }
  return index + (index.empty() ? "" : "]") + random.one_of({"", "", ".T", ".f32", ".T.be"});
}

TEST(JoinedElements, AnyViewOfRandomPiecesEqualsThatOfTheWhole) {
  test::Random random(1);
  for (int round = 0; round < 150; ++round) {
    const RandomCut cut(random);
    const test::StoredArray array(Dtype::i16, cut.shape,
                                  random.bytes(2 * *element_count(cut.shape)),
                                  random.one_of({IoMode::mmap, IoMode::pread}));
    const Tensor whole = array.view();
    Tiling tiling = cut.tiling().value();
    ASSERT_FALSE(tiling.prove());
    const auto open = [&](uint32_t number, Region) {
      Tensor piece = whole;
      for (size_t axis = 0; axis < cut.shape.size(); ++axis) {
        const stfs::Run run{static_cast<int64_t>(cut.pieces[number].start[axis]),
                            cut.pieces[number].sizes[axis]};
        piece.layout.select(axis, {&run, 1});
      }
      // These conversions change no value, but such a piece cannot be gathered by strides.
      return number % 5 == 4 ? rounded_to(rounded_to(piece, Dtype::f32), Dtype::i16) : piece;
    };
    const std::vector files(cut.pieces.size(), &whole.source());
    const Tensor joined{
        std::make_shared<JoinedElements>(
            Dtype::i16, JoinedElements::Pieces{std::move(tiling), files, open}, whole.source()),
        whole.layout};
    for (int view = 0; view < 12; ++view) {
      const std::string steps = random_steps(cut.shape, random);
      const std::string expected = test::read_whole(TensorContent(array.view(steps)));
      const TensorContent content(apply_steps(joined, parse_view(steps).steps));
      ASSERT_EQ(test::read_whole(content), expected) << bracketed(cut.shape) << steps;
      const size_t offset = random.below(expected.size());
      const size_t length = 1 + random.below(expected.size() - offset);
      ASSERT_EQ(test::read_range(content, offset, length), expected.substr(offset, length));
      content.lend(offset, length,
                   [&](Bytes lent) { EXPECT_EQ(text_of(lent), expected.substr(offset, length)); });
    }
  }
}

TEST(JoinedElements, ARunInsideOnePieceIsLentAndOpensNoOther) {
  const test::StoredArray array(Dtype::u8, {2, 3}, "abcdef");
  Tiling tiling({4, 3});
  ASSERT_TRUE(tiling.add(Shape{0, 0}, Shape{2, 3}) && tiling.add(Shape{2, 0}, Shape{2, 3}));
  ASSERT_FALSE(tiling.prove());
  const Source& file = array.view().source();
  std::vector<uint32_t> opened;
  const auto open = [&](uint32_t number, Region) { return opened.push_back(number), array.view(); };
  const TensorContent content(
      {std::make_shared<JoinedElements>(
           Dtype::u8, JoinedElements::Pieces{std::move(tiling), {&file, &file}, open}, file),
       Layout::row_major(Shape{4, 3})});
  EXPECT_TRUE(content.lend(7, 4, [&](Bytes lent) { EXPECT_EQ(lent.data(), file.mapping() + 2); }));
  EXPECT_EQ(opened, std::vector<uint32_t>{1});
  EXPECT_FALSE(content.lend(4, 4, [](Bytes) {}));
}

TEST(Tiling, APieceThatIsRemovedMovedOrGrownIsFound) {
  test::Random random(2);
  for (int round = 0; round < 1000; ++round) {
    RandomCut cut(random);
    Cuboid& chosen = cut.pieces.back();
    const size_t axis = random.below(std::max<size_t>(cut.shape.size(), 1));
    if (cut.shape.empty() || round % 4 == 0) {
      cut.pieces.pop_back();
    } else if (round % 4 == 3) {  // A second copy, beside its place.
      Cuboid copy = chosen;
      ++copy.start[axis];
      if (std::ranges::any_of(cut.pieces, [&](const Cuboid& c) {
            return c.start == copy.start && c.sizes == copy.sizes;
          }))
        continue;
      cut.pieces.push_back(std::move(copy));
    } else {
      ++(round % 4 == 1 ? chosen.start : chosen.sizes)[axis];
    }
    std::optional<Tiling> tiling = cut.tiling();
    if (!tiling) continue;
    const Tiling::Fault fault = tiling->prove().value();
    const auto holds_it = [&](uint32_t piece) {
      return std::ranges::equal(
          tiling->region_of(piece), fault.position,
          [](Interval each, uint64_t at) { return each.begin <= at && at < each.end; });
    };
    const size_t holders = std::ranges::count_if(tiling->pieces(), holds_it);
    EXPECT_NE(holders, 1);
    EXPECT_EQ(fault.pieces.size(), std::min<size_t>(holders, 2));
    EXPECT_TRUE(std::ranges::all_of(fault.pieces, holds_it));
  }
}

TEST(Tiling, AnExactCopyIsAReplica) {
  Tiling tiling({4});
  for (const uint64_t start : {2, 0, 2}) ASSERT_TRUE(tiling.add(Shape{start}, Shape{2}));
  ASSERT_FALSE(tiling.prove());
  ASSERT_EQ(tiling.replicas().size(), 1);
  EXPECT_EQ(tiling.replicas()[0].piece, 2);
  EXPECT_EQ(tiling.replicas()[0].original, 0);
}

}  // namespace
}  // namespace stfs
