#include "catalog/quantised/operand_reader.h"

#include <numeric>

#include "base/checked.h"
#include "tensor/kernels/convert.h"

namespace stfs::quantised {
namespace {

// This many codes of any width fill whole words.
constexpr uint64_t codes_in_whole_words = 32;

void convert_to_floats(Dtype dtype, const std::byte* source, std::span<float> out) {
  convert(dtype, source, Dtype::f32, std::as_writable_bytes(out).data(), out.size());
}

StreamDecoder stream_decoder_for(const Operand& operand) {
  std::array<float, 256> table;
  const std::span<float> values = std::span(table).first(size_t{1} << operand.bits);
  if (operand.codebook != nullptr) {
    read_numbers(*operand.codebook, values);
  } else {
    std::array<uint8_t, 256> codes;
    std::iota(codes.begin(), codes.end(), 0);
    convert_to_floats(operand.read_as.value_or(Dtype::u8), std::as_bytes(std::span(codes)).data(),
                      values);
  }
  // These codes cross the ends of words, so each gets its 1 by itself, modulo 8.
  if (operand.is_less_one && operand.bits == 3)
    std::rotate(values.begin(), values.begin() + 1, values.end());
  return {values, operand.packing == Packing::high_half_first};
}

template <class Change>
void change_words(MutableBytes bytes, Change change) {
  for (size_t at = 0; at < bytes.size(); at += 4)
    store<uint32_t>(&bytes[at], change(load<uint32_t>(&bytes[at])));
}

// Interleaves the nibbles of the low half with those of the high half.
uint32_t in_plain_order(uint32_t word) {
  word = (word & 0xFF0000FF) | (word << 8 & 0x00FF0000) | (word >> 8 & 0x0000FF00);
  return (word & 0xF00FF00F) | (word << 4 & 0x0F000F00) | (word >> 4 & 0x00F000F0);
}

}  // namespace

OperandReader::OperandReader(const Operand& operand)
    : operand_(operand),
      tensor_(operand.tensor->uncast_tensor()),
      number_dtype_(
          operand.read_as.value_or(operand.bits > 0 ? Dtype::u8 : tensor_.elements->dtype())) {
  Layout& layout = tensor_.layout;
  if (operand.is_transposed) layout.reverse_axes();
  if (layout.rank() == 2 && layout.axes()[1].size() == operand.row_length) {
    steps_.emplace(layout.axes()[0].run(0).step, layout.axes()[1].run(0).step);
  } else if (layout.contiguous_start()) {
    steps_.emplace(operand.row_length, 1);
  }
  const bool is_bytes = operand.bits == 8 && operand.codebook == nullptr;
  if (operand.packing != Packing::none && operand.packing != Packing::down_columns && !is_bytes) {
    stream_.emplace(stream_decoder_for(operand));
  }
  if (operand.packing == Packing::down_columns && tensor_.elements->width() == 1) {
    // Each code once, in order.
    const auto codes = std::to_array<uint8_t>({0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE});
    stream_decoder_for(operand).decode(std::as_bytes(std::span(codes)).data(), 0, half_bytes_);
  }
}

Rectangle OperandReader::stored_under(const Rectangle& numbers) const {
  if (operand_.packing == Packing::none) return numbers;
  const uint64_t element_bits = 8 * tensor_.elements->width();
  const auto elements_under = [&](uint64_t first, uint64_t end) {
    const uint64_t start = first * operand_.bits / element_bits;
    return Stretch{start, divide_up(end * operand_.bits, element_bits) - start};
  };
  const auto& [rows, columns] = numbers;
  if (operand_.packing == Packing::down_columns)
    return {elements_under(rows.first, rows.end()), columns};
  return {rows,
          elements_under(columns.first - columns.first % codes_in_whole_words, columns.end())};
}

std::optional<Box> OperandReader::box_of(const Rectangle& stored) const {
  if (!steps_) return std::nullopt;
  const auto& [rows, columns] = stored;
  const auto [row_step, column_step] = *steps_;
  Box box;
  box.source = Run{0, 0, row_step}.at(rows.first) + Run{0, 0, column_step}.at(columns.first);
  box.rank = 2;
  box.sides[0] = {rows.count, row_step, columns.count};
  box.sides[1] = {columns.count, column_step, 1};
  return box;
}

void OperandReader::fetch(const Rectangle& stored, MutableBytes out) const {
  const Elements& elements = *tensor_.elements;
  if (const std::optional<Box> box = box_of(stored)) {
    elements.gather(*box, out.data());
    elements.finish(out);
  } else {
    const auto& [rows, columns] = stored;
    for (uint64_t i = 0; i < rows.count; ++i) {
      elements.read(tensor_.layout, (rows.first + i) * operand_.row_length + columns.first,
                    columns.count, &out[i * columns.count * elements.width()]);
    }
  }
  if (operand_.packing == Packing::even_then_odd) change_words(out, in_plain_order);
  if (operand_.is_less_one && operand_.bits != 3) {
    // The writer subtracted from whole words, so the carries undo its borrows.
    const uint32_t ones = UINT32_MAX / ((1U << operand_.bits) - 1);
    change_words(out, [=](uint32_t word) { return word + ones; });
  }
}

void OperandReader::read(const Rectangle& numbers, std::span<float> out) const {
  const Tile tile(*this, numbers);
  const auto& [rows, columns] = numbers;
  // Unpacked rows follow one another in the tile.
  if (operand_.packing == Packing::none) return tile.decode(rows.first, columns.first, out);
  for (uint64_t i = 0; i < rows.count; ++i) {
    tile.decode(rows.first + i, columns.first, out.subspan(i * columns.count, columns.count));
  }
}

void OperandReader::prefetch(const Rectangle& numbers) const {
  if (const std::optional<Box> box = box_of(stored_under(numbers)))
    tensor_.elements->prefetch(*box);
}

OperandReader::Tile::Tile(const OperandReader& reader, const Rectangle& numbers)
    : reader_(reader),
      stored_(reader.stored_under(numbers)),
      bytes_(stored_.area() * reader.tensor_.elements->width()) {
  reader.fetch(stored_, bytes_.bytes());
}

const std::byte* OperandReader::Tile::stored_row(uint64_t row) const {
  return bytes_.data() +
         (row - stored_.rows.first) * stored_.columns.count * reader_.tensor_.elements->width();
}

void OperandReader::Tile::decode(uint64_t row, uint64_t column, std::span<float> out) const {
  const Operand& operand = reader_.operand_;
  const size_t width = reader_.tensor_.elements->width();
  if (operand.packing == Packing::none) {
    return convert_to_floats(reader_.number_dtype_,
                             stored_row(row) + (column - stored_.columns.first) * width, out);
  }
  if (operand.packing == Packing::down_columns) {
    const uint64_t bit = row * operand.bits;
    const size_t skipped = (column - stored_.columns.first) * width;
    if (width == 1) {
      const std::byte* next = stored_row(bit / 8) + skipped;
      for (float& value : out) value = reader_.half_bytes_[load<uint8_t>(next++) >> bit % 8 & 15];
      return;
    }
    return unpack_across(stored_row(bit / 32) + skipped,
                         stored_row((bit + operand.bits - 1) / 32) + skipped, bit % 32,
                         operand.bits, out);
  }
  const uint64_t inside = column - stored_.columns.first * width * 8 / operand.bits;
  if (reader_.stream_) return reader_.stream_->decode(stored_row(row), inside, out);
  convert_to_floats(reader_.number_dtype_, stored_row(row) + inside, out);
}

size_t OperandReader::Tile::decode_in_one_pass(uint64_t row, uint64_t column,
                                               const Scaling& scaling, uint64_t first,
                                               one_pass::Output out) const {
  const Operand& operand = reader_.operand_;
  const size_t width = reader_.tensor_.elements->width();
  const size_t skipped = (column - stored_.columns.first) * width;
  if (operand.packing == Packing::none && reader_.number_dtype_ == Dtype::f8_e4m3)
    return one_pass::scale_e4m3(stored_row(row) + skipped, scaling, first, out);
  if (operand.packing == Packing::down_columns && width == 4) {
    const uint64_t bit = row * operand.bits;
    return one_pass::scale_across(stored_row(bit / 32) + skipped, bit % 32, operand.bits, scaling,
                                  first, out);
  }
  if (!reader_.stream_ || operand.bits != 4 || column % 2 != 0) return 0;
  return one_pass::scale_half_bytes(
      stored_row(row) + (column / 2 - stored_.columns.first * width), reader_.stream_->values(),
      operand.packing == Packing::high_half_first, scaling, first, out);
}

void read_numbers(const Entry& tensor, std::span<float> out, uint64_t first) {
  OperandReader({&tensor, tensor.count()}).read({{0, 1}, {first, out.size()}}, out);
}

}  // namespace stfs::quantised
