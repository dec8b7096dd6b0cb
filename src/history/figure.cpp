#include "history/figure.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/checked.h"
#include "base/layer_names.h"
#include "base/text.h"
#include "base/unicode.h"
#include "render/figure/canvas.h"

namespace stfs::history {
namespace {

using figure::Anchor;
using figure::Canvas;
using figure::Frame;
using figure::number_text;
using figure::Ruler;

constexpr int page_width = 960;
constexpr double frame_left = 230;
constexpr double frame_width = 600;
constexpr size_t most_rows = 128;
constexpr double tallest_map = 4 * most_rows;
constexpr size_t most_loose_rows = 10;  // For tensors that are in no layer.
constexpr size_t most_curves = 24;
constexpr size_t most_jump_marks = 2048;
constexpr size_t most_checkpoints = 60'000;  // A picture has a column for each.

constexpr std::string_view jump_colour = "#e66100";
constexpr std::string_view faint = R"(fill="#666")";

// Tensors that share a row of the map, or a curve.
struct Group {
  std::string label;
  std::vector<Sample> samples;
  std::vector<uint32_t> tracks;
};

// The end of a name says most.
std::string end_of(std::string_view name, size_t width) {
  std::string shown = printable(name.substr(name.size() - std::min(name.size(), 4 * width)));
  if (shown.size() <= width) return shown;
  return "…" + valid_utf8(std::string_view(shown).substr(shown.size() - width + 1));
}

void absorb(Group& group, const Group& other) {
  group.samples.resize(other.samples.size());
  for (size_t i = 0; i < other.samples.size(); ++i) group.samples[i].add(other.samples[i]);
  group.tracks.insert(group.tracks.end(), other.tracks.begin(), other.tracks.end());
}

std::vector<Group> group_by(const History& history,
                            FunctionRef<std::string(const std::string&)> label_of) {
  std::vector<Group> groups;
  std::map<std::string, size_t> places;
  for (uint32_t i = 0; i < history.tracks.size(); ++i) {
    const Track& track = history.tracks[i];
    if (track.is_aside) continue;
    const auto [place, is_new] = places.try_emplace(label_of(track.name), groups.size());
    if (is_new) groups.push_back({place->first});
    absorb(groups[place->second], {"", track.samples, {i}});
  }
  return groups;
}

std::vector<Group> rows_of(const History& history) {
  const size_t loose = std::ranges::count_if(
      history.tracks, [](const Track& track) { return !layer_of_path(track.name); });
  const bool joins_loose = loose > most_loose_rows && loose < history.tracks.size();
  std::vector<Group> layers = group_by(history, [&](const std::string& name) {
    const std::optional<LayerName> parts = layer_of_path(name);
    if (parts) return name.substr(0, name.size() - parts->rest.size());
    return joins_loose ? "in no layer" : name;
  });
  const size_t per_row = divide_up(layers.size(), most_rows);
  if (per_row <= 1) return layers;
  std::vector<Group> rows;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i % per_row == 0) rows.push_back({layers[i].label + " ff."});
    absorb(rows.back(), layers[i]);
  }
  return rows;
}

// A stack's name is needed only where there are several.
std::vector<Group> kinds_of(const History& history) {
  std::set<std::string_view> stacks;
  for (const Track& track : history.tracks) {
    if (const auto parts = layer_of_path(track.name)) stacks.insert(parts->stack);
  }
  std::vector<Group> kinds = group_by(history, [&](const std::string& name) {
    const std::optional<LayerName> parts = layer_of_path(name);
    const bool is_alone = parts && stacks.size() == 1 && !parts->kind().empty();
    return pattern_of(parts_of(is_alone ? parts->kind() : name), "*");
  });
  if (kinds.size() <= most_curves) return kinds;
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const Group& kind) { return kind.tracks.size(); });
  Group rest{fmt::format("the other {} kinds", kinds.size() - most_curves + 1)};
  for (; kinds.size() >= most_curves; kinds.pop_back()) absorb(rest, kinds.back());
  kinds.push_back(std::move(rest));
  return kinds;
}

// The powers of ten that enclose every change above 0.
Ruler decades_of(std::span<const Group> groups, double start, double end) {
  double low = INFINITY;
  double high = 0;
  for (const Group& group : groups) {
    for (const Sample& sample : group.samples) {
      if (!std::isfinite(sample.relative()) || sample.relative() == 0) continue;
      low = std::min(low, sample.relative());
      high = std::max(high, sample.relative());
    }
  }
  if (high == 0) return {-3, 0, start, end};
  return {std::floor(std::log10(low)), std::floor(std::log10(high)) + 1, start, end};
}

std::string power_text(long double exponent) {
  return number_text(std::pow(10.L, exponent), 1);
}

// The blue half of the signed palette, from dark to pale, and three colours of its own.
constexpr uint8_t palest_place = 115;
constexpr uint8_t unchanged_place = 200;
constexpr uint8_t unknown_place = 201;

Palette change_palette() {
  Palette palette = signed_palette();
  palette[unchanged_place] = {190, 190, 190};
  palette[unknown_place] = {255, 255, 255};
  return palette;
}

class RunFigure {
 public:
  explicit RunFigure(const History& history)
      : history_(history),
        count_(history.checkpoints.size()),
        rows_(rows_of(history)),
        kinds_(kinds_of(history)),
        row_height_(std::min(std::floor(tallest_map / static_cast<double>(rows_.size())), 24.)),
        map_{frame_left, 166, frame_width, row_height_ * static_cast<double>(rows_.size())},
        curves_{frame_left, map_.bottom() + 112, frame_width, 220},
        canvas_(page_width, static_cast<int>(curves_.bottom()) + 64 +
                                18 * static_cast<int>(divide_up(kinds_.size(), 2))) {}

  std::string draw(std::string_view title) && {
    draw_heading(title);
    draw_map();
    draw_key();
    draw_curves();
    return canvas_.finish(svg_size(count_));
  }

 private:
  double column_width() const { return frame_width / static_cast<double>(count_); }
  double x_of(size_t checkpoint) const {
    return frame_left + (static_cast<double>(checkpoint) + 0.5) * column_width();
  }
  double y_of(size_t row) const {
    return map_.top + (static_cast<double>(row) + 0.5) * row_height_;
  }
  std::string label_of(size_t checkpoint) const {
    return end_of(history_.checkpoints[checkpoint].label, 32);
  }

  bool is_frozen(const Group& row) const {
    return std::ranges::all_of(row.tracks,
                               [&](uint32_t i) { return history_.is_frozen(history_.tracks[i]); });
  }

  static std::string first_few(std::span<const std::string> items) {
    constexpr size_t most_named = 3;
    std::string text;
    for (const std::string& item : items.first(std::min(items.size(), most_named)))
      text += (text.empty() ? "" : ", ") + item;
    return items.size() > most_named
               ? fmt::format("{} and {} more", text, items.size() - most_named)
               : text;
  }

  std::string jumps_in_words() const {
    std::map<size_t, size_t> counts;
    for (const Jump& jump : history_.jumps) ++counts[jump.checkpoint];
    std::vector<std::pair<size_t, size_t>> most_first(counts.begin(), counts.end());
    std::ranges::stable_sort(most_first, std::greater(), &std::pair<size_t, size_t>::second);
    std::vector<std::string> places;
    places.reserve(most_first.size());
    for (const auto& [checkpoint, count] : most_first)
      places.push_back(fmt::format("{} at {}", plural(count, "tensor"), label_of(checkpoint)));
    return first_few(places);
  }

  std::string frozen_in_words() const {
    const size_t count = std::ranges::count_if(
        history_.tracks, [&](const Track& track) { return history_.is_frozen(track); });
    std::vector<std::string> whole;
    for (const Group& row : rows_) {
      if (is_frozen(row)) whole.push_back(end_of(row.label, 32));
    }
    if (count == 0) return "";
    return plural(count, "tensor") + (whole.empty() ? "" : ", with all of " + first_few(whole));
  }

  void draw_heading(std::string_view title) {
    canvas_.fitted_text(28,
                        fmt::format("{}: {}, {}", end_of(title, 100), plural(count_, "checkpoint"),
                                    plural(history_.tracks.size(), "tensor")),
                        18, R"(font-weight="bold")");
    double y = 34;
    const auto say = [&](std::string_view what, const std::string& found, std::string_view colour,
                         std::string_view otherwise) {
      canvas_.fitted_text(
          y += 20, found.empty() ? std::string(otherwise) : fmt::format("{}: {}", what, found), 14,
          found.empty() ? std::string(faint)
                        : fmt::format(R"(fill="{}" font-weight="bold")", colour));
    };
    const std::optional<Nonfinite>& first = history_.first_nonfinite;
    std::vector<std::string> unreadable;
    for (size_t i = 0; i < count_; ++i) {
      if (!history_.checkpoints[i].fault.empty()) unreadable.push_back(label_of(i));
    }
    say("First NaN or infinity",
        first ? fmt::format("at {}, in {}", label_of(first->checkpoint), end_of(first->name, 80))
              : "",
        figure::nonfinite_ink, "No NaN or infinity");
    say("Jumped", jumps_in_words(), "#b84d00",
        history_.could_show_jumps() ? "No tensor jumped"
                                    : "It takes four checkpoints to tell a jump");
    say("Never changed", frozen_in_words(), "#444",
        history_.readable > 1 ? "No tensor stayed the same throughout"
                              : "Nothing could be compared");
    say("Could not be read", first_few(unreadable), "#b00020",
        "Each of these checkpoints was read");
  }

  // What all labels share, such as "checkpoint-", goes into the axis's title.
  void draw_axes(const Frame& frame) {
    std::string_view shared = history_.checkpoints[0].label;
    for (const Checkpoint& each : history_.checkpoints)
      shared = {shared.begin(), std::ranges::mismatch(shared, each.label).in1};
    while (!shared.empty() && (is_digit(shared.back()) || !is_utf8(shared)))
      shared.remove_suffix(1);
    std::vector<std::string> labels;
    size_t longest = 1;
    for (const Checkpoint& each : history_.checkpoints) {
      std::string_view label = std::string_view(each.label).substr(shared.size());
      const size_t dot = label.rfind('.');
      if (dot != label.npos && dot + 1 < label.size() && !is_digit(label[dot + 1]))
        label = label.substr(0, dot);
      labels.push_back(end_of(label.empty() ? each.label : label, 18));
      longest = std::max(longest, display_width(labels.back()));
    }
    const auto stride =
        static_cast<size_t>(std::ceil((8. * static_cast<double>(longest) + 10) / column_width()));
    for (size_t i = 0; i < count_; i += stride) canvas_.tick_below(frame, x_of(i), labels[i]);
    canvas_.axis_titles(frame, shared.empty() ? "checkpoint" : end_of(shared, 40) + "…", "");
  }

  static std::string triangle_at(double x, double y, double size) {
    return fmt::format("M{:.1f} {:.1f}l{:.1f} {:.1f}h{:.1f}z", x, y - size, size, 2 * size,
                       -2 * size);
  }

  void draw_triangles(std::string_view path) {
    canvas_.path(path, fmt::format(R"(fill="{}" stroke="white")", jump_colour));
  }

  void draw_jumps() {
    std::vector<std::optional<size_t>> row_of(history_.tracks.size());
    for (size_t row = 0; row < rows_.size(); ++row) {
      for (const uint32_t track : rows_[row].tracks) row_of[track] = row;
    }
    std::set<std::pair<size_t, size_t>> cells;
    for (const Jump& jump : history_.jumps) {
      if (const std::optional<size_t> row = row_of[jump.track])
        cells.emplace(jump.checkpoint, *row);
    }
    // More marks than this overlap, so they can be thinned.
    const size_t stride = divide_up(cells.size(), most_jump_marks);
    std::string path;
    for (size_t i = 0; const auto& [checkpoint, row] : cells) {
      if (i++ % stride == 0)
        path += triangle_at(x_of(checkpoint), y_of(row), std::clamp(row_height_ / 3, 4., 7.));
    }
    draw_triangles(path);
  }

  void draw_map() {
    const Ruler shades = decades_of(rows_, palest_place, 0);
    Picture picture{static_cast<uint32_t>(count_), static_cast<uint32_t>(rows_.size())};
    for (const Group& row : rows_) {
      for (const Sample& sample : row.samples) {
        const double change = sample.relative();
        picture.pixels.push_back(sample.nonfinite > 0U ? nonfinite_place
                                 : std::isnan(change)  ? unknown_place
                                 : change == 0
                                     ? unchanged_place
                                     : static_cast<uint8_t>(shades.place_of(std::log10(change))));
      }
    }
    canvas_.text({map_.left, map_.top - 12},
                 "How much each layer changed since the checkpoint before, relative to its norm.",
                 Anchor::start, faint);
    canvas_.image(map_, picture, change_palette());
    draw_jumps();
    const auto stride = static_cast<size_t>(std::ceil(14 / row_height_));
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (row % stride == 0) canvas_.tick_left(map_, y_of(row), end_of(rows_[row].label, 28));
      if (stride == 1 && is_frozen(rows_[row]))
        canvas_.text({map_.left + map_.width / 2, y_of(row) + 4}, "never changed", Anchor::middle);
      // The first is marked, since a column can be narrower than a pixel.
      const std::vector<Sample>& samples = rows_[row].samples;
      const auto first =
          std::ranges::find_if(samples, [](const Sample& each) { return each.nonfinite > 0U; });
      if (first != samples.end())
        canvas_.nonfinite_mark({x_of(first - samples.begin()), y_of(row)});
    }
    draw_axes(map_);

    const Frame bar{map_.right() + 20, map_.top, 16, std::max(map_.height, 100.)};
    Picture ramp{1, palest_place + 1};
    for (uint8_t place = 0; place <= palest_place; ++place) ramp.pixels.push_back(place);
    canvas_.image(bar, ramp, change_palette());
    canvas_.text({bar.left, bar.top - 12}, "change");
    const Ruler up{shades.low, shades.high, bar.bottom(), bar.top};
    for (const long double power : up.ticks(1))
      canvas_.tick_right(bar, up.place_of(power), power_text(power));
  }

  void draw_key() {
    const double y = map_.bottom() + 62;
    canvas_.nonfinite_mark({96, y});
    canvas_.text({108, y + 4}, "NaN or infinity");
    draw_triangles(triangle_at(236, y, 6));
    canvas_.text({248, y + 4}, "a tensor jumped: 10 times its median change");
    canvas_.rectangle({570, y - 6, 12, 12}, R"(fill="#bebebe")");
    canvas_.text({588, y + 4}, "no change");
    canvas_.rectangle({680, y - 6, 12, 12}, R"(fill="white" stroke="#444")");
    canvas_.text({698, y + 4}, "nothing to compare");
  }

  void draw_curves() {
    constexpr std::array colours{"#1f62b4", "#e08a00", "#2a8c3c", "#c62f2f",
                                 "#7a55b0", "#8c564b", "#00a0b0", "#222222"};
    constexpr std::array dashes{"none", "7 5", "1 5"};
    const Ruler up = decades_of(kinds_, curves_.bottom(), curves_.top);
    canvas_.text({curves_.left, curves_.top - 12},
                 "The same for each kind of tensor, over all layers.", Anchor::start, faint);
    for (size_t k = 0; k < kinds_.size(); ++k) {
      const std::string style = fmt::format(
          R"(fill="none" stroke="{}" stroke-dasharray="{}" stroke-width="2" stroke-linecap="round")",
          colours.at(k % colours.size()), dashes.at(k / colours.size()));
      std::string path;
      bool is_joined = false;
      for (size_t i = 0; i < count_; ++i) {
        const double change = kinds_[k].samples[i].relative();
        const bool follows_a_point = std::exchange(is_joined, change > 0);
        // A lone point needs some length to be seen.
        if (is_joined)
          path += fmt::format("{}{:.1f} {:.1f}{}", follows_a_point ? 'L' : 'M', x_of(i),
                              up.place_of(std::log10(change)), follows_a_point ? "" : "m-2 0h2");
      }
      canvas_.path(path, style);
      const size_t per_column = std::max<size_t>(divide_up(kinds_.size(), 2), 1);
      const double x = k < per_column ? 40 : 500;
      const double y = curves_.bottom() + 64 + 18 * static_cast<double>(k % per_column);
      canvas_.path(fmt::format("M{} {}h30", x, y - 4), style);
      canvas_.text({x + 38, y},
                   end_of(kinds_[k].label, 44) + (is_frozen(kinds_[k]) ? " (never changed)" : ""));
    }
    if (const std::optional<Nonfinite>& first = history_.first_nonfinite) {
      const double x = x_of(first->checkpoint);
      canvas_.path(fmt::format("M{:.1f} {}V{}", x, curves_.top, curves_.bottom()),
                   figure::nonfinite_stroke);
      const bool goes_left = x > frame_left + frame_width / 2;
      canvas_.text({x + (goes_left ? -6 : 6), curves_.top + 16}, "first NaN or infinity",
                   goes_left ? Anchor::end : Anchor::start,
                   fmt::format(R"(fill="{}")", figure::nonfinite_ink));
    }
    for (const long double power : up.ticks(1))
      canvas_.tick_left(curves_, up.place_of(power), power_text(power));
    canvas_.text({curves_.left - 70, curves_.top + curves_.height / 2}, "relative change",
                 Anchor::end);
    draw_axes(curves_);
  }

  const History& history_;
  const size_t count_;
  const std::vector<Group> rows_;
  const std::vector<Group> kinds_;
  const double row_height_;
  const Frame map_;
  const Frame curves_;
  Canvas canvas_;
};

}  // namespace

uint64_t svg_size(size_t checkpoint_count) {
  constexpr uint64_t size_of_labels = 128 * KiB;
  constexpr uint64_t size_of_a_mark = 32;
  constexpr uint64_t size_of_a_point = 20;
  const auto columns =
      static_cast<uint32_t>(std::clamp<size_t>(checkpoint_count, frame_width, most_checkpoints));
  return size_of_labels + size_of_a_mark * std::min(most_jump_marks, most_rows * checkpoint_count) +
         size_of_a_point * most_curves * checkpoint_count +
         Canvas::image_size(columns, tallest_map);
}

std::string svg_of(std::string_view title, const History& history) {
  if (history.checkpoints.size() > most_checkpoints)
    fail(EFBIG, "a figure has room for {} checkpoints", most_checkpoints);
  return RunFigure(history).draw(title);
}

}  // namespace stfs::history
