// The Toom-Cook construction. A tile of `m` results of a filter of `r` taps needs `m + r - 1`
// matmuls, one for each point at which polynomials are evaluated. The last point is infinity.
//
// The transforms mix a whole tile, so one NaN or infinity would reach all its results. The last
// transform therefore has the direct convolution as its fallback.
#include <algorithm>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "ir/graph/weights.h"
#include "passes/lowering/passes.h"
#include "passes/precision/sensitivity.h"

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

/// The coefficients, from the constant one on, of the polynomial whose roots are all the points but
/// the one at `skipped`.
Row polynomialThrough(const Row& points, size_t skipped) {
  Row polynomial(points.size() + 1);
  polynomial[0] = 1;
  for (size_t root = 0; root < points.size(); ++root) {
    if (root == skipped) continue;
    for (size_t k = polynomial.size(); k-- > 0;) {
      polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - points[root] * polynomial[k];
    }
  }
  return polynomial;
}

/// That polynomial's value at the point that it skips, or 1 at infinity.
double valueAtSkipped(const Row& points, size_t skipped) {
  double value = 1;
  for (size_t root = 0; root < points.size() && skipped < points.size(); ++root) {
    if (root != skipped) value *= points[skipped] - points[root];
  }
  return value;
}

struct Matrices {
  Matrix image;
  Matrix filter;
  Matrix result;
  /// Gives a filter back from its transform.
  Matrix filterInverse;
};

Matrices matricesFor(int64_t results, int64_t taps) {
  const int64_t count = results + taps - 1;
  const Row points = finitePoints(count - 1);
  Matrices matrices{Matrix(count), Matrix(count, Row(taps)), Matrix(results, Row(count)),
                    Matrix(taps, Row(count))};
  for (int64_t j = 0; j < count; ++j) {
    const bool isFinite = j < count - 1;
    matrices.image[j] = polynomialThrough(points, j);
    const double value = valueAtSkipped(points, j);
    const auto power = [&](int64_t exponent, int64_t length) {
      return isFinite ? std::pow(points[j], exponent) : exponent == length - 1 ? 1.0 : 0.0;
    };
    for (int64_t k = 0; k < taps; ++k) matrices.filter[j][k] = power(k, taps) / value;
    for (int64_t i = 0; i < results; ++i) matrices.result[i][j] = power(i, results);
  }
  // Lagrange's interpolation, through infinity and as few of the finite points as it takes.
  const Row few(points.begin(), points.begin() + taps - 1);
  for (int64_t j = 0; j < taps; ++j) {
    const int64_t point = j < taps - 1 ? j : count - 1;
    const double scale = valueAtSkipped(points, point) / valueAtSkipped(few, j);
    const Row polynomial = polynomialThrough(few, j);
    for (int64_t k = 0; k < taps; ++k) matrices.filterInverse[k][point] = scale * polynomial[k];
  }
  return matrices;
}

/// A Transform's factor as elementwise work, which a kernel does as it reads its weights.
Value transformLate(Builder& b, Value filters, const Transform::Factor& factor) {
  Shape shape(filters->rank(), 1);
  shape[factor.axis] = std::ssize(factor.rows);
  Value sum = nullptr;
  for (int64_t tap = 0; tap < std::ssize(factor.rows[0]); ++tap) {
    Row column;
    for (const Row& row : factor.rows) column.push_back(row[tap]);
    if (column == Row(column.size())) continue;
    const Value weights = b.constant(Tensor::ofReals(DType::F32, toExtents(shape), column));
    const Value taps = b.slice(filters, factor.axis, tap, 1);
    sum = sum ? b.map(Opcode::Fma, {taps, weights, sum}) : b.mul(taps, weights);
  }
  return sum;
}

/// The filters are [tiled taps..., O, direct taps..., C].
Axes outputsLast(Value filters, const Transform& transform) {
  return movingAxis(filters->rank(), static_cast<int>(transform.factors.size()),
                    filters->rank() - 1);
}

/// Each transformed axis multiplies the size of the filters. Large ones come from main memory on
/// every run, and there the last axis takes less time to transform than its results do to read.
bool isLarge(Value filters) {
  constexpr int64_t kLargeBytes = 2 << 20;
  return maxBytes(filters->type) >= kLargeBytes;
}

Value transformFilters(Builder& b, Value filters, Transform transform) {
  if (!filters->foldable) {
    // Filters that a run computes or trains are transformed by it. With their outputs innermost,
    // the results go into the matmul's panels a vector at a time.
    const Axes order = outputsLast(filters, transform);
    return b.permute(b.composite(transform, {b.materialize(b.permute(filters, order))}),
                     inversePermutation(order));
  }
  if (!isLarge(filters)) return b.composite(transform, {filters});
  const Transform::Factor last = transform.factors.back();
  transform.factors.pop_back();
  if (!transform.factors.empty()) filters = b.composite(transform, {filters});
  return transformLate(b, b.materialize(filters), last);
}

/// Large filters are found again from their transform, which saves a second copy. That has to
/// follow the matmul, to read what is packed for it.
Value fallbackFilters(Builder& b, Value filters, Value transformed, const Transform& inverse) {
  const Axes order = outputsLast(filters, inverse);
  if (!filters->foldable) return b.materialize(b.permute(filters, order));
  if (!isLarge(filters)) return b.permute(filters, order);
  for (const Transform::Factor& factor : inverse.factors) {
    transformed = transformLate(b, transformed, factor);
  }
  return b.permute(transformed, order);
}

/// Turns the tiles [points..., N, tiles..., direct taps..., C] into each result's own window:
/// [in a tile..., N, tiles..., tiled taps..., direct taps..., C].
Value windowsWithin(Builder& b, Value tiles, const Transform& ofFilters, int firstTap) {
  for (int tap = firstTap; const auto& [axis, rows] : ofFilters.factors) {
    tiles = b.view(tiles, Window{axis, std::ssize(rows[0])});
    tiles = b.permute(tiles, movingAxis(tiles->rank(), tiles->rank() - 1, tap++));
  }
  return tiles;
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

  // The matmul's labels: [points..., N, tiles..., O], summed over [direct taps..., C].
  const auto points = static_cast<int>(tiled.size());
  const int output = points + 1 + spatial;
  Axes imageOrder;
  Axes filterOrder;
  Transform ofImage;
  Transform ofFilters;
  Transform ofResults;
  Transform toFilters;
  for (int point = 0; int axis : tiled) {
    imageOrder.push_back(2 + spatial + axis);
    filterOrder.push_back(2 + axis);
    const Matrices matrices = matricesFor(tile[axis], taps(axis));
    ofImage.factors.push_back({point, matrices.image});
    ofFilters.factors.push_back({point, matrices.filter});
    toFilters.factors.push_back({point, matrices.filterInverse});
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
  const Value transformed = transformFilters(b, filters, ofFilters);
  const Value products = b.contract(spread, imageLabels, transformed, filterLabels, output + 1);
  Value result = b.composite(ofResults, {products, windowsWithin(b, image, ofFilters, output),
                                         fallbackFilters(b, filters, transformed, toFilters)});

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
bool isQuantized(Value filters) {
  return !filters->foldable && (isFromWeights(filters) || originalType(filters) != DType::F32);
}

Graph applyExceptTo(const std::set<Value>& sensitive, const Graph& graph,
                    const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->hasBodies()) {
      const auto inBody = [&](const Graph& body) { return applyExceptTo(sensitive, body, hooks); };
      return b.graph().append(withBodies(node->op, inBody), operands, node->type, node->attributes);
    }
    const auto* conv = node->asComposite<Convolution>();
    if (!conv || conv->groups != 1 || node->dtype() != DType::F32 || node->foldable ||
        isQuantized(operands[1]) || operands[0]->shape()[1] != operands[1]->shape()[1] ||
        sensitive.contains(node)) {
      return nullptr;
    }
    const std::vector<int64_t> tile = hooks.winogradTile(node);
    return tile.empty() ? nullptr : convolveByTiles(b, node, operands[0], operands[1], tile);
  });
}

}  // namespace

Graph applyWinograd(const Graph& graph, const TargetHooks& hooks) {
  return applyExceptTo(findNoiseSensitive(graph), graph, hooks);
}

}  // namespace salicon
