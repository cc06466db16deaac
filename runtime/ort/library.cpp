#include "runtime/ort/library.h"

#include <dlfcn.h>

namespace salicon::ort {
namespace {

salicon_tensor borrow(Ort::ConstValue value) {
  ONNXTensorElementDataType type{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(
      Ort::GetApi().GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
  salicon_tensor tensor{.data = const_cast<void*>(value.GetTensorRawData()),
                        .capacity = value.GetTensorSizeInBytes(),
                        .type = type,
                        .rank = static_cast<int64_t>(rank)};
  std::copy_n(shape, std::min<size_t>(rank, SALICON_MAX_RANK), tensor.shape);
  return tensor;
}

Ort::UnownedValue makeOutput(const Ort::KernelContext& call, size_t position,
                             const salicon_tensor& tensor) {
  return call.GetOutput(position, tensor.shape, tensor.rank);
}

}  // namespace

Library::Library(const std::filesystem::path& path, const Settings& settings, uint64_t seed)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose),
      threads_(settings.threads),
      nextSeed_(seed) {
  void* symbol = handle_ ? dlsym(handle_.get(), SALICON_GET_INTERFACE) : nullptr;
  if (!symbol) throw std::runtime_error(std::string("cannot load a compiled part: ") + dlerror());
  const salicon_interface* interface =
      reinterpret_cast<salicon_get_interface_function>(symbol)(SALICON_INTERFACE_VERSION);
  const std::string simulator = installedPrefix() / "lib/gpusim/libcuda.so.1";
  model_.emplace(interface,
                 salicon_options{.device = settings.device,
                                 .driver = settings.simulates ? simulator.c_str() : nullptr});
  idle_.push_back(takeContext());
}

salicon::Context Library::takeContext() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    salicon::Context context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }
  return salicon::Context(model_.value(), {.threads = threads_, .seed = nextSeed_++});
}

void Library::run(const Ort::KernelContext& call, const Ports& ports) {
  salicon::Context context = takeContext();
  const auto giveBack = [&] {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(context));
  };
  try {
    runOn(context, call, ports);
  } catch (const salicon::Error& error) {
    if (error.status() != SALICON_DEVICE_ERROR) giveBack();
    throw;
  }
  giveBack();
}

void Library::runOn(salicon::Context& context, const Ort::KernelContext& call,
                    const Ports& ports) const {
  const salicon_entry_info& entry = *model_.value().info().entries;
  std::vector<salicon_tensor> inputs;
  inputs.reserve(ports.inputs.size());
  for (const size_t position : ports.inputs) inputs.push_back(borrow(call.GetInput(position)));
  std::vector<salicon_tensor> outputs(ports.outputs.size());
  context.outputShapes(inputs, outputs);

  // An output can be made only once, so one whose shape a run tells is copied afterwards.
  std::vector<std::unique_ptr<std::byte[]>> rooms(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool isKnown =
        (entry.outputs[i].flags & (SALICON_SHAPE_DEPENDS_ON_DATA | SALICON_RANK_VARIES)) == 0;
    if (const std::optional<size_t> position = ports.outputs[i]; position && isKnown) {
      Ort::UnownedValue value = makeOutput(call, *position, outputs[i]);
      outputs[i].data = value.GetTensorMutableRawData();
      outputs[i].capacity = value.GetTensorSizeInBytes();
    } else {
      outputs[i].capacity = entry.outputs[i].max_bytes;
      rooms[i].reset(new (std::nothrow) std::byte[outputs[i].capacity]);
      if (!rooms[i]) {
        throw salicon::Error(SALICON_OUT_OF_MEMORY,
                             std::string("there is no memory for output ") + entry.outputs[i].name);
      }
      outputs[i].data = rooms[i].get();
    }
  }
  context.run(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<size_t> position = ports.outputs[i];
    if (!rooms[i] || !position) continue;
    Ort::UnownedValue value = makeOutput(call, *position, outputs[i]);
    std::copy_n(rooms[i].get(), value.GetTensorSizeInBytes(),
                static_cast<std::byte*>(value.GetTensorMutableRawData()));
  }
}

}  // namespace salicon::ort
