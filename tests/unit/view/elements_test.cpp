// Values that are computed from two files need nothing but their own Elements.
#include <gtest/gtest.h>

#include <array>

#include "io/touch_mapping.h"
#include "support/failure.h"
#include "support/memory_models.h"
#include "support/stored_array.h"
#include "tree/tree.h"

namespace stfs::test {
namespace {

// Each value is a byte of one file times the same byte of another.
class Products final : public Elements {
 public:
  Products(const Source& codes, const Source& scales)
      : Elements(Dtype::f32), sources_{&codes, &scales} {}

  std::span<const Source* const> sources() const override { return sources_; }

  void gather(const Box& box, std::byte* out) const override {
    const auto write = [&](const Box& one) {
      const auto factor = [&](size_t i) {
        return load<uint8_t>(sources_[i]->mapping() + one.source);
      };
      store(out + one.target * width(), static_cast<float>(factor(0) * factor(1)));
    };
    const auto write_all = [&] {
      split_box(
          box, [](const Box&) { return false; }, write);
    };
    touch_mapping(*sources_[0], [&] { touch_mapping(*sources_[1], write_all); });
  }

 private:
  std::array<const Source*, 2> sources_;
};

class ComputedElements : public testing::Test {
 protected:
  Catalog catalog() const {
    Catalog loaded = load_folder({{"m.sft", weights({"w"})}});
    loaded.derive(loaded.entries[0],
                  {std::make_shared<Products>(codes, scales), Layout::row_major(Shape{2, 3})});
    return loaded;
  }

  std::string read(std::string_view path) const {
    return read_whole(*tree.open(Tree::root, path).content);
  }

  TemporaryFolder folder;
  LocalSource codes{folder.write("codes", "\1\2\3\4\5\6"), IoMode::mmap};
  LocalSource scales{folder.write("scales", "\1\1\1\2\2\2"), IoMode::mmap};
  Tree tree{catalog(), {}};
};

TEST_F(ComputedElements, ServeViewsFormatsAndExports) {
  const std::string values = bytes_from<float>({1, 2, 3, 8, 10, 12});
  EXPECT_EQ(read("w"), values);
  EXPECT_EQ(read("w[:,1:].T.f64"), bytes_from<double>({2, 10, 3, 12}));
  EXPECT_TRUE(read("w.npy").ends_with(values));
  EXPECT_TRUE(read(".export/safetensors/model.safetensors").ends_with(values));
  EXPECT_NE(read("w.stats").find(R"("mean": 6,)"), std::string::npos);
}

TEST_F(ComputedElements, FailWhenTheFirstSourceIsCut) {
  std::filesystem::resize_file(codes.path(), 0);
  EXPECT_TRUE(fails_with(EIO, {codes.path(), "changed"}, [&] { read("w"); }));
}

TEST_F(ComputedElements, FailWhenTheSecondSourceChanges) {
  folder.write("scales", "other scales");
  EXPECT_TRUE(fails_with(EIO, {scales.path(), "changed"}, [&] { read("w"); }));
}

}  // namespace
}  // namespace stfs::test
