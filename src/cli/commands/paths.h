// Help with the paths of a tree: how a path may go on, and what a mistyped path was meant to be.
#pragma once

#include <string>
#include <vector>

#include "tree/tree.h"

namespace stfs {

// The entries of the folder in `start` that begin with the rest of `start`, each as a whole path.
// Folders end in a slash. Names with a leading dot come only when asked for, and rows never.
std::vector<std::string> paths_starting_with(const Tree& tree, std::string_view start);

// If `start` names an array, perhaps followed by the start of a word: the paths of that array with
// one more step or format.
std::vector<std::string> views_starting_with(const Tree& tree, std::string_view start);

// Every file below what `paths_starting_with` gives, other than slices.
std::vector<std::string> files_below(const Tree& tree, const std::string& folder);

// Up to three files whose paths are nearly `path`, with the view that it asks for.
std::vector<std::string> nearest_paths(const Tree& tree, std::string_view path);

}  // namespace stfs
