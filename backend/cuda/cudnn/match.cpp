#include "backend/cuda/cudnn/match.h"

#include <algorithm>

#include "backend/common/lowering.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/contraction.h"
#include "ir/graph/viewed.h"

namespace salicon {
namespace {

/// The labels that a Convolution's body gives its Contract.
enum Label : uint8_t { Batch, Row, Column, Grouping, Filter, TapRow, TapColumn, Channel };
constexpr std::array kImageLabels{Batch, Grouping, Channel, Row, Column, TapRow, TapColumn};
constexpr std::array kFilterLabels{Grouping, Filter, Channel, TapRow, TapColumn};

/// Kernels and cuDNN both load this many bytes at a time.
constexpr int64_t kAlignment = 16;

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

bool isChannelsLast(const OfferedTensor& tensor) {
  return tensor.shape[1] == 1 || tensor.strides[1] == 1;
}

/// Gives each axis with no stride the one that it would have if dense. cuDNN tells a layout by its
/// strides, even those that no index multiplies.
void completeStrides(OfferedTensor& tensor, bool channelsLast) {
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
        extents_(Contraction(anchor_).extents) {
    offer_.dtype = anchor_->as<Contract>()->operandType;
    offer_.allowsTF32 = anchor_->as<Contract>()->allowsTF32;
  }

  std::optional<ConvolutionMatch> match() && {
    if (!matchImage() || !matchEpilogue()) return std::nullopt;
    copyFilters();
    return std::move(match_);
  }

 private:
  int64_t extent(Label label) const { return extents_[label].value(); }

  /// The address as strides along `at`, with 0 where it does not move.
  std::optional<OfferedTensor> tensorAt(const std::optional<kernel::Address>& address,
                                        const Coordinates& at, const Shape& shape) const {
    const auto terms = address ? affineTerms(address->offset, at) : std::nullopt;
    if (!terms || address->mask != always()) return std::nullopt;
    OfferedTensor tensor{launch_.arguments[address->array].buffer, terms->back()};
    std::ranges::transform(shape, tensor.shape.begin(), &Expr::value);
    std::copy_n(terms->begin(), 4, tensor.strides.begin());
    return tensor;
  }

  /// Whether cuDNN can use the tensor where it is.
  bool adopt(const std::optional<OfferedTensor>& found, OfferedTensor& tensor) const {
    if (!found) return false;
    const Buffer& buffer = plan_.buffers[found->buffer];
    if (buffer.type.dtype != offer_.dtype || buffer.region == Region::State ||
        found->start * bytesOf(offer_.dtype) % kAlignment != 0) {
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
                   Offer& offer) const {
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
      offer.strides[axis] = stride;
      offer.dilations[axis] = dilation;
      offer.padBefore[axis] = before;
      offer.padAfter[axis] = after;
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
    Offer offer = offer_;
    const Coordinates inImage = anyPosition(shape);
    if (!matchWindow(at[2], point, 0, shape[2].value(), offer) ||
        !matchWindow(at[3], point, 1, shape[3].value(), offer) ||
        !adopt(tensorAt(lowering_.reader.locate(value, {inImage}), inImage, shape), offer.image)) {
      return false;
    }
    offer_ = offer;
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
  bool matchTerm(const std::optional<OfferedTensor>& term) {
    if (!term || offer_.hasRelu) return false;
    const Buffer& buffer = plan_.buffers[term->buffer];
    const auto [batch, channel, row, column] = term->strides;
    if (buffer.region != Region::Weights || batch != 0 || row != 0 || column != 0 || offer_.bias) {
      return !offer_.addend && adopt(term, offer_.addend.emplace());
    }
    const int64_t channels = term->shape[1];
    offer_.bias = {.shape = {1, channels, 1, 1}};
    match_.bias = Tensor(offer_.dtype, {channels});
    for (int64_t index = 0; index < channels; ++index) {
      const double bias = buffer.contents.at(term->start + index * channel).toDouble();
      match_.bias.set(index, Scalar::of(offer_.dtype, bias));
    }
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
        offer_.hasRelu = true;
      } else if (!node->isMap(Opcode::Cast) ||
                 (node->dtype() != offer_.dtype && node->dtype() != DType::F32)) {
        return false;
      }
      sums = node;
    }
    if (group.results != std::vector{sums} ||
        !adopt(tensorAt(lowering_.reader.addressOf(sums, {at}), inResult, shape), offer_.result)) {
      return false;
    }
    // The kernel may work in place, but not every engine of cuDNN's can.
    const BufferId result = offer_.result.buffer;
    if (offer_.image.buffer == result || (offer_.addend && offer_.addend->buffer == result)) {
      return false;
    }
    if (offer_.bias) completeStrides(*offer_.bias, isChannelsLast(offer_.result));
    return true;
  }

  /// In the image's layout.
  void copyFilters() {
    OfferedTensor& filters = offer_.filters;
    filters.shape = {extent(Grouping) * extent(Filter), extent(Channel), extent(TapRow),
                     extent(TapColumn)};
    completeStrides(filters, isChannelsLast(offer_.image));
    const Tensor given = fold(anchor_->operands[1]);
    match_.filters = Tensor(offer_.dtype, {given.size()});
    for (int64_t index = 0; index < given.size(); ++index) {
      int64_t rest = index;
      int64_t offset = 0;
      for (int axis = 3; axis >= 0; rest /= filters.shape[axis--]) {
        offset += rest % filters.shape[axis] * filters.strides[axis];
      }
      match_.filters.set(offset, Scalar::of(offer_.dtype, given.at(index).toDouble()));
    }
  }

  const Plan& plan_;
  const Launch& launch_;
  Lowering lowering_;
  Value anchor_;
  Shape extents_;
  ConvolutionMatch match_;
  Offer& offer_ = match_.offer;
};

}  // namespace

std::optional<ConvolutionMatch> matchConvolution(const Plan& plan, const Launch& launch) {
  const Value anchor = launch.group.anchor;
  const auto* contract = anchor ? anchor->as<Contract>() : nullptr;
  if (!contract || !std::ranges::equal(contract->lhs, kImageLabels) ||
      !std::ranges::equal(contract->rhs, kFilterLabels) || anchor->rank() != TapRow ||
      contract->accumulator != DType::F32 || !isFloat(contract->operandType) ||
      !anchor->operands[1]->foldable || !isStatic(anchor->operands[0]->shape()) ||
      elementCount(anchor->operands[0]->shape()) == 0 || elementCount(anchor->shape()) == 0) {
    return std::nullopt;
  }
  return Matcher(plan, launch).match();
}

}  // namespace salicon
