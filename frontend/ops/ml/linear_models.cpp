// The linear models and support vector machines of ai.onnx.ml.
#include <algorithm>
#include <numeric>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/ml/classical.h"
#include "frontend/ops/ml/operators.h"
#include "frontend/ops/standard/activation.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// Each sample's product with each of the rows in a list.
Value products(Builder& b, Value x, const Reals& list, int64_t rows) {
  return b.contract(x, {0, 2}, matrixOf(b, list, rows, x->dtype()), {1, 2}, 2);
}

/// One margin as the scores of two classes, of which it favours the second.
Value forAndAgainst(Builder& b, Value margin) {
  return b.concat({b.map(Opcode::Neg, {margin}), margin}, 1);
}

Value importLinearRegressor(const OnnxNode& node, Builder& b) {
  const Value sums =
      products(b, samplesOf(node, b), node.reals("coefficients"), node.integer("targets", 1));
  return finalScores(node, b, addIfGiven(node, b, sums, "intercepts"));
}

Results importLinearClassifier(const OnnxNode& node, Builder& b) {
  const Integers labels = labelsOf(node, "classlabels_ints");
  const int64_t rows =
      node.has("intercepts") ? std::ssize(node.reals("intercepts")) : std::ssize(labels);
  Value scores = addIfGiven(
      node, b, products(b, samplesOf(node, b), node.reals("coefficients"), rows), "intercepts");
  if (rows == 1 && labels.size() == 2) scores = forAndAgainst(b, scores);
  return std::vector{bestLabels(b, scores, labels), finalScores(node, b, scores)};
}

/// The kernel between each sample and each support vector.
Value kernels(const OnnxNode& node, Builder& b, int64_t count) {
  const Value x = samplesOf(node, b);
  const std::string kind = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  Reals parameters = numbersOf(node, "kernel_params");
  parameters.resize(3);
  const auto [gamma, offset, degree] = std::tuple(parameters[0], parameters[1], parameters[2]);
  const Reals vectors = node.reals("support_vectors");
  if (kind == "RBF") {
    // With the support vectors innermost, a vector of distances needs no sum across its lanes.
    const Value columns = b.permute(matrixOf(b, vectors, count, x->dtype()), {1, 0});
    const Value gaps = b.sub(withAxis(b, x, 2), columns);
    return b.map(Opcode::Exp, {b.mul(b.reduce(Opcode::Add, power(b, gaps, 2), {1}), -gamma)});
  }
  const Value dots = products(b, x, vectors, count);
  if (kind == "LINEAR") return dots;
  const Value shifted = b.add(b.mul(dots, gamma), offset);
  return kind == "POLY" ? power(b, shifted, degree) : b.map(Opcode::Tanh, {shifted});
}

/// Without support vectors, the coefficients apply to the samples themselves.
Value samplesWithoutKernel(const OnnxNode& node, Builder& b) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors"});
  return samplesOf(node, b);
}

Value importSVMRegressor(const OnnxNode& node, Builder& b) {
  const int64_t count = node.integer("n_supports", 0);
  const Value terms = count > 0 ? kernels(node, b, count) : samplesWithoutKernel(node, b);
  const Value score = addIfGiven(node, b, products(b, terms, node.reals("coefficients"), 1), "rho");
  if (!node.flag("one_class")) return finalScores(node, b, score);
  node.ignore({"post_transform"});
  return b.sub(b.mul(b.cast(b.less(0.0, score), DType::F32), 2.0), 1.0);
}

/// The margin of each pair of classes, (0, 1), (0, 2), ..., which is positive for the first of
/// them. A vector has a coefficient against each class but its own.
Value pairwiseMargins(const OnnxNode& node, Builder& b, const Integers& sizes) {
  if (std::ranges::min(sizes) < 0) refuse("attribute 'vectors_per_class' holds a negative number");
  const int64_t classes = std::ssize(sizes);
  requireModest(std::ranges::max(sizes), "a class's number of vectors");
  Integers starts(classes + 1);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  const int64_t count = starts.back();
  const Reals coefficients = node.reals("coefficients");
  requireLength("attribute 'coefficients'", coefficients.size(), (classes - 1) * count);
  requireModestTable({classes, classes / 2, count + 1});
  Reals weights;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      const auto row = weights.insert(weights.end(), count, 0);
      std::copy_n(coefficients.begin() + (j - 1) * count + starts[i], sizes[i], row + starts[i]);
      std::copy_n(coefficients.begin() + i * count + starts[j], sizes[j], row + starts[j]);
    }
  }
  const Value sums = products(b, kernels(node, b, count), weights, classes * (classes - 1) / 2);
  return addIfGiven(node, b, sums, "rho");
}

/// Turns each pair's share for its first class into [samples, class, rival], with a diagonal of 0.
Value sharesAgainstRivals(Builder& b, Value shares, int64_t classes) {
  Integers pairs(classes * classes);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j)
      pairs[i * classes + j] = pairs[j * classes + i] = pair++;
  }
  const Value share = b.gather(shares, b.reshape(tableOf(b, pairs), {classes, classes}), 1);
  const Value own = positionsAlong(b, share, 1);
  const Value rival = positionsAlong(b, share, 2);
  const Value below = b.less(rival, own);
  const Value rest = onlyWhere(b, below, b.sub(1.0, share));
  return b.select(b.less(own, rival), share, rest);
}

/// The classes' probabilities from those within each pair: Wu, Lin and Weng's second method, which
/// minimises p Q p one class at a time. It stops where libsvm does, so as to give the same numbers.
Value couple(Builder& b, Value chances) {
  const Expr samples = chances->shape()[0];
  const int64_t classes = chances->shape()[1].value();
  const Value own = positionsAlong(b, chances, 1);
  const Value isDiagonal = isEqual(b, own, positionsAlong(b, chances, 2));
  const Value diagonal = b.reduce(Opcode::Add, power(b, chances, 2), {1});
  const Value crossed = b.map(Opcode::Neg, {b.mul(chances, b.permute(chances, {0, 2, 1}))});
  const Value q = b.select(isDiagonal, alignAt(b, diagonal, 0, 3), crossed);

  const auto residuals = [&](Value p) {
    const Value qp = b.reduce(Opcode::Add, b.mul(q, b.reshape(p, {samples, 1, classes})), {2});
    return b.sub(b.reduce(Opcode::Add, b.mul(p, qp), {1}, true), qp);
  };
  const auto improveOne = [&](Expr index, const Builder::Values& p) -> Builder::LoopValues {
    const Value change = b.slice(b.div(residuals(p[0]), diagonal), 1, index, 1);
    const Value position = b.iota(classes);
    const Value moved = b.add(p[0], onlyWhere(b, isEqual(b, position, b.dimension(index)), change));
    return {{b.div(moved, b.add(change, 1.0))}};
  };
  const auto sweep = [&](Expr /*iteration*/,
                         const Builder::Values& carried) -> Builder::LoopValues {
    const Value p = carried[1];
    const Value error = b.reduce(Opcode::Max, b.map(Opcode::Abs, {residuals(p)}), {1}, true);
    const Value isOff = isAtMost(b, 0.005 / static_cast<double>(classes), error);
    const Value improved = b.loop(classes, {p}, improveOne).carried[0];
    return {{anyAlong(b, isOff, {0, 1}), b.select(isOff, improved, p)}};
  };
  const Value even =
      b.broadcast(b.scalar(chances->dtype(), 1 / static_cast<double>(classes)), {samples, classes});
  return b.loop(std::max<int64_t>(100, classes), {b.scalar(DType::Bool, 1), even}, sweep, true)
      .carried[1];
}

Results importSVMClassifier(const OnnxNode& node, Builder& b) {
  const Integers labels = labelsOf(node, "classlabels_ints");
  const int64_t classes = std::ssize(labels);
  const Integers sizes = node.integers("vectors_per_class", Integers{});
  if (sizes.empty()) {
    node.ignore({"prob_a", "prob_b"});
    const Value sums =
        products(b, samplesWithoutKernel(node, b), node.reals("coefficients"), classes);
    const Value scores = addIfGiven(node, b, sums, "rho");
    return std::vector{bestLabels(b, scores, labels), finalScores(node, b, scores)};
  }
  requireLength("attribute 'vectors_per_class'", sizes.size(), classes);
  const Value margins = pairwiseMargins(node, b, sizes);
  const Value wins = sharesAgainstRivals(b, b.cast(b.less(0.0, margins), DType::F32), classes);
  const Value best = bestLabels(b, b.reduce(Opcode::Add, wins, {2}), labels);
  if (numbersOf(node, "prob_a").empty()) {
    node.ignore({"prob_b"});
    return std::vector{best,
                       finalScores(node, b, classes == 2 ? forAndAgainst(b, margins) : margins)};
  }
  const Value slopes =
      b.broadcast(tableOf(b, node.reals("prob_a"), margins->dtype()), margins->shape());
  const Value against = addIfGiven(node, b, b.mul(margins, slopes), "prob_b");
  const Value chances = clamp(b, logistic(b, b.map(Opcode::Neg, {against})), 1e-7, 1 - 1e-7);
  return std::vector{best,
                     finalScores(node, b, couple(b, sharesAgainstRivals(b, chances, classes)))};
}

}  // namespace

Operators linearModelOperators() {
  return {
      {"ai.onnx.ml.LinearClassifier", importLinearClassifier, "Labels are integers"},
      {"ai.onnx.ml.LinearRegressor", importLinearRegressor},
      {"ai.onnx.ml.SVMClassifier", importSVMClassifier, "Labels are integers"},
      {"ai.onnx.ml.SVMRegressor", importSVMRegressor},
  };
}

}  // namespace salicon::frontend
