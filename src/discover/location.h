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
  // If this is set, a download stands in for the Hub's file only once its hash is right. The
  // function is told of each download that is passed over, from any thread.
  std::function<void(const std::string& warning)> on_wrong_download;
  // Made when a model is loaded, and shared with the patches and other models that it draws on.
  std::shared_ptr<Opener> opener;
};

// `source` is a file, an index, a folder, "hf:ORG/NAME[@REVISION]", or an address.
Location locate(const std::string& source, const ReadOptions& options);

}  // namespace stfs
