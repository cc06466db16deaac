#pragma once

#include "backend/common/causality.h"
#include "backend/common/online_softmax.h"

namespace salicon {

/// One head of an AttentionGradient, as both targets' kernels see it. A task keeps some *own* rows,
/// which are those of the result, and walks the *other* rows: the keys if its own are queries, and
/// the queries if they are keys.
///
/// Each side has two matrices. The products of the first, queries and keys, give the weights. Those
/// of the second, the result's gradient and the values, give the gradient by the weights.
class AttentionBackward {
 public:
  explicit AttentionBackward(Value node);

  /// Whether the node is one whose result is F32.
  static bool takes(Value node);

  bool isStatistics() const { return part_ == AttentionGradient::kStatistics; }
  bool ownsKeys() const { return part_ == AttentionGradient::kKeysAndValues; }
  /// How many of each side's matrices it reads, and how many gradients it gives.
  int products() const { return isStatistics() ? 1 : 2; }
  int gradients() const { return ownsKeys() ? 2 : isStatistics() ? 0 : 1; }
  Value own(int which) const { return matrix(ownsKeys(), which); }
  Value other(int which) const { return matrix(!ownsKeys(), which); }
  Expr widthOf(int which) const { return own(which)->shape().back(); }
  Shape heads() const { return {node_->shape().begin(), node_->shape().end() - 2}; }
  Needs needs() const;

  /// The other rows that the masks may leave to these, and whether they may leave any of some.
  IndexRange othersOf(const IndexRange& own) const;
  Expr mayMeet(const IndexRange& own, const IndexRange& others) const;

  /// Lanes of the matrix of scores. Those outside it read nothing.
  MaskedIndex scoresAt(const Coordinates& head, Expr own, Expr other, int lanes) const;
  /// The elements of each mask there.
  using Masks = std::vector<kernel::Vector>;
  Masks masksAt(Lowering& lowering, const MaskedIndex& at) const;
  kernel::Vector scoresOf(const kernel::Vector& products, const Masks& masks) const;

  /// What the forward pass and the result's gradient have fixed for the queries.
  struct QueryTerms {
    kernel::Vector shift;
    kernel::Vector factor;
    kernel::Vector dot;
  };
  QueryTerms termsOf(Lowering& lowering, const Coordinates& head, Expr queries, int lanes) const;

  /// The gradient by the scores, given their weights and the gradient by those.
  kernel::Vector slopesOf(const kernel::Vector& weights, const kernel::Vector& byWeights,
                          const QueryTerms& terms, const Masks& masks) const;

  /// `sums` are of slopes times the other side's first matrix, or of weights times its second.
  void writeGradient(Lowering& lowering, const Coordinates& head, int which, Expr row, Expr columns,
                     const kernel::Vector& sums) const;
  void writeStatistics(Lowering& lowering, const Coordinates& head, Expr queries,
                       const kernel::Vector& rowMax, const kernel::Vector& rowSum) const;

 private:
  Value matrix(bool ofKeys, int which) const;

  Value node_;
  int part_;
};

}  // namespace salicon
