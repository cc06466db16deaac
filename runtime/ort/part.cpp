#include "runtime/ort/part.h"

namespace salicon::ort {

uint64_t seedOf(Ort::ConstNode fused) {
  std::string names;
  for (const Ort::ConstValueInfo& output : fused.GetOutputs()) names += output.GetName() + '\n';
  return std::hash<std::string>()(names);
}

/// Of one run.
struct AdaptingPart::Refusals {
  /// Throws the error again unless a library for other bounds might take the run.
  void add(const std::string& path, const salicon::Error& error) {
    const salicon_status status = error.status();
    if (status != SALICON_INVALID_SHAPE && status != SALICON_BOUND_EXCEEDED &&
        status != SALICON_OUT_OF_MEMORY) {
      throw error;
    }
    flags.insert(flags.end(), {"--refused=" + path, std::string("--reason=") + error.what()});
    last = error.what();
  }

  bool includes(const std::string& path) const {
    return std::ranges::count(flags, "--refused=" + path) > 0;
  }

  Words flags;
  std::string last = "no library takes these inputs";
};

AdaptingPart::AdaptingPart(Ort::ConstGraph graph, Ort::ConstNode fused, Settings settings)
    : settings_(std::move(settings)), files_(graph, fused), nextSeed_(seedOf(fused)) {
  for (const Ort::ConstValueInfo& input : fused.GetInputs()) {
    ports_.inputs.push_back(inputNames_.size());
    inputNames_.push_back(input.GetName());
  }
  for (size_t i = 0; i < fused.GetOutputs().size(); ++i) ports_.outputs.emplace_back(i);
  firstPath_ = specialize({});
  // A context may be saved for another machine, which this one cannot stand in for.
  if (!firstPath_.empty() && !settings_.savesContext) load(firstPath_);
}

void AdaptingPart::run(const Ort::KernelContext& call) {
  Refusals refusals;
  if (tryLoaded(call, refusals)) return;
  const std::lock_guard lock(compiling_);
  while (!tryLoaded(call, refusals)) {
    Words flags = refusals.flags;
    for (size_t i = 0; i < inputNames_.size(); ++i) {
      std::string shape;
      for (const int64_t size : call.GetInput(i).GetTensorTypeAndShapeInfo().GetShape())
        shape += (shape.empty() ? "" : "x") + std::to_string(size);
      flags.push_back("--run=" + inputNames_[i] + "=" + (shape.empty() ? "scalar" : shape));
    }
    const std::string path = specialize(flags);
    if (path.empty() || refusals.includes(path)) throw std::runtime_error(refusals.last);
    try {
      load(path);
    } catch (const salicon::Error& error) {
      refusals.add(path, error);
    }
  }
}

bool AdaptingPart::tryLoaded(const Ort::KernelContext& call, Refusals& refusals) {
  std::unique_lock lock(mutex_);
  const std::vector<Loaded> loaded = loaded_;
  lock.unlock();
  for (const auto& [path, library] : loaded) {
    if (refusals.includes(path)) continue;
    try {
      library->run(call, ports_);
      return true;
    } catch (const salicon::Error& error) {
      refusals.add(path, error);
    }
  }
  return false;
}

std::string AdaptingPart::specialize(const Words& more) const {
  Words flags = settings_.flags;
  flags.emplace_back("--part");
  if (settings_.savesContext) flags.emplace_back("--strict");
  flags.insert(flags.end(), more.begin(), more.end());
  return runSaliconc("specialize", files_, flags);
}

void AdaptingPart::load(const std::string& path) {
  // One for ranges, and one for shapes that those do not serve.
  constexpr size_t kMostLoaded = 2;
  Loaded loaded{path, std::make_shared<Library>(path, settings_, nextSeed_)};
  nextSeed_ += uint64_t{1} << 32;
  const std::lock_guard lock(mutex_);
  loaded_.insert(loaded_.begin(), std::move(loaded));
  if (loaded_.size() > kMostLoaded) loaded_.pop_back();
}

}  // namespace salicon::ort
