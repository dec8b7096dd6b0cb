// A process that we started. It never outlives this object, and its id is ours until then.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

namespace stfs {

class ChildProcess {
 public:
  struct Inherited {
    int ours;
    int as;  // 1, 2 or 3.
  };

  // It gets standard error and `inherited`, and no other descriptor: above all not /dev/fuse,
  // which would keep a dead mount from failing. `arguments` start with its name.
  ChildProcess(const std::string& program, std::vector<std::string> arguments,
               std::span<const Inherited> inherited);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Both return its wait status, once it is gone.
  int wait();
  int end(int signal);

 private:
  pid_t pid_ = 0;  // 0 once it is gone.
  int status_ = 0;
};

// This very program, even if its file has been replaced since.
inline constexpr const char* own_program = "/proc/self/exe";

}  // namespace stfs
