#include "backend/cuda/cudnn/match.h"

#include <algorithm>
#include <array>

#include "backend/common/lowering.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/graph/contraction.h"
#include "ir/graph/viewed.h"

namespace salicon::cuda {
namespace {

/// The labels that a Convolution's body gives its Contract.
enum Label : uint8_t { Batch, Row, Column, Grouping, Filter, TapRow, TapColumn, Channel };
constexpr std::array kImageLabels{Batch, Grouping, Channel, Row, Column, TapRow, TapColumn};
constexpr std::array kFilterLabels{Grouping, Filter, Channel, TapRow, TapColumn};

/// Kernels and cuDNN both load this many bytes at a time.
constexpr int64_t kAlignment = 16;
/// Most engines need no more, and those that need more than a step has are passed over.
constexpr int64_t kLeastWorkspaceBytes = int64_t{1} << 20;

/// Each for the height and the width.
struct Windows {
  std::vector<int64_t> strides{0, 0};
  std::vector<int64_t> dilations{0, 0};
  std::vector<int64_t> padBefore{0, 0};
  std::vector<int64_t> padAfter{0, 0};
};

/// The kernel is timed beside cuDNN before any dimension has a value.
bool mentionsDimensions(const Launch& launch) {
  return std::ranges::any_of(launch.group.nodes,
                             [](Value node) { return !symbolsOf(node).empty(); }) ||
         std::ranges::any_of(launch.arguments, [](const Placement& place) {
           return !isStatic(place.frame) || !isStatic(place.origin);
         });
}

/// The coefficient of each of `at` in `expr`, and then what is left. Null unless that is constant.
std::optional<std::vector<int64_t>> affineTerms(Expr expr, const Coordinates& at) {
  std::vector<int64_t> terms;
  for (const Expr symbol : at) {
    terms.push_back(symbol.isConstant() ? 0 : strideOf(expr, symbol).value_or(0));
    expr = expr - terms.back() * symbol;
  }
  if (!expr.isConstant()) return std::nullopt;
  terms.push_back(expr.value());
  return terms;
}

bool isChannelsLast(const ExternalTensor& tensor) {
  return tensor.shape[1] == 1 || tensor.strides[1] == 1;
}

/// Gives each axis with no stride the one that it would have if dense. cuDNN tells a layout by its
/// strides, even those that no index multiplies.
void completeStrides(ExternalTensor& tensor, bool channelsLast) {
  tensor.strides.resize(tensor.shape.size());
  int64_t dense = 1;
  for (const int axis : channelsLast ? Axes{1, 3, 2, 0} : Axes{3, 2, 1, 0}) {
    if (tensor.strides[axis] == 0) tensor.strides[axis] = dense;
    dense = tensor.strides[axis] * tensor.shape[axis];
  }
}

bool isZero(Value value) {
  while (value->as<View>() && !value->asView<Pad>()) value = value->operands[0];
  return value->foldable && elementCount(value->shape()) == 1 && fold(value).at(0).isZero();
}

class Matcher {
 public:
  Matcher(const Plan& plan, const Launch& launch)
      : plan_(plan),
        launch_(launch),
        lowering_(plan, launch),
        anchor_(launch.group.anchor),
        extents_(Contraction(anchor_).extents),
        dtype_(anchor_->as<Contract>()->operandType) {}

  std::optional<ExternalCall> match() && {
    if (!matchImage() || !matchEpilogue()) return std::nullopt;
    copyFilters();
    result_.isWritten = true;
    ExternalCall call{.library = "cuDNN",
                      .attributes = {{{"tf32", {anchor_->as<Contract>()->allowsTF32}},
                                      {"relu", {hasRelu_}},
                                      {"strides", windows_.strides},
                                      {"dilations", windows_.dilations},
                                      {"pad_before", windows_.padBefore},
                                      {"pad_after", windows_.padAfter}}},
                      .leastWorkspaceBytes = kLeastWorkspaceBytes};
    const auto add = [&](const char* role, std::optional<ExternalTensor> tensor) {
      if (tensor) call.tensors.emplace_back(std::move(*tensor)).role = role;
    };
    add("image", image_);
    add("filters", filters_);
    add("result", result_);
    add("addend", addend_);
    add("bias", bias_);
    return call;
  }

 private:
  int64_t extent(Label label) const { return extents_[label].value(); }

  /// The address as strides along `at`, with 0 where it does not move.
  std::optional<ExternalTensor> tensorAt(const std::optional<kernel::Address>& address,
                                         const Coordinates& at, const Shape& shape) const {
    const auto terms = address ? affineTerms(address->offset, at) : std::nullopt;
    if (!terms || address->mask != always()) return std::nullopt;
    return ExternalTensor{.buffer = launch_.arguments[address->array].buffer,
                          .start = terms->back(),
                          .shape = toExtents(shape),
                          .strides = {terms->begin(), terms->end() - 1}};
  }

  /// Whether cuDNN can use the tensor where it is.
  bool adopt(const std::optional<ExternalTensor>& found, ExternalTensor& tensor) const {
    if (!found) return false;
    const Buffer& buffer = plan_.buffers[found->buffer];
    if (buffer.type.dtype != dtype_ || buffer.region == Region::State ||
        found->start * bytesOf(dtype_) % kAlignment != 0) {
      return false;
    }
    for (int axis = 0; axis < 4; ++axis) {
      if (found->shape[axis] > 1 && found->strides[axis] <= 0) return false;
    }
    tensor = *found;
    completeStrides(tensor, isChannelsLast(tensor));
    return true;
  }

  /// Whether a window slides along this axis of the image, which is read at `coordinate`.
  bool matchWindow(Expr coordinate, const Coordinates& point, int axis, int64_t size,
                   Windows& windows) const {
    const auto terms = affineTerms(coordinate, {point[Row + axis], point[TapRow + axis]});
    if (!terms || (*terms)[0] < 0 || (*terms)[1] < 0 || (*terms)[2] > 0) return false;
    const int64_t positions = extents_[Row + axis].value();
    const int64_t taps = extents_[TapRow + axis].value();
    if (((*terms)[0] == 0 && positions > 1) || ((*terms)[1] == 0 && taps > 1)) return false;
    const int64_t dilation = std::max<int64_t>((*terms)[1], 1);
    const int64_t before = -(*terms)[2];
    const int64_t span = (taps - 1) * dilation + 1;
    // With one position, any stride will do that leaves no room for a second.
    const int64_t stride =
        positions > 1 ? (*terms)[0] : std::max<int64_t>(size + 2 * before - span + 1, 1);
    // More of cuDNN's engines take even padding, so that is tried first.
    for (const int64_t after :
         {before, std::max<int64_t>((positions - 1) * stride + span - size - before, 0)}) {
      const int64_t slack = before + size + after - span;
      if (slack < 0 || slack / stride + 1 != positions) continue;
      windows.strides[axis] = stride;
      windows.dilations[axis] = dilation;
      windows.padBefore[axis] = before;
      windows.padAfter[axis] = after;
      return true;
    }
    return false;
  }

  /// Takes `value` for the image if the Contract, which reads it at `at`, convolves it.
  bool tryImage(Value value, const Coordinates& at, const Coordinates& point) {
    const Shape& shape = value->shape();
    if (value->rank() != 4 || !isStatic(shape) || shape[0] != extents_[Batch] ||
        shape[1] != extents_[Grouping] * extents_[Channel] || at[0] != point[Batch] ||
        at[1] != point[Grouping] * extents_[Channel] + point[Channel]) {
      return false;
    }
    Windows windows;
    const Coordinates inImage = anyPosition(shape);
    if (!matchWindow(at[2], point, 0, shape[2].value(), windows) ||
        !matchWindow(at[3], point, 1, shape[3].value(), windows) ||
        !adopt(tensorAt(lowering_.reader.locate(value, {inImage}), inImage, shape), image_)) {
      return false;
    }
    windows_ = windows;
    return true;
  }

  /// The image is the deepest value that fits, down to the source of the first Pad. Below that, the
  /// edges of a value need not be where the zeros start.
  bool matchImage() {
    const Coordinates point = anyPosition(extents_);
    Coordinates at = pick(point, anchor_->as<Contract>()->lhs);
    bool found = false;
    for (Value value = anchor_->operands[0]; value->as<View>() || widens(value);) {
      if (std::ranges::count(launch_.group.sources, value) != 0) break;
      const Value source = value->operands[0];
      if (const auto* view = value->as<View>()) {
        at = sourcePosition(view->step, source->shape(), at).coordinates;
      }
      const auto* pad = value->asView<Pad>();
      if (pad) return pad->fill.isZero() && tryImage(source, at, point);
      found |= tryImage(source, at, point);
      value = source;
    }
    return found;
  }

  /// A constant that varies only by channel is the bias, and any other value the addend.
  bool matchTerm(const std::optional<ExternalTensor>& term) {
    if (!term || hasRelu_) return false;
    const Buffer& buffer = plan_.buffers[term->buffer];
    const int64_t channel = term->strides[1];
    if (buffer.region != Region::Weights ||
        term->strides != std::vector<int64_t>{0, channel, 0, 0} || bias_) {
      return !addend_ && adopt(term, addend_.emplace());
    }
    const int64_t channels = term->shape[1];
    bias_ = ExternalTensor{.shape = {1, channels, 1, 1}};
    bias_->weight = weightFrom(buffer.constant, [&](Builder& b, Value all) {
      return b.gather(b.reshape(all, {elementCount(all->shape())}),
                      b.iota(channels, term->start, channel), 0);
    });
    return true;
  }

  /// Follows the sums to the result, through the nodes that use them.
  bool matchEpilogue() {
    const Group& group = launch_.group;
    const Shape shape{extents_[Batch], extents_[Grouping] * extents_[Filter], extents_[Row],
                      extents_[Column]};
    const Coordinates inResult = anyPosition(shape);
    Coordinates at{inResult[0], inResult[2], inResult[3], floorDiv(inResult[1], extents_[Filter]),
                   mod(inResult[1], extents_[Filter])};
    Value sums = anchor_;
    for (Value node : group.nodes) {
      if (std::ranges::count(node->operands, sums) == 0) continue;
      const Value other =
          node->operands[node->operands.front() == sums ? node->operands.size() - 1 : 0];
      if (const auto* view = node->as<View>(); view && isInvertible(view->step)) {
        at = sourcePosition(inverse(view->step, sums->shape()), node->shape(), at).coordinates;
      } else if (node->isMap(Opcode::Add)) {
        if (!matchTerm(tensorAt(lowering_.reader.locate(other, {at}), inResult, shape)))
          return false;
      } else if (node->isMap(Opcode::Max) && isZero(other)) {
        hasRelu_ = true;
      } else if (!node->isMap(Opcode::Cast) ||
                 (node->dtype() != dtype_ && node->dtype() != DType::F32)) {
        return false;
      }
      sums = node;
    }
    if (group.results != std::vector{sums} ||
        !adopt(tensorAt(lowering_.reader.addressOf(sums, {at}), inResult, shape), result_)) {
      return false;
    }
    // The kernel may work in place, but not every engine of cuDNN's can.
    const BufferId result = result_.buffer;
    if (image_.buffer == result || (addend_ && addend_->buffer == result)) {
      return false;
    }
    if (bias_) completeStrides(*bias_, isChannelsLast(result_));
    return true;
  }

  /// In the image's layout.
  void copyFilters() {
    filters_.shape = {extent(Grouping) * extent(Filter), extent(Channel), extent(TapRow),
                      extent(TapColumn)};
    completeStrides(filters_, isChannelsLast(image_));
    filters_.weight = weightFrom(anchor_->operands[1], [&](Builder& b, Value given) {
      const Value filters = b.reshape(given, toShape(filters_.shape));
      return isChannelsLast(image_) ? b.permute(filters, {0, 2, 3, 1}) : filters;
    });
  }

  /// A vector in the call's type.
  std::shared_ptr<const Graph> weightFrom(Value source, const auto& arrange) const {
    Graph scratch;
    Builder b(scratch);
    const Value arranged = b.cast(arrange(b, b.constant(foldedConstant(source))), dtype_);
    auto weight = std::make_shared<Graph>();
    Builder(*weight).constant(
        foldedConstant(b.reshape(arranged, {elementCount(arranged->shape())})));
    return weight;
  }

  const Plan& plan_;
  const Launch& launch_;
  Lowering lowering_;
  Value anchor_;
  Shape extents_;
  DType dtype_;
  Windows windows_;
  bool hasRelu_ = false;
  ExternalTensor image_;
  ExternalTensor filters_;
  ExternalTensor result_;
  std::optional<ExternalTensor> addend_;
  std::optional<ExternalTensor> bias_;
};

}  // namespace

std::optional<ExternalCall> matchConvolution(const Plan& plan, const Launch& launch) {
  const Value anchor = launch.group.anchor;
  const auto* contract = anchor ? anchor->as<Contract>() : nullptr;
  if (!contract || !std::ranges::equal(contract->lhs, kImageLabels) ||
      !std::ranges::equal(contract->rhs, kFilterLabels) || anchor->rank() != TapRow ||
      contract->accumulator != DType::F32 || !isFloat(contract->operandType) ||
      !anchor->operands[1]->foldable || mentionsDimensions(launch) ||
      elementCount(anchor->operands[0]->shape()) == 0 || elementCount(anchor->shape()) == 0) {
    return std::nullopt;
  }
  return Matcher(plan, launch).match();
}

}  // namespace salicon::cuda
