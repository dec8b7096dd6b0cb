// The options that decide what a catalog holds. options/table.cpp spells them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/source.h"
#include "tensor/dtype.h"

namespace stfs {

struct ReadOptions {
  IoMode io = IoMode::automatic;
  bool partial = false;
  std::string variant;
};

struct EditOptions {
  bool dequantise = false;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::string strip;
  std::optional<Dtype> dtype;

  bool filters() const { return !include.empty() || !exclude.empty(); }
  bool is_empty() const { return !dequantise && !filters() && strip.empty() && !dtype; }
};

}  // namespace stfs
