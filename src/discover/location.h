// From what a user calls SOURCE to a Folder or a file. Only this knows where models can lie.
#pragma once

#include <functional>

#include "io/opener.h"
#include "io/remote/options.h"

namespace stfs {

// The options that decide how a SOURCE is found and read. options/table.cpp spells them.
struct ReadOptions {
  IoMode io = IoMode::automatic;
  bool partial = false;
  std::string variant;
  CacheOptions cache;
  // If it is set, a download stands in for the Hub's file only once its hash is right. It is told
  // of each download that is passed over, from any thread.
  std::function<void(const std::string& warning)> on_wrong_download;
  // Loading a model makes it. The patches and other models that the model draws on share it.
  std::shared_ptr<Opener> opener;
};

// `source` is a file, an index, a folder, "hf:ORG/NAME[@REVISION]", or an address.
Location locate(const std::string& source, const ReadOptions& options);

}  // namespace stfs
