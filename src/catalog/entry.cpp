#include "catalog/entry.h"

#include "base/hash_index.h"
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
      stored_dtype_(stored.dtype),
      own_dtype_(stored.converted_to.value_or(stored.dtype)),
      encoding_(stored.encoding) {}

Entry::Entry(std::string_view name, uint16_t component, const Derived& derived)
    : name_(name),
      derived_(&derived),
      axes_(derived.shape.data()),
      component_(component),
      rank_(static_cast<uint8_t>(derived.shape.size())),
      form_(Form::derived),
      stored_dtype_(derived.tensor.dtype()),
      own_dtype_(stored_dtype_) {}

const Source& Entry::source() const {
  return form_ == Form::derived ? derived_->tensor.source() : storage_->source();
}

const Source& Entry::home() const {
  return form_ == Form::derived && derived_->home != nullptr ? *derived_->home : source();
}

void Entry::for_each_source(FunctionRef<void(const Source*)> visit) const {
  if (form_ != Form::derived) return visit(&storage_->source());
  for (const Source* source : derived_->tensor.elements->sources()) visit(source);
}

Tensor Entry::uncast_tensor() const {
  Tensor tensor =
      form_ == Form::derived
          ? derived_->tensor
          : Tensor{std::make_shared<StoredElements>(*storage_, offset_, stored_dtype_, encoding_),
                   form_ == Form::strided ? Layout::strided(shape(), {axes_ + rank_, rank_})
                                          : Layout::row_major(shape())};
  if (own_dtype_ != stored_dtype_) tensor.convert_to(own_dtype_);
  return tensor;
}

Tensor Entry::tensor() const {
  Tensor tensor = uncast_tensor();
  if (dtype_ != own_dtype_) tensor.convert_to(dtype_);
  return tensor;
}

bool Entry::is_identical_to(const Entry& other) const {
  const auto description = [](const Entry& e) {
    return std::tuple(Form{e.form_}, e.offset_, e.rank_, e.stored_dtype_, e.own_dtype_, e.dtype_,
                      e.encoding_);
  };
  if (description(*this) != description(other)) return false;
  if (form_ == Form::derived) return derived_ == other.derived_;
  const size_t numbers = form_ == Form::strided ? 2 * rank_ : rank_;
  return storage_ == other.storage_ && std::equal(axes_, axes_ + numbers, other.axes_);
}

uint64_t Entry::identity_hash() const {
  const auto data = form_ == Form::derived ? reinterpret_cast<uintptr_t>(derived_)
                                           : reinterpret_cast<uintptr_t>(storage_);
  const std::span axes(axes_, form_ == Form::strided ? 2 * rank_ : rank_);
  return random_hash(text_of(std::as_bytes(axes)), data * 31 + offset_);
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
