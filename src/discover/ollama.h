// Ollama keeps each model as a GGUF file under the name of its hash, which a manifest gives:
//
//   manifests/registry.ollama.ai/library/NAME/TAG      blobs/sha256-HASH
//
// Neither the store nor a manifest is a SOURCE. These fail with the blob to use instead, and return
// if they are given something else.
#pragma once

#include "discover/location.h"

namespace stfs {

void refuse_ollama_manifest(const Source& file);

// For the store, the folder above it, and any folder in it.
void refuse_ollama_store(const Folder& folder, const ReadOptions& options);

}  // namespace stfs
