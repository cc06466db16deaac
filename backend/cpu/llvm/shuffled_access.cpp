#include "backend/cpu/llvm/shuffled_access.h"

#include <llvm/ADT/MapVector.h>

#include <algorithm>
#include <bit>
#include <set>

namespace salicon::cpu {
namespace {

/// A lane of a vector, or a scalar.
struct Pick {
  llvm::Value* source;
  int lane = -1;
};

int widthOf(llvm::Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

llvm::Value* pickLanes(IRBuilder& ir, const std::vector<Pick>& picks) {
  const auto lanes = static_cast<int>(picks.size());
  llvm::MapVector<llvm::Value*, std::vector<int>> masks;
  for (int i = 0; i < lanes; ++i) {
    if (picks[i].lane < 0) continue;
    std::vector<int>& mask = masks[picks[i].source];
    mask.resize(lanes, llvm::PoisonMaskElem);
    mask[i] = picks[i].lane;
  }
  llvm::Type* element = picks.front().source->getType()->getScalarType();
  llvm::Value* result = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, lanes));
  // The first vector is shuffled along with the second, if it can be.
  std::vector<int> placed(lanes, llvm::PoisonMaskElem);
  const auto settle = [&](llvm::Value* other) {
    result = ir.CreateShuffleVector(result, other, placed);
    for (int i = 0; i < lanes; ++i) placed[i] = placed[i] < 0 ? llvm::PoisonMaskElem : i;
  };
  for (auto [source, mask] : masks) {
    if (source == masks.front().first && masks.size() > 1 &&
        source->getType() == (masks.begin() + 1)->first->getType()) {
      result = source;
      placed = mask;
      continue;
    }
    if (source->getType() != result->getType()) {
      source = ir.CreateShuffleVector(source, mask);
      for (int i = 0; i < lanes; ++i) mask[i] = mask[i] < 0 ? mask[i] : i;
    }
    for (int i = 0; i < lanes; ++i) placed[i] = mask[i] < 0 ? placed[i] : widthOf(result) + mask[i];
    settle(source);
  }
  for (int i = 0; i < lanes; ++i) {
    if (picks[i].lane < 0) result = ir.CreateInsertElement(result, picks[i].source, i);
  }
  return result;
}

/// For each element of a window of `size`, the lane that has it, or `absent`.
std::vector<int> lanesIn(const LanePattern& pattern, const LanePattern::Window& window, int size,
                         int absent) {
  std::vector<int> lanes(size, absent);
  for (int lane = 0; const int64_t distance : pattern.distances) {
    const int64_t place = distance - window.first;
    if (place >= 0 && place < window.size) lanes[place] = lane;
    ++lane;
  }
  return lanes;
}

/// The mask of a window, widened to a power of two.
llvm::Value* maskOf(const ShuffledAccess& access, const LanePattern::Window& window) {
  IRBuilder& ir = access.ir;
  const auto lanes = static_cast<int>(access.pattern.distances.size());
  auto* type = llvm::FixedVectorType::get(ir.getInt1Ty(), lanes);
  const auto size = static_cast<int>(std::bit_ceil<unsigned>(window.size));
  return ir.CreateShuffleVector(access.mask ? access.mask : llvm::Constant::getAllOnesValue(type),
                                llvm::Constant::getNullValue(type),
                                lanesIn(access.pattern, window, size, lanes));
}

}  // namespace

llvm::Value* joinLanes(IRBuilder& ir, llvm::ArrayRef<llvm::Value*> pieces) {
  std::vector<Pick> picks;
  for (llvm::Value* piece : pieces) {
    if (piece->getType()->isVectorTy()) {
      for (int lane = 0; lane < widthOf(piece); ++lane) picks.push_back({piece, lane});
    } else if (auto* extracted = llvm::dyn_cast<llvm::ExtractElementInst>(piece)) {
      const auto* lane = llvm::cast<llvm::ConstantInt>(extracted->getIndexOperand());
      picks.push_back({extracted->getVectorOperand(), static_cast<int>(lane->getZExtValue())});
    } else {
      picks.push_back({piece});
    }
  }
  return pickLanes(ir, picks);
}

bool ShuffledAccess::isOneToOne() const {
  return std::set(pattern.distances.begin(), pattern.distances.end()).size() ==
         pattern.distances.size();
}

bool ShuffledAccess::isDense() const {
  int64_t covered = 0;
  for (const LanePattern::Window& window : pattern.windows) covered += window.size;
  return isOneToOne() && covered == std::ssize(pattern.distances);
}

llvm::Value* ShuffledAccess::load(llvm::Type* element) const {
  const auto [lowest, highest] = std::ranges::minmax(pattern.distances);
  std::vector<Pick> picks(pattern.distances.size());
  for (const LanePattern::Window& window : pattern.windows) {
    auto size = static_cast<int64_t>(std::bit_ceil<unsigned>(window.size));
    int64_t first = window.first;
    if (!mask) {
      // Only what lies between two of the elements is sure to be there.
      size = std::min(size, highest - lowest + 1);
      first = std::min(first, highest + 1 - size);
    }
    auto* type = llvm::FixedVectorType::get(element, size);
    llvm::Value* loaded = nullptr;
    if (mask) {
      loaded = ir.CreateMaskedLoad(type, pointerTo(first), alignment, maskOf(*this, window),
                                   llvm::Constant::getNullValue(type));
    } else {
      loaded = ir.CreateAlignedLoad(type, pointerTo(first), alignment);
    }
    for (size_t lane = 0; lane < picks.size(); ++lane) {
      const int64_t distance = pattern.distances[lane];
      if (distance >= window.first && distance < window.first + window.size)
        picks[lane] = {loaded, static_cast<int>(distance - first)};
    }
  }
  return pickLanes(ir, picks);
}

void ShuffledAccess::store(llvm::Value* value) const {
  const bool isWhole = !mask && isDense();
  for (const LanePattern::Window& window : pattern.windows) {
    llvm::Value* own = isWhole ? nullptr : maskOf(*this, window);
    llvm::Value* part = ir.CreateShuffleVector(
        value, lanesIn(pattern, window, own ? widthOf(own) : window.size, llvm::PoisonMaskElem));
    if (own) {
      ir.CreateMaskedStore(part, pointerTo(window.first), alignment, own);
    } else {
      ir.CreateAlignedStore(part, pointerTo(window.first), alignment);
    }
  }
}

}  // namespace salicon::cpu
