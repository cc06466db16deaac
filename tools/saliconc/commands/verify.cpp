#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "backend/toolchain/files.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"
#include "tools/compiler/narrowing.h"
#include "tools/options/text.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/console/progress.h"
#include "tools/saliconc/verify/comparison.h"
#include "tools/saliconc/verify/first_divergence.h"
#include "tools/saliconc/verify/onnxruntime.h"
#include "tools/saliconc/verify/test_folder.h"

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
  for (const auto& [condition, message, isAssumed] : graph.shapeGuardsAfter(nullptr)) {
    if (substitute(condition, valueOf) == 0) return message;
  }
  return std::nullopt;
}

double defaultTolerance(const Graph& graph, const CompileOptions& options, bool onCpu) {
  const Precision precision = options.precision;
  const auto uses = [&](DType dtype) {
    return std::ranges::count(graph.nodes(), dtype, &Node::dtype) > 0;
  };
  if (precision == Precision::BF16 || uses(DType::BF16)) return 1e-1;
  // An activation that is near the middle of two steps may go to either.
  if ((onCpu && roundsToInt8(graph)) || (options.quantize && options.calibration)) return 1e-1;
  return precision != Precision::Model || uses(DType::F16) ? 1e-2 : 1e-4;
}

bool hasNaN(const Tensor& tensor) {
  for (int64_t i = 0, size = isFloat(tensor.dtype()) ? tensor.size() : 0; i < size; ++i) {
    if (std::isnan(tensor.at(i).real)) return true;
  }
  return false;
}

/// A NaN that the reference has too is the model's own, and still worth a word.
void noteSourceOfNaN(const Graph& graph, const std::vector<Tensor>& inputs) {
  Value first = nullptr;
  evaluate(graph, inputs, Arithmetic::Float64, [&](const Computed& computed) {
    // The nodes in a composite's body have no origin.
    const bool isNamed = !computed.value->origin().op.empty() && !computed.value->foldable;
    if (!first && isNamed && hasNaN(computed.elements())) first = computed.value;
  });
  printNote("the outputs have NaN, as the reference has{}",
            first ? "; the first is in " + toString(first->origin()) : "");
}

/// What a compiled model was given, and what it returned.
struct Run {
  std::string where;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// A model, compiled for as long as this lives.
class Subject {
 public:
  Subject(const VerifyFlags& flags, CompileOptions options) : options_(std::move(options)) {
    options_.library = workspace_.file("libverified.so");
    options_.verifyPasses = true;
    compileWithProgress(options_);
    library_ = &openLibrary(options_.library);
    Graph imported = importModel(entry().model, entry().import, &varyingShapes_);
    if (options_.quantize) unquantized_ = copyOf(imported);
    graph_ = narrow(std::move(imported), options_, entry(), &narrowing_);
    const auto toleranceFor = [&](bool onCpu) {
      return flags.tolerance > 0 ? flags.tolerance : defaultTolerance(graph_, options_, onCpu);
    };
    tolerance_ = {toleranceFor(!isCuda(*library_)), flags.absoluteTolerance};
    peerTolerance_ = {toleranceFor(/*onCpu=*/true), flags.absoluteTolerance};
    if (flags.session.simulate && isCuda(*library_)) {
      printNote("running on the simulator, not on a GPU");
    }
  }

  const Graph& graph() const { return graph_; }
  bool isQuantized() const { return unquantized_.has_value(); }

  /// What `--quantize` costs the outputs of these runs, and where.
  void printCostOfQuantizing(const std::vector<Run>& runs) const {
    double worst = 0;
    for (const auto& [where, inputs, outputs] : runs) {
      const std::vector<Tensor> exact = evaluateLike(unquantized_.value(), outputs, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (isFloat(outputs[i].dtype()))
          worst = std::max(worst, relativeError(outputs[i], exact[i], tolerance_));
      }
    }
    fmt::print("beside the model as it was, the largest relative error is {:.1e}\n{}", worst,
               describeCostliest(narrowing_.layers));
  }

  /// Runs it, and compares the outputs with `expected` or else with the evaluator's.
  Run check(const SessionFlags& trial, const std::string& where,
            std::optional<std::vector<Tensor>> expected = std::nullopt) const {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    {
      // It ends here, since finding a kernel takes a second one's memory.
      Session session(*library_, trial);
      session.run();
      inputs = evaluatorInputs(graph_, session, trial.seed);
      outputs = session.outputs();
    }
    if (!expected) expected = evaluateLike(graph_, outputs, inputs);
    double worst = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const double error = relativeError(outputs[i], expected->at(i), tolerance_);
      if (error > tolerance_.relative) {
        Diagnostic found = findFirstDivergence(options_, trial, i, tolerance_);
        found.message.insert(
            0, fmt::format("output '{}' differs from the reference{}\n  it is {}, its relative "
                           "error is {:.1e}, and the tolerance is {:.1e}",
                           graph_.outputs()[i].name, where, toString(outputs[i].type()), error,
                           tolerance_.relative));
        throw Error(std::move(found));
      }
      worst = std::max(worst, error);
    }
    if (std::ranges::any_of(outputs, hasNaN)) noteSourceOfNaN(graph_, inputs);
    fmt::print("matches{}: the largest relative error is {:.1e}\n", printable(where), worst);
    return {where, std::move(inputs), std::move(outputs)};
  }

  /// The evaluator shares the importer with the compiler, and onnxruntime shares nothing.
  void checkWithOnnxruntime(const std::vector<Run>& runs) const {
    std::vector<std::vector<Tensor>> expected;
    try {
      expected = askOnnxruntime(runs);
    } catch (const Error& error) {
      printNote("onnxruntime has not checked the import: {}", error.what());
      return;
    }
    double worst = 0;
    for (size_t run = 0; run < runs.size(); ++run) {
      for (size_t i = 0; const Tensor& output : runs[run].outputs) {
        const double error = relativeError(output, expected[run][i], peerTolerance_);
        if (const auto excuse =
                error > peerTolerance_.relative ? excuseFor(output) : std::nullopt) {
          printNote("output '{}' differs from onnxruntime's{}, but {}", graph_.outputs()[i].name,
                    runs[run].where, *excuse);
          return;
        }
        if (error > peerTolerance_.relative) {
          throw Error(ErrorCode::WrongResult,
                      "output '{}' differs from onnxruntime's{}\n  it is {}, its relative error is "
                      "{:.1e}, and the tolerance is {:.1e}\n  it matches the evaluator, so the "
                      "import or onnxruntime is at fault",
                      graph_.outputs()[i].name, runs[run].where, toString(output.type()), error,
                      peerTolerance_.relative)
              .withOption({"no-onnxruntime"}, "if it is onnxruntime");
        }
        worst = std::max(worst, error);
        ++i;
      }
    }
    fmt::print("agrees with onnxruntime: the largest relative error is {:.1e}\n", worst);
  }

 private:
  const EntryOptions& entry() const { return options_.entries.front(); }

  /// Why onnxruntime's result may be the one that is not ONNX's.
  std::optional<std::string_view> excuseFor(const Tensor& output) const {
    if (hasNaN(output)) return "it has NaN, which onnxruntime does not always keep";
    const std::map<std::string, int> operators = outlineModel(entry().model).operators;
    if (operators.contains("NonZero") && output.size() == 0) {
      return "onnxruntime's NonZero takes a scalar for a vector";
    }
    if (operators.contains("ReverseSequence")) {
      return "onnxruntime's ReverseSequence does not copy a sequence of length 0";
    }
    return std::nullopt;
  }

  std::vector<std::vector<Tensor>> askOnnxruntime(const std::vector<Run>& runs) const {
    std::vector<NamedTensors> feeds(runs.size(), entry().import.constants);
    for (size_t i = 0; Value input : graph_.inputs()) {
      if (input->as<Input>()->seeded) refuse("the model draws random numbers");
      for (size_t run = 0; run < runs.size(); ++run) {
        feeds[run][input->as<Input>()->name] = runs[run].inputs[i];
      }
      ++i;
    }
    std::vector<std::string> names;
    for (const Output& output : graph_.outputs()) names.push_back(output.name);
    return runOnOnnxruntime(entry().model, feeds, names);
  }

  /// The evaluator gives an output whose rank varies at its largest rank.
  std::vector<Tensor> evaluateLike(const Graph& graph, const std::vector<Tensor>& outputs,
                                   const std::vector<Tensor>& inputs) const {
    std::vector<Tensor> results = evaluate(graph, inputs, Arithmetic::Float64);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (varyingShapes_.contains(graph_.outputs()[i].name) &&
          results[i].size() == outputs[i].size()) {
        results[i] = results[i].reshaped(outputs[i].extents());
      }
    }
    return results;
  }

  Workspace workspace_;
  CompileOptions options_;
  const salicon_interface* library_ = nullptr;
  Graph graph_;
  std::optional<Graph> unquantized_;
  Narrowing narrowing_;
  VaryingShapes varyingShapes_;
  Tolerance tolerance_;
  /// For onnxruntime, which runs on the CPU.
  Tolerance peerTolerance_;
};

void verifyAgainstEvaluator(const VerifyFlags& flags) {
  const Subject subject(flags, parseCompileOptions(flags.compile));
  // Files have shapes of their own.
  const std::vector<Expr> dimensions =
      flags.session.inputs.empty() ? subject.graph().dimensions() : std::vector<Expr>();
  std::vector<Run> runs;
  for (const Extents& values : chooseShapes(dimensions, flags.shapes, flags.session.seed)) {
    SessionFlags trial = flags.session;
    for (size_t i = 0; i < values.size(); ++i) {
      trial.dimensions.push_back(fmt::format("{}={}", dimensions[i].name(), values[i]));
    }
    const std::string where =
        values.empty() ? "" : fmt::format(" with {}", fmt::join(trial.dimensions, ", "));
    if (const std::optional<std::string> objection = objectionTo(subject.graph(), values)) {
      printNote("skipped{}: {}", where, *objection);
      continue;
    }
    runs.push_back(subject.check(trial, where));
  }
  if (runs.empty())
    throw Error(ErrorCode::OptionMismatch, "the model takes none of the shapes that were tried")
        .withOption({"dim", "N", "NAME"});
  if (subject.isQuantized()) return subject.printCostOfQuantizing(runs);
  if (!flags.skipsOnnxruntime) subject.checkWithOnnxruntime(runs);
}

void verifyAgainstFolder(const VerifyFlags& flags) {
  if (!flags.session.inputs.empty() || flags.compile.given.contains("output")) {
    refuseUsage("a test folder has its own inputs and outputs, so it takes no --input or --output");
  }
  const TestFolder folder = readTestFolder(flags.compile.model);
  for (const DataSet& set : folder.sets) {
    CompileOptions options = parseCompileOptions(flags.compile);
    EntryOptions& entry = options.entries.front();
    entry.model = folder.model;
    SessionFlags trial = flags.session;
    const auto isBounded = [&](const OutlinedExtent& extent) {
      return entry.import.dimensions.contains(extent.name);
    };
    for (const auto& [declared, file, shape] : set.inputs) {
      if (entry.import.constants.contains(declared.name)) continue;
      trial.inputs.push_back(declared.name + "=" + file.string());
      if (declared.shape && std::ranges::any_of(*declared.shape, isBounded)) continue;
      entry.import.shapes.emplace(declared.name, shape);
    }
    Subject(flags, std::move(options)).check(trial, " in " + set.name, set.outputs);
  }
}

}  // namespace

void verifyCommand(const VerifyFlags& flags) {
  const bool isFolder = std::filesystem::is_directory(flags.compile.model);
  (isFolder ? verifyAgainstFolder : verifyAgainstEvaluator)(flags);
}

}  // namespace salicon
