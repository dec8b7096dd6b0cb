#include "fake-cuda/rules.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>

namespace fake_cuda {
namespace {

struct Settings {
  std::string traits;
  std::string folder;
  bool traces = false;
  std::string faulty_function;
  long calls_until_fault = 0;
  std::string action;
  bool is_skipping = false;
};

std::mutex rules_mutex;
Settings& settings = *new Settings;  // Exit handlers still use it.

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void append(const char* file, std::string line) {
  line += '\n';
  std::ofstream(settings.folder + file, std::ios::app) << line;
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

}  // namespace

void read_settings() {
  const std::lock_guard lock(rules_mutex);
  settings = {variable("FAKE_CUDA_TRAITS"), variable("FAKE_CUDA_FOLDER")};
  if (settings.folder.empty()) return;
  settings.traces = exists(settings.folder + "/calls");
  std::ifstream(settings.folder + "/fault") >> settings.faulty_function >>
      settings.calls_until_fault >> settings.action;
}

bool has_trait(std::string_view trait) {
  const std::lock_guard lock(rules_mutex);
  return settings.traits.find(trait) != std::string::npos;
}

void report_violation(std::string_view function, std::string_view rule) {
  const std::string line = std::string(function).append(": ").append(rule);
  std::fprintf(stderr, "stand-in CUDA driver: %s\n", line.c_str());
  const std::lock_guard lock(rules_mutex);
  if (settings.folder.empty()) std::abort();
  append("/violations", line);
}

std::optional<CUresult> intercept(std::string_view function) {
  function = function.substr(0, function.find("_v2"));
  std::unique_lock lock(rules_mutex);
  if (settings.traces) append("/calls", std::string(function));
  if (function != settings.faulty_function) return std::nullopt;
  if (settings.is_skipping) return CUDA_SUCCESS;

  const std::string fired = settings.folder + "/fired";
  if (--settings.calls_until_fault != 0 ||
      std::rename((settings.folder + "/fault").c_str(), fired.c_str()) != 0) {
    return std::nullopt;
  }
  if (settings.action == "crash") raise(SIGKILL);  // Unlike SIGSEGV, it leaves no core file.
  if (settings.action == "stall") {
    lock.unlock();
    while (exists(fired)) usleep(1000);
    return std::nullopt;
  }
  settings.is_skipping = settings.action == "skip";
  return settings.is_skipping ? CUDA_SUCCESS : static_cast<CUresult>(std::stoi(settings.action));
}

}  // namespace fake_cuda
