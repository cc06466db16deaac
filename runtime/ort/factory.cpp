// The two functions by which onnxruntime finds the provider.
#include "runtime/ort/provider.h"

namespace salicon::ort {
namespace {

/// Tensors cross in host memory, even for a GPU, so the provider stands for the CPU and has no
/// allocator, copies or streams.
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = kOrtVersion;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Salicon"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return SALICON_VERSION; };
    GetSupportedDevices = offerHost;
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                  size_t, const OrtSessionOptions* options, const OrtLogger* logger,
                  OrtEp** provider) noexcept {
      return guarded(
          [&] { *provider = std::make_unique<Provider>(Settings::of(options), logger).release(); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept { return none(allocator); };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** copies) noexcept {
      return none(copies);
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  template <typename Thing>
  static OrtStatus* none(Thing** place) {
    *place = nullptr;
    return nullptr;
  }

  static OrtStatus* offerHost(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                              size_t count, OrtEpDevice** offered, size_t room,
                              size_t* offeredCount) noexcept {
    *offeredCount = 0;
    for (size_t i = 0; i < count && room > 0; ++i) {
      if (Ort::GetApi().HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
      *offeredCount = 1;
      return Ort::GetEpApi().CreateEpDevice(self, devices[i], nullptr, nullptr, offered);
    }
    return nullptr;
  }
};

}  // namespace
}  // namespace salicon::ort

// NOLINTBEGIN(readability-identifier-naming): onnxruntime names these.
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registeredName*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t /*room*/, size_t* count) {
  const OrtApi* api = base->GetApi(salicon::ort::kOrtVersion);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Salicon needs onnxruntime 1.24 or later");
  Ort::InitApi(api);
  return salicon::ort::guarded([&] {
    // The library's path may be relative to a folder that the process leaves.
    salicon::ort::installedPrefix();
    factories[0] = new salicon::ort::Factory;
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<salicon::ort::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
