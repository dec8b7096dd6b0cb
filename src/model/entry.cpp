#include "model/entry.h"

#include "base/text.h"
#include "view/stored_elements.h"

namespace stfs {

Entry::Entry(const StoredTensor& stored, uint16_t component)
    : name_(stored.name),
      storage_(stored.storage),
      offset_(stored.offset),
      axes_(stored.axes),
      component_(component),
      rank_(stored.rank),
      form_(stored.is_strided ? Form::strided : Form::row_major),
      dtype_(stored.dtype),
      encoding_(stored.encoding) {}

Entry::Entry(std::string_view name, uint16_t component, const Derived& derived)
    : name_(name),
      derived_(&derived),
      axes_(derived.shape.data()),
      component_(component),
      rank_(static_cast<uint8_t>(derived.shape.size())),
      form_(Form::derived),
      dtype_(derived.tensor.dtype()) {}

const Source& Entry::source() const {
  return form_ == Form::derived ? derived_->tensor.source() : storage_->source();
}

timespec Entry::modified() const {
  return form_ == Form::derived ? derived_->tensor.modified() : source().modified();
}

Tensor Entry::tensor() const {
  Tensor tensor =
      form_ == Form::derived
          ? derived_->tensor
          : Tensor{std::make_shared<StoredElements>(*storage_, offset_, stored_dtype_, encoding_),
                   form_ == Form::strided ? Layout::strided(shape(), {axes_ + rank_, rank_})
                                          : Layout::row_major(shape())};
  if (dtype_ != stored_dtype_) tensor.convert_to(dtype_);
  return tensor;
}

void Entry::show_as(Dtype dtype) {
  if (!byte_count(dtype, shape())) {
    fail(EFBIG,
         "{}: the size of tensor {} as {} overflows; leave it out with exclude=", source().path(),
         quote(name_), code_of(dtype));
  }
  dtype_ = dtype;
}

}  // namespace stfs
