// One part of an export in one format: which tensors it holds, and in which shards.
#pragma once

#include "export/source_files.h"

namespace stfs {

// The constructor takes a pass over the names. Files' headers are made only when asked for.
class ExportWeights {
 public:
  // `options` outlives it. Fails with EINVAL if shard= would make too many files.
  ExportWeights(ExportPartPtr part, const WeightFormat& format, const ExportOptions& options);

  size_t file_count() const { return kept_.empty() ? starts_.size() - 1 : kept_.size(); }
  std::string file_name(size_t file) const;
  ContentPtr make_file(size_t file) const;

  // An index lists the files under the names that they were given.
  bool has_index() const { return file_count() > 1 || own_index() != nullptr; }
  std::string index_name() const;
  ContentPtr make_index(const std::vector<std::string>& file_names) const;

  // A sentence for each tensor that the format cannot hold.
  const std::vector<std::string>& omissions() const { return omissions_; }

 private:
  const Entry& entry(uint32_t tensor) const { return (*part_->catalog)[tensor]; }
  std::string_view unsupported_reason(uint32_t tensor) const;
  void collect_metadata(const ExportOptions& options);
  void cut_into_shards(const ExportOptions& options, bool may_cut);
  void keep_source_files(const WeightFormat& format, const ExportOptions& options);
  bool is_copied(size_t file) const;
  const Component* own_index() const;  // The component whose index the kept files had, or null.
  std::vector<uint32_t> tensors_in(size_t file) const;

  ExportPartPtr part_;
  const FormatWriter& writer_;
  std::string whole_name_;
  MetadataView metadata_;
  std::set<uint32_t> aliases_;  // The later names of tensors that are held once.
  std::multimap<uint32_t, uint32_t> aliases_in_file_;  // By first name, if the format has aliases.
  std::vector<size_t> starts_;  // Of each file among the part's tensors, and the end.
  SourceShards kept_;           // In place of those, under shard=source.
  bool keeps_names_ = false;    // The kept files are of this format.
  bool keeps_metadata_ = false;
  std::vector<std::string> omissions_;
};

}  // namespace stfs
