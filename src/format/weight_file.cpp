#include "format/weight_file.h"

#include "base/error.h"
#include "base/text.h"
#include "format/findings.h"
#include "format/json/encoding.h"
#include "format/pytorch/reader.h"
#include "format/safetensors/reader.h"
#include "format/signature.h"

namespace stfs {
namespace {

[[noreturn]] void refuse_json(const Source& source) {
  const std::string start =
      json::to_utf8(source.read_string(0, std::min<uint64_t>(source.size(), 120)));
  fail(EINVAL,
       "{} is JSON text, such as a server's error page, not a model: it starts with {}; check the "
       "address and your access, and download it again",
       source.path(), quote(trim(start)));
}

}  // namespace

WeightFile read_weight_file(std::unique_ptr<const Source> source, const ReadOptions& options) {
  WeightFile file;
  file.source = std::move(source);
  Findings findings(file.warnings, options.partial);
  switch (identify(*file.source)) {
    case FileKind::safetensors: read_safetensors(file, findings); break;
    case FileKind::zip: read_pytorch_zip(file, findings); break;
    case FileKind::tar: read_pytorch_tar(file, findings); break;
    case FileKind::pickle: read_pytorch_stream(file, findings); break;
    case FileKind::json: refuse_json(*file.source);
  }
  file.source->verify();
  file.is_damaged = findings.saw_damage();
  return file;
}

}  // namespace stfs
