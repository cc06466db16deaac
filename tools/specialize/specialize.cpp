#include "tools/specialize/specialize.h"

#include <algorithm>

#include "frontend/boundary/data_bounds.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// Whether another try, on another day, might succeed.
bool isOfTheMachine(ErrorCode code) {
  return code == ErrorCode::FileAccess || code == ErrorCode::MissingTool ||
         code == ErrorCode::ToolFailed || code == ErrorCode::OutOfMemory;
}

/// One huge run must not make every later one pay for its memory.
bool isFarLarger(const SessionBounds& bounds, const SessionBounds& run) {
  constexpr int64_t kMostTimes = 64;
  return std::ranges::any_of(bounds.data, [&](const auto& size) {
    const int64_t needed = run.data.contains(size.first) ? run.data.at(size.first).max : 0;
    return size.second.max / kMostTimes > std::max(needed, kFirstDataBound.max);
  });
}

std::map<std::string, Interval> dataBoundsFor(const SessionBounds& run,
                                              const std::vector<SessionBounds>& earlier) {
  std::map<std::string, Interval> data;
  for (const SessionBounds& each : earlier) {
    if (isFarLarger(each, run)) continue;
    for (const auto& [name, range] : each.data) data[name] = hullOf(data[name], range);
  }
  for (const auto& [name, needed] : run.data)
    data[name] = grownFor(grownFor(hullOf(data[name], kFirstDataBound), needed.min), needed.max);
  return data;
}

class Specializer {
 public:
  Specializer(const LibraryRequest& request, const BoundsPolicy& policy, LibraryCache& cache,
              const CompileWith& compileWith)
      : request_(request), policy_(policy), cache_(cache), compileWith_(compileWith) {}

  std::filesystem::path find() {
    std::vector<SessionBounds> earlier;
    for (const LibraryCache::Item& item : cache_.items()) earlier.push_back(item.bounds);
    const bool needsShapes = earlier.empty() || !earlier.front().shapes.empty();
    if (!request_.run && needsShapes && !earlier.empty()) return {};
    if (request_.run && !request_.refused.empty() && !policy_.admits(*request_.run)) return {};
    SessionBounds run =
        request_.run && needsShapes ? policy_.exactly(*request_.run) : SessionBounds();

    for (const std::string& reason : request_.reasons) {
      const auto exceeded = exceededIn(reason);
      if (!exceeded) continue;
      const auto& [name, value] = *exceeded;
      if (policy_.isGiven(name)) return {};
      Interval& needed = run.data.emplace(name, Interval{value, value}).first->second;
      needed = hullOf(needed, {value, value});
    }
    // The oldest is the smallest.
    for (const LibraryCache::Item& item : cache_.items()) {
      if (!isOpen(item) || !item.bounds.covers(run) || isFarLarger(item.bounds, run)) continue;
      const bool isAtHand = !request_.alwaysCompiles && cache_.use(item);
      return isAtHand ? item.library : build(item.bounds, /*mustCompile=*/true);
    }
    run.data = dataBoundsFor(run, earlier);
    // Ranges may be refused where fixed sizes are not, when compiling or in the run.
    const SessionBounds wide = policy_.widened(earlier, run);
    if (wide != run && !wasTried(wide)) {
      if (std::filesystem::path library = build(wide, /*mustCompile=*/false); !library.empty())
        return library;
    }
    return wasRefused(run) ? "" : build(run, /*mustCompile=*/true);
  }

 private:
  bool isOpen(const LibraryCache::Item& item) const {
    return !item.library.empty() &&
           std::ranges::count(request_.refused, item.library.string()) == 0;
  }

  bool wasTried(const SessionBounds& bounds) const {
    return std::ranges::count(cache_.items(), bounds, &LibraryCache::Item::bounds) > 0;
  }

  bool wasRefused(const SessionBounds& bounds) const {
    return std::ranges::any_of(cache_.items(), [&](const LibraryCache::Item& item) {
      return item.bounds.shapes == bounds.shapes && item.bounds.covers(bounds) &&
             !isFarLarger(item.bounds, bounds) && !item.library.empty() && !isOpen(item);
    });
  }

  std::filesystem::path build(SessionBounds bounds, bool mustCompile) {
    while (true) {
      const auto [artifact, diagnostics] = compileWith_(policy_.flagsFor(bounds));
      if (artifact) return cache_.add(bounds, artifact->library);
      const Diagnostic& refusal = diagnostics.front();
      if (request_.isStrict) throw Error(refusal);
      if (guessDataBounds(refusal, bounds.data)) continue;
      if (!request_.run && refusal.code == ErrorCode::UnboundedDimension) return {};
      if (mustCompile) throw Error(refusal);
      return isOfTheMachine(refusal.code) ? "" : cache_.add(bounds, {});
    }
  }

  const LibraryRequest& request_;
  const BoundsPolicy& policy_;
  LibraryCache& cache_;
  const CompileWith& compileWith_;
};

}  // namespace

std::filesystem::path specialize(const LibraryRequest& request, const BoundsPolicy& policy,
                                 LibraryCache& cache, const CompileWith& compileWith) {
  return Specializer(request, policy, cache, compileWith).find();
}

}  // namespace salicon
