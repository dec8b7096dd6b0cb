// A process that we started. The process never outlives this object, and its id cannot be reused
// until we have waited for it.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "base/scope_guard.h"

namespace stfs {

class ChildProcess : Immovable {
 public:
  struct Inherited {
    int ours;
    int as;  // 1, 2 or 3.
  };

  // The child gets standard error and `inherited`, and no other descriptor: above all
  // not /dev/fuse, which would keep a dead mount from failing. `arguments` start with
  // the program's name.
  ChildProcess(const std::string& program, std::vector<std::string> arguments,
               std::span<const Inherited> inherited);
  ~ChildProcess();

  // Both return the child's wait status, once the child is gone.
  int wait();
  int end(int signal);

 private:
  pid_t pid_ = 0;  // 0 once it is gone.
  int status_ = 0;
};

// This very program, even if its file has been replaced since.
inline constexpr const char* own_program = "/proc/self/exe";

}  // namespace stfs
