#include "render/formats.h"

#include <cfloat>

#include "base/error.h"
#include "base/sha256.h"
#include "content/joined.h"
#include "format/fortran/record.h"
#include "format/npy/npy.h"
#include "format/safetensors/safetensors.h"
#include "json/writer.h"
#include "measure/passes.h"
#include "render/figure/figure.h"
#include "render/png.h"
#include "runtime/cache.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

constexpr Cache<const std::string> digests(8 * MiB);
constexpr Cache<const std::string> pictures(8 * MiB);
constexpr Cache<const Statistics> measures(8 * MiB);

Tensor require_real(Tensor tensor) {
  if (is_block_type(tensor.dtype())) tensor.convert_to(Dtype::f32);
  if (!is_real(tensor.dtype())) {
    fail(EINVAL, "that format needs real numbers, which {} does not give", code_of(tensor.dtype()));
  }
  return tensor;
}

// Enough for the longest numbers, and for three positions.
uint64_t statistics_size(const View& view) {
  return 432 + (view.is_of_codes ? 20 : 0) + 3 * 21 * view.tensor.layout.rank();
}

std::string statistics_json(const Statistics& statistics, const View& view) {
  const Tensor& tensor = view.tensor;
  const auto number = [&](long double value, bool is_element) -> std::optional<json::Raw> {
    if (statistics.finite() == 0) return std::nullopt;
    const bool is_integer = is_element && kind_of(tensor.dtype()) != DtypeKind::floating;
    // The norm of the largest doubles is more than a double holds.
    if (value > DBL_MAX) return json::Raw{fmt::format("{:.17g}", value)};
    return json::Raw{is_integer ? fmt::format("{:.0f}", value)
                                : fmt::format("{}", static_cast<double>(value))};
  };
  std::optional<Shape> first_nonfinite;
  if (statistics.first_nonfinite) {
    first_nonfinite = position_of(*statistics.first_nonfinite, tensor.layout.shape());
  }
  std::optional<Shape> min_at;
  std::optional<Shape> max_at;
  if (statistics.finite() > 0) {
    const Extremes extremes = locate_extremes(statistics, tensor);
    std::tie(min_at, max_at) = std::tie(extremes.min_at, extremes.max_at);
  }
  json::IndentedWriter json;
  json.begin_object();
  if (view.is_of_codes) json.field("codes", true);
  std::string text = json.field("count", statistics.count)
                         .field("nan", statistics.nan)
                         .field("inf", statistics.inf)
                         .field("zeros", statistics.zeros)
                         .field("first_nonfinite", first_nonfinite)
                         .field("min", number(statistics.min, true))
                         .field("max", number(statistics.max, true))
                         .field("mean", number(statistics.mean, false))
                         .field("std", number(statistics.standard_deviation(), false))
                         .field("l2", number(statistics.norm(), false))
                         .field("min_at", min_at)
                         .field("max_at", max_at)
                         .end_object()
                         .take();
  text.resize(statistics_size(view) - 1, ' ');
  return text + '\n';
}

ContentPtr make_statistics(View view, Results& results) {
  view.tensor = require_real(view.tensor);
  return make_on_first_read(statistics_size(view), [view, &results] {
    return std::make_shared<std::string>(
        statistics_json(results.statistics(view.key, view.tensor), view));
  });
}

ContentPtr make_digest(const View& view, Results& results) {
  return make_on_first_read(Sha256::hex_length + 1, [view, &results] {
    return std::make_shared<std::string>(*results.sha256(view.key, view.tensor) + '\n');
  });
}

ContentPtr make_picture(const View& view, Results& results) {
  const uint64_t size = heat_map_size(require_real(view.tensor));
  return results.picture(view.key + ".png", size, [view] { return heat_map_png(view.tensor); });
}

ContentPtr make_figure(const View& view, Results& results) {
  const std::string title =
      std::string(view.is_of_codes ? "Quantised codes, not values: " : "").append(view.name) +
      view.steps;
  const Tensor values = require_real(view.tensor);
  return results.picture(view.key + ".svg", figure::svg_size(title, values),
                         [=] { return figure::svg_of(title, view.tensor.dtype(), values); });
}

}  // namespace

Results::~Results() {
  digests.forget(this);
  pictures.forget(this);
  measures.forget(this);
}

Results::Text Results::sha256(const std::string& key, const Tensor& tensor) {
  return digests.get({this, 0, key}, Sha256::hex_length,
                     [&] { return std::make_shared<std::string>(sha256_of(tensor)); });
}

ContentPtr Results::picture(const std::string& key, uint64_t size,
                            const std::function<std::string()>& draw) {
  return make_on_first_read(size, [=, this] {
    return pictures.get({this, 0, key}, size,
                        [&] { return std::make_shared<std::string>(draw()); });
  });
}

Statistics Results::statistics(const std::string& key, const Tensor& tensor) {
  return *measures.get({this, 0, key}, sizeof(Statistics),
                       [&] { return std::make_shared<Statistics>(statistics_of(tensor)); });
}

bool turns_codes_into_numbers(const View& view) {
  if (!view.is_of_codes) return false;
  const ViewSpec spec = parse_view(view.steps);
  if (spec.has<Conversion>() || spec.has<Reduction>()) return view.format != Format::sha256;
  if (view.format == Format::npy)
    return widen_for_numpy(view.tensor).dtype() != view.tensor.dtype();
  return view.format != Format::raw && view.format != Format::safetensors &&
         view.format != Format::rec && view.format != Format::sha256;
}

ContentPtr render(const View& view, Results& results) {
  const Tensor& tensor = view.tensor;
  switch (view.format) {
    case Format::npy: return make_npy(tensor);
    case Format::safetensors: return make_single_safetensors(view.name, tensor);
    case Format::rec:
      return make_fortran_record(std::make_shared<TensorContent>(tensor), tensor.big_endian);
    case Format::csv: return make_number_table(require_real(tensor), ',');
    case Format::txt: return make_number_table(require_real(tensor), ' ');
    case Format::png: return make_picture(view, results);
    case Format::svg: return make_figure(view, results);
    case Format::stats: return make_statistics(view, results);
    case Format::sha256: return make_digest(view, results);
    case Format::raw: break;
  }
  return std::make_shared<TensorContent>(tensor);
}

}  // namespace stfs
