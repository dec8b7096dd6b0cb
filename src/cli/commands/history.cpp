#include "history/history.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/layer_names.h"
#include "base/redaction.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/terminal/table.h"
#include "discover/run.h"
#include "history/figure.h"
#include "io/remote/progress.h"
#include "json/writer.h"

namespace stfs {
namespace {

using history::Checkpoint;
using history::History;
using history::Jump;
using history::Sample;
using history::Track;

std::vector<Checkpoint> checkpoints_of_run(const Streams& streams, const std::string& run,
                                           const TreeOptions& options) {
  const Location location = locate(run, options.read);
  if (location.file)
    fail(EINVAL, "{} is one file; name a folder of numbered checkpoints, or two or more SOURCEs",
         run);
  const FolderPtr& folder = location.folder;
  const std::vector<std::vector<Folder::Item>> series = find_series(folder);
  if (series.empty()) {
    fail(EINVAL,
         "{} holds no two checkpoints whose names differ only in their numbers, as checkpoint-500 "
         "and checkpoint-1000 do; name the folder that holds them, or two or more SOURCEs",
         folder->path());
  }
  if (series.size() > 1) {
    fail(EINVAL,
         "{} holds several series of checkpoints, such as those of {} and {}; list the SOURCEs of "
         "one, in their order",
         folder->path(), quote(series[0][0].name), quote(series[1][0].name));
  }
  std::vector<std::string> warnings = weights_outside(folder, series[0]);
  for (std::string& name : warnings)
    name = folder->path_of(name) +
           " is left out, as it is not numbered like the others; list the SOURCEs to have it too";
  streams.warn_of_all(std::move(warnings));
  return history::checkpoints_in(folder, series[0], options.read, options.edit);
}

// Names that only their numbers tell apart may have come from a glob, which sorts 1000 before 500.
void warn_if_sorted_as_text(const Streams& streams, std::span<const std::string> sources) {
  const auto without_digits = [](std::string text) {
    std::erase_if(text, is_digit);
    return text;
  };
  const auto pair =
      std::ranges::adjacent_find(sources, [&](const std::string& a, const std::string& b) {
        return natural_less(b, a) && without_digits(a) == without_digits(b);
      });
  if (pair == sources.end()) return;
  streams.warn(fmt::format(
      "{} is taken before {}, as they were given; name their folder for the order of their numbers",
      without_secrets(pair[0]), without_secrets(pair[1])));
}

History trace_with_progress(std::vector<Checkpoint> checkpoints, int progress_fd) {
  for (Checkpoint& checkpoint : checkpoints) {
    checkpoint.load = [progress_fd, load = std::move(checkpoint.load)] {
      const FetchProgress progress(progress_fd);
      return load();
    };
  }
  ProgressBar bar(progress_fd, 0);
  return history::trace(std::move(checkpoints), {[&](uint64_t left) { bar.expect(left); },
                                                 [&](uint64_t bytes) { bar.advance(bytes); }});
}

class HistoryReport {
 public:
  explicit HistoryReport(const History& history) : history_(history) {}

  void print_text(Output& out) const {
    constexpr std::array<Column, 6> columns{{{"checkpoint", ColumnKind::name},
                                             {"norm", ColumnKind::number},
                                             {"change", ColumnKind::number},
                                             {"moved most", ColumnKind::name},
                                             {"by", ColumnKind::number},
                                             {"not finite", ColumnKind::number}}};
    print_table(out, columns, history_.checkpoints.size(), [&](size_t i) { return row_of(i); });
    out.write("\n");
    for (const Checkpoint& checkpoint : history_.checkpoints) {
      if (!checkpoint.fault.empty())
        out.write_remark(Style::red, "unreadable",
                         fmt::format("{}: {}", checkpoint.label, checkpoint.fault));
    }
    print_nonfinite(out);
    if (history_.readable < 2)
      return out.write_remark(Style::yellow, "not compared", "only one checkpoint could be read");
    print_jumps(out);
    if (!print_tracks(out, "never changed",
                      [&](const Track& track) { return history_.is_frozen(track); }))
      out.write_remark(Style::green, "never changed", "none");
    print_tracks(out, "missing or reshaped in some checkpoint",
                 [&](const Track& track) { return !history_.is_compared_throughout(track); });
  }

  void print_json(Output& out) const {
    json::IndentedWriter json;
    json.begin_object().key("checkpoints").begin_array();
    for (const Checkpoint& checkpoint : history_.checkpoints) json.value(checkpoint.path);
    json.end_array().key("tensors").begin_array();
    for (const Track& track : history_.tracks) out.write(json.value(json_of(track)).take());
    json.end_array().key("frozen").begin_array();
    for (const Track& track : history_.tracks) {
      if (history_.is_frozen(track)) out.write(json.value(track.name).take());
    }
    json.end_array().key("jumps").begin_array();
    for (const Jump& jump : history_.jumps)
      out.write(
          json.value(json_at(jump.checkpoint, "name", history_.tracks[jump.track].name)).take());
    const std::optional<history::Nonfinite>& first = history_.first_nonfinite;
    json.end_array().field("first_nonfinite", first
                                                  ? json_at(first->checkpoint, "name", first->name)
                                                  : json::Raw{"null"});
    json.key("unreadable").begin_array();
    for (size_t i = 0; i < history_.checkpoints.size(); ++i) {
      const std::string& fault = history_.checkpoints[i].fault;
      if (!fault.empty()) json.value(json_at(i, "reason", fault));
    }
    out.write(json.end_array().end_object().take() + '\n');
  }

 private:
  static std::string figure_of(double value, int digits) {
    return std::isnan(value) ? "-" : fmt::format("{:.{}g}", value, digits);
  }

  Row row_of(size_t checkpoint) const {
    const std::string& label = history_.checkpoints[checkpoint].label;
    if (!history_.checkpoints[checkpoint].fault.empty())
      return {{label, "-", "-", "(unreadable)", "", "-"}, {Style::red}};
    Sample total;
    const Track* mover = nullptr;
    double most = 0;
    for (const Track& track : history_.tracks) {
      if (track.is_aside) continue;
      const Sample& sample = track.samples[checkpoint];
      total.add(sample);
      if (sample.relative() > most) std::tie(mover, most) = std::pair(&track, sample.relative());
    }
    const bool has_jumped =
        std::ranges::binary_search(history_.jumps, checkpoint, {}, &Jump::checkpoint);
    Row row{{label, figure_of(total.l2, 6), figure_of(total.relative(), 3),
             mover != nullptr ? mover->name : "", mover != nullptr ? figure_of(most, 3) : "",
             std::to_string(total.nonfinite.value_or(0))}};
    row.styles.resize(row.cells.size());
    if (has_jumped) row.styles[2] = Style::yellow;
    if (total.nonfinite > 0U) row.styles.back() = Style::alarm;
    return row;
  }

  void print_nonfinite(Output& out) const {
    const std::optional<history::Nonfinite>& first = history_.first_nonfinite;
    if (!first) return out.write_remark(Style::green, "not finite", "none");
    const size_t count = std::ranges::count_if(history_.tracks, [&](const Track& track) {
      return track.samples[first->checkpoint].nonfinite > 0U;
    });
    out.write_remark(
        Style::red, "not finite",
        fmt::format("first at {}, in {}{}", history_.checkpoints[first->checkpoint].label,
                    plural(count, "tensor"), count > 1 ? ", starting with" : ""));
    out.write(fmt::format("  {}{}\n", printable(first->name),
                          first->position.empty() ? "" : bracketed(first->position)));
  }

  void print_jumps(Output& out) const {
    if (!history_.could_show_jumps())
      return out.write_remark(Style::plain, "jumped", "it takes four checkpoints to tell");
    const bool is_whole = std::ranges::all_of(history_.tracks, [&](const Track& track) {
      return history_.is_compared_throughout(track);
    });
    if (history_.jumps.empty())
      out.write_remark(is_whole ? Style::green : Style::plain, "jumped",
                       is_whole ? "none" : "none of what could be compared");
    for (auto next = history_.jumps.begin(); next != history_.jumps.end();) {
      const size_t checkpoint = next->checkpoint;
      std::vector<FoldedName> names;
      double largest = 0;
      for (; next != history_.jumps.end() && next->checkpoint == checkpoint; ++next) {
        names.push_back({history_.tracks[next->track].name, next->track});
        if (std::isfinite(next->factor)) largest = std::max(largest, next->factor);
      }
      out.write_remark(
          Style::yellow, "jumped",
          fmt::format("{} at {}, {}", plural(names.size(), "tensor"),
                      history_.checkpoints[checkpoint].label,
                      largest > 0 ? fmt::format("by up to {:.0f} times the median change", largest)
                                  : "where the median change is 0"));
      print_folded(out, std::move(names));
    }
  }

  // Returns whether there were any.
  bool print_tracks(Output& out, std::string_view label,
                    FunctionRef<bool(const Track&)> is_wanted) const {
    std::vector<FoldedName> names;
    for (uint32_t i = 0; i < history_.tracks.size(); ++i) {
      if (is_wanted(history_.tracks[i])) names.push_back({history_.tracks[i].name, i});
    }
    if (names.empty()) return false;
    out.write_remark(
        Style::yellow, label,
        fmt::format("{} of {}", names.size(), plural(history_.tracks.size(), "tensor")));
    print_folded(out, std::move(names));
    return true;
  }

  static void print_folded(Output& out, std::vector<FoldedName> names) {
    for (const FoldedName& name :
         fold_layers(std::move(names), [](uint32_t) { return std::string(); }))
      out.write(fmt::format("  {}\n", printable(name.path)));
  }

  static json::Raw json_at(size_t checkpoint, std::string_view key, std::string_view text) {
    return json::CompactWriter()
        .begin_object()
        .field("checkpoint", uint64_t{checkpoint})
        .field(key, text)
        .end_object()
        .take_raw();
  }

  static json::Raw json_of(const Track& track) {
    const auto number = [](double value) {
      return json::exact_number(std::isinf(value) ? NAN : value);
    };
    json::CompactWriter json;
    json.begin_object().field("name", track.name).key("l2").begin_array();
    for (const Sample& sample : track.samples) json.value(number(sample.l2));
    json.end_array().key("relative").begin_array();
    for (const Sample& sample : track.samples) json.value(number(sample.relative()));
    json.end_array().key("nonfinite").begin_array();
    for (const Sample& sample : track.samples) json.value(sample.nonfinite);
    return json.end_array().end_object().take_raw();
  }

  const History& history_;
};

}  // namespace

int run_history(const Streams& streams, std::span<const std::string> sources, const Operand& each,
                Form form) {
  if (form == Form::svg && streams.out.terminal())
    fail(EINVAL, "--svg writes a figure; send it to a file");
  const TreeOptions options = each.verifying_options(streams, /*judges_values=*/true);
  warn_if_sorted_as_text(streams, sources);
  const History history = trace_with_progress(
      sources.size() == 1 ? checkpoints_of_run(streams, sources[0], options)
                          : history::checkpoints_at(sources, options.read, options.edit),
      streams.messages);
  streams.warn_of_all(history.warnings);
  bool has_found = history.first_nonfinite.has_value();
  for (const Checkpoint& checkpoint : history.checkpoints) {
    if (checkpoint.fault.empty()) continue;
    has_found = true;
    if (form != Form::table)
      streams.warn(fmt::format("{} is unreadable: {}", checkpoint.label, checkpoint.fault));
  }
  if (form == Form::svg) {
    const std::string title = sources.size() == 1 ? without_secrets(sources[0]) : "History";
    streams.out.write(std::string(trim(history::svg_of(title, history))) + '\n');
  } else if (form == Form::json) {
    HistoryReport(history).print_json(streams.out);
  } else {
    HistoryReport(history).print_text(streams.out);
  }
  return has_found ? status_found : status_fine;
}

}  // namespace stfs
