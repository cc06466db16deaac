#include "backend/package/entry_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "backend/package/device_control.h"
#include "backend/package/overwritten_state.h"
#include "backend/package/ports.h"
#include "backend/package/program.h"
#include "backend/toolchain/c_text.h"
#include "ir/expr/symbolic_bounds.h"
#include "ir/graph/coded_types.h"
#include "ir/graph/sequences.h"
#include "ir/plan/work.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

/// Without the "#2" that sets a symbol apart from an earlier one of the same name.
std::string flagNameOf(Expr symbol) {
  const std::string& name = symbol.name();
  const size_t mark = name.find_last_not_of("0123456789");
  const bool hasSuffix = mark != std::string::npos && name[mark] == '#' && mark + 1 < name.size();
  return hasSuffix ? name.substr(0, mark) : name;
}

/// What entries number together.
struct Numbering {
  std::map<std::string, size_t> kernels;
  int launches = 0;
};

/// Each method defines the arrays that a part of the entry needs, and returns its initialiser.
class EntryWriter {
 public:
  EntryWriter(const TargetPlan& planned, const WeightsLayout::Ranges& weights,
              const EntryPlan& entry, CArrays& arrays, EntryTables& tables, Numbering& numbering)
      : planned_(planned),
        weights_(weights),
        entry_(entry),
        plan_(planned.plan),
        calls_(planned.code.calls),
        graph_(entry.graph()),
        arrays_(arrays),
        tables_(tables),
        numbering_(numbering),
        program_(entry_.symbols) {}

  void write() && {
    // A braced list is evaluated in order, and later fields hold what earlier ones gathered.
    tables_.initialisers.push_back(braced({
        ".ports = " + ports(),
        ".held = " + held(),
        fmt::format(".restartsSequences = {}", restartsSequences(graph_)),
        ".shapeGuards = " + shapeGuards(),
        ".steps = " + allSteps(),
        ".program = " + program(),
        ".symbols = " + symbols(),
        fmt::format(".dimensionCount = {}", graph_.dimensions().size()),
        ".learningRate = " + learningRate(),
        gradientSums(),
    }));
    tables_.changesVariables.push_back(fmt::to_string(changesVariables_));
    tables_.maxPorts = std::max(tables_.maxPorts, entry_.ports.size());
    tables_.maxProgramLength = std::max(tables_.maxProgramLength, program_.instructions().size());
  }

 private:
  std::string learningRate() const {
    return entry_.learningRate ? cString(plan_.buffers[*entry_.learningRate].name) : "NULL";
  }

  std::string gradientSums() const {
    const std::set<BufferId>& sums = entry_.gradientSums;
    if (sums.empty()) return ".gradientsBytes = 0";
    const int64_t start = plan_.buffers[*sums.begin()].offset;
    const Buffer& last = plan_.buffers[*sums.rbegin()];
    return fmt::format(".gradientsOffset = {}, .gradientsBytes = {}", start,
                       last.offset + last.bytes - start);
  }

  std::string slot(Expr expr) { return std::to_string(program_.slotOf(expr)); }

  Rows slotRows(const std::vector<Expr>& exprs) {
    Rows rows;
    for (const Expr expr : exprs) rows.push_back(slot(expr));
    return rows;
  }

  std::string slots(const Rows& rows) { return braced({arrays_.addCounted("SaliconSlot", rows)}); }

  std::string size(const VaryingShape& shape, Expr bytes) {
    return braced(
        {arrays_.add("SaliconSlot", slotRows(shape.extents)), slot(bytes), slot(shape.rank)});
  }

  std::string ports() {
    const std::optional<Chunks> chunks = Chunks::of(graph_);
    Rows rows;
    for (Port port : entry_.ports) {
      // One that is taken in chunks has a wider dimension for the caller than for the steps.
      if (rows.empty() && chunks) port.type = chunks->input->type;
      const Shape& shape = port.type.shape;
      const std::string exact = size(entry_.shapeOf(port), packedBytes(port.type));
      std::string capacity = exact;
      if (dependsOnData(graph_, entry_.shapeOf(port))) {
        Shape upperBound = shape;
        for (Expr& extent : upperBound)
          extent = knownUpperBound(extent, [&](Expr it) { return dependsOnData(graph_, it); });
        capacity = size({std::ssize(upperBound), upperBound},
                        min(packedBytes({port.type.dtype, upperBound}), portBytes(entry_, port)));
      }
      rows.push_back(braced({capacity, exact, std::to_string(bytesOf(port.type.dtype))}));
    }
    return arrays_.add("SaliconPort", rows);
  }

  /// The first state to have a dimension gives it its next value, and the others must agree.
  std::string held() {
    Rows rows;
    std::map<Expr, Expr, Expr::Order> nextValues;
    for (const auto& [state, now, next] : stateExtentsOf(graph_)) {
      const std::string subject = fmt::format("state '{}'", state);
      if (!now.isConstant() && nextValues.emplace(now, next).second) {
        rows.push_back(braced({slot(now), slot(next), fmt::to_string(dependsOnData(graph_, next)),
                               cString(subject)}));
        continue;
      }
      const Expr due = now.isConstant() ? now : nextValues.at(now);
      if (next == due) continue;
      agreements_.push_back(
          {equal(next, due),
           fmt::format("{} would have an extent of {} where the next run takes {}", subject,
                       toString(next), toString(due))});
    }
    tables_.maxHeld = std::max(tables_.maxHeld, rows.size());
    return arrays_.addCounted("SaliconHeld", rows);
  }

  std::string shapeGuard(const ShapeGuard& required) {
    return braced({slot(required.condition), cString(required.message),
                   slots(slotRows(required.condition.symbols()))});
  }

  std::string shapeGuards() {
    Rows rows;
    for (const ShapeGuard& each : graph_.shapeGuardsAfter(nullptr)) {
      rows.push_back(shapeGuard(each));
    }
    for (const ShapeGuard& each : agreements_) {
      if (!dependsOnData(graph_, each.condition)) rows.push_back(shapeGuard(each));
    }
    return arrays_.addCounted("SaliconShapeGuard", rows);
  }

  /// A CPU reads a weight where the library stores it.
  int64_t shiftOfWeight(int64_t offset) const {
    if (std::holds_alternative<CudaTarget>(planned_.target)) return 0;
    const auto after = std::ranges::upper_bound(weights_, offset, {}, &WeightsLayout::Range::to);
    return after == weights_.begin() ? 0 : std::prev(after)->from - std::prev(after)->to;
  }

  std::string argument(BufferId id, SaliconUse use = kSaliconReads) const {
    const Buffer& buffer = plan_.buffers[id];
    const auto in = [&](std::string region, int64_t first = 0) {
      return braced({std::move(region), std::to_string(first + buffer.offset),
                     std::to_string(buffer.bytes), std::to_string(use)});
    };
    switch (buffer.region) {
      case Region::Input:
        return in("kSaliconPort");
      case Region::Output:
        return in("kSaliconPort", std::ranges::count_if(entry_.ports, &Port::isInput));
      case Region::Weights:
        return in("kSaliconWeights", shiftOfWeight(buffer.offset));
      case Region::Arena:
        return in("kSaliconArena");
      case Region::State:
        return in("kSaliconState");
      case Region::Variables:
        return in("kSaliconVariables");
    }
    internalError("unknown region");
  }

  std::string scalar(const Placement& place, DType dtype) {
    expect(plan_.buffers[place.buffer].type.dtype == dtype, "a step reads its own type");
    return braced({argument(place.buffer), slot(plan_.offsetOf(place) * bytesOf(dtype))});
  }

  std::string cudnnCall(const ExternalCall& call) {
    const auto list = [](const std::vector<int64_t>& values) {
      return fmt::format("{{{}}}", fmt::join(values, ", "));
    };
    const DType dtype = plan_.buffers[call.find("image")->buffer].type.dtype;
    const auto tensor = [&](std::string_view role) {
      const ExternalTensor* found = call.find(role);
      if (!found) return braced({"{0}"});
      return braced({argument(found->buffer), cInteger(found->start * bytesOf(dtype)),
                     list(found->shape), list(found->strides)});
    };
    const auto attribute = [&](std::string_view name) { return list(call.attributes.list(name)); };
    const Rows fields = {std::to_string(tables_.externalCallCount++),
                         std::to_string(static_cast<int>(dtype)),
                         std::to_string(call.attributes["tf32"]),
                         std::to_string(call.attributes["relu"]),
                         braced({tensor("image"), tensor("filters"), tensor("result"),
                                 tensor("addend"), tensor("bias")}),
                         attribute("strides"),
                         attribute("dilations"),
                         attribute("pad_before"),
                         attribute("pad_after"),
                         argument(call.workspace, kSaliconCreates)};
    return arrays_.add("SaliconConvolution", {braced(fields)});
  }

  std::string tensorMap(const kernel::TensorMap& map) {
    // C has no empty initialiser.
    const auto list = [](const auto& items) {
      return items.empty() ? "{0}" : fmt::format("{{{}}}", fmt::join(items, ", "));
    };
    const size_t rank = map.extents.size();
    expect(rank <= kSaliconMostMapAxes && map.strides.size() + 1 == rank, "a tensor map's rank");
    const kernel::TensorMap::Im2col window = map.im2col.value_or(kernel::TensorMap::Im2col{});
    std::vector<int> elementStrides(rank, 1);
    std::ranges::copy(window.strides, elementStrides.begin() + 1);
    return braced({std::to_string(map.buffer), std::to_string(rank),
                   std::to_string(map.elementBytes), std::to_string(map.swizzleBytes),
                   fmt::to_string(map.roundsToTF32), fmt::to_string(map.im2col.has_value()),
                   slot(map.start), list(slotRows(map.extents)), list(slotRows(map.strides)),
                   list(map.box), list(elementStrides), list(window.lowerCorner),
                   list(window.upperCorner)});
  }

  SaliconUse useOf(const Launch& step, size_t position, int stepIndex) const {
    if (position < step.group.sources.size()) return kSaliconReads;
    const BufferId id = step.arguments[position].buffer;
    if (id == plan_.statusWord) return kSaliconSignals;
    const Buffer& buffer = plan_.buffers[id];
    const bool isNew = buffer.region == Region::Arena && buffer.firstStep == stepIndex;
    return isNew ? kSaliconCreates : kSaliconUpdates;
  }

  std::string launch(const Launch& step, int stepIndex, const KernelCall& call) {
    const auto [kernel, isNew] = numbering_.kernels.emplace(call.symbol, tables_.kernels.size());
    if (isNew) tables_.kernels.push_back(call);
    Rows arguments;
    bool overwritesState = false;
    for (const Placement& place : step.arguments) {
      const SaliconUse use = useOf(step, arguments.size(), stepIndex);
      arguments.push_back(argument(place.buffer, use));
      if (use == kSaliconReads) continue;
      overwritesState |= overwritten_.contains(place.buffer);
      changesVariables_ |= plan_.buffers[place.buffer].region == Region::Variables;
    }
    for (const LoopCounter& counter : step.counters) arguments.push_back(argument(counter.buffer));
    if (step.isPerSequence) arguments.push_back(argument(plan_.sequenceTable.value()));
    const Expr times = step.isPerSequence ? Sequences::of(graph_).value().count : 1;
    tables_.maxArguments = std::max(tables_.maxArguments, arguments.size());
    tables_.maxDimensions = std::max(tables_.maxDimensions, call.dimensions.size());
    tables_.maxTensorMaps = std::max(tables_.maxTensorMaps, call.tensorMaps.size());
    const size_t firstMap = tables_.tensorMaps.size();
    for (const auto& map : call.tensorMaps) tables_.tensorMaps.push_back(tensorMap(map));
    return braced({std::to_string(kernel->second), slot(call.tasks), std::to_string(call.threads),
                   fmt::to_string(overwritesState), fmt::to_string(call.tasks.bounds().min > 0),
                   std::to_string(call.tensorMaps.size()),
                   arrays_.addCounted("SaliconArgument", arguments),
                   slots(slotRows(call.dimensions)), std::to_string(numbering_.launches),
                   std::to_string(firstMap), cString(describeNodes(step.group)),
                   slot(flopsOf(step.group) * times), slot(bytesTouchedBy(plan_, step) * times),
                   step.external ? cudnnCall(*step.external) : "NULL"});
  }

  /// The runtime sees a launch for each kernel, under its guard. They all have one index.
  void addLaunch(const Launch& step, int stepIndex, Rows& rows) {
    std::vector<Expr> conditions;
    Expr otherwise = always();
    for (const KernelCandidate& kernel : step.kernels) {
      conditions.push_back(both(otherwise, kernel.guard));
      otherwise = both(otherwise, negate(kernel.guard));
    }
    const bool allBranch = std::ranges::count(conditions, always()) == 0;
    for (size_t i = 0; i < conditions.size(); ++i) {
      const std::string row =
          braced({"kSaliconLaunch", ".launch = " + launch(step, stepIndex, calls_[stepIndex][i])});
      const size_t alternatives = allBranch && i == 0 ? conditions.size() : 0;
      rows.push_back(
          conditions[i] == always() ? row : ifStep(conditions[i], stepList({row}), alternatives));
    }
    ++numbering_.launches;
  }

  /// Such a step need not have a kernel at all.
  bool isNeverLaunched(int stepIndex) const {
    return calls_[stepIndex].back().tasks.bounds().max <= 0;
  }

  std::string ifStep(Expr condition, const std::string& body, size_t alternatives,
                     bool isVariant = false) {
    const Rows fields = {slot(condition), body, std::to_string(alternatives),
                         fmt::to_string(isVariant)};
    return braced({"kSaliconIf", ".branch = " + braced(fields)});
  }

  std::string readStep(const ReadScalar& step, int index, int end) {
    size_t armsAfter = 0;
    const bool isCuda = std::holds_alternative<CudaTarget>(planned_.target);
    if (const auto arms = isCuda ? armsDecidedBy(planned_, entry_, index, end) : std::nullopt) {
      tables_.hasDecisions = true;
      armsAfter = 1;
      for (int launch = index + 1; launch < *arms; ++launch) {
        if (!isNeverLaunched(launch)) armsAfter += calls_[launch].size();
      }
    }
    const Rows fields = {slot(step.symbol), scalar(step.from, DType::I64),
                         cString(toString(step.origin)), std::to_string(armsAfter)};
    return braced({"kSaliconRead", ".read = " + braced(fields)});
  }

  std::string loopStep(const LoopStep& step, int index, const std::string& body) {
    Rows condition;
    if (step.condition) condition.push_back(scalar(*step.condition, DType::Bool));
    Rows counter;
    if (isCountedOnDevice(planned_, index)) counter.push_back(argument(*step.counter));
    tables_.hasDecisions |= !counter.empty();
    const Rows fields = {slot(step.index), slot(step.tripCount),
                         arrays_.add("SaliconScalar", condition), body,
                         arrays_.add("SaliconArgument", counter)};
    return braced({"kSaliconLoop", ".loop = " + braced(fields)});
  }

  std::string requireStep(const ShapeGuard& required) {
    return braced({"kSaliconGuard", ".guard = " + shapeGuard(required)});
  }

  std::string stepList(const Rows& rows) {
    return braced({arrays_.addCounted("SaliconStep", rows)});
  }

  /// The plan's list is flat, and the runtime's is a tree.
  Rows steps(size_t next, size_t end, bool areVariants = false) {
    Rows rows;
    const auto body = [&](int count) {
      next += count;
      return stepList(steps(next - count, next));
    };
    while (next < end) {
      const auto index = static_cast<int>(next);
      const auto addStep = Overloaded{
          [&](const Launch& step) {
            if (!isNeverLaunched(index)) addLaunch(step, index, rows);
          },
          [&](const ReadScalar& step) {
            rows.push_back(readStep(step, index, static_cast<int>(end)));
          },
          [&](const ShapeGuard& step) { rows.push_back(requireStep(step)); },
          [&](const IfStep& step) {
            rows.push_back(ifStep(step.condition, body(step.steps), 0, areVariants));
          },
          [&](const LoopStep& step) { rows.push_back(loopStep(step, index, body(step.steps))); },
      };
      std::visit(addStep, plan_.steps[next++]);
    }
    return rows;
  }

  std::string allSteps() {
    Rows rows = steps(entry_.firstStep, entry_.endStep, !entry_.variants.empty());
    for (const ShapeGuard& each : agreements_) {
      if (dependsOnData(graph_, each.condition)) rows.push_back(requireStep(each));
    }
    return stepList(rows);
  }

  std::string program() {
    Rows rows;
    for (const auto& [operation, lhs, rhs, constant] : program_.instructions()) {
      rows.push_back(fmt::format("{{{}, {}, {}, {}}}", static_cast<int>(operation), lhs, rhs,
                                 cInteger(constant)));
    }
    return arrays_.addCounted("SaliconInstruction", rows);
  }

  std::string symbols() {
    const size_t dimensions = graph_.dimensions().size();
    Rows rows;
    for (const Expr symbol : entry_.symbols) {
      Rows dependents;
      if (rows.size() >= dimensions) {
        for (const SaliconSlot each : program_.dependentsOf(symbol)) {
          dependents.push_back(std::to_string(each));
        }
      }
      const auto [least, most] = symbol.bounds();
      rows.push_back(braced(
          {cString(flagNameOf(symbol)), cInteger(least), cInteger(most), slots(dependents)}));
    }
    return arrays_.add("SaliconSymbol", rows);
  }

  const TargetPlan& planned_;
  const WeightsLayout::Ranges& weights_;
  const EntryPlan& entry_;
  const Plan& plan_;
  const std::vector<std::vector<KernelCall>>& calls_;
  const Graph& graph_;
  CArrays& arrays_;
  EntryTables& tables_;
  Numbering& numbering_;
  Program program_;
  std::vector<ShapeGuard> agreements_;
  std::set<BufferId> overwritten_ = overwrittenStateOf(plan_);
  bool changesVariables_ = false;
};

}  // namespace

EntryTables generateEntries(const TargetPlan& planned, const WeightsLayout::Ranges& weights,
                            CArrays& arrays) {
  EntryTables tables;
  Numbering numbering;
  for (const EntryPlan& entry : planned.plan.entries)
    EntryWriter(planned, weights, entry, arrays, tables, numbering).write();
  return tables;
}

}  // namespace salicon
