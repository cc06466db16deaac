#include "frontend/ops/standard/open_convolution.h"

#include "frontend/node/support.h"
#include "frontend/ops/standard/windows.h"

namespace salicon::frontend {
namespace {

/// Turns an axis into [taps, positions], as a Window view cannot for an open number of taps. Copies
/// of the axis are laid end to end and cut into rows that are longer by the dilation, so that each
/// row starts one tap further on.
Value slideOpenWindow(Builder& b, Value x, int axis, Expr taps, int64_t stride, int64_t dilation) {
  const Expr length = x->shape()[axis];
  const Expr positions = floorDiv(length - (taps - 1) * dilation - 1, stride) + 1;
  b.require(
      both(lessEqual(1, taps), lessEqual(0, positions)),
      fmt::format("a window of {} does not fit an extent of {}", toString(taps), toString(length)));
  Shape shape = x->shape();
  shape.insert(shape.begin() + axis, taps);
  const Value copies = mergeAxes(b, b.broadcast(withAxis(b, x, axis), shape), axis);
  shape[axis + 1] = length + dilation;
  const Value rows = b.reshape(b.padAxis(copies, axis, 0, taps * dilation), shape);
  return b.slice(rows, axis + 1, 0, max(positions, 0), stride);
}

}  // namespace

Value convolveByOpenFilters(const OnnxNode& node, Builder& b, Value image, Value filters) {
  if (filters->rank() != image->rank()) {
    refuse("filters of {} do not suit an image of {}", toString(filters->type),
           toString(image->type));
  }
  const int spatial = image->rank() - 2;
  Windows windows = readWindows(node, spatial, node.integers("kernel_shape", Integers(spatial, 1)));
  Shape shape = filters->shape();
  if (node.has("kernel_shape")) std::ranges::copy(windows.sizes, shape.begin() + 2);
  filters = b.conform(filters, shape, "attribute 'kernel_shape' and the filters' extents");
  const int64_t groups = node.has("group") ? node.positive("group") : 1;
  b.require(both(equal(image->shape()[1], shape[1] * groups), equal(mod(shape[0], groups), 0)),
            fmt::format("filters of {} in {} groups do not suit an image of {}",
                        toString(filters->type), groups, toString(image->type)));
  const auto byGroups = [&](Value value, int axis, Expr each) {
    Shape split = value->shape();
    split[axis] = each;
    split.insert(split.begin() + axis, groups);
    return b.reshape(value, split);
  };

  // The result is [batch, group, filter, positions...], summed over [channel, taps...].
  const int channel = 3 + spatial;
  Axes imageLabels{0, 1, channel};
  Axes filterLabels{1, 2, channel};
  image = byGroups(image, 1, shape[1]);
  for (int i = 0; i < spatial; ++i) {
    const int axis = 3 + 2 * i;
    const int64_t stride = windows.strides[i];
    const Expr extent = image->shape()[axis];
    const Expr span = (shape[2 + i] - 1) * windows.dilations[i] + 1;
    if (windows.padsToSame())
      windows.splitPadding(i, (ceilDiv(extent, stride) - 1) * stride + span - extent);
    image = b.padAxis(image, axis, windows.before[i], windows.after[i]);
    image = slideOpenWindow(b, image, axis, shape[2 + i], stride, windows.dilations[i]);
    imageLabels.insert(imageLabels.end(), {channel + 1 + i, 3 + i});
    filterLabels.push_back(channel + 1 + i);
  }
  filters = byGroups(filters, 0, floorDiv(shape[0], groups));
  return mergeAxes(b, b.contract(image, imageLabels, filters, filterLabels, channel), 1);
}

}  // namespace salicon::frontend
