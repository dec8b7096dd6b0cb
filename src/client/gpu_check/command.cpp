#include "client/gpu_check/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "gpu/worker/worker.h"
#include "json/writer.h"

namespace stfs::gpu_check {
namespace {

std::string_view word_for(Trial::Verdict verdict) {
  constexpr std::array words{"right", "wrong", "unavailable"};
  return words[static_cast<size_t>(verdict)];
}

std::optional<std::string_view> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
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
  json::IndentedWriter json;
  json.begin_object()
      .field("status", status())
      .field("error", unless_empty(obstacle))
      .field("device", unless_empty(device))
      .field("uuid", unless_empty(uuid))
      .field("driver", unless_empty(driver))
      .field("mounted", !trials.empty() && why_not_mounted.empty())
      .field("why_not_mounted", unless_empty(why_not_mounted));
  json.key("trials").begin_array();
  for (const Trial& trial : trials) {
    json.begin_object()
        .field("name", trial.name)
        .field("verdict", word_for(trial.verdict))
        .field("detail", trial.detail)
        .end_object();
  }
  json.end_array().field("timed_bytes", timed_bytes).key("timings").begin_array();
  for (const Timing& timing : timings) {
    json.begin_object()
        .field("name", timing.name)
        .field("gb_per_s", json::Raw{fmt::format("{:.3f}", timing.gigabytes_per_second)})
        .end_object();
  }
  return json.end_array().end_object().take() + '\n';
}

int run(const Arguments& arguments) {
  if (arguments.is_worker) return gpu::run_worker();
  Findings findings;
  try {
    if (!arguments.relayed_source.empty()) return run_relay(arguments.relayed_source);
    run_check(arguments.settings, findings);
  } catch (const std::exception& error) {
    findings.obstacle = message_of(error);
    std::fprintf(stderr, "safetensors-fs: cannot check the GPU: %s\n",
                 printable(findings.obstacle).c_str());
  }
  std::fputs((arguments.json ? findings.to_json() : findings.to_text()).c_str(), stdout);
  return findings.status();
}

}  // namespace stfs::gpu_check
