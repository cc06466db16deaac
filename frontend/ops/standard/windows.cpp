#include "frontend/ops/standard/windows.h"

#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

Integers checked(const std::string& name, Integers values, size_t length, int64_t lowest) {
  requireLength(fmt::format("attribute '{}'", name), values.size(), length);
  for (int64_t value : values) {
    if (value < lowest) refuse("attribute '{}' holds {}, the least being {}", name, value, lowest);
    requireModest(value, fmt::format("an element of attribute '{}'", name));
  }
  return values;
}

}  // namespace

void Windows::splitPadding(int i, Expr total) {
  total = max(total, 0);
  before[i] = padding == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
  after[i] = total - before[i];
}

Convolution Windows::convolution(int64_t groups) const {
  return {strides, dilations, before, after, groups};
}

Integers filterSizes(const OnnxNode& node, Value image, Value filters) {
  if (filters->rank() != image->rank() || !isStatic(filters->shape())) {
    refuse("filters of {} do not suit an image of {}", toString(filters->type),
           toString(image->type));
  }
  Integers sizes = toExtents(std::span(filters->shape()).subspan(2));
  if (node.integers("kernel_shape", sizes) != sizes) {
    refuse("attribute 'kernel_shape' does not match filters of {}", toString(filters->type));
  }
  return sizes;
}

Windows readWindows(const OnnxNode& node, size_t count, Integers sizes) {
  const auto read = [&](const std::string& name, size_t length, int64_t lowest) {
    return checked(name, node.integers(name, Integers(length, lowest)), length, lowest);
  };
  Windows windows{checked("kernel_shape", std::move(sizes), count, 1), read("strides", count, 1),
                  read("dilations", count, 1)};
  requireCountable(toShape(windows.sizes));
  windows.padding = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (windows.padding != "NOTSET") node.ignore({"pads"});
  const Shape pads =
      windows.padding == "NOTSET" ? toShape(read("pads", 2 * count, 0)) : Shape(2 * count, 0);
  windows.before.assign(pads.begin(), pads.begin() + count);
  windows.after.assign(pads.begin() + count, pads.end());
  return windows;
}

Windows slidingWindows(const OnnxNode& node, Value image, Integers sizes) {
  Windows windows = readWindows(node, image->rank() - 2, std::move(sizes));
  for (int i = 0; windows.padsToSame() && i < windows.count(); ++i) {
    const Expr extent = image->shape()[2 + i];
    const Expr lastStart = (ceilDiv(extent, windows.strides[i]) - 1) * windows.strides[i];
    windows.splitPadding(i, lastStart + windows.span(i) - extent);
  }
  return windows;
}

}  // namespace salicon::frontend
