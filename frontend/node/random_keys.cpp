#include "frontend/node/random_keys.h"

namespace salicon::frontend {
namespace {

// The constants of the SplitMix64 generator.
constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
constexpr uint64_t kFirstMultiplier = 0xbf58476d1ce4e5b9;
constexpr uint64_t kSecondMultiplier = 0x94d049bb133111eb;

Value word(Builder& b, uint64_t bits) {
  return b.constant(Tensor::of(Scalar::ofInteger(DType::U64, static_cast<int64_t>(bits))));
}

Value scramble(Builder& b, Value x) {
  const auto folded = [&](Value value, int shift) {
    return b.map(Opcode::Xor, {value, b.div(value, word(b, uint64_t{1} << shift))});
  };
  x = b.mul(folded(x, 30), word(b, kFirstMultiplier));
  return folded(b.mul(folded(x, 27), word(b, kSecondMultiplier)), 31);
}

}  // namespace

Value randomBits(Builder& b, Value key, Value counters) {
  return scramble(b, b.add(b.mul(b.cast(counters, DType::U64), word(b, kIncrement)), key));
}

Value RandomKeys::next() {
  if (!state_) {
    position_ = static_cast<int>(graph_.inputs().size());
    state_ = graph_.append(Input{"random state", true}, {}, {DType::U64, {}}, {});
  }
  Value key = scramble(b_, b_.add(scramble(b_, state_), word(b_, ++calls_ * kIncrement)));
  for (Expr iteration : b_.tripCount())
    key = scramble(b_, b_.add(key, b_.cast(b_.dimension(iteration), DType::U64)));
  return key;
}

void RandomKeys::finish() {
  if (!state_) return;
  b_.setOrigin({});
  graph_.addOutput("next random state", b_.add(state_, word(b_, kIncrement)), position_);
}

}  // namespace salicon::frontend
