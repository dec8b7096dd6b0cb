// An adapter's file, read without regard to any base: its keys sorted into modules, each with its
// settings. Every key has a place, and every pair is whole.
#pragma once

#include "catalog/adapters/keys.h"
#include "catalog/adapters/settings.h"

namespace stfs::adapters {

// The name of a module or of a whole tensor, as the adapter spells it after the prefix.
struct Origin {
  std::string name;
  const Prefix* prefix;
  const Settings* settings;
  size_t wrappers;  // As in Key.
};

struct Module : Origin {
  PairForm form = PairForm::linear;
  std::array<const Entry*, slot_count> slots{};

  const Entry* operator[](Slot slot) const { return slots[static_cast<size_t>(slot)]; }
};

struct WholeTensor : Origin {
  const Entry* entry;
};

struct Adapter {
  // Fails by name if any setting or key is not understood.
  Adapter(const Catalog& base, const ScaledSource& source);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const;

  // The config of the whole adapter, or settings of the kind `none`.
  const Settings& config() const { return settings.at(""); }

  std::string path;
  double strength;
  Catalog files;
  std::map<std::string_view, Settings> settings;  // By prefix; "" for a config file.
  std::vector<Module> modules;
  std::vector<WholeTensor> wholes;
};

// Reads both tensors, up to their first difference. They have real values.
bool have_same_values(Tensor a, Tensor b);

}  // namespace stfs::adapters
