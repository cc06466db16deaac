#pragma once

#include "runtime/ort/settings.h"

namespace salicon::ort {

/// The oldest release that has all that this uses. Newer ones keep its interface.
constexpr uint32_t kOrtVersion = 24;

/// No exception may cross into onnxruntime.
OrtStatus* guarded(const auto& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

/// One session's provider.
class Provider : public OrtEp {
 public:
  Provider(Settings settings, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  OrtNodeComputeInfo* compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode** context) const;

  Settings settings_;
  const OrtLogger* logger_;
  /// What the shapes that were given say of the dimensions, for parts that lack those inputs.
  Words implied_;
  /// onnxruntime goes on without a provider that fails to claim nodes, so this waits for `compile`.
  std::string failure_;
};

}  // namespace salicon::ort
