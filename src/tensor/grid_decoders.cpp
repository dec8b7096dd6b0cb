#include "tensor/kernels/blocks.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cstring>
#include <exception>

#include "base/text.h"

namespace stfs {
namespace {

constexpr const char* library_name = "libggml-base.so.0";

struct Library {
  using Decoder = void (*)(const void* blocks, float* values, int64_t value_count);

  Library() {
    // Loading the library installs a handler that would start a debugger on our process.
    const std::terminate_handler ours = std::get_terminate();
    void* const handle = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
    std::set_terminate(ours);
    for (size_t i = 0; handle != nullptr && i < decoders.size(); ++i) {
      const auto type = static_cast<Dtype>(i);
      if (!is_grid_type(type)) continue;
      const std::string name = "dequantize_row_" + lower_case(code_of(type));
      decoders[i] = reinterpret_cast<Decoder>(dlsym(handle, name.c_str()));
      if (decoders[i] == nullptr) failure = fmt::format("{} has no {}", library_name, name);
    }
    if (handle == nullptr) failure = dlerror();
  }

  std::array<Decoder, dtype_count> decoders{};
  std::string failure;
};

const Library& library() {
  static const Library loaded;
  return loaded;
}

}  // namespace

std::string why_no_grid_decoder(Dtype type) {
  if (library().decoders[static_cast<size_t>(type)] != nullptr) return "";
  return fmt::format(
      "{} is decoded by ggml's library ({}); install llama.cpp or ggml, or put the folder of its "
      "{} "
      "in LD_LIBRARY_PATH",
      code_of(type), library().failure, library_name);
}

// The library takes both sides to be aligned, which neither a file nor a reader's buffer need be.
void decode_grid_blocks(Dtype type, const std::byte* blocks, size_t count, float* values) {
  const Library::Decoder decode = library().decoders[static_cast<size_t>(type)];
  const Block size = block_of(type);
  alignas(64) std::array<std::byte, 128> block;
  alignas(64) std::array<float, 256> decoded;
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(block.data(), blocks + i * size.bytes, size.bytes);
    decode(block.data(), decoded.data(), decoded.size());
    std::memcpy(values + i * decoded.size(), decoded.data(), sizeof decoded);
  }
}

}  // namespace stfs
