#pragma once

#include <memory>
#include <string>

#include "tools/compiler/options.h"

// The values of `--quantize` and `--calibrate`. Each function throws Error.
namespace salicon {

/// "int4" or "int4:group=64,wide=0.1"
QuantizeOptions parseQuantize(const std::string& text);

std::shared_ptr<Calibration> readCalibration(const std::string& path);

}  // namespace salicon
