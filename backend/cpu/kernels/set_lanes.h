#pragma once

#include "ir/kernel/builder.h"

namespace salicon::cpu {

/// The lanes in which a vector of Bools holds.
class SetLanes {
 public:
  explicit SetLanes(const kernel::Vector& condition)
      : b_(*condition.builder),
        lanes_(condition.lanes),
        bits_(ballot(condition)),
        count_(b_.bind("set", countBits(bits_), lanes_ + 1)) {}

  Expr count() const { return count_; }

  /// Visits the lowest `count` of them in order, with each one's ordinal.
  void forEach(Expr count, const std::function<void(Expr ordinal, Expr lane)>& body) const {
    const kernel::Ref rest = b_.variable("rest", bits_);
    b_.loop("ordinal", count, [&](Expr ordinal) {
      const kernel::Vector bits = rest;
      const kernel::Vector borrowed = bits - 1;
      rest = bits & borrowed;
      body(ordinal, b_.bind("set_lane", countBits(borrowed & !bits), lanes_));
    });
  }

 private:
  kernel::Builder& b_;
  int lanes_;
  kernel::Vector bits_;
  Expr count_;
};

}  // namespace salicon::cpu
