// average= and add=, and what they share with lora= (catalog/adapters/merge.h).
//
// A summed entry holds its values before rounding, and only shows them in its dtype. So a later sum
// or view starts from those, and each value is rounded once.
#pragma once

#include "catalog/catalog.h"
#include "view/sum.h"

namespace stfs {

// Both follow the filters, so that only shown tensors need partners.
Catalog apply_average(Catalog catalog, const EditOptions& options);
Catalog apply_additions(Catalog catalog, const EditOptions& options);

// Finds a source that an option names. Gives it with the options to read it by.
std::pair<Location, ReadOptions> locate_operand(const Catalog& catalog, const std::string& source);

// Fails with EINVAL, advising `dequantize`, if the entry is a part of a quantised weight.
void refuse_summing_codes(const Catalog& catalog, const Entry& entry, std::string_view option);

// Makes `entry` show the sum, in the entry's own dtype.
void show_sum(Catalog& catalog, Entry& entry, Sum sum, const EditOptions& options,
              std::string adapters);

}  // namespace stfs
