#pragma once

#include <functional>
#include <optional>

#include "backend/common/lowering.h"

// Operands that bulk tensor copies can read: those whose views leave a strided tensor in memory.
namespace salicon::cuda {

/// How a copy's elements are to arrive in shared memory.
struct BoxFormat {
  /// The operand must be stored in this type. F32 is rounded to TF32.
  DType element = DType::F16;
  int swizzleBytes = 128;
};

/// A symbol for each extent, or 0 for an extent of 1.
Coordinates symbolsFor(const std::string& name, const Shape& extents);

/// `base + coefficients[i] * symbols[i]`
struct Affine {
  Expr base;
  std::vector<Expr> coefficients;

  /// Nothing if the expression is not of that form. A symbol may be 0, as its coefficient then is.
  static std::optional<Affine> of(Expr expr, const Coordinates& symbols);
};

/// A tensor map with its buffer and its format set, and the stride in bytes for each of `symbols`.
struct StridedOperand {
  kernel::TensorMap map;
  Shape strides;

  /// Nothing unless the elements `at` are plain loads, at offsets that are affine in the symbols.
  static std::optional<StridedOperand> of(const Lowering& lowering, Value operand,
                                          const Coordinates& at, const Coordinates& symbols,
                                          const BoxFormat& format);
};

/// Adds the map to the kernel, if the hardware can take it. An axis of extent 1 may have any
/// stride.
std::optional<int> addIfEncodable(kernel::Builder& b, kernel::TensorMap map);

/// Reads an operand in boxes, with zeros beyond its extents.
class BoxReader {
 public:
  /// An index that runs over `extents` in row-major order, of which a box takes `box` neighbours.
  struct Axis {
    Shape extents;
    int64_t box = 1;
  };
  /// The operand's coordinates, given those within each axis.
  using Position = std::function<Coordinates(const std::vector<Coordinates>&)>;

  /// The first axis is along a line of shared memory, and the others go from innermost to
  /// outermost. Nothing if the operand is computed, padded, misaligned, or strided in too many
  /// ways.
  static std::optional<BoxReader> find(Lowering& lowering, Value operand,
                                       const std::vector<Axis>& axes, const Position& position,
                                       const BoxFormat& format);

  /// Starts copying the box from an index along each axis, which is a multiple of its `box` unless
  /// the axis has one stride. With `blocks`, it goes to that many blocks of the cluster.
  void copy(const kernel::Address& to, const kernel::Address& barrier, const Coordinates& indices,
            int blocks = 1) const;
  int tensorMap() const { return map_; }

 private:
  /// Neighbouring extents of an axis that one stride serves.
  struct Run {
    size_t axis;
    /// The product of the axis's extents within it.
    Expr inner;
    Expr extent;
    bool isOutermost;
  };

  kernel::Builder* b_ = nullptr;
  int map_ = 0;
  std::vector<Run> runs_;
};

}  // namespace salicon::cuda
