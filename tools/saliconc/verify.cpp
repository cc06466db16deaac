#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "backend/link/files.h"
#include "ir/error.h"
#include "ir/evaluator.h"
#include "tools/driver/text.h"
#include "tools/saliconc/compile.h"
#include "tools/saliconc/session.h"

namespace salicon {
namespace {

using Extents = std::vector<int64_t>;

/// Values for the dimensions: all at their most, all at their least, and then mixtures.
std::vector<Extents> chooseShapes(const std::vector<Expr>& dimensions, int count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Extents> shapes;
  for (int trial = 0; trial < count; ++trial) {
    Extents values;
    for (Expr dimension : dimensions) {
      const auto [least, most] = dimension.bounds();
      const auto between = least + static_cast<int64_t>(random() % (most - least + 1));
      values.push_back(trial == 0 ? most : trial == 1 ? least : between);
    }
    if (std::ranges::count(shapes, values) == 0) shapes.push_back(std::move(values));
  }
  return shapes;
}

/// Why the model does not take these values, if it does not.
std::optional<std::string> objectionTo(const Graph& graph, const Extents& values) {
  const std::vector<Expr> dimensions = graph.dimensions();
  if (values.empty()) return std::nullopt;
  const auto valueOf = [&](Expr symbol) -> Expr {
    return values.at(std::ranges::find(dimensions, symbol) - dimensions.begin());
  };
  for (const auto& [condition, message] : graph.requirementsAfter(nullptr)) {
    if (substitute(condition, valueOf) == 0) return message;
  }
  return std::nullopt;
}

/// The norm of the difference over that of the reference, to which each element adds `floor`.
/// Infinite if the shapes, a NaN, an infinity or an integer differ.
double relativeError(const Tensor& actual, const Tensor& expected, double floor) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.extents() != expected.extents()) return kInfinity;
  double difference = 0;
  double reference = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Scalar got = actual.at(i);
    const Scalar wanted = expected.at(i);
    if (isFloat(got.dtype) && std::isfinite(got.real) && std::isfinite(wanted.real)) {
      difference += std::pow(got.real - wanted.real, 2);
      reference += std::pow(std::abs(wanted.real) + floor, 2);
    } else if (got != (isFloat(got.dtype) ? Scalar::of(got.dtype, wanted.real) : wanted)) {
      return kInfinity;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / reference);
}

double defaultTolerance(const Graph& graph, Precision precision) {
  const auto uses = [&](DType dtype) {
    return std::ranges::count(graph.nodes(), dtype, &Node::dtype) > 0;
  };
  if (precision == Precision::BF16 || uses(DType::BF16)) return 1e-1;
  return precision != Precision::Model || uses(DType::F16) ? 1e-2 : 1e-4;
}

}  // namespace

void verifyCommand(const VerifyFlags& flags) {
  const Workspace workspace;
  CompileOptions options = parseCompileOptions(flags.compile);
  options.library = workspace.file("libverified.so");
  workspace.file("verified.h");
  options.verifyStages = true;
  compile(options);
  const salicon_interface& library = openLibrary(options.library);
  const Graph graph = importModel(options.model, options.import);
  const double tolerance =
      flags.tolerance > 0 ? flags.tolerance : defaultTolerance(graph, options.precision);
  if (flags.session.simulate && isCuda(library)) {
    fmt::print(stderr, "note: running on the simulator, not on a GPU\n");
  }

  // Files have shapes of their own.
  const std::vector<Expr> dimensions =
      flags.session.inputs.empty() ? graph.dimensions() : std::vector<Expr>();
  bool hasRun = false;
  for (const Extents& values : chooseShapes(dimensions, flags.shapes, flags.session.seed)) {
    SessionFlags trial = flags.session;
    for (size_t i = 0; i < values.size(); ++i) {
      trial.dimensions.push_back(fmt::format("{}={}", dimensions[i].name(), values[i]));
    }
    const std::string where =
        values.empty() ? "" : fmt::format(" with {}", fmt::join(trial.dimensions, ", "));
    if (const std::optional<std::string> objection = objectionTo(graph, values)) {
      fmt::print(stderr, "note: skipped{}: {}\n", printable(where), printable(*objection));
      continue;
    }
    Session session(library, trial);
    session.run();
    std::vector<Tensor> inputs = session.inputs();
    // The only state is that of the random operators, which comes last.
    inputs.resize(graph.inputs().size(),
                  Tensor::of(Scalar::ofInteger(DType::U64, static_cast<int64_t>(trial.seed))));
    const std::vector<Tensor> expected = evaluate(graph, inputs, Arithmetic::Float64);
    double worst = 0;
    for (size_t i = 0; const Tensor& actual : session.outputs()) {
      const double error = relativeError(actual, expected[i], flags.absoluteTolerance / tolerance);
      if (error > tolerance) {
        refuse(
            "output '{}' differs from the reference{}\n  it is {}, its relative error is {:.1e}, "
            "and the tolerance is {:.1e}",
            graph.outputs()[i].name, where, toString(actual.type()), error, tolerance);
      }
      worst = std::max(worst, error);
      ++i;
    }
    fmt::print("matches{}: the largest relative error is {:.1e}\n", printable(where), worst);
    hasRun = true;
  }
  if (!hasRun) refuse("the model takes none of the shapes that were tried\n  try: --dim NAME=N");
}

}  // namespace salicon
