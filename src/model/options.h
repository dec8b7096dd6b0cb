// The options that decide what a catalog holds. options/table.cpp spells them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/opener.h"
#include "remote/options.h"
#include "view/grammar.h"

namespace stfs {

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

struct RenameRule {
  std::string from;
  std::string to;  // It has no more stars than `from`.
};

struct ViewRule {
  std::string glob;
  std::string text;  // Of the steps, for messages.
  ViewSpec spec;
};

struct EditOptions {
  bool dequantise = false;
  bool keeps_codes = false;    // nodequantize
  bool judges_values = false;  // For `check` and `diff`, which decode what they can unasked.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::string strip;
  std::vector<RenameRule> renames;
  std::vector<ViewRule> views;
  std::optional<Dtype> dtype;
  std::vector<std::string> patches;

  bool decodes_unasked() const { return judges_values && !dequantise && !keeps_codes; }
  bool filters() const { return !include.empty() || !exclude.empty(); }
  bool is_empty() const {
    return !dequantise && !filters() && strip.empty() && renames.empty() && views.empty() &&
           !dtype && patches.empty();
  }
};

}  // namespace stfs
