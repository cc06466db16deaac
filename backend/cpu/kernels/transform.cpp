// A Transform on the CPU. All the elements that its matrices mix are loaded once, a vector of the
// last axis at a time, and the matrices become straight-line code without their zeros.
#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"
#include "ir/graph/weights.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Vector;

Vector weightedSum(Builder& b, const std::vector<double>& weights,
                   const std::vector<Vector>& terms) {
  // Starting from a weight of 1 saves a multiplication.
  const auto first = static_cast<size_t>(std::ranges::find(weights, 1.0) - weights.begin());
  std::optional<Vector> sum;
  if (first < weights.size()) sum = terms[first];
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    sum = sum ? fma(terms[i], weights[i], *sum) : terms[i] * weights[i];
  }
  return sum ? *sum : b.literal(Scalar::of(terms[0].dtype, 0), terms[0].lanes);
}

class TransformCode {
 public:
  explicit TransformCode(Lowering& lowering)
      : lowering_(lowering), factors_(lowering.group.anchor->asComposite<Transform>()->factors) {}

  /// Transforms along the axes of the factors from `factor` on, and passes each result to `use`
  /// with a number that counts them.
  using Use = std::function<void(size_t, const MaskedIndex&, const Vector&)>;
  void apply(size_t factor, MaskedIndex maskedIndex, const Use& use) {
    if (factor == factors_.size()) {
      return use(0, maskedIndex,
                 lowering_.reader.read(lowering_.group.anchor->operands[0], maskedIndex));
    }
    const int axis = factors_[factor].axis;
    const std::vector<std::vector<double>>& rows = factors_[factor].rows;
    std::vector<std::pair<MaskedIndex, std::vector<Vector>>> lines;
    for (int64_t source = 0; source < std::ssize(rows[0]); ++source) {
      maskedIndex.at[axis] = source;
      apply(factor + 1, maskedIndex,
            [&](size_t line, const MaskedIndex& where, const Vector& value) {
              if (source == 0) lines.push_back({where, {}});
              lines[line].second.push_back(value);
            });
    }
    for (size_t line = 0; auto& [where, terms] : lines) {
      for (size_t row = 0; row < rows.size(); ++row) {
        where.at[axis] = static_cast<int64_t>(row);
        use(line * rows.size() + row, where, weightedSum(lowering_.b, rows[row], terms));
      }
      ++line;
    }
  }

 private:
  Lowering& lowering_;
  const std::vector<Transform::Factor>& factors_;
};

/// Holds a tile of results until it is known that they are finite, and otherwise computes it again.
/// Ordinary inputs pay for one sum and one branch a tile. The other path is rolled up, to keep the
/// kernel short.
class Fallback {
 public:
  Fallback(Lowering& lowering, int lanes)
      : lowering_(lowering), b_(lowering.b), anchor_(lowering.group.anchor), lanes_(lanes) {
    for (const auto& [axis, rows] : anchor_->asComposite<Transform>()->factors) {
      axes_.push_back(axis);
      tile_.emplace_back(std::ssize(rows));
    }
    const int64_t size = elementCount(tile_).value() * lanes;
    results_ = b_.declare("results", kernel::Space::Register, anchor_->dtype(), size);
  }

  void transform(const MaskedIndex& maskedIndex) {
    std::vector<MaskedIndex> places;
    std::optional<Vector> total;
    TransformCode(lowering_).apply(0, maskedIndex,
                                   [&](size_t, const MaskedIndex& where, const Vector& value) {
                                     slot(pick(where.at, axes_)) = value;
                                     places.push_back(where);
                                     total = total ? *total + value : value;
                                   });
    const Vector isFinite = abs(*total) < HUGE_VAL;
    b_.when(b_.holds("fails", reduceLanes(Opcode::Or, !isFinite)),
            [&] { computeDirectly(maskedIndex); });
    for (const MaskedIndex& where : places) {
      lowering_.writer.write(where, slot(pick(where.at, axes_)));
    }
  }

 private:
  kernel::Ref slot(const Coordinates& inTile) const {
    return b_.vectorAt(results_, flatten(inTile, tile_), lanes_);
  }

  void computeDirectly(const MaskedIndex& maskedIndex) {
    const Value lhs = anchor_->operands[1];
    const Value rhs = anchor_->operands[2];
    const auto forEachResult = [&](const std::function<void(const Coordinates&)>& body) {
      b_.loopNest("result", tile_, 1, body);
    };
    forEachResult([&](const Coordinates& at) { slot(at) = 0; });
    const Shape terms(rhs->shape().begin(), rhs->shape().end() - 1);
    b_.loopNest("term", terms, 1, [&](const Coordinates& term) {
      MaskedIndex ofRhs{term, maskedIndex.mask, lanes_};
      ofRhs.at.push_back(maskedIndex.at.back());
      const Vector weights = lowering_.reader.read(rhs, ofRhs);
      forEachResult([&](const Coordinates& at) {
        MaskedIndex ofLhs{.at = {maskedIndex.at.begin(), maskedIndex.at.end() - 1},
                          .lanes = lanes_};
        for (size_t i = 0; i < axes_.size(); ++i) ofLhs.at[axes_[i]] = at[i];
        ofLhs.at.insert(ofLhs.at.end(), term.begin(), term.end());
        const Vector pixels = lowering_.reader.read(lhs, ofLhs);
        slot(at) = fma(pixels, weights, slot(at));
      });
    });
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  int lanes_;
  /// The transformed axes, and the result's extents along them.
  Axes axes_;
  Shape tile_;
  kernel::ArrayId results_;
};

KernelCandidates transformCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  const Value anchor = request.group.anchor;
  if (!anchor || !anchor->asComposite<Transform>()) return {};
  Needs needs = alongLastAxes(anchor);
  // The fallback is rare, so its weights are not worth a copy of their own.
  if (anchor->operands.size() > 1)
    needs.operands[2].isComputed = isFromWeights(anchor->operands[2]);
  return {{.needs = std::move(needs)}};
}

void lowerTransform(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  Builder& b = lowering.b;
  Shape box = lowering.group.anchor->shape();
  int64_t operations = 4;
  for (const auto& [axis, rows] : lowering.group.anchor->asComposite<Transform>()->factors) {
    box[axis] = 1;
    operations *= std::ssize(rows[0]);
  }
  const Runs runs(box, 1, target);
  std::optional<Fallback> fallback;
  if (lowering.group.anchor->operands.size() > 1) fallback.emplace(lowering, runs.lanes);
  const auto transformVector = [&](const MaskedIndex& maskedIndex) {
    if (fallback) return fallback->transform(maskedIndex);
    TransformCode(lowering).apply(0, maskedIndex,
                                  [&](size_t, const MaskedIndex& where, const Vector& value) {
                                    lowering.writer.write(where, value);
                                  });
  };
  const auto transformRun = [&](const Coordinates& position) {
    runs.walk(b, position, 0, runs.vectors(), transformVector);
  };
  launchAll(b, {overUnits(b, runs.outer, operations * upperBound(runs.vectors()), transformRun)},
            1);
}

}  // namespace

const Template kTransform{"transform", transformCandidates, lowerTransform};

}  // namespace salicon::cpu
