#pragma once

#include "frontend/ops/standard/windows.h"

namespace salicon::frontend {

/// ConvTranspose without its bias, as plain convolutions. The filters are [C, O / groups,
/// window...], and `extents` are the result's spatial ones.
Value convolveTransposed(Builder& b, Value image, Value filters, const Windows& windows,
                         int64_t groups, const Shape& extents);

}  // namespace salicon::frontend
