#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "ir/eval/kernels.h"
#include "ir/eval/rows.h"

// Any contraction is a batch of matmuls whose rows, columns and terms lie at offsets that
// can be listed. So a convolution reads its windows where they are.
namespace salicon::evaluator {
namespace {

/// A panel of the right operand, this many terms by this many columns, stays in the cache.
constexpr size_t kPanel = 128;

struct Label {
  int64_t extent = 1;
  std::array<int64_t, 2> strides{};
  std::array<bool, 2> isIn{};
};

/// Several labels walked as one, in row-major order, with each position's offset in each operand.
struct Walk {
  Axes labels;
  std::array<Extents, 2> offsets{Extents{0}, Extents{0}};

  size_t size() const { return offsets[0].size(); }

  void add(int name, const Label& label) {
    labels.push_back(name);
    for (int side : {0, 1}) {
      Extents finer;
      for (int64_t offset : offsets[side]) {
        for (int64_t i = 0; i < label.extent; ++i)
          finer.push_back(offset + i * label.strides[side]);
      }
      offsets[side] = std::move(finer);
    }
  }

  std::span<const int64_t> panel(int side, size_t start) const {
    return std::span(offsets[side]).subspan(start, std::min(kPanel, size() - start));
  }
};

struct Matmuls {
  std::array<const Array*, 2> operands;
  Walk batch;
  Walk rows;
  Walk columns;
  Walk terms;
  /// Which operand has the rows. The other has the columns.
  int rowSide = 0;
};

/// Adds one of the batch's matmuls to `sums`, which is rows by columns.
template <typename Work>
void multiply(const Matmuls& matmuls, size_t index, Work* sums) {
  const auto& [operands, batch, rows, columns, terms, left] = matmuls;
  const int right = 1 - left;
  std::vector<Work> panel(std::min(kPanel, terms.size()) * kPanel);
  std::array<Work, kPanel> factors;
  for (size_t column = 0; column < columns.size(); column += kPanel) {
    const std::span<const int64_t> across = columns.panel(right, column);
    for (size_t term = 0; term < terms.size(); term += kPanel) {
      const std::span<const int64_t> down = terms.panel(right, term);
      for (size_t k = 0; k < down.size(); ++k) {
        loadAt(*operands[right], batch.offsets[right][index] + down[k], across, &panel[k * kPanel]);
      }
      for (size_t row = 0; row < rows.size(); ++row) {
        loadAt(*operands[left], batch.offsets[left][index] + rows.offsets[left][row],
               terms.panel(left, term), factors.data());
        Work* target = sums + row * columns.size() + column;
        for (size_t k = 0; k < down.size(); ++k) {
          const Work factor = factors[k];
          for (size_t j = 0; j < across.size(); ++j) target[j] += factor * panel[k * kPanel + j];
        }
      }
    }
  }
}

template <typename Work>
Array multiplyAll(const Matmuls& matmuls, const Extents& extents) {
  Tensor result(kDTypeOf<Work>, extents);
  auto* sums = reinterpret_cast<Work*>(result.mutableData());
  std::fill_n(sums, result.size(), Work{0});
  for (size_t index = 0; index < matmuls.batch.size(); ++index) {
    multiply(matmuls, index, sums + index * matmuls.rows.size() * matmuls.columns.size());
  }
  return Array(result);
}

}  // namespace

Array contract(const Contract& op, const Array& lhs, const Array& rhs, DType dtype,
               const Extents& extents) {
  Matmuls matmuls{{&lhs, &rhs}};
  std::map<int, Label> labels;
  for (int side : {0, 1}) {
    const Array& operand = *matmuls.operands[side];
    for (int axis = 0; axis < operand.rank(); ++axis) {
      Label& label = labels[(side == 0 ? op.lhs : op.rhs)[axis]];
      label.extent = operand.extents[axis];
      label.strides[side] += operand.strides[axis];
      label.isIn[side] = true;
    }
  }
  for (const auto& [name, label] : labels) {
    Walk& walk = std::cmp_greater_equal(name, extents.size()) ? matmuls.terms
                 : !label.isIn[1]                             ? matmuls.rows
                 : !label.isIn[0]                             ? matmuls.columns
                                                              : matmuls.batch;
    walk.add(name, label);
  }
  // The innermost loop runs over columns, so they should be the longer.
  if (matmuls.columns.size() < matmuls.rows.size()) {
    std::swap(matmuls.rows, matmuls.columns);
    matmuls.rowSide = 1;
  }

  Axes order = matmuls.batch.labels;
  for (int name : matmuls.rows.labels) order.push_back(name);
  for (int name : matmuls.columns.labels) order.push_back(name);
  Extents ordered;
  for (int name : order) ordered.push_back(extents[name]);
  // Unsigned sums wrap to the same bits as signed ones.
  const Array sums = isFloat(dtype) ? multiplyAll<double>(matmuls, ordered)
                                    : multiplyAll<uint64_t>(matmuls, ordered);
  return Array(sums.permuted(inversePermutation(order)).toTensor(dtype));
}

}  // namespace salicon::evaluator
