#include "runtime/ort/provider.h"

#include <sstream>

#include "runtime/ort/ep_context.h"

namespace salicon::ort {
namespace {

struct Kernel : OrtNodeComputeInfo {
  explicit Kernel(std::unique_ptr<Part> given) : OrtNodeComputeInfo{}, part(std::move(given)) {
    ort_version_supported = kOrtVersion;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
      return guarded([&] { static_cast<Kernel*>(self)->part->run(Ort::KernelContext(call)); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  std::unique_ptr<Part> part;
};

void fuse(const std::vector<const OrtNode*>& nodes, OrtEpGraphSupportInfo* claims) {
  const OrtNodeFusionOptions options{kOrtVersion, /*drop_constant_initializers=*/true};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                      nodes.size(), &options));
}

}  // namespace

Provider::Provider(Settings settings, const OrtLogger* logger)
    : OrtEp{}, settings_(std::move(settings)), logger_(logger) {
  ort_version_supported = kOrtVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** contexts) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        kernels[i] = static_cast<Provider*>(self)->compile(Ort::ConstGraph(graphs[i]),
                                                           Ort::ConstNode(fused[i]),
                                                           contexts ? contexts + i : nullptr);
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Kernel*>(kernels[i]);
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  // A body is offered before its node, which is taken whole or not at all.
  if (graph.GetParentNode()) return;
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  bool isSaved = false;
  for (const Ort::ConstNode& node : nodes) {
    if (!isOurContext(node)) continue;
    fuse({node}, claims);
    isSaved = true;
  }
  // Its other nodes were left when it was saved, and there may be no compiler here.
  if (isSaved || nodes.empty()) return;

  std::istringstream lines;
  try {
    lines.str(runSaliconc("partition", ModelFiles(graph), settings_.flags));
  } catch (const std::exception& error) {
    failure_ = error.what();
    return fuse({nodes.front()}, claims);
  }
  for (std::string kind, rest; lines >> kind && std::getline(lines, rest);) {
    if (kind == "implied") {
      implied_.push_back("--implied=" + rest.substr(1));
      continue;
    }
    if (kind == "left") {
      const std::string message = "Salicon leaves nodes to other providers:" + rest;
      Ort::ThrowOnError(Ort::GetApi().Logger_LogMessage(
          logger_, ORT_LOGGING_LEVEL_INFO, message.c_str(), "provider.cpp", __LINE__, "claim"));
      continue;
    }
    std::vector<const OrtNode*> part;
    std::istringstream positions(rest);
    for (size_t position = 0; positions >> position;) part.push_back(nodes.at(position));
    fuse(part, claims);
  }
}

OrtNodeComputeInfo* Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused,
                                      OrtNode** context) const {
  if (!failure_.empty()) throw std::runtime_error(failure_);
  const Ort::ConstNode first = graph.GetNodes().front();
  if (isOurContext(first)) return new Kernel(loadContext(first, fused, settings_));
  Settings own = settings_;
  own.flags.insert(own.flags.end(), implied_.begin(), implied_.end());
  auto part = std::make_unique<AdaptingPart>(graph, fused, std::move(own));
  if (settings_.savesContext && context) *context = makeContext(fused, part->firstPath()).release();
  return new Kernel(std::move(part));
}

}  // namespace salicon::ort
