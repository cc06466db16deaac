#include "backend/package/weights_layout.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "ir/graph/text/provenance.h"

namespace salicon {
namespace {

/// In the order of their offsets.
std::vector<const Buffer*> weightsOf(const Plan& plan) {
  std::vector<const Buffer*> weights;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region == Region::Weights && buffer.bytes > 0) weights.push_back(&buffer);
  }
  std::ranges::sort(weights, {}, &Buffer::offset);
  return weights;
}

void addRange(std::vector<WeightsLayout::Range>& ranges, const WeightsLayout::Range& range) {
  if (!ranges.empty() && ranges.back().from + ranges.back().bytes == range.from) {
    ranges.back().bytes += range.bytes;
  } else {
    ranges.push_back(range);
  }
}

}  // namespace

WeightsLayout layOutWeights(std::span<const TargetPlan> plans) {
  WeightsLayout layout;
  // By a weight's bytes with its padding, its provenance and its contents.
  std::map<std::tuple<int64_t, std::string, std::string_view>, int64_t> offsets;
  for (const TargetPlan& each : plans) {
    const bool isFirst = layout.ranges.empty();
    std::vector<WeightsLayout::Range>& ranges = layout.ranges.emplace_back();
    const std::vector<const Buffer*> weights = weightsOf(each.plan);
    for (size_t i = 0; i < weights.size(); ++i) {
      const Buffer& weight = *weights[i];
      const int64_t end = i + 1 < weights.size() ? weights[i + 1]->offset : each.plan.weightsBytes;
      const int64_t bytes = end - weight.offset;
      int64_t from = layout.bytes;
      if (const auto [found, isNew] = offsets.try_emplace(
              {bytes, provenanceOf(weight.constant), weight.contents.view()}, from);
          isNew || isFirst) {
        layout.stored.push_back({from, &weight});
        layout.bytes += bytes;
      } else {
        from = found->second;
      }
      addRange(ranges, {from, weight.offset, bytes});
    }
  }
  return layout;
}

}  // namespace salicon
