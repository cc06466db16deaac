#include <algorithm>
#include <array>
#include <cmath>

#include "ir/eval/kernels.h"
#include "ir/eval/rows.h"
#include "ir/support/error.h"

namespace salicon::evaluator {
namespace {

/// Up to three rows of operands. An operation leaves its result in the first.
template <typename Work>
struct Operands {
  std::array<std::array<Work, kRowLength>, 3> rows;
  int64_t count = 0;

  template <typename Function>
  void apply(const Function& function) {
    for (int64_t i = 0, end = count; i < end; ++i) {
      if constexpr (std::is_invocable_v<Function, Work>) {
        rows[0][i] = function(rows[0][i]);
      } else if constexpr (std::is_invocable_v<Function, Work, Work>) {
        rows[0][i] = function(rows[0][i], rows[1][i]);
      } else {
        rows[0][i] = function(rows[0][i], rows[1][i], rows[2][i]);
      }
    }
  }
};

void computeSpecial(Opcode opcode, Operands<double>& operands) {
  // clang-format off
  switch (opcode) {
    case Opcode::Abs: return operands.apply([](double x) { return std::abs(x); });
    case Opcode::Floor: return operands.apply([](double x) { return std::floor(x); });
    case Opcode::Ceil: return operands.apply([](double x) { return std::ceil(x); });
    case Opcode::Round: return operands.apply([](double x) { return std::nearbyint(x); });
    case Opcode::Sqrt: return operands.apply([](double x) { return std::sqrt(x); });
    case Opcode::Exp: return operands.apply([](double x) { return std::exp(x); });
    case Opcode::Log: return operands.apply([](double x) { return std::log(x); });
    case Opcode::Tanh: return operands.apply([](double x) { return std::tanh(x); });
    case Opcode::Erf: return operands.apply([](double x) { return std::erf(x); });
    case Opcode::Sin: return operands.apply([](double x) { return std::sin(x); });
    case Opcode::Cos: return operands.apply([](double x) { return std::cos(x); });
    case Opcode::Atan: return operands.apply([](double x) { return std::atan(x); });
    case Opcode::Div: return operands.apply(std::divides<double>());
    case Opcode::Rem: return operands.apply([](double x, double y) { return std::fmod(x, y); });
    case Opcode::Pow: return operands.apply([](double x, double y) { return std::pow(x, y); });
    default: internalError("this opcode does not take floats");
  }
  // clang-format on
}

template <std::integral Work>
void computeSpecial(Opcode opcode, Operands<Work>& operands) {
  // The lowest value over -1 overflows, which the processor traps.
  const auto divide = [](Work x, Work y) -> Work {
    if (std::is_signed_v<Work> && y == Work(-1)) return -uint64_t(x);
    return y == 0 ? 0 : x / y;
  };
  const auto remainder = [](Work x, Work y) -> Work {
    return y == 0 || (std::is_signed_v<Work> && y == Work(-1)) ? 0 : x % y;
  };
  const auto magnitude = [](Work x) {
    return std::is_unsigned_v<Work> || x > 0 ? x : -uint64_t(x);
  };
  // clang-format off
  switch (opcode) {
    case Opcode::Abs: return operands.apply(magnitude);
    case Opcode::Not: return operands.apply(std::bit_not<Work>());
    case Opcode::And: return operands.apply(std::bit_and<Work>());
    case Opcode::Or: return operands.apply(std::bit_or<Work>());
    case Opcode::Xor: return operands.apply(std::bit_xor<Work>());
    case Opcode::Div: return operands.apply(divide);
    case Opcode::Rem: return operands.apply(remainder);
    default: internalError("this opcode does not take integers");
  }
  // clang-format on
}

template <typename Work>
void compute(Opcode opcode, DType dtype, Operands<Work>& operands) {
  using Wrapping = std::conditional_t<std::is_integral_v<Work>, uint64_t, double>;
  if (opcode == Opcode::Not && dtype == DType::Bool) {
    return operands.apply(std::logical_not<Work>());
  }
  const auto smaller = [](Work x, Work y) { return x < y || std::isnan(x) ? x : y; };
  const auto larger = [](Work x, Work y) { return x > y || std::isnan(x) ? x : y; };
  const auto choose = [](Work condition, Work x, Work y) { return condition != 0 ? x : y; };
  const auto multiplyAdd = [](Wrapping x, Wrapping y, Wrapping z) { return x * y + z; };
  // clang-format off
  switch (opcode) {
    case Opcode::Cast: return;
    case Opcode::Neg: return operands.apply(std::negate<Wrapping>());
    case Opcode::Add: return operands.apply(std::plus<Wrapping>());
    case Opcode::Sub: return operands.apply(std::minus<Wrapping>());
    case Opcode::Mul: return operands.apply(std::multiplies<Wrapping>());
    case Opcode::Min: return operands.apply(smaller);
    case Opcode::Max: return operands.apply(larger);
    case Opcode::Equal: return operands.apply(std::equal_to<Work>());
    case Opcode::Less: return operands.apply(std::less<Work>());
    case Opcode::LessEqual: return operands.apply(std::less_equal<Work>());
    case Opcode::Select: return operands.apply(choose);
    case Opcode::Fma: return operands.apply(multiplyAdd);
    default: return computeSpecial(opcode, operands);
  }
  // clang-format on
}

/// Combines the first row's elements into its first, by halves.
template <typename Work>
void combineRow(Opcode combiner, Operands<Work>& operands) {
  for (int64_t left = operands.count; left > 1; left -= operands.count) {
    operands.count = left / 2;
    std::copy_n(&operands.rows[0][left - operands.count], operands.count, operands.rows[1].data());
    compute(combiner, kDTypeOf<Work>, operands);
  }
  operands.count = 1;
}

}  // namespace

Array map(Opcode opcode, std::span<const Array> operands, DType dtype) {
  std::vector<Array> arrays(operands.begin(), operands.end());
  arrays.push_back(allocate(dtype, operands[0].extents));
  withWorkingType(operands.back().dtype(), [&]<typename Work>() {
    Operands<Work> values;
    forEachRow(arrays, [&](std::span<const Row> rows, int64_t count) {
      values.count = count;
      for (size_t i = 0; i < operands.size(); ++i) load(rows[i], count, values.rows[i].data());
      compute(opcode, dtype, values);
      store(values.rows[0].data(), count, rows.back());
    });
  });
  return arrays.back();
}

Array reduce(const Reduce& op, const Array& operand, DType dtype, const Extents& extents) {
  return withWorkingType(dtype, [&]<typename Work>() {
    Extents kept = operand.extents;
    for (int axis : op.axes) kept[axis] = 1;
    const Array totals = allocate(kDTypeOf<Work>, kept);
    copy(Array(Tensor::of(identityOf(op.combiner, dtype))).broadcast(kept), totals);

    Operands<Work> values;
    const std::array arrays{operand, totals.broadcast(operand.extents)};
    forEachRow(arrays, [&](std::span<const Row> rows, int64_t count) {
      values.count = count;
      load(rows[0], count, values.rows[0].data());
      if (rows[1].stride == 0) combineRow(op.combiner, values);
      load(rows[1], values.count, values.rows[1].data());
      compute(op.combiner, dtype, values);
      store(values.rows[0].data(), values.count, rows[1]);
    });
    return Array(totals.toTensor(dtype).reshaped(extents));
  });
}

Array scan(const Scan& op, const Array& operand, DType dtype) {
  return withWorkingType(dtype, [&]<typename Work>() {
    const Array totals = allocate(kDTypeOf<Work>, operand.extents);
    copy(operand, totals);
    for (int64_t i = 1; i < operand.extents[op.axis]; ++i) {
      const std::array rows{totals.sliced(op.axis, i - 1, 1), totals.sliced(op.axis, i, 1)};
      copy(map(op.combiner, rows, kDTypeOf<Work>), rows[1]);
    }
    return Array(totals.toTensor(dtype));
  });
}

Array scatter(const Scatter& op, const Array& data, const Array& indices, const Array& updates,
              DType dtype) {
  return withWorkingType(dtype, [&]<typename Work>() {
    Array result = allocate(kDTypeOf<Work>, data.extents);
    copy(data, result);
    auto* elements = reinterpret_cast<Work*>(result.storage.mutableData());
    const Tensor list = indices.toTensor(DType::I64);
    const Tensor values = updates.toTensor(kDTypeOf<Work>);
    Operands<Work> pair{.count = 1};
    for (int64_t i = 0; i < list.size(); ++i) {
      const int64_t index = list.at(i).integer;
      if (index < 0 || index >= data.extents[op.axis]) continue;
      int64_t offset = 0;
      for (int64_t axis = updates.rank(), rest = i; axis-- > 0; rest /= updates.extents[axis]) {
        offset += (axis == op.axis ? index : rest % updates.extents[axis]) * result.strides[axis];
      }
      pair.rows[0][0] = reinterpret_cast<const Work*>(values.data())[i];
      pair.rows[1][0] = elements[offset];
      if (op.combiner) compute(*op.combiner, dtype, pair);
      elements[offset] = pair.rows[0][0];
    }
    return Array(result.toTensor(dtype));
  });
}

}  // namespace salicon::evaluator
