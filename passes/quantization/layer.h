#pragma once

#include <optional>

#include "ir/graph/builder.h"
#include "passes/quantization/statistics.h"

namespace salicon {

/// A node whose constant weights may be quantised. They are seen as a matrix with a row for each
/// of the layer's outputs.
class Layer {
 public:
  enum class Kind : uint8_t {
    Matmul,
    Convolution,
    /// A Gather of rows, as of an embedding.
    Table,
    /// A Gather of whole matrices.
    Experts
  };

  /// Those of a graph but not of its bodies, in order. It leaves out small ones, depthwise
  /// convolutions, and those that are kept in fp32 or [sensitive](sensitivity.h) to rounding.
  static std::vector<Layer> allOf(const Graph& graph);

  Value node() const { return node_; }
  Kind kind() const { return kind_; }
  /// Whether its first operand is an input that the weights multiply.
  bool hasInput() const { return kind_ == Kind::Matmul || kind_ == Kind::Convolution; }
  size_t weightsOperand() const { return hasInput() ? 1 : 0; }
  /// Whether other layers multiply by the same weights. To be stored once, they must be rounded
  /// alike for all.
  bool isShared() const { return isShared_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return elementCount(weights()->shape()).value() / rows_; }
  /// The distance in a row from one channel of the input to the next.
  int64_t channelStride() const {
    return kind_ == Kind::Convolution ? columns() / weights()->shape()[1].value() : 1;
  }

  /// In F32.
  Tensor matrix() const;
  /// The weights that such a matrix stands for.
  Value fromMatrix(Builder& b, Value matrix) const;
  /// Its input, or a twin of that, as F32 [any, channels].
  Value byChannel(Builder& b, Value input) const;

  /// Those of the columns, from those of the input's channels, in units that make the mean
  /// square 1. Without any, it goes by a constant gain that the input was given, as by a
  /// normalisation.
  Moments columnMoments(Moments channels) const;

 private:
  Layer(Value node, Kind kind, Axes order, int64_t rows)
      : node_(node), kind_(kind), order_(std::move(order)), rows_(rows) {}
  static std::optional<Layer> of(Value node, const Uses& uses);
  Value weights() const { return node_->operands[weightsOperand()]; }

  Value node_;
  Kind kind_;
  /// Of the weights' axes in the matrix.
  Axes order_;
  int64_t rows_;
  bool isShared_ = false;
};

}  // namespace salicon
