// The Toom-Cook construction. A tile of `m` results of a filter of `r` taps needs `m + r - 1`
// products, one for each point at which polynomials are evaluated. The last point is infinity.
#include <algorithm>
#include <cmath>

#include "ir/rewrite.h"
#include "ir/weights.h"
#include "passes/passes.h"

namespace salicon {
namespace {

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

/// Points near 1 and their opposites keep the matrices' entries, and so the rounding errors, small.
Row finitePoints(int64_t count) {
  Row points = count == 5 ? Row{0, 0.625, -0.625, 1.5, -1.5} : Row{0, 1, -1, 0.5, -0.5, 2, -2};
  points.resize(count);
  return points;
}

struct Matrices {
  Matrix image;
  Matrix filter;
  Matrix result;
};

Matrices matricesFor(int64_t results, int64_t taps) {
  const int64_t count = results + taps - 1;
  const Row points = finitePoints(count - 1);
  Matrices matrices{Matrix(count, Row(count)), Matrix(count, Row(taps)),
                    Matrix(results, Row(count))};
  for (int64_t j = 0; j < count; ++j) {
    const bool isFinite = j < count - 1;
    // The polynomial whose roots are the other finite points, and its value at this one.
    Row& polynomial = matrices.image[j];
    polynomial[0] = 1;
    double value = 1;
    for (int64_t other = 0; other < count - 1; ++other) {
      if (other == j) continue;
      for (int64_t k = count - 1; k >= 0; --k) {
        polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - points[other] * polynomial[k];
      }
      if (isFinite) value *= points[j] - points[other];
    }
    const auto power = [&](int64_t exponent, int64_t length) {
      return isFinite ? std::pow(points[j], exponent) : exponent == length - 1 ? 1.0 : 0.0;
    };
    for (int64_t k = 0; k < taps; ++k) matrices.filter[j][k] = power(k, taps) / value;
    for (int64_t i = 0; i < results; ++i) matrices.result[i][j] = power(i, results);
  }
  return matrices;
}

/// A Transform's factor as elementwise work, which a product does as it reads its weights.
Value transformLate(Builder& b, Value filters, const Transform::Factor& factor) {
  Shape shape(filters->rank(), 1);
  shape[factor.axis] = std::ssize(factor.rows);
  Value sum = nullptr;
  for (int64_t tap = 0; tap < std::ssize(factor.rows[0]); ++tap) {
    Row column;
    for (const Row& row : factor.rows) column.push_back(row[tap]);
    const Value weights = b.constant(Tensor::ofReals(DType::F32, toExtents(shape), column));
    const Value taps = b.slice(filters, factor.axis, tap, 1);
    sum = sum ? b.map(Opcode::Fma, {taps, weights, sum}) : b.mul(taps, weights);
  }
  return sum;
}

/// Each transformed axis multiplies the size of the filters. Large ones come from main memory on
/// every run, and there the last axis takes less time to transform than its results do to read.
Value transformFilters(Builder& b, Value filters, Transform transform) {
  constexpr int64_t kLargeBytes = 2 << 20;
  if (maxBytes(filters->type) < kLargeBytes) return b.composite(transform, {filters});
  const Transform::Factor last = transform.factors.back();
  transform.factors.pop_back();
  if (!transform.factors.empty()) filters = b.composite(transform, {filters});
  return transformLate(b, b.stored(filters), last);
}

/// Filters that a run computes or trains are transformed by it. With their outputs innermost, the
/// results go into the product's panels a vector at a time.
Value transformEachRun(Builder& b, Value filters, const Transform& transform) {
  const auto outputs = static_cast<int>(transform.factors.size());
  const Axes order = movingAxis(filters->rank(), outputs, filters->rank() - 1);
  return b.permute(b.composite(transform, {b.stored(b.permute(filters, order))}),
                   inversePermutation(order));
}

Value convolveByTiles(Builder& b, Value node, Value image, Value filters,
                      const std::vector<int64_t>& tile) {
  const Convolution& conv = *node->asComposite<Convolution>();
  const int spatial = node->rank() - 2;
  const auto taps = [&](int axis) { return node->operands[1]->shape()[2 + axis].value(); };

  // Pad to whole tiles, and slide a window along each axis: [N, C, tiles..., window...].
  Shape before{0, 0};
  Shape after{0, 0};
  Axes tiled;
  Axes direct;
  for (int axis = 0; axis < spatial; ++axis) {
    before.push_back(conv.padBefore[axis]);
    after.push_back(conv.padAfter[axis] + mod(-node->shape()[2 + axis], tile[axis]));
    (tile[axis] > 1 ? tiled : direct).push_back(axis);
  }
  image = b.pad(image, before, after);
  for (int axis = 0; axis < spatial; ++axis) {
    image = b.view(image, Window{2 + axis, tile[axis] + taps(axis) - 1,
                                 tile[axis] * conv.strides[axis], conv.dilations[axis]});
  }

  // The product's labels: [points..., N, tiles..., O], summed over [direct taps..., C].
  const auto points = static_cast<int>(tiled.size());
  const int output = points + 1 + spatial;
  Axes imageOrder;
  Axes filterOrder;
  Transform ofImage;
  Transform ofFilters;
  Transform ofResults;
  for (int point = 0; int axis : tiled) {
    imageOrder.push_back(2 + spatial + axis);
    filterOrder.push_back(2 + axis);
    const Matrices matrices = matricesFor(tile[axis], taps(axis));
    ofImage.factors.push_back({point, matrices.image});
    ofFilters.factors.push_back({point, matrices.filter});
    ofResults.factors.push_back({point++, matrices.result});
  }
  imageOrder.push_back(0);
  filterOrder.push_back(0);
  for (int axis = 0; axis < spatial; ++axis) imageOrder.push_back(2 + axis);
  for (int axis : direct) {
    imageOrder.push_back(2 + spatial + axis);
    filterOrder.push_back(2 + axis);
  }
  imageOrder.push_back(1);
  filterOrder.push_back(1);
  Axes imageLabels = allAxes(output);
  Axes filterLabels = allAxes(points);
  filterLabels.push_back(output);
  for (int term = 0; term <= std::ssize(direct); ++term) {
    imageLabels.push_back(output + 1 + term);
    filterLabels.push_back(output + 1 + term);
  }

  // The taps and the channels are one axis to the transform, whose vectors run along it.
  image = b.permute(image, imageOrder);
  Shape flat(image->shape().begin(), image->shape().begin() + output);
  flat.push_back(elementCount(std::span(image->shape()).subspan(output)));
  const Value spread = b.reshape(b.composite(ofImage, {b.reshape(image, flat)}), image->shape());
  filters = b.permute(filters, filterOrder);
  filters = filters->foldable ? transformFilters(b, filters, ofFilters)
                              : transformEachRun(b, filters, ofFilters);
  const Value products = b.contract(spread, imageLabels, filters, filterLabels, output + 1);
  Value result = b.composite(ofResults, {products});

  // [in a tile..., N, tiles..., O] becomes [N, O, positions...].
  Axes order{points, output};
  Shape shape{node->shape()[0], node->shape()[1]};
  for (int axis = 0, point = 0; axis < spatial; ++axis) {
    order.push_back(points + 1 + axis);
    if (tile[axis] > 1) order.push_back(point++);
    shape.push_back(result->shape()[points + 1 + axis] * tile[axis]);
  }
  result = b.reshape(b.permute(result, order), shape);
  for (int axis = 2; axis < node->rank(); ++axis)
    result = b.slice(result, axis, 0, node->shape()[axis]);
  return result;
}

/// Such filters are kept as they came, and multiplied as integers where that can be done.
bool isQuantised(Value filters) {
  return !filters->foldable && (isFromWeights(filters) || originalType(filters) != DType::F32);
}

}  // namespace

Graph applyWinograd(const Graph& graph, const Advisor& advisor) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* conv = node->asComposite<Convolution>();
    if (!conv || conv->groups != 1 || node->dtype() != DType::F32 || node->foldable ||
        isQuantised(operands[1]) || operands[0]->shape()[1] != operands[1]->shape()[1]) {
      return nullptr;
    }
    const std::vector<int64_t> tile = advisor.winogradTile(node);
    return tile.empty() ? nullptr : convolveByTiles(b, node, operands[0], operands[1], tile);
  });
}

}  // namespace salicon
