#pragma once

#include <cstdint>

#include "backend/code.h"

namespace salicon {

/// Gives an offer to the call of each launch that cuDNN could do instead, and adds to the placed
/// plan what cuDNN would need: the filters and the bias in its layout, and a workspace. It skips an
/// offer that would take the plan's growth past `spareBytes`.
void offerToCudnn(Plan& plan, Code& code, int64_t spareBytes);

}  // namespace salicon
