#include "json/encoding.h"

#include <rapidjson/encodedstream.h>

#include "json/rapidjson_adapters.h"

namespace stfs::json {

std::string to_utf8(std::string bytes) {
  using namespace rapidjson;
  MemoryStream stored(bytes.data(), bytes.size());
  AutoUTFInputStream<unsigned, MemoryStream> input(stored);
  if (input.GetType() == kUTF8) return std::move(bytes.erase(0, input.HasBOM() ? 3 : 0));

  StringOutput output;
  // The stream is one unit ahead of its reader, and gives zeros after the end.
  while (input.Peek() != 0 || input.Tell() < bytes.size()) {
    unsigned code = 0;
    const bool is_valid = AutoUTF<unsigned>::Decode(input, &code) && code <= 0x10FFFF;
    is_valid ? UTF8<>::Encode(output, code) : output.Put('\xFF');
  }
  return std::move(output.text);
}

}  // namespace stfs::json
