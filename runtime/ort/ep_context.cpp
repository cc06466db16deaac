#include "runtime/ort/ep_context.h"

namespace salicon::ort {
namespace {

/// The node's `ep_sdk_version`.
constexpr std::string_view kFormat = "1";

std::string textOf(Ort::ConstNode node, const std::string& name) {
  Ort::ConstOpAttr attribute;
  std::string text;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute)
    Ort::ThrowOnError(attribute.GetValue(text));
  return text;
}

Words namesOf(const Values& values) {
  Words names;
  for (const Ort::ConstValueInfo& each : values) names.push_back(each ? each.GetName() : "");
  return names;
}

class SavedPart final : public Part {
 public:
  SavedPart(std::string_view bytes, Ports ports, const Settings& settings, uint64_t seed)
      : ports_(std::move(ports)) {
    UnnamedFile file;
    file.append(bytes);
    // The loader answers a name that it has seen with the library that it loaded then.
    const TemporaryFolder folder;
    std::filesystem::create_symlink(file.path(), folder.path() / "library");
    library_ = std::make_unique<Library>(folder.path() / "library", settings, seed);
  }

  void run(const Ort::KernelContext& call) override { library_->run(call, ports_); }

 private:
  Ports ports_;
  std::unique_ptr<Library> library_;
};

}  // namespace

bool isOurContext(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" && textOf(node, "source") == kProviderName;
}

Ort::Node makeContext(Ort::ConstNode fused, const std::filesystem::path& library) {
  constexpr size_t kMostBytes = (size_t{1} << 31) - (1 << 20);
  if (std::filesystem::file_size(library) > kMostBytes) {
    throw std::runtime_error(
        "an EPContext model holds at most 2 GiB\n  try: saliconc, whose library has no such limit");
  }
  std::vector<Ort::OpAttr> attributes;
  const auto addText = [&](const char* name, std::string_view text) {
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  addText("source", kProviderName);
  addText("ep_sdk_version", kFormat);
  addText("ep_cache_context", contentsOf(library));
  constexpr int64_t kYes = 1;
  for (const char* name : {"embed_mode", "main_context"})
    attributes.emplace_back(name, &kYes, 1, ORT_OP_ATTR_INT);
  return {"EPContext",
          "com.microsoft",
          fused.GetName(),
          namesOf(fused.GetInputs()),
          namesOf(fused.GetOutputs()),
          attributes};
}

std::unique_ptr<Part> loadContext(Ort::ConstNode node, Ort::ConstNode fused,
                                  const Settings& settings) {
  if (textOf(node, "ep_sdk_version") != kFormat)
    throw std::runtime_error("this EPContext model is from a newer release of Salicon");
  Ports ports;
  const Words inputs = namesOf(fused.GetInputs());
  for (const std::string& name : namesOf(node.GetInputs())) {
    ports.inputs.push_back(std::ranges::find(inputs, name) - inputs.begin());
    if (ports.inputs.back() == inputs.size())
      throw std::runtime_error("input '" + name + "' of an EPContext node is missing or constant");
  }
  const Words outputs = namesOf(fused.GetOutputs());
  for (const std::string& name : namesOf(node.GetOutputs())) {
    const size_t position = std::ranges::find(outputs, name) - outputs.begin();
    ports.outputs.push_back(position < outputs.size() ? std::optional(position) : std::nullopt);
  }
  return std::make_unique<SavedPart>(textOf(node, "ep_cache_context"), std::move(ports), settings,
                                     seedOf(fused));
}

}  // namespace salicon::ort
