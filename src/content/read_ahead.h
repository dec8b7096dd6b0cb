// Makes the next pieces of a content on the other cores, for a reader who asks for one at a time.
//
// `cat` waits for each read before it sends the next. A tensor that is dequantised or converted
// would then be made by one core, which also rests while the kernel copies. So once reads of one
// size follow each other, the compute pool makes the next few. A read that finds its piece
// unfinished helps to make pieces. The pieces of all open files share one cache, and are dropped
// when their reader pauses.
#pragma once

#include "content/content.h"

namespace stfs {

// The result's `lend` gives those pieces. A content that would not gain is returned as it is.
ContentPtr with_read_ahead(ContentPtr content);

}  // namespace stfs
