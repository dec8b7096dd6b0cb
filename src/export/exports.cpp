#include "export/exports.h"

#include <filesystem>
#include <map>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "catalog/adapters/adapter.h"
#include "content/joined.h"
#include "export/config.h"
#include "export/weights.h"
#include "view/stored_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

ContentPtr make_side_file(const Source& source) {
  const Shape shape{source.size()};
  return std::make_shared<TensorContent>(
      Tensor{std::make_shared<StoredElements>(source, 0, Dtype::u8), Layout::row_major(shape)});
}

// A config that is not JSON is copied as it is: no loader will read it, so it misleads nobody.
ContentPtr make_config(const Source& source, const ConfigFacts& facts) {
  if (source.size() > max_header_size) return make_side_file(source);
  const std::string bytes = source.read_string(0, source.size());
  source.verify();
  std::optional<std::string> updated = updated_config(bytes, facts);
  return !updated || updated == bytes ? make_side_file(source) : make_literal(std::move(*updated));
}

// An export may be published, so it does not tell where the model lay.
std::string without_folder(std::string text, const Catalog& catalog) {
  for (const Catalog& other : catalog.patches) {
    if (!other.components.empty()) text = without_folder(std::move(text), other);
  }
  const Folder& top = catalog.folder ? *catalog.folder : *catalog.components.front().folder;
  const std::string prefix = top.path_of("");
  for (size_t at = text.find(prefix); prefix != "/" && at != text.npos; at = text.find(prefix, at))
    text.erase(at, prefix.size());
  return text.starts_with(top.path()) ? text.replace(0, top.path().size(), "the source") : text;
}

bool refuse_broken_ties(const Catalog& catalog) {
  for (const auto& [dropped, shown] : catalog.dropped_as_tied) {
    if (adapters::have_same_values(dropped.tensor(), shown.tensor())) continue;
    fail(EINVAL,
         "{}: the base ties {} to {}, but their values differ; use a base that does not tie them, "
         "or -o force to keep only the latter",
         catalog.path, quote(dropped.name()), quote(shown.name()));
  }
  return true;
}

// Weights whose first read compares what like= took for tied. Mounting reads no tensor.
class CheckedWeights final : public Content {
 public:
  CheckedWeights(ContentPtr weights, std::shared_ptr<const Lazy<bool>> check)
      : weights_(std::move(weights)), check_(std::move(check)) {}

  uint64_t size() const override { return weights_->size(); }
  Cost cost() const override { return weights_->cost(); }
  void read(uint64_t offset, MutableBytes out) const override {
    check_->get();
    weights_->read(offset, out);
  }
  bool lend(uint64_t offset, size_t length, Borrower borrow) const override {
    return check_->get() && weights_->lend(offset, length, borrow);
  }

 private:
  ContentPtr weights_;
  std::shared_ptr<const Lazy<bool>> check_;
};

// What no format's export holds, other than by a filter.
std::string common_omissions(const Catalog& catalog, const SideFiles& side,
                             std::span<const Finding> findings) {
  std::string lines;
  const auto add = [&](const std::string& line) {
    lines += printable(without_folder(line, catalog)) + '\n';
  };
  for (const Finding* finding : shareable_findings(findings)) {
    if (finding->severity == Severity::warning) continue;
    add(finding->text);
    for (const std::string& detail : finding->details) add(detail);
  }
  for (const std::string& omission : side.omissions) add(omission);
  return lines;
}

// `partial` has asked for damaged parts to be left out. Nobody has asked for
// omissions or inconsistencies.
bool makes_export_wrong(const Finding& finding) {
  return finding.severity == Severity::omission || finding.severity == Severity::inconsistency;
}

// The files of one format.
class Export {
 public:
  Export(const Exportable& model, const WeightFormat& format, const fs::path& root,
         GeneratedFiles& files)
      : model_(model), format_(format), root_(root / format.name), files_(files) {}

  void add_all(const std::vector<ExportPartPtr>& parts, std::span<const Finding> findings) {
    const SideFiles& side = model_.side;
    if (!model_.catalog.dropped_as_tied.empty() && !model_.options.force)
      ties_are_equal_ = std::make_shared<Lazy<bool>>(
          [&catalog = model_.catalog] { return refuse_broken_ties(catalog); });
    for (const ExportPartPtr& part : parts) reserve_folder(part->folder);
    for (const SideFile& file : side.files) reserve_folder(fs::path(file.path).parent_path());
    for (const Finding& finding : findings) {
      if (makes_export_wrong(finding)) note_fault(finding.text);
    }
    for (const ExportPartPtr& part : parts) add_weights(part);
    omissions_[""] += common_omissions(model_.catalog, side, findings);
    if (fault_count_ > 0 && !model_.options.force) refuse_weights();
    std::vector<SideFile> kept = side.files;
    std::erase_if(kept, [&](const SideFile& file) { return omit_if_orphaned(file.path); });
    for (auto& [folder, lines] : omissions_) {
      if (lines.empty()) continue;
      add(folder / omissions_name, [text = make_literal(std::move(lines))] { return text; });
    }
    for (const SideFile& file : kept) add_side_file(file);
  }

 private:
  void add_weights(const ExportPartPtr& part) {
    const fs::path folder = part->folder;
    const auto weights = std::make_shared<const ExportWeights>(part, format_, model_.options);
    std::vector<std::string> names;
    for (size_t i = 0; i < weights->file_count(); ++i) {
      weight_files_.push_back(files_.size());
      names.push_back(
          add(folder / weights->file_name(i), made_once([weights, i, check = ties_are_equal_] {
                ContentPtr file = weights->make_file(i);
                return check ? std::make_shared<CheckedWeights>(std::move(file), check) : file;
              })));
    }
    const std::string first_to_open =
        names.size() == 1 ? names[0]
                          : add(folder / weights->index_name(),
                                made_once([weights, names] { return weights->make_index(names); }));
    if (part->own_stem.empty()) {
      (part->library == Library::peft ? adapters_ : models_)[folder] = first_to_open;
    } else {
      own_names_[folder][fs::path(part->files.front()->source->path()).filename()] = first_to_open;
    }
    for (const std::string& omission : weights->omissions()) {
      omissions_[folder] += printable(omission) + '\n';
      note_fault("it would lack " + omission);
    }
  }

  void note_fault(const std::string& text) {
    if (fault_count_++ == 0) first_fault_ = text;
  }

  // Weights that are copied from a wrong export must not pass for the model.
  void refuse_weights() {
    const std::string refusal = fmt::format(
        "{}{}; -o force exports it all the same", first_fault_,
        fault_count_ > 1 ? fmt::format(" (and {})", plural(fault_count_ - 1, "more fault")) : "");
    for (const size_t file : weight_files_) files_[file].refusal = refusal;
    omissions_[""] +=
        "The weights cannot be opened, as they would not be the whole and right model. Leave those "
        "tensors out with exclude=, or mount with -o force.\n";
  }

  // With this file there, transformers looks for the adapter's weights, and fails without them.
  bool omit_if_orphaned(const fs::path& path) {
    const fs::path folder = path.parent_path();
    if (path.filename() != "adapter_config.json" || adapters_.contains(folder) ||
        !models_.contains(folder)) {
      return false;
    }
    const auto had_adapter = [&](const WeightFormat& format) {
      return format.writer && model_.catalog.folder->has(
                                  (folder / format.writer->file_name(Library::peft)).native());
    };
    if (std::ranges::none_of(weight_formats(), had_adapter)) return false;
    omissions_[folder] += "adapter_config.json: none of the adapter's tensors is exported\n";
    return true;
  }

  void add_side_file(const SideFile& file) {
    const fs::path path = file.path;
    if (path.filename() != "config.json" && path.filename() != "params.json") {
      add(path, [source = file.source] { return make_side_file(*source); });
      return;
    }
    add(path, made_once([source = file.source, facts = facts_for(file)] {
          return make_config(*source, facts);
        }));
  }

  ConfigFacts facts_for(const SideFile& config) const {
    const std::optional<Dtype>& asked = model_.dtype;
    ConfigFacts facts{asked ? asked : config.dequantised_to, config.dequantised_to.has_value()};
    const auto weights = models_.find(fs::path(config.path).parent_path());
    if (weights != models_.end()) facts.weights = weights->second;
    const auto own = own_names_.find(fs::path(config.path).parent_path());
    if (own != own_names_.end()) facts.own_names = own->second;
    facts.is_params = fs::path(config.path).filename() == "params.json";
    for (const ConfigChange& change : model_.catalog.config_changes) {
      const Folder& folder = *model_.catalog.components[change.component].folder;
      if (fs::path(config.source->path()) == folder.path_of("config.json"))
        facts.changes.push_back(change);
    }
    return facts;
  }

  void reserve_folder(fs::path folder) {
    for (; !folder.empty(); folder = folder.parent_path()) taken_.insert(folder);
  }

  // Adds a file, and returns its name. A model may use any name, ours included; the later file then
  // gets an underscore before its name.
  std::string add(fs::path path, std::function<ContentPtr()> open) {
    while (!taken_.insert(path).second) path.replace_filename("_" + path.filename().string());
    files_.push_back({root_ / path, std::move(open)});
    return path.filename();
  }

  const Exportable& model_;
  const WeightFormat& format_;
  fs::path root_;
  GeneratedFiles& files_;
  std::shared_ptr<const Lazy<bool>> ties_are_equal_;
  std::set<fs::path> taken_;
  std::vector<size_t> weight_files_;  // Their positions in `files_`.
  size_t fault_count_ = 0;
  std::string first_fault_;
  // By folder. The first two have the file that a loader opens first.
  std::map<fs::path, std::string> models_;
  std::map<fs::path, std::string> adapters_;
  std::map<fs::path, decltype(ConfigFacts::own_names)> own_names_;
  std::map<fs::path, std::string> omissions_;
};

}  // namespace

void add_exports(const Exportable& model, const std::string& root, GeneratedFiles& files) {
  const std::vector<ExportPartPtr> parts = export_parts(model);
  const std::vector<Finding> findings = model.side.findings_with(model.catalog);
  for (const WeightFormat& format : weight_formats()) {
    if (format.writer) Export(model, format, root, files).add_all(parts, findings);
  }
}

}  // namespace stfs
