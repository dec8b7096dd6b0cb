// A mount that lasts as long as this object, made by the real mount.safetensors.
#pragma once

#include <optional>
#include <string>

#include "base/child_process.h"
#include "base/descriptor.h"

namespace stfs::gpu_check {

class OwnMount {
 public:
  // Fails with the helper's own message.
  OwnMount(const std::string& source, const std::string& mountpoint);
  ~OwnMount();

 private:
  Descriptor output_;
  std::optional<ChildProcess> daemon_;
};

}  // namespace stfs::gpu_check
