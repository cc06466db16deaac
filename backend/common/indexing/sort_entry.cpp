#include "backend/common/indexing/sort_entry.h"

namespace salicon {

using kernel::Vector;

DType sortKeyType(DType element) { return bytesOf(element) > 4 ? DType::U64 : DType::U32; }

Vector sortKey(const Vector& element, bool descending) {
  const DType type = sortKeyType(element.dtype);
  const double signBit = type == DType::U32 ? 0x1p31 : 0x1p63;
  Vector key;
  if (isFloat(element.dtype)) {
    const Vector bits = bitcast(element, type);
    const Vector ifNegative = !bits;
    const Vector ifPositive = bits | signBit;
    const Vector ofNumber = select(element < 0, ifNegative, ifPositive);
    const Vector largest = element.builder->literal(identityOf(Opcode::Min, type), element.lanes);
    key = select(element == element, ofNumber, largest);  // NOLINT(misc-redundant-expression)
  } else {
    key = isSigned(element.dtype) ? cast(element, type) ^ signBit : cast(element, type);
  }
  return descending ? !key : key;
}

SortEntry SortEntry::of(const Vector& key, Expr position) {
  const Vector index = cast(key.builder->index(position, key.lanes), DType::U32);
  const Vector low = cast(index, DType::U64);
  if (key.dtype == DType::U64) return {{key, low}};
  return {{(cast(key, DType::U64) * 0x1p32) | low}};
}

Vector SortEntry::key() const {
  return words.size() == 1 ? cast(words[0] >> 32, DType::U32) : words[0];
}

Vector SortEntry::position() const { return cast(words.back(), DType::U32); }

Vector SortEntry::precedes(const SortEntry& other) const {
  const Vector byLast = words.back() < other.words.back();
  if (words.size() == 1) return byLast;
  const Vector byFirst = words[0] < other.words[0];
  return select(words[0] == other.words[0], byLast, byFirst);
}

SortEntry select(const Vector& condition, const SortEntry& ifTrue, const SortEntry& ifFalse) {
  SortEntry chosen = ifTrue;
  for (size_t i = 0; i < chosen.words.size(); ++i) {
    chosen.words[i] = select(condition, ifTrue.words[i], ifFalse.words[i]);
  }
  return chosen;
}

SortEntry SortEntries::load(kernel::Builder& b, Expr index, int lanes, Expr mask) const {
  SortEntry entry;
  for (int word = 0; word < words; ++word) {
    entry.words.push_back(b.load({array, start + word * planeSize + index, mask}, lanes));
  }
  return entry;
}

void SortEntries::store(kernel::Builder& b, Expr index, const SortEntry& entry) const {
  for (int word = 0; word < words; ++word) {
    b.store({array, start + word * planeSize + index}, entry.words[word]);
  }
}

}  // namespace salicon
