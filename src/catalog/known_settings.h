// Checks the settings of a JSON object against a table of the settings that a reader understands.
#pragma once

#include <string>

#include "catalog/ledger.h"
#include "json/document.h"

namespace stfs {

// A row of such a table. Its lists are words, divided by spaces.
struct KnownSettings {
  std::string_view keys;    // "*" stands for any key whose value is an object.
  std::string_view values;  // In lower case; empty if any will do.
  // The keys that lead here, such as "groups.*.weights"; empty for the top. The members of an
  // object are looked at only if some row is about them.
  std::string_view inside;
};

Ledger<json::Node> ledger_of(json::Node object);

// Claims what the table knows, and describes the first setting that is left, as in "the setting
// 'rotation' with the value 'hadamard'". Empty if there is none. A setting that is null, false or
// empty is switched off, so it needs no claim.
std::string find_unknown_setting(const Ledger<json::Node>& settings,
                                 std::span<const KnownSettings> table);

}  // namespace stfs
