#include "backend/common/indexing/suppression.h"

#include <cmath>

#include "backend/common/indexing/sort_entry.h"

namespace salicon {
namespace {

using kernel::Vector;

Vector areaOf(const Corners& box) {
  const Vector height = max(box.at[2] - box.at[0], 0);
  return height * max(box.at[3] - box.at[1], 0);
}

}  // namespace

SuppressionLine::SuppressionLine(Lowering& lowering, Coordinates imageAndClass)
    : lowering_(lowering), anchor_(lowering.group.anchor), line_(std::move(imageAndClass)) {
  const auto scalar = [&](int operand) {
    return lowering.reader.read(anchor_->operands[operand], {});
  };
  const Vector given = max(scalar(3), 0);
  const Expr most = mostOf(anchor_);
  limit_ = lowering.b.bind("limit", min(given, lowering.b.index(most, 1)), most + 1);
  mostOverlap_ = scalar(4);
  if (anchor_->operands.size() > 5) scoreThreshold_ = scalar(5);
}

bool SuppressionLine::suits(const Group& group) {
  return group.anchor && group.anchor->asComposite<NonMaxSuppression>() &&
         upperBound(boxesOf(group.anchor)) <= kLongestSortedLine;
}

Vector SuppressionLine::scoreOf(Expr box, int lanes) const {
  return lowering_.reader.read(anchor_->operands[2],
                               {{line_[0], line_[1], box}, less(box, boxesOf(anchor_)), lanes});
}

Vector SuppressionLine::takesPart(const Vector& score, Expr box) const {
  const Vector exists = lowering_.b.condition(less(box, boxesOf(anchor_)), score.lanes);
  return exists & (scoreThreshold_ ? *scoreThreshold_ < score : -HUGE_VAL <= score);
}

Corners SuppressionLine::cornersOf(Expr box, Expr mask) const {
  Corners corners;
  for (int i = 0; i < Corners::kCount; ++i) {
    corners.at[i] = lowering_.reader.read(anchor_->operands[i / 2], {{line_[0], box, i % 2}, mask});
  }
  return corners;
}

Vector SuppressionLine::overlap(const Corners& lhs, const Corners& rhs) const {
  Corners common;
  for (int i = 0; i < Corners::kCount; ++i) {
    common.at[i] = kernel::compute(i < 2 ? Opcode::Max : Opcode::Min, {lhs.at[i], rhs.at[i]});
  }
  const Vector shared = areaOf(common);
  const Vector first = areaOf(lhs);
  return mostOverlap_ < shared / (first + areaOf(rhs) - shared);
}

void SuppressionLine::writeKept(Expr rank, const Vector& box) const {
  lowering_.writer.write({{line_[0], line_[1], rank + 1}}, cast(box, DType::I32));
}

void SuppressionLine::writeCount(Expr count) const { writeKept(-1, lowering_.b.index(count, 1)); }

void SuppressionLine::writeUnused(Expr rank, int lanes) const {
  const Expr each = rank + kernel::lane(lanes);
  lowering_.writer.write({{line_[0], line_[1], each + 1}, less(each, mostOf(anchor_)), lanes},
                         lowering_.b.literal(Scalar::of(DType::I32, 0), lanes));
}

}  // namespace salicon
