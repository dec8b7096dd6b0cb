// How the stand-in refuses, complains and misbehaves. It is set up through the environment, which
// every call of cuInit reads anew.
//
// FAKE_CUDA_TRAITS holds any of these words:
//   exclusive   the compute mode allows one process
//   no_export   cuIpcGetMemHandle is not supported, as under WSL
//   no_import   no handle can be opened, as from another container
//   one_handle  a second handle into one block of small allocations is ALREADY_MAPPED
//   no_pinning  cuMemHostRegister is not supported
//   discard     copies to the device are dropped, to time all but the driver
//
// FAKE_CUDA_FOLDER is a folder with these files:
//   violations  A line for each broken rule. Without the folder, that aborts the process.
//   calls       If it exists, it gets a line for each call.
//   fault       "FUNCTION N ACTION": what the Nth call of a function does. The first process to
//               get there renames the file to `fired`, so it happens once. ACTION is a CUresult to
//               return, `crash`, `stall` (for as long as `fired` exists), or `skip` (this call and
//               all later ones do nothing, as if the caller had left them out).
#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <string_view>

namespace fake_cuda {

// Thrown for what the real driver reports too.
struct Refusal {
  CUresult result;
};

// Thrown for what the real driver might let pass, or punish only now and then.
struct Violation {
  std::string rule;
};

inline void refuse_unless(bool holds, CUresult result) {
  if (!holds) throw Refusal{result};
}

inline void require(bool holds, const char* rule) {
  if (!holds) throw Violation{rule};
}

void read_settings();
bool has_trait(std::string_view trait);
void report_violation(std::string_view function, std::string_view rule);

// Notes a call. If a fault takes its place, returns the result to give.
std::optional<CUresult> intercept(std::string_view function);

}  // namespace fake_cuda
