// An adapter that was saved with a tokenizer was trained with that one. Its files then replace the
// base's as a set, since a loader would mix the two.
#pragma once

#include "export/side_files.h"

namespace stfs {

void take_tokenizer_of_adapter(SideFiles& side, const Catalog& catalog);

}  // namespace stfs
