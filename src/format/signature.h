// What a file is, judged by its first bytes and never by its name.
#pragma once

#include "io/source.h"

namespace stfs {

enum class FileKind { safetensors, zip, tar, pickle, json };

// Fails with EINVAL for anything else, saying what it is if that is known.
FileKind identify(const Source& source);

}  // namespace stfs
