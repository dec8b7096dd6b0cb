// Follows a Recipe for one rectangle of a weight at a time. It reads only the codes and the scales
// of that rectangle, and each value stays in the first-level cache until it is rounded.
#pragma once

#include <vector>

#include "catalog/quantised/operand_reader.h"

namespace stfs::quantised {

class TileDecoder {
 public:
  // `dtype` is a conversion target.
  TileDecoder(const Recipe& recipe, Dtype dtype);

  // Writes the values in row-major order. Fails with EIO if a row's group does not exist.
  void decode(const Rectangle& tile, std::byte* out);

 private:
  // The part of the scales, zero points or biases that the current tile needs.
  struct Factors {
    explicit Factors(const Operand& operand);
    Factor row(uint64_t start, float otherwise) const;

    std::optional<OperandReader> reader;
    std::vector<float> values;
  };

  void find_factor_rows(Interval rows);
  bool find_groups(Interval rows);
  void read_factors(Interval columns);

  const Recipe& recipe_;
  Dtype dtype_;
  OperandReader codes_;
  Factors scales_, zeros_, biases_;
  float global_scale_ = 1;
  std::vector<uint64_t> factor_rows_;  // For each row of the tile.
  std::vector<uint64_t> rows_read_;    // The same, in order and without repeats.
};

}  // namespace stfs::quantised
