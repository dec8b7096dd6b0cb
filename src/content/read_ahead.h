// Makes the next pieces of a content on the other cores, for a reader who asks for one at a time.
//
// `cat` waits for each read before it sends the next. A tensor that is dequantised or converted
// would then be made by one core, which also rests while the kernel copies. So once reads of one
// size follow each other, helpers make the next few. A read whose piece is not ready helps too.
#pragma once

#include "content/content.h"

namespace stfs {

// Its `lend` gives those pieces. It takes a few of them of memory, for each core.
ContentPtr with_read_ahead(ContentPtr content);

}  // namespace stfs
