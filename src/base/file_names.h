// From tensor names to file names. Different names never give the same file name, and none gives
// one that starts with a dot.
#pragma once

#include <string>
#include <string_view>

namespace stfs {

inline constexpr size_t max_name_length = 255;

// The file name of a tensor whose name is also a folder's. The file lies inside that folder.
inline constexpr std::string_view self_name = "%self";

// Whether `file_name` would return `name` as it is.
bool is_own_file_name(std::string_view name);

std::string file_name(std::string_view name);

// Undoes `file_name`, unless that cut the name. A % that starts no escape stands for itself.
std::string unescaped(std::string_view file_name);
bool was_cut(std::string_view file_name);

}  // namespace stfs
