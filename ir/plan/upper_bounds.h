#pragma once

#include <map>
#include <vector>

#include "ir/types/type.h"

namespace salicon {

/// The most that expressions can be in the runs where some conditions on the dimensions hold.
/// With `batch` in 1..32 and `seq` in 1..512, `batch * seq <= 2048` leaves `batch * seq * seq` at
/// most 2048 * 512. A bound is never too low, and is exact unless the search runs long.
class UpperBounds {
 public:
  UpperBounds() = default;
  explicit UpperBounds(std::vector<Expr> conditions) : conditions_(std::move(conditions)) {}

  /// The lowest int64_t if the conditions never hold.
  int64_t of(Expr expr) const;
  int64_t bytesOf(const TensorType& type) const;

 private:
  std::vector<Expr> conditions_;
  mutable std::map<Expr, int64_t, Expr::Order> known_;
};

}  // namespace salicon
