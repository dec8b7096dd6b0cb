// Strict JSON for headers and indexes, which can have hundreds of MiB. It uses simdjson's On-Demand
// parser, which by itself checks only what is touched. Configs are read as a Document instead.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace stfs::json {

using Value = simdjson::ondemand::value;
using Type = simdjson::ondemand::json_type;

// Room for a text, with the spare capacity that saves `parse` from copying it.
std::string padded_text(size_t length);

// Passes the top object or array to `read`, which must consume all of it. Strings live until that
// returns. Invalid JSON throws Damage, as "PATH: its WHAT is not valid JSON".
void parse(std::string& text, std::string_view path, std::string_view what,
           FunctionRef<void(Value)> read);

// Consumes a value that nobody wants, checking all of it. `depth` counts the containers around it.
void skip(Value value, std::string_view path, size_t depth);

// Consumes a value as `skip` does, and gives a phrase for it, such as "an array" or "1200".
std::string describe(Value value, std::string_view path, size_t depth);

template <class Visit>
void for_each_field(Value object, Visit visit) {
  for (simdjson::ondemand::field field : object.get_object()) {
    const std::string_view key = field.unescaped_key();
    visit(key, field.value());
  }
}

}  // namespace stfs::json
