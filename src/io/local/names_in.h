// Lists a folder. libstdc++'s directory_iterator ends the process when an allocation fails.
#pragma once

#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

namespace stfs {

// In no order, and without "." and "..". After an error there are none.
std::vector<std::string> names_in(const std::string& folder, std::error_code& error,
                                  size_t most = SIZE_MAX);

}  // namespace stfs
