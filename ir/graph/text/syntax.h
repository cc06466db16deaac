#pragma once

#include <string_view>
#include <vector>

#include "ir/graph/graph.h"

// How each operation is spelled: the one description that the printer and the parser both follow.
//
// `fields(f, x)` calls `f(name, member)` for each member of `x`, in the order of the text. A member
// with no name is positional. A named one is left out where it has its default.
namespace salicon::text {

struct Spelling {
  std::string_view name;
  /// The operation with each member at its default.
  Op defaults;
};

/// Every operation, for a node of this type. Some defaults follow from the type, such as the shape
/// of a Reshape.
std::vector<Spelling> spellingsFor(const TensorType& type);

std::vector<Opcode> allOpcodes();
std::vector<DType> allDTypes();

/// The spelling of the same kind as `op`.
Spelling spellingOf(const Op& op, const TensorType& type);

// clang-format off
void fields(auto& f, Input& x) {
  f("", x.name); f("seeded", x.seeded); f("unpacked", x.unpacked); f("variable", x.isVariable);
  f("initial", x.initial); f("learning_rate", x.isLearningRate);
  f("gradient_sum", x.isGradientSum);
  f("longest_in_chunks", x.longestInChunks); f("slots", x.slots);
}
/// Its recipe is not written.
void fields(auto& f, Constant& x) { f("", x.tensor); f("parameter", x.parameter); }
void fields(auto& f, Iota& x) { f("axis", x.axis); f("start", x.start); f("step", x.step); }
void fields(auto& /*f*/, Map& /*x*/) {}
void fields(auto& f, Concat& x) { f("axis", x.axis); }
void fields(auto& f, Gather& x) { f("axis", x.axis); }
void fields(auto& f, Scatter& x) {
  f("axis", x.axis); f("combiner", x.combiner); f("distinct", x.distinct); f("grouped", x.grouped);
}
void fields(auto& f, Check& x) { f("", x.message); f("guards_step", x.guardsStep); }
void fields(auto& f, Reduce& x) { f("", x.combiner); f("", x.axes); f("accumulator", x.accumulator); }
void fields(auto& f, Scan& x) { f("", x.combiner); f("axis", x.axis); }
void fields(auto& f, Contract& x) {
  f("", x.lhs); f("", x.rhs); f("accumulator", x.accumulator); f("operand_type", x.operandType);
  f("tf32", x.allowsTF32); f("kernel", x.selection);
}
void fields(auto& f, Materialize& x) { f("frozen", x.isFrozen); }
void fields(auto& f, Stack& x) { f("", x.index); }
void fields(auto& f, BindDim& x) { f("", x.symbol); }
void fields(auto& f, If& x) { f("", x.condition); }
void fields(auto& f, Loop& x) {
  f("", x.index); f("", x.tripCount); f("while", x.condition);
  f("trade", x.trade);
}
void fields(auto& f, Result& x) { f("", x.index); }
void fields(auto& f, Custom& x) {
  f("", x.kernel); f("output", x.output); f("outputs", x.outputs); f("attributes", x.attributes);
  f("workspace", x.workspaceBytes); f("tasks", x.tasks); f("threads", x.threads);
  f("failures", x.failures); f("file", x.file);
}

void fields(auto& f, Reshape& x) { f("shape", x.shape); }
void fields(auto& f, Permute& x) { f("", x.order); }
void fields(auto& f, Slice& x) {
  f("axis", x.axis); f("start", x.start); f("count", x.count); f("step", x.step);
}
void fields(auto& f, Pad& x) { f("", x.before); f("", x.after); f("fill", x.fill); }
void fields(auto& f, Broadcast& x) { f("shape", x.shape); }
void fields(auto& f, Window& x) {
  f("axis", x.axis); f("size", x.size); f("stride", x.stride); f("dilation", x.dilation);
}

void fields(auto& f, Convolution& x) {
  f("strides", x.strides); f("dilations", x.dilations); f("pad_before", x.padBefore);
  f("pad_after", x.padAfter); f("groups", x.groups);
}
void fields(auto& f, Softmax& x) {
  f("axis", x.axis); f("log", x.logarithm); f("zeroes_masked_rows", x.zeroesMaskedRows);
}
void fields(auto& f, Normalization& x) {
  f("", x.axes); f("epsilon", x.epsilon); f("centered", x.centered);
}
void fields(auto& f, Gelu& x) { f("approximate", x.approximate); }
void fields(auto& f, Attention& x) {
  f("scale", x.scale); f("masked", x.masked); f("clears_nan", x.clearsNaN);
  f("zeroes_masked_rows", x.zeroesMaskedRows); f("operand_type", x.operandType);
  f("cap", x.cap); f("sinks", x.hasSinks); f("tf32", x.allowsTF32);
}
void fields(auto& f, AttentionGradient& x) { f("part", x.part); fields(f, x.attention); }
void fields(auto& f, Sort& x) {
  f("axis", x.axis); f("descending", x.descending); f("count", x.count);
}
void fields(auto& f, MergeRuns& x) { f("run", x.run); f("descending", x.descending); }
void fields(auto& /*f*/, SearchSorted& /*x*/) {}
void fields(auto& f, NonZero& x) { f("count", x.count); }
void fields(auto& f, NonMaxSuppression& x) { f("most", x.most); }
void fields(auto& f, TreeLookup& x) { f("depth", x.depth); }
void fields(auto& f, Transform& x) { f("", x.factors); }
void fields(auto& f, Fourier& x) { f("inverse", x.inverse); }
void fields(auto& f, Recurrence& x) {
  f("", x.directions); f("gates", x.gates); f("late_gates", x.lateGates); f("states", x.states);
  f("operand_type", x.operandType);
}
void fields(auto& /*f*/, Determinant& /*x*/) {}
void fields(auto& f, RoiAlign& x) {
  f("rows", x.rows); f("columns", x.columns); f("samples", x.samples); f("scale", x.scale);
  f("shifts", x.shifts); f("averages", x.averages);
}

void fields(auto& f, Transform::Factor& x) { f("axis", x.axis); f("matrix", x.rows); }
void fields(auto& f, Recurrence::Direction& x) { f("", x.cell); f("reversed", x.isReversed); }
void fields(auto& f, CustomAttribute& x) {
  f("integers", x.integers); f("reals", x.reals); f("text", x.text);
}
void fields(auto& f, PluginFile& x) { f("", x.path); f("digest", x.digest); f("cuda", x.isCuda); }
void fields(auto& f, Panel& x) { f("", x.n); f("", x.k); }
void fields(auto& f, OperandNeeds& x) {
  f("innermost", x.innermost); f("storage", x.storage); f("converts_once", x.convertsOnce);
  f("k_alignment", x.alignmentOfK); f("stores_padding", x.storesPadding); f("panel", x.panel);
  f("computed", x.isComputed);
}
void fields(auto& f, WorkspaceNeeds& x) { f("", x.name); f("", x.type); f("stays_zero", x.staysZero); }
void fields(auto& f, KernelCandidate& x) {
  f("", x.kernelTemplate); f("config", x.config); f("operands", x.needs.operands);
  f("workspaces", x.needs.workspaces); f("launches", x.needs.launches);
  f("takes_stages", x.needs.takesStages);
  f("guard", x.guard); f("utilization", x.utilization);
  f("seconds", x.estimatedSeconds); f("fallback", x.isFallback); f("smaller", x.smaller);
}
// clang-format on

template <typename... Kinds>
void fields(auto& f, std::variant<Kinds...>& x);
void fields(auto& f, View& x) { fields(f, x.step); }
/// Its body is not written: the kind and the operands define it.
void fields(auto& f, Composite& x) {
  fields(f, x.kind);
  f("kernel", x.selection);
}

template <typename... Kinds>
void fields(auto& f, std::variant<Kinds...>& x) {
  std::visit([&](auto& kind) { fields(f, kind); }, x);
}

}  // namespace salicon::text
