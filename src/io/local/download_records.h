// What huggingface_hub leaves on the disk about the files that it has downloaded.
#pragma once

#include <ctime>
#include <filesystem>
#include <string>

namespace stfs {

// The SHA-256 that the Hub gave for the file at this absolute path, in its cache or in a folder of
// `hf download --local-dir`. Empty if there is no record, or the file was replaced after it.
std::string recorded_sha256(const std::filesystem::path& path, timespec modified);

}  // namespace stfs
