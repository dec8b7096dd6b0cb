// The keys of a GGUF header. Single values become text at once. Arrays, such as a vocabulary of
// 250,000 tokens, are passed over until someone asks for them.
#pragma once

#include <map>

#include "format/gguf/fields.h"
#include "format/weight_file.h"

namespace stfs::gguf {

struct Keys {
  Metadata values;  // All but the arrays.
  // By tensor: ComfyUI stores some as [N/256,256], so that their rows are whole blocks.
  std::map<std::string, Shape, std::less<>> true_shapes;
};

Keys read_keys(Fields& fields, Findings& findings);

// Reads the header again, and gives each array as JSON text.
Metadata read_all_keys(const Source& source);

}  // namespace stfs::gguf
