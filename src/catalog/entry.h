// One tensor of a catalog. There may be millions, so a tensor that is shown as it is stored takes
// 48 bytes and no allocation. Any other points to a Derived.
#pragma once

#include <functional>
#include <numeric>

#include "format/weight_file.h"
#include "view/tensor.h"

namespace stfs {

// A tensor that an edit has made, from any elements and by any steps.
struct Derived {
  Tensor tensor;
  std::string quantisation;      // The scheme that its values are decoded from, if any.
  const Source* home = nullptr;  // The model's file that it takes a place in, if not its own.
  bool has_final_dtype = false;
  bool is_as_saved = false;  // No edit made it: it is joined from a checkpoint's pieces.
  std::string adapters;      // The paths of those that lora= has merged into it.
  Shape shape = tensor.layout.shape();
};

// What a tensor is to a quantised weight that is shown as it is stored.
enum class Role : uint8_t { none, codes, helper };

// What an entry points to belongs to its catalog.
class Entry {
 public:
  Entry(const StoredTensor& stored, uint16_t component);
  Entry(std::string_view name, uint16_t component, const Derived& derived);

  std::string_view name() const { return name_; }  // Within its component.
  uint16_t component() const { return component_; }
  Dtype dtype() const { return dtype_; }
  std::span<const uint64_t> shape() const { return {axes_, rank_}; }
  // Neither overflows: that was checked when the entry was made.
  uint64_t count() const {
    return std::accumulate(axes_, axes_ + rank_, uint64_t{1}, std::multiplies());
  }
  uint64_t bytes() const { return *byte_count(dtype_, count()); }
  const Source& source() const;  // The file that holds most of its data.
  const Source& home() const;    // The same, but never a patch.
  void for_each_source(FunctionRef<void(const Source*)> visit) const;
  Tensor tensor() const;
  Tensor uncast_tensor() const;  // As it was before `show_as`.

  // Such as "fp8 128x128" or "Q4_K", if it shows a quantised weight's real values, or its blocks.
  std::string_view quantisation() const {
    if (form_ == Form::derived) return derived_->quantisation;
    return is_block_type(stored_dtype_) ? code_of(stored_dtype_) : std::string_view();
  }

  std::string_view adapters() const {
    return form_ == Form::derived ? std::string_view(derived_->adapters) : std::string_view();
  }

  Role role() const { return role_; }
  void set_role(Role role) { role_ = role; }

  // Why only its bytes can be read; empty if it has values.
  std::string why_no_values() const {
    return is_packed(dtype_) ? tensor().elements->why_no_values() : "";
  }

  // Whether its file asks for its values to be converted as they are loaded.
  bool is_stored_in_another_dtype() const { return own_dtype_ != stored_dtype_; }

  // Whether dtype= leaves it alone.
  bool has_final_dtype() const {
    return role_ != Role::none || (form_ == Form::derived && derived_->has_final_dtype);
  }

  // Whether an edit has changed its bytes.
  bool is_edited() const {
    return (form_ == Form::derived && !derived_->is_as_saved) || dtype_ != own_dtype_;
  }

  // Whether both entries are the same view of the same stored values. Identical entries
  // have equal hashes.
  bool is_identical_to(const Entry& other) const;
  uint64_t identity_hash() const;

  bool is_renamed() const { return is_renamed_; }
  void rename(std::string_view name) {
    if (name != name_) is_renamed_ = true;
    name_ = name;
  }

  // Rounds the values once, to a conversion target. Fails with EFBIG if the size would overflow.
  void show_as(Dtype dtype);

 private:
  enum class Form : uint8_t { row_major, strided, derived };

  std::string_view name_;
  union {
    const Storage* storage_;
    const Derived* derived_;
  };
  uint64_t offset_ = 0;
  const uint64_t* axes_;  // As in StoredTensor.
  uint16_t component_;
  uint8_t rank_;
  Form form_ : 2;
  Role role_ : 2 = Role::none;
  bool is_renamed_ : 1 = false;
  Dtype stored_dtype_;
  Dtype own_dtype_;  // As its file or its Derived gives it.
  Dtype dtype_ = own_dtype_;
  Encoding encoding_;
};

static_assert(sizeof(Entry) <= 48);

}  // namespace stfs
