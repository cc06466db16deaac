#include "frontend/node/conditions.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/transposed_convolution.h"
#include "frontend/ops/standard/windows.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

int64_t groupCount(const OnnxNode& node) {
  const int64_t groups = node.integer("group", 1);
  const int64_t filters = node.input(1)->shape()[0].value();
  if (groups < 1 || filters % groups != 0) {
    refuse("filters of {} cannot form {} groups", toString(node.input(1)->type), groups);
  }
  return groups;
}

Value addBias(const OnnxNode& node, Builder& b, Value image) {
  if (!node.hasInput(2)) return image;
  return b.add(image, alignAt(b, b.reshape(node.input(2), {image->shape()[1]}), 1, image->rank()));
}

Value importConv(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0, 3);
  const Value filters = node.input(1);
  const Windows windows = slidingWindows(node, image, filterSizes(node, image, filters));
  return addBias(node, b, b.composite(windows.convolution(groupCount(node)), {image, filters}));
}

/// The result's spatial extents. Also settles the pads, where those follow from the extents.
Shape transposedExtents(const OnnxNode& node, Builder& b, Windows& windows) {
  const int count = windows.count();
  const Integers extra = node.integers("output_padding", Integers(count, 0));
  requireLength("attribute 'output_padding'", extra.size(), count);
  Integers given = node.integers("output_shape", Integers{});
  if (std::ssize(given) == count + 2) given.erase(given.begin(), given.begin() + 2);
  if (!given.empty()) requireLength("attribute 'output_shape'", given.size(), count);

  for (const Integers& list : {extra, given}) {
    for (int64_t value : list) requireModest(value, "an extent or a pad of its output");
  }
  Shape extents;
  for (int i = 0; i < count; ++i) {
    const Expr input = node.input(0)->shape()[2 + i];
    const Expr full = (input - 1) * windows.strides[i] + windows.span(i) + extra[i];
    if (given.empty() && !windows.padsToSame()) {
      extents.push_back(full - windows.before[i] - windows.after[i]);
    } else {
      extents.push_back(given.empty() ? input * windows.strides[i] : given[i]);
      windows.splitPadding(i, full - extents[i]);
    }
  }
  return checkedShape(b, extents);
}

Value importConvTranspose(const OnnxNode& node, Builder& b) {
  const Value image = node.input(0, 3);
  Windows windows = readWindows(node, image->rank() - 2, filterSizes(node, image, node.input(1)));
  const Shape extents = transposedExtents(node, b, windows);
  const Value result =
      convolveTransposed(b, image, node.input(1), windows, groupCount(node), extents);
  return addBias(node, b, result);
}

/// One axis at a time, each pixel sums the elements of the windows that cover it.
Value importCol2Im(const OnnxNode& node, Builder& b) {
  const Value columns = node.input(0, 3);
  const Shape shape = checkedShape(b, node.expressionsOf(1));
  const Integers sizes = node.integersOf(2);
  const Windows windows = readWindows(node, shape.size(), sizes);
  const int spatial = windows.count();
  const Shape window = toShape(sizes);
  Shape split{columns->shape()[0], floorDiv(columns->shape()[1], elementCount(window))};
  Shape paired = split;
  Axes order{0, 1};
  split.insert(split.end(), window.begin(), window.end());
  for (int i = 0; i < spatial; ++i) {
    split.push_back(windows.positions(i, shape[i]));
    paired.push_back(window[i] * split.back());
    order.insert(order.end(), {2 + i, 2 + spatial + i});
  }
  Value image = b.reshape(b.permute(b.reshape(columns, split), order), paired);
  for (int i = 0; i < spatial; ++i) {
    const Expr count = split[2 + spatial + i];
    const Value pixels = alignAt(b, b.iota(shape[i], windows.before[i]), 0, 2);
    const Value start = b.sub(pixels, b.iota(window[i], 0, windows.dilations[i]));
    const Value stride = b.dimension(windows.strides[i]);
    const Value which = b.div(start, stride);
    const Value isWindow = isEqual(b, b.mul(b.max(which, 0.0), stride), start);
    const Value covers = bothOf(b, isWindow, b.less(which, b.dimension(count)));
    const Value own = b.add(b.iota(window[i], 0, count), which);
    const Value index = b.select(covers, own, b.dimension(paired[2 + i]));
    const Value terms = b.gather(b.padAxis(image, 2 + i, 0, 1), index, 2 + i);
    image = b.reduce(terms->dtype() == DType::Bool ? Opcode::Max : Opcode::Add, terms, {3 + i});
  }
  return image;
}

}  // namespace

Operators convolutionOperators() {
  return {{"Col2Im", importCol2Im, "The block shape is constant"},
          {"Conv", importConv, "The filters' shape is fixed"},
          {"ConvTranspose", importConvTranspose, "The filters' shape is fixed"}};
}

}  // namespace salicon::frontend
