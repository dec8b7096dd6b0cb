// A file whose content is made when it is asked for.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "content/content.h"
#include "runtime/lazy.h"

namespace stfs {

struct GeneratedFile {
  std::string path;
  // Called for each `open` and `stat`, so it must read no tensor data, and be cheap after
  // the first call.
  std::function<ContentPtr()> open;
  std::string refusal;  // If it is not empty, the file has a size but cannot be opened.
};

using GeneratedFiles = std::vector<GeneratedFile>;

// For a content that all readers can share: it is made on first use, and kept.
inline std::function<ContentPtr()> made_once(std::function<ContentPtr()> make) {
  return [lazy = std::make_shared<Lazy<ContentPtr>>(std::move(make))] { return lazy->get(); };
}

}  // namespace stfs
