// The name of a view. A mapped source and one that is read must give the same bytes.
#include <array>

#include "base/file_names.h"
#include "fuzz/fuzzer.h"
#include "render/formats.h"
#include "support/random.h"
#include "support/stored_array.h"

namespace stfs::test::view_name_fuzzer {
namespace {

struct Twins {
  Twins(Dtype dtype, const Shape& shape)
      : bytes(Random(1).bytes(byte_count(dtype, shape).value())),
        mapped(dtype, shape, bytes, IoMode::mmap),
        read(dtype, shape, bytes, IoMode::pread) {}

  std::string bytes;
  StoredArray mapped, read;
};

}  // namespace

void fuzz(std::string_view input) {
  static const std::array<Twins, 7> arrays{{{Dtype::bf16, {40, 36}},
                                            {Dtype::i64, {2, 3, 1, 4}},
                                            {Dtype::f4, {6, 10}},
                                            {Dtype::f6_e2m3, {4, 8}},
                                            {Dtype::c64, {5}},
                                            {Dtype::f32, {}},
                                            {Dtype::u8, {0, uint64_t{1} << 62}}}};
  if (input.empty() || input.size() > max_name_length) return;
  const Twins& twins = arrays[static_cast<uint8_t>(input[0]) % arrays.size()];
  const std::string name = bracket_leading_index(input.substr(1));

  Results results;
  const Format format = parse_view(name).format;
  const ContentPtr mapped = render({twins.mapped.view(name), format, "w", "mapped"}, results);
  const ContentPtr read = render({twins.read.view(name), format, "w", "read"}, results);
  if (mapped->cost() == Cost::whole_pass && twins.mapped.view(name).layout.count() > 5000) return;
  read_ends(*mapped);
  const size_t length = std::min<uint64_t>(mapped->size(), 4096);
  require(read_range(*mapped, 0, length) == read_range(*read, 0, length));
}

const Registration registration("view_name", fuzz);

}  // namespace stfs::test::view_name_fuzzer
