#include "frontend/node/support.h"
#include "frontend/ops/standard/open_convolution.h"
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
  if (!isStatic(filters->shape()))
    return addBias(node, b, convolveByOpenFilters(node, b, image, filters));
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

/// Turns the axes [taps, windows] at `axis` into [terms, phases, positions], where pixel
/// `position * stride + phase` of the padded image is the sum of its terms. It is all views.
Value alignWindows(Builder& b, Value columns, int axis, const Windows& windows, int i,
                   Expr positions) {
  const int64_t stride = windows.strides[i];
  int64_t dilation = windows.dilations[i];
  if (stride > 1 && dilation > 1) {
    const Value spread = b.padAxis(withAxis(b, columns, axis + 1), axis + 1, 0, dilation - 1);
    columns = b.slice(mergeAxes(b, spread, axis), axis, 0, windows.span(i));
    dilation = 1;
  }
  const Expr taps = columns->shape()[axis];
  const int64_t terms = ceilDiv(taps, stride).value();
  Shape split = columns->shape();
  split[axis] = stride;
  split.insert(split.begin() + axis, terms);
  columns = b.reshape(b.padAxis(columns, axis, 0, terms * stride - taps), split);

  // Term t of a position comes from the window that starts t earlier: the diagonal of the terms,
  // backwards, and a window over the windows.
  columns = b.padAxis(reverse(b, columns, axis), axis + 2, (terms - 1) * dilation,
                      positions - split[axis + 2]);
  columns = b.view(columns, Window{axis + 2, terms, 1, dilation});
  columns = mergeAxes(b, moveAxis(b, columns, columns->rank() - 1, axis + 1), axis);
  return b.slice(columns, axis, 0, terms, terms + 1);
}

/// Each pixel sums the elements of the windows that cover it.
Value importCol2Im(const OnnxNode& node, Builder& b) {
  const Value columns = node.input(0, 3);
  const Shape shape = checkedShape(b, node.expressionsOf(1));
  const Integers sizes = node.integersOf(2);
  const Windows windows = readWindows(node, shape.size(), sizes);
  const int spatial = windows.count();
  const Shape window = toShape(sizes);
  Shape split{columns->shape()[0], floorDiv(columns->shape()[1], elementCount(window))};
  Axes order{0, 1};
  split.insert(split.end(), window.begin(), window.end());
  for (int i = 0; i < spatial; ++i) {
    split.push_back(windows.positions(i, shape[i]));
    order.insert(order.end(), {2 + i, 2 + spatial + i});
  }
  Value terms = b.permute(b.reshape(columns, split), order);
  Axes summed;
  for (int i = 0; i < spatial; ++i) {
    summed.push_back(2 + 2 * i);
    const Expr padded = windows.before[i] + shape[i] + windows.after[i];
    terms = alignWindows(b, terms, summed.back(), windows, i, ceilDiv(padded, windows.strides[i]));
    // The pixels of an axis are its positions and phases, without the padding.
    terms = mergeAxes(b, moveAxis(b, terms, 3 + 2 * i, 4 + 2 * i), 3 + 2 * i);
    terms = b.slice(terms, 3 + 2 * i, windows.before[i], shape[i]);
  }
  return b.reduce(terms->dtype() == DType::Bool ? Opcode::Max : Opcode::Add, terms, summed);
}

}  // namespace

Operators convolutionOperators() {
  return {{"Col2Im", importCol2Im, "The block shape is constant"},
          {"Conv", importConv},
          {"ConvTranspose", importConvTranspose, "The filters' shape is fixed"}};
}

}  // namespace salicon::frontend
