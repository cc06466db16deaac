#include "backend/plugin/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backend/toolchain/c_text.h"
#include "ir/graph/viewed.h"
#include "ir/plan/custom_launch.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

std::string cFloat(double value) {
  if (std::isnan(value)) return "__builtin_nanf(\"\")";
  const auto single = static_cast<float>(value);
  if (std::isinf(single)) return single < 0 ? "-__builtin_huge_valf()" : "__builtin_huge_valf()";
  return fmt::format("{:a}f", single);
}

/// Its own names start with salicon_, since the plugin's are in scope.
class AdapterWriter {
 public:
  AdapterWriter(const Plan& plan, const Launch& launch, bool isCuda)
      : plan_(plan), launch_(launch), op_(*customIn(launch.group)), isCuda_(isCuda) {}

  Adapter write() && {
    const Expr phase = launch_.kernels.back().needs.launchIndex();
    Expr tasks = op_.tasks[0];
    for (int64_t i = 1; i < std::ssize(op_.tasks); ++i)
      tasks = select(less(phase, i), tasks, op_.tasks[i]);
    const std::vector<std::string> fields = {
        inputs(),
        outputs(),
        attributes(),
        std::to_string(launch_.group.anchor->operands.size()),
        std::to_string(op_.outputs.size()),
        op_.workspaceBytes == 0 ? "0"
                                : pointer(argumentOfOutput(launch_.group, op_.outputs.size())),
        "(int32_t)" + integer(phase),
        isCuda_ ? "blockIdx.x" : "salicon_first",
        integer(tasks),
        isCuda_ ? "(int32_t)threadIdx.x" : "0",
        std::to_string(threads())};
    body_ += fmt::format("  salicon_call salicon_own = {{{}}};\n", fmt::join(fields, ", "));
    if (!isCuda_) body_ += "  for (; salicon_own.task < salicon_end; ++salicon_own.task)\n";
    body_ += callAndReport();
    return {.call = {.tasks = tasks, .threads = threads(), .dimensions = dimensions_},
            .head = isCuda_ ? fmt::format("extern \"C\" __global__ void __launch_bounds__({}) ",
                                          threads())
                            : "void ",
            .rest = fmt::format("({}) {{\n{}}}\n", parameters(), body_)};
  }

 private:
  int threads() const { return isCuda_ ? op_.threads : 1; }

  std::string pointer(size_t argument) const {
    return fmt::format(fmt::runtime(isCuda_ ? "salicon_argument{}" : "salicon_arguments[{}]"),
                       argument);
  }

  /// The host evaluates it.
  std::string integer(Expr expr) {
    if (expr.isConstant()) return cInteger(expr.value());
    const auto position = std::ranges::find(dimensions_, expr) - dimensions_.begin();
    if (position == std::ssize(dimensions_)) dimensions_.push_back(expr);
    return fmt::format(fmt::runtime(isCuda_ ? "salicon_dimension{}" : "salicon_dimensions[{}]"),
                       position);
  }

  std::string parameters() const {
    if (!isCuda_) {
      return "void* const* salicon_arguments, const int64_t* salicon_dimensions, "
             "int64_t salicon_first, int64_t salicon_end, void* salicon_scratch";
    }
    std::vector<std::string> list;
    list.reserve(launch_.arguments.size() + launch_.counters.size() + dimensions_.size());
    for (size_t i = 0; i < launch_.arguments.size() + launch_.counters.size(); ++i)
      list.push_back("void* " + pointer(i));
    for (size_t i = 0; i < dimensions_.size(); ++i)
      list.push_back(fmt::format("int64_t salicon_dimension{}", i));
    return fmt::to_string(fmt::join(list, ", "));
  }

  /// Returns its name, or a null pointer for one with no items.
  std::string array(std::string_view type, const std::vector<std::string>& items) {
    if (items.empty()) return "0";
    std::string name = fmt::format("salicon_list{}", arrays_++);
    body_ += fmt::format("  const {} {}[] = {{{}}};\n", type, name, fmt::join(items, ", "));
    return name;
  }

  std::string operand(size_t argument, const TensorType& type) {
    const Placement& place = launch_.arguments[argument];
    const Buffer& buffer = plan_.buffers[place.buffer];
    const Coordinates position = anyPosition(type.shape);
    expect(buffer.type.dtype == type.dtype &&
               plan_.offsetOf(place, position) == flatten(position, type.shape),
           "a custom operator's tensor is dense, and has its own type");
    std::vector<std::string> extents;
    extents.reserve(type.shape.size());
    for (const Expr extent : type.shape) extents.push_back(integer(extent));
    const std::string shape = array("int64_t", extents);
    return fmt::format("{{{}, {}, {}, {}, {}}}", pointer(argument), static_cast<int>(type.dtype),
                       extents.size(), shape, integer(elementCount(type.shape)));
  }

  std::string inputs() {
    const std::vector<Value>& sources = launch_.group.sources;
    std::vector<std::string> items;
    items.reserve(launch_.group.anchor->operands.size());
    for (Value value : launch_.group.anchor->operands)
      items.push_back(operand(std::ranges::find(sources, value) - sources.begin(), value->type));
    return array("salicon_operand", items);
  }

  std::string outputs() {
    std::vector<std::string> items;
    items.reserve(op_.outputs.size());
    for (const TensorType& type : op_.outputs)
      items.push_back(operand(argumentOfOutput(launch_.group, items.size()), type));
    return array("salicon_operand", items);
  }

  std::string attributes() {
    std::vector<std::string> items;
    for (const auto& [integers, reals, text] : op_.attributes) {
      std::vector<std::string> wholes(integers.size());
      std::ranges::transform(integers, wholes.begin(), cInteger);
      std::vector<std::string> singles(reals.size());
      std::ranges::transform(reals, singles.begin(), cFloat);
      const std::vector<std::string> fields = {
          wholes.empty() ? "0" : wholes[0],
          singles.empty() ? "0" : singles[0],
          cString(text),
          array("int64_t", wholes),
          array("float", singles),
          std::to_string(wholes.size() + singles.size() + text.size())};
      items.push_back(fmt::format("{{{}}}", fmt::join(fields, ", ")));
    }
    return array("salicon_attribute", items);
  }

  /// The first of its failures in the plan is for any value that the declaration does not list.
  std::string callAndReport() const {
    const auto first = std::ranges::find(plan_.failures, launch_.group.anchor, &Failure::node);
    return fmt::format(R"(  {{
    const unsigned salicon_result = (unsigned){}(&salicon_own);
    if (salicon_result != 0) *(volatile int32_t*){} = {} + (salicon_result <= {} ? salicon_result : 0);
  }}
)",
                       op_.kernel, pointer(launch_.arguments.size() - 1),
                       first - plan_.failures.begin() + 1, op_.failures.size());
  }

  const Plan& plan_;
  const Launch& launch_;
  const Custom& op_;
  bool isCuda_;
  std::vector<Expr> dimensions_;
  std::string body_;
  int arrays_ = 0;
};

}  // namespace

Adapter adapterFor(const Plan& plan, const Launch& launch, const Target& target) {
  const bool isCuda = std::holds_alternative<CudaTarget>(target);
  const PluginFile& file = customIn(launch.group)->file;
  if (file.isCuda && !isCuda) {
    throw Error(ErrorCode::OptionMismatch, "{} was read as CUDA, and these kernels are for the CPU",
                file.path)
        .withOption({"plugin", "FILE.c"}, "with --target cpu");
  }
  return AdapterWriter(plan, launch, isCuda).write();
}

}  // namespace salicon
