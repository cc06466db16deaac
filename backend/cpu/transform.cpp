// A Transform on the CPU. All the elements that its matrices mix are loaded once, a vector of the
// last axis at a time, and the matrices become straight-line code without their zeros.
#include <algorithm>

#include "backend/cpu/runs.h"
#include "backend/cpu/schedules.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Vector;

Vector weightedSum(Builder& b, const std::vector<double>& weights,
                   const std::vector<Vector>& terms) {
  const auto literal = [&](double value) {
    return b.literal(Scalar::of(terms[0].dtype, value), terms[0].lanes);
  };
  // Starting from a weight of 1 saves a multiplication.
  const auto first = static_cast<size_t>(std::ranges::find(weights, 1.0) - weights.begin());
  std::optional<Vector> sum;
  if (first < weights.size()) sum = terms[first];
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    sum = sum ? b.compute(Opcode::Fma, {terms[i], literal(weights[i]), *sum})
              : b.compute(Opcode::Mul, {terms[i], literal(weights[i])});
  }
  return sum ? *sum : literal(0);
}

class TransformCode {
 public:
  explicit TransformCode(Lowering& lowering)
      : lowering_(lowering), factors_(lowering.group.anchor->asComposite<Transform>()->factors) {}

  /// Transforms along the axes of the factors from `factor` on, and passes each result to `use`
  /// with a number that counts them.
  using Use = std::function<void(size_t, const Selection&, Vector)>;
  void apply(size_t factor, Selection selection, const Use& use) {
    if (factor == factors_.size()) {
      return use(0, selection,
                 lowering_.reader.read(lowering_.group.anchor->operands[0], selection));
    }
    const int axis = factors_[factor].axis;
    const std::vector<std::vector<double>>& rows = factors_[factor].rows;
    std::vector<std::pair<Selection, std::vector<Vector>>> lines;
    for (int64_t source = 0; source < std::ssize(rows[0]); ++source) {
      selection.at[axis] = source;
      apply(factor + 1, selection, [&](size_t line, const Selection& where, Vector value) {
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

}  // namespace

void lowerTransform(Lowering& lowering, const CpuTarget& target) {
  Builder& b = lowering.b;
  Shape box = lowering.group.anchor->shape();
  int64_t operations = 4;
  for (const auto& [axis, rows] : lowering.group.anchor->asComposite<Transform>()->factors) {
    box[axis] = 1;
    operations *= std::ssize(rows[0]);
  }
  const Runs runs(box, 1, target);
  const auto transformVector = [&](const Selection& selection) {
    TransformCode(lowering).apply(0, selection, [&](size_t, const Selection& where, Vector value) {
      lowering.writer.write(where, value);
    });
  };
  const auto transformRun = [&](const Coordinates& position) {
    runs.walk(b, position, 0, runs.vectors(), transformVector);
  };
  launchAll(b, {overUnits(b, runs.outer, operations * most(runs.vectors()), transformRun)}, 1);
}

}  // namespace salicon::cpu
