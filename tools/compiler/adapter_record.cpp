#include <fstream>
#include <nlohmann/json.hpp>

#include "ir/support/error.h"
#include "tools/compiler/adapters.h"

namespace salicon {
namespace {

constexpr const char* kAdaptersKey = "salicon_adapters";
constexpr int kAdaptersVersion = 1;

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraAdapter::Factor, variable, isTransposed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraAdapter::Sample, row, column, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraAdapter, down, up, scale, isQuantized, samples)

std::string metadataOf(const std::vector<LoraAdapter>& adapters) {
  if (adapters.empty()) return "";
  const nlohmann::json record = {{"version", kAdaptersVersion}, {"adapters", adapters}};
  // The values of safetensors' metadata are strings.
  const nlohmann::json text = record.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return fmt::format(",\"{}\":{}", kAdaptersKey, text.dump());
}

std::vector<LoraAdapter> adaptersOf(const std::filesystem::path& checkpoint) {
  std::ifstream file(checkpoint, std::ios::binary);
  file.seekg(sizeof(uint64_t));
  try {
    nlohmann::json header;
    file >> header;
    const nlohmann::json& text = header["__metadata__"][kAdaptersKey];
    if (text.is_null()) return {};
    const nlohmann::json record = nlohmann::json::parse(text.get<std::string>());
    if (record.at("version") != kAdaptersVersion) {
      refuse(ErrorCode::InvalidFile, "{} records its adapters for a later release",
             checkpoint.string());
    }
    return record.at("adapters");
  } catch (const nlohmann::json::exception& error) {
    refuse(ErrorCode::InvalidFile, "cannot read the metadata of {}: {}", checkpoint.string(),
           error.what());
  }
}

}  // namespace salicon
