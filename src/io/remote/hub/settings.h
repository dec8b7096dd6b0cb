// What the environment says of the Hugging Face Hub, as huggingface_hub reads it.
#pragma once

#include <filesystem>
#include <vector>

#include "io/remote/http/url.h"

namespace stfs::hub {

http::Url endpoint();
std::string token();  // Empty if there is none.
bool is_offline();
std::vector<std::filesystem::path> cache_folders();

}  // namespace stfs::hub
