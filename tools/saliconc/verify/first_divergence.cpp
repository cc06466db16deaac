// The evaluator runs the plan's own graph first, and leaves what each launch should store. Then an
// observer of the library's run reads what each launch did store.
#include "tools/saliconc/verify/first_divergence.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <ranges>

#include "backend/package/link.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/coded_types.h"
#include "ir/support/error.h"
#include "tools/compiler/planning.h"
#include "tools/options/local_gpu.h"
#include "tools/options/text.h"
#include "tools/saliconc/verify/stored_value.h"

namespace salicon {
namespace {

/// The graph whose steps a run with these inputs takes.
const Graph& graphFor(const EntryPlan& entry, const std::vector<Tensor>& inputs) {
  const auto fits = [](Value input, const Tensor& tensor) {
    return std::ranges::equal(givenShape(input), tensor.extents(), [](Expr extent, int64_t given) {
      return !extent.isConstant() || extent.value() == given;
    });
  };
  for (const VariantPlan& variant : entry.variants) {
    const Graph& graph = variant.fused->graph();
    if (std::ranges::equal(graph.inputs(), inputs, fits)) return graph;
  }
  return entry.graph();
}

ValueMap<bool> ancestorsOf(const Graph& graph, Value value) {
  ValueMap<bool> isAncestor(graph);
  isAncestor[value] = true;
  for (Value node : graph.nodes() | std::views::reverse) {
    if (!isAncestor[node] && !node->as<BindDim>()) continue;
    for (Value operand : node->operands) isAncestor[operand] = true;
  }
  return isAncestor;
}

int64_t countNotFinite(const Tensor& tensor) {
  int64_t count = 0;
  for (int64_t i = 0, size = isFloat(tensor.dtype()) ? tensor.size() : 0; i < size; ++i) {
    count += std::isfinite(tensor.at(i).real) ? 0 : 1;
  }
  return count;
}

double largestFinite(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const double magnitude = std::abs(tensor.at(i).toDouble());
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

bool roundsOperands(Value anchor) {
  if (!anchor || anchor->dtype() != DType::F32) return false;
  if (const auto* attention = anchor->asComposite<Attention>()) {
    return isNarrowFloat(attention->operandType) || attention->allowsTF32;
  }
  if (const auto* layer = anchor->asComposite<Recurrence>())
    return isNarrowFloat(layer->operandType);
  const auto* contract = anchor->as<Contract>();
  return contract && (isNarrowFloat(contract->operandType) || contract->allowsTF32);
}

/// All of them, where a profile names the first few.
std::string listNodes(const Group& group) {
  std::string text;
  for (const Origin& origin : originsOf(group))
    text += (text.empty() ? "" : ", ") + toString(origin);
  return text;
}

class Search {
 public:
  Search(const Plan& plan, const Code& code, Tolerance tolerance)
      : plan_(plan), code_(code), tolerance_(tolerance) {
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      const auto* launch = std::get_if<Launch>(&plan.steps[step]);
      if (!launch || code.calls[step].back().tasks.bounds().max <= 0) continue;
      for (size_t result = 0; result < launch->group.results.size(); ++result) {
        writers_.emplace(launch->group.results[result], std::pair(step, result));
      }
      stepOfLaunch_.push_back(step);
    }
  }

  void expectFrom(std::vector<Tensor> inputs, size_t output) {
    const Graph& graph = graphFor(plan_.entries.front(), inputs);
    for (size_t index = 0; Tensor & input : inputs) {
      // A variant's placements may mention the dimensions that its graph has fixed.
      for (size_t axis = 0;
           const Expr extent : givenShape(plan_.entries.front().graph().inputs()[index])) {
        dimensions_[extent] = input.extents()[axis++];
      }
      if (input.dtype() != graph.inputs()[index++]->dtype()) input = pack(input);
    }
    const ValueMap<bool> matters = ancestorsOf(graph, graph.outputs()[output].value);
    evaluate(graph, inputs, Arithmetic::Float64, [&](const Computed& computed) {
      if (!graph.contains(computed.value) || matters[computed.value]) record(computed);
    });
  }

  /// An exception waits for `finding`, since the caller is C.
  static void observe(void* self, const salicon_launch* launch) {
    Search& search = *static_cast<Search*>(self);
    try {
      if (!search.finding_ && !search.failure_) search.compare(*launch);
    } catch (...) {
      search.failure_ = std::current_exception();
    }
  }

  /// Nothing if every kernel has been right.
  const std::optional<Diagnostic>& finding() const {
    if (failure_) std::rethrow_exception(failure_);
    return finding_;
  }

 private:
  struct Expectation {
    Tensor elements;
    /// Unset if it depends on an extent that the evaluator binds later than the plan does.
    std::optional<StoredValue> place;
    /// Of a kernel that is launched several times. Its result is whole only after the last.
    int64_t launchesLeft = 1;
  };

  const Launch& launchAt(size_t step) const { return std::get<Launch>(plan_.steps[step]); }

  size_t argumentOf(size_t step, size_t result) const {
    return launchAt(step).group.sources.size() + result;
  }

  void record(const Computed& computed) {
    const auto valueOf = [&](Expr expr) {
      return computed.valueOf(substitute(expr, [&](Expr symbol) {
        return dimensions_.contains(symbol) ? Expr(dimensions_.at(symbol)) : symbol;
      }));
    };
    for (auto [writer, end] = writers_.equal_range(computed.value); writer != end; ++writer) {
      const auto [step, result] = writer->second;
      if (valueOf(code_.calls[step].back().tasks).value_or(1) <= 0) continue;
      const Tensor elements = computed.elements();
      const Placement& placement = launchAt(step).arguments[argumentOf(step, result)];
      const Expr launches = selectionOf(launchAt(step).group.anchor).candidate().needs.launches;
      expected_[writer->second].push_back({elements,
                                           locate(plan_, placement, elements.extents(), valueOf),
                                           valueOf(launches).value_or(1)});
    }
  }

  void compare(const salicon_launch& seen) {
    const size_t step = stepOfLaunch_.at(seen.index);
    const int64_t iteration = launchCounts_[step]++;
    for (size_t result = 0; result < launchAt(step).group.results.size(); ++result) {
      std::deque<Expectation>& queue = expected_[{step, result}];
      if (queue.empty() || --queue.front().launchesLeft > 0) continue;
      const auto [expected, place, launchesLeft] = std::move(queue.front());
      queue.pop_front();
      if (!place) continue;
      // In its own type, an infinity that narrow storage has made is not the reference's rounding.
      const Tensor actual = readStored(*place, seen, argumentOf(step, result));
      const DType own = launchAt(step).group.results[result]->dtype();
      const std::string fault = faultOf(step, convert(actual, own), expected);
      if (fault.empty()) continue;
      const Placement& placement = launchAt(step).arguments[argumentOf(step, result)];
      const Group& group = launchAt(step).group;
      finding_.emplace().code = ErrorCode::WrongResult;
      finding_->message = fmt::format(
          "\n  the first kernel that departs is {}{}\n  it computes {}\n  its result, {}, {}",
          seen.kernel, iteration > 0 ? fmt::format(", in its run {}", iteration + 1) : "",
          listNodes(group), toString(actual.type()), fault);
      const Origin& origin = (group.anchor ? group.anchor : group.results[result])->origin();
      if (!origin.op.empty()) finding_->node = {origin.op, origin.name};
      finding_->fixes = suggestKeeping(step, placement.buffer);
      return;
    }
  }

  /// Empty if the result is right.
  std::string faultOf(size_t step, const Tensor& actual, const Tensor& expected) const {
    const int64_t notFinite = countNotFinite(actual);
    const double error = relativeError(actual, expected, tolerance_);
    // The evaluator has the same rounded weights, and so the same infinities.
    if (notFinite > 0 && hasOverflownWeights(launchAt(step))) {
      return "is not finite, because its weights are too large for their narrow type";
    }
    if (error <= tolerance_.relative) return "";
    if (const int64_t extra = notFinite - countNotFinite(expected); extra > 0) {
      return fmt::format("has {} infinite or NaN elements; the reference's largest is {:.3g}",
                         extra, largestFinite(expected));
    }
    return std::isfinite(error) ? fmt::format("has a relative error of {:.1e}", error)
                                : "has elements that are not the reference's";
  }

  bool hasOverflownWeights(const Launch& launch) const {
    return roundsOperands(launch.group.anchor) &&
           std::ranges::any_of(launch.arguments, [&](const Placement& argument) {
             const Buffer& buffer = plan_.buffers[argument.buffer];
             return buffer.region == Region::Weights && buffer.type.dtype == DType::F16 &&
                    countNotFinite(buffer.contents) > 0;
           });
  }

  /// The nodes that `--precision` lets round what the step reads or what it writes to the buffer.
  std::vector<Fix> suggestKeeping(size_t step, BufferId buffer) const {
    std::vector<std::string> names;
    for (const size_t other : stepOfLaunch_) {
      const Group& group = launchAt(other).group;
      const bool meets =
          std::ranges::count(launchAt(other).arguments, buffer, &Placement::buffer) > 0;
      if ((other != step && !meets) || !roundsOperands(group.anchor)) continue;
      std::string name = group.anchor->origin().name;
      std::ranges::replace(name, ',', '*');
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
    if (names.empty()) return {};
    return {Fix{.options = {{"keep-fp32", fmt::to_string(fmt::join(names, ","))}}}};
  }

  const Plan& plan_;
  const Code& code_;
  Tolerance tolerance_;
  /// By salicon_launch's `index`.
  std::vector<size_t> stepOfLaunch_;
  /// A step, and the position of one of its results.
  using Site = std::pair<size_t, size_t>;
  std::multimap<Value, Site> writers_;
  /// One for each time that the step will run.
  std::map<Site, std::deque<Expectation>> expected_;
  std::map<size_t, int64_t> launchCounts_;
  std::map<Expr, int64_t, Expr::Order> dimensions_;
  std::optional<Diagnostic> finding_;
  std::exception_ptr failure_;
};

bool hasPackedInputOfOpenShape(const Plan& plan) {
  return std::ranges::any_of(plan.entries.front().ports, [](const Port& port) {
    return port.isInput && isSubByte(port.type.dtype) && !packedBytes(port.type).isConstant();
  });
}

/// That of the plan which the library's run has taken.
Target targetOfRun(const std::vector<Target>& targets, const SessionFlags& flags) {
  if (targets.size() == 1) return targets.front();
  if (std::holds_alternative<CpuTarget>(targets.front())) return targetOfThisProcessor(targets);
  int capability = 0;
  if (!flags.simulate) {
    capability = findLocalGpu(flags.device).value_or(LocalGpu{}).capability;
  } else if (const char* name = std::getenv("SALICON_SIM_ARCH")) {
    const std::string_view digits =
        std::string_view(name).substr(std::string_view(name).find('_') + 1);
    std::from_chars(digits.begin(), digits.end(), capability);
  } else {
    capability = std::get<CudaTarget>(targets.front()).archs.front();
  }
  for (const Target& target : targets | std::views::reverse) {
    if (std::get<CudaTarget>(target).serves(capability)) return target;
  }
  return targets.front();
}

}  // namespace

Diagnostic findFirstDivergence(const CompileOptions& options, const SessionFlags& flags,
                               size_t output, Tolerance tolerance) {
  const Target target = targetOfRun(chooseTarget(options.target).targets, flags);
  const Toolchain toolchain = findToolchain(target, options.target.nvcc);
  const std::vector<TargetPlan> plans = planLibrary(options, {&target, 1}).plans;
  const Plan& plan = plans.front().plan;
  if (hasPackedInputOfOpenShape(plan)) {
    return {.code = ErrorCode::WrongResult,
            .fixes = {{.advice = "fixed dimensions, to find the kernel"}}};
  }
  const Workspace workspace;
  const Library library = {plans, toolchain, workspace.file("libobserved.so")};
  StagedFiles files;
  link(library, files);
  files.commit();

  Session session(openLibrary(library.path), flags);
  Search search(plan, plans.front().code, tolerance);
  search.expectFrom(evaluatorInputs(plan.entries.front().graph(), session, flags.seed), output);
  session.observe(Search::observe, &search);
  session.run();
  return search.finding().value_or(
      Diagnostic{ErrorCode::WrongResult,
                 "\n  every kernel computes what the optimised graph says, so the cause is "
                 "earlier: the reference, the import, a pass or the rounding of weights"});
}

}  // namespace salicon
