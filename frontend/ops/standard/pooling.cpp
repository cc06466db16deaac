#include <algorithm>
#include <cmath>

#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/windows.h"

namespace salicon::frontend {
namespace {

/// The windows of a pool over an image [N, C, spatial...].
class Pool {
 public:
  Pool(const OnnxNode& node, Builder& b)
      : b_(b),
        image_(node.input(0, 3)),
        windows_(slidingWindows(node, image_, node.integers("kernel_shape"))),
        overhang_(windows_.count(), 0) {
    if (!node.flag("ceil_mode") || windows_.padding != "NOTSET") return;
    for (int i = 0; i < windows_.count(); ++i) {
      const int64_t stride = windows_.strides[i];
      const Expr imageEnd = windows_.before[i] + image_->shape()[2 + i];
      const Expr slack = imageEnd + windows_.after[i] - windows_.span(i);
      // A window that would start beyond the image is dropped.
      const Expr last = min(ceilDiv(slack, stride), floorDiv(imageEnd - 1, stride));
      overhang_[i] = max(last * stride - slack, 0);
    }
  }

  /// The axes of `windowsOf` that run over one window.
  Axes windowAxes() const { return axesBetween(image_->rank(), 2 * image_->rank() - 2); }

  /// [N, C, positions..., window...]
  Value windowsOf(Value value, double fill) const {
    Shape before{0, 0};
    Shape after{0, 0};
    for (int i = 0; i < windows_.count(); ++i) {
      before.push_back(windows_.before[i]);
      after.push_back(windows_.after[i] + overhang_[i]);
    }
    value = b_.pad(value, before, after, fill);
    for (int i = 0; i < windows_.count(); ++i) value = slide(value, 2 + i, i);
    return value;
  }

  /// For each position, a whole window's size over the number of its elements that count. Null if
  /// they all do. What ceil_mode adds beyond the pads never counts.
  Value correction(bool countsPads) const {
    Value product = nullptr;
    for (int i = 0; i < windows_.count(); ++i) {
      const Expr extent = image_->shape()[2 + i];
      const Expr counted = countsPads ? windows_.before[i] + extent + windows_.after[i] : extent;
      const Expr before = countsPads ? 0 : windows_.before[i];
      const Expr after = countsPads ? overhang_[i] : windows_.after[i] + overhang_[i];
      if (before == 0 && after == 0) continue;
      const Value ones = b_.broadcast(b_.scalar(computeType(image_->dtype()), 1), {counted});
      const Value counts =
          b_.reduce(Opcode::Add, slide(b_.pad(ones, {before}, {after}), 0, i), {1});
      const Value factor = b_.div(static_cast<double>(windows_.sizes[i]), b_.max(counts, 1.0));
      const Value aligned = alignAt(b_, factor, 2 + i, image_->rank());
      product = product ? b_.mul(product, aligned) : aligned;
    }
    return product;
  }

 private:
  Value slide(Value value, int axis, int i) const {
    return b_.view(value,
                   Window{axis, windows_.sizes[i], windows_.strides[i], windows_.dilations[i]});
  }

  Builder& b_;
  Value image_;
  Windows windows_;
  /// The padding that ceil_mode adds after the declared pads.
  Shape overhang_;
};

/// Each element's index in the flattened image, whose spatial axes may be taken in reverse.
Value flatIndices(Builder& b, Value image, bool columnMajor) {
  Axes order = allAxes(image->rank());
  if (columnMajor) std::reverse(order.begin() + 2, order.end());
  const Value indices = b.iota(elementCount(image->shape()));
  return b.permute(b.reshape(indices, pick(image->shape(), order)), order);
}

Results importMaxPool(const OnnxNode& node, Builder& b) {
  const Pool pool(node, b);
  const Value image = node.input(0);
  const Value windows = pool.windowsOf(image, -INFINITY);
  const Value largest = b.reduce(Opcode::Max, windows, pool.windowAxes());
  const bool columnMajor = node.flag("storage_order");
  if (!node.hasOutput(1)) return largest;

  Value found = b.map(Opcode::Equal, {windows, alignAt(b, largest, 0, windows->rank())});
  if (isFloat(image->dtype())) found = b.map(Opcode::Or, {found, isNaN(b, windows)});
  const Value indices = pool.windowsOf(flatIndices(b, image, columnMajor), INFINITY);
  const Value candidates = b.select(found, indices, b.scalar(DType::I64, INFINITY));
  return std::vector{largest, b.reduce(Opcode::Min, candidates, pool.windowAxes())};
}

Value importAveragePool(const OnnxNode& node, Builder& b) {
  const Pool pool(node, b);
  const Value mean = b.mean(pool.windowsOf(node.input(0), 0), pool.windowAxes());
  const Value correction = pool.correction(node.flag("count_include_pad"));
  return correction ? b.mul(mean, b.cast(correction, mean->dtype())) : mean;
}

Value importLpPool(const OnnxNode& node, Builder& b) {
  const Pool pool(node, b);
  return norm(b, pool.windowsOf(node.input(0), 0), node.integer("p", 2), pool.windowAxes(), false);
}

/// The indices count in the result's own shape, so that it undoes a MaxPool of that shape.
Value importMaxUnpool(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 3);
  const Windows windows = readWindows(node, x->rank() - 2, node.integers("kernel_shape"));
  Shape shape = x->shape();
  bool overlaps = false;
  for (int i = 0; i < windows.count(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * windows.strides[i] + windows.span(i) - windows.before[i] -
                   windows.after[i];
    overlaps |= windows.strides[i] < windows.span(i);
  }
  if (node.hasInput(2)) shape = node.expressionsOf(2);
  const Expr size = elementCount(checkedShape(b, shape));
  const Shape flat{elementCount(x->shape())};
  const Value places =
      checkedIndices(b, b.reshape(node.input(1), flat), size, "an index is out of range");
  const Value zeros = b.broadcast(b.scalar(x->dtype(), 0), {size});
  return b.reshape(b.scatter(zeros, places, b.reshape(x, flat), {.distinct = !overlaps}), shape);
}

Axes spatialAxes(const OnnxNode& node) { return axesBetween(2, node.input(0, 2)->rank()); }

Value importGlobalAveragePool(const OnnxNode& node, Builder& b) {
  return b.mean(node.input(0), spatialAxes(node), true);
}

Value importGlobalMaxPool(const OnnxNode& node, Builder& b) {
  return b.reduce(Opcode::Max, node.input(0), spatialAxes(node), true);
}

Value importGlobalLpPool(const OnnxNode& node, Builder& b) {
  return norm(b, node.input(0), node.integer("p", 2), spatialAxes(node), true);
}

}  // namespace

Operators poolingOperators() {
  return {
      {"AveragePool", importAveragePool},
      {"GlobalAveragePool", importGlobalAveragePool},
      {"GlobalLpPool", importGlobalLpPool},
      {"GlobalMaxPool", importGlobalMaxPool},
      {"LpPool", importLpPool},
      {"MaxPool", importMaxPool},
      {"MaxUnpool", importMaxUnpool},
  };
}

}  // namespace salicon::frontend
