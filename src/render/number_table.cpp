#include "render/formats.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/checked.h"
#include "base/error.h"
#include "content/joined.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// Each writes an element at `text`, which has room for `longest_cell`, and returns the end.
using Printer = char* (*)(const std::byte* element, char* text);
constexpr size_t longest_cell = 24;

template <class Integer>
char* print_integer(const std::byte* element, char* text) {
  return std::to_chars(text, text + longest_cell, load<Integer>(element)).ptr;
}

template <class Float>
char* print_float(const std::byte* element, char* text) {
  const auto value = load<Float>(element);
  if (std::isnan(value)) return std::copy_n("nan", 3, text);
  return std::to_chars(text, text + longest_cell, value, std::chars_format::scientific,
                       std::numeric_limits<Float>::max_digits10 - 1)
      .ptr;
}

char* print_boolean(const std::byte* element, char* text) {
  *text = *element == std::byte{0} ? '0' : '1';
  return text + 1;
}

struct CellStyle {
  Printer print;
  size_t width;
};

CellStyle style_for(Dtype dtype) {
  switch (dtype) {
    case Dtype::boolean: return {print_boolean, 1};
    case Dtype::u8: return {print_integer<uint8_t>, 3};
    case Dtype::i8: return {print_integer<int8_t>, 4};
    case Dtype::u16: return {print_integer<uint16_t>, 5};
    case Dtype::i16: return {print_integer<int16_t>, 6};
    case Dtype::u32: return {print_integer<uint32_t>, 10};
    case Dtype::i32: return {print_integer<int32_t>, 11};
    case Dtype::u64: return {print_integer<uint64_t>, 20};
    case Dtype::i64: return {print_integer<int64_t>, 20};
    case Dtype::f64: return {print_float<double>, 24};
    default: return {print_float<float>, 15};
  }
}

}  // namespace

ContentPtr make_number_table(Tensor tensor, char separator) {
  // Narrow floats are printed with F32's digits, so that a reader who lacks their type still gets
  // the exact values.
  if (kind_of(tensor.dtype()) == DtypeKind::floating && tensor.dtype() != Dtype::f64) {
    tensor.convert_to(Dtype::f32);
  }
  const auto elements = std::make_shared<TensorContent>(tensor);
  const size_t width = width_of(tensor.dtype());
  const uint64_t columns = tensor.layout.rank() == 0 ? 1 : tensor.layout.axes().back().size();
  const CellStyle style = style_for(tensor.dtype());
  const size_t pitch = style.width + 1;
  const std::optional<uint64_t> size = checked_multiply(tensor.layout.count(), pitch);
  if (!size) fail(EFBIG, "the table's size overflows");

  const auto read = [=](uint64_t offset, MutableBytes out) {
    if (out.empty()) return;
    uint64_t index = offset / pitch;
    uint64_t skipped = offset % pitch;
    const uint64_t count = divide_up(skipped + out.size(), pitch);
    scan(*elements, index * width, count * width, [&](Bytes piece) {
      for (size_t i = 0; i < piece.size(); i += width) {
        // Printed after enough spaces, a number is right-aligned in the bytes that end with it.
        std::array<char, 2 * longest_cell + 1> text;
        text.fill(' ');
        char* end = style.print(&piece[i], &text[longest_cell]);
        *end++ = ++index % columns == 0 ? '\n' : separator;
        out = copy_piece({end - pitch, pitch}, std::exchange(skipped, 0), out);
      }
    });
  };
  return make_content(*size, std::max(Cost::computed, elements->cost()), read);
}

}  // namespace stfs
