#include "ir/graph/text/syntax.h"

#include <algorithm>

#include "ir/support/error.h"

namespace salicon::text {
namespace {

/// Tells apart the kinds within a Map, a View or a Composite.
size_t subkindOf(const Op& op) {
  if (const auto* map = std::get_if<Map>(&op)) return static_cast<size_t>(map->opcode);
  if (const auto* view = std::get_if<View>(&op)) return view->step.index();
  const auto* composite = std::get_if<Composite>(&op);
  return composite ? composite->kind.index() : 0;
}

}  // namespace

std::vector<Spelling> spellingsFor(const TensorType& type) {
  const DType wide = computeType(type.dtype);
  const size_t spatial = std::max<size_t>(type.shape.size(), 2) - 2;
  const std::vector<int64_t> ones(spatial, 1);
  const Shape zeros(spatial, 0);
  std::vector<Spelling> spellings{
      {"input", Input{}},
      {"constant", Constant{}},
      {"iota", Iota{.step = 1}},
      {"concat", Concat{}},
      {"gather", Gather{}},
      {"scatter", Scatter{}},
      {"check", Check{}},
      {"reduce", Reduce{Opcode::Add, {}, wide}},
      {"scan", Scan{Opcode::Add}},
      {"contract", Contract{{}, {}, wide, type.dtype}},
      {"materialize", Materialize{}},
      {"stack", Stack{}},
      {"bind_dim", BindDim{}},
      {"if", If{}},
      {"loop", Loop{}},
      {"result", Result{}},
      {"custom", Custom{.outputs = {type}, .tasks = {1}}},
      {"reshape", View{Reshape{type.shape}}},
      {"permute", View{Permute{}}},
      {"slice", View{Slice{}}},
      {"pad", View{Pad{.fill = {type.dtype}}}},
      {"broadcast", View{Broadcast{type.shape}}},
      {"window", View{Window{}}},
      {"convolution", Composite{Convolution{ones, ones, zeros, zeros}}},
      {"softmax", Composite{Softmax{}}},
      {"normalization", Composite{Normalization{}}},
      {"gelu", Composite{Gelu{}}},
      {"attention", Composite{Attention{}}},
      {"attention_gradient", Composite{AttentionGradient{}}},
      {"sort", Composite{Sort{}}},
      {"merge_runs", Composite{MergeRuns{}}},
      {"search_sorted", Composite{SearchSorted{}}},
      {"non_zero", Composite{NonZero{}}},
      {"non_max_suppression", Composite{NonMaxSuppression{}}},
      {"tree_lookup", Composite{TreeLookup{}}},
      {"transform", Composite{Transform{}}},
      {"fourier", Composite{Fourier{}}},
      {"recurrence", Composite{Recurrence{}}},
      {"determinant", Composite{Determinant{}}},
      {"roi_align", Composite{RoiAlign{}}},
  };
  for (Opcode opcode : allOpcodes()) spellings.push_back({infoOf(opcode).name, Map{opcode}});
  return spellings;
}

std::vector<Opcode> allOpcodes() {
  std::vector<Opcode> opcodes;
  for (int code = 0; code <= static_cast<int>(Opcode::Fma); ++code) {
    opcodes.push_back(static_cast<Opcode>(code));
  }
  return opcodes;
}

std::vector<DType> allDTypes() {
  std::vector<DType> dtypes;
  for (int code = 0; code <= UINT8_MAX; ++code) {
    if (const std::optional<DType> dtype = dtypeFromCode(code)) dtypes.push_back(*dtype);
  }
  return dtypes;
}

Spelling spellingOf(const Op& op, const TensorType& type) {
  std::vector<Spelling> spellings = spellingsFor(type);
  const auto found = std::ranges::find_if(spellings, [&](const Spelling& each) {
    return each.defaults.index() == op.index() && subkindOf(each.defaults) == subkindOf(op);
  });
  expect(found != spellings.end(), "an operation has no spelling");
  return std::move(*found);
}

}  // namespace salicon::text
