#include "cli/gpu_check/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stfs::gpu_check {
namespace {

std::string_view word_for(Trial::Verdict verdict) {
  constexpr std::array words{"right", "wrong", "unavailable"};
  return words[static_cast<size_t>(verdict)];
}

std::string string_or_null(std::string_view text) {
  return text.empty() ? "null" : json_string(text);
}

template <class Entry, class Format>
std::string json_list(const std::vector<Entry>& entries, const Format& format) {
  std::string text;
  for (const Entry& entry : entries) text += (text.empty() ? "\n    " : ",\n    ") + format(entry);
  return "[" + text + (text.empty() ? "]" : "\n  ]");
}

}  // namespace

int Findings::status() const {
  const auto any_is = [&](Trial::Verdict verdict) {
    return std::ranges::find(trials, verdict, &Trial::verdict) != trials.end();
  };
  if (any_is(Trial::Verdict::wrong)) return 1;
  return any_is(Trial::Verdict::unavailable) || !obstacle.empty() ? 2 : 0;
}

std::string Findings::to_text() const {
  if (trials.empty()) return "";
  std::string text = fmt::format("Device: {} ({})\nDriver: {}\n", printable(device), uuid, driver);
  text += why_not_mounted.empty()
              ? "Through: a FUSE mount\n\n"
              : fmt::format("Through: the same handler in another process, with no mount ({})\n\n",
                            printable(why_not_mounted));
  for (const Trial& trial : trials) {
    text += fmt::format("{:<11}  {:<36}  {}\n", word_for(trial.verdict), trial.name,
                        printable(trial.detail));
  }
  if (!timings.empty()) text += fmt::format("\nCopying {}:\n", human_bytes(timed_bytes));
  for (const Timing& timing : timings) {
    text +=
        fmt::format("{:6.1f} GB/s  {:<36}  {:3.0f}%\n", timing.gigabytes_per_second, timing.name,
                    100 * timing.gigabytes_per_second / timings[0].gigabytes_per_second);
  }
  constexpr std::array endings{"Every byte was right on every route.", "Something was wrong.",
                               "Nothing was wrong, but not everything could run here."};
  return fmt::format("{}\n{}\n", text, endings[status()]);
}

std::string Findings::to_json() const {
  const auto trial_json = [](const Trial& trial) {
    return fmt::format(R"({{"name": {}, "verdict": "{}", "detail": {}}})", json_string(trial.name),
                       word_for(trial.verdict), json_string(trial.detail));
  };
  const auto timing_json = [](const Timing& timing) {
    return fmt::format(R"({{"name": {}, "gb_per_s": {:.3f}}})", json_string(timing.name),
                       timing.gigabytes_per_second);
  };
  return fmt::format(R"({{
  "status": {},
  "error": {},
  "device": {},
  "uuid": {},
  "driver": {},
  "mounted": {},
  "why_not_mounted": {},
  "trials": {},
  "timed_bytes": {},
  "timings": {}
}}
)",
                     status(), string_or_null(obstacle), string_or_null(device),
                     string_or_null(uuid), string_or_null(driver),
                     !trials.empty() && why_not_mounted.empty(), string_or_null(why_not_mounted),
                     json_list(trials, trial_json), timed_bytes, json_list(timings, timing_json));
}

}  // namespace stfs::gpu_check
