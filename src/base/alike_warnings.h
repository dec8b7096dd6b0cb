// Folds a flood of warnings, for a person at a terminal.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace stfs {

// Warnings are alike if they differ only in quoted names, paths and numbers. Of many that are
// alike, the first few stay, and a line after them counts the rest.
std::vector<std::string> fold_alike(std::span<const std::string> warnings);

}  // namespace stfs
