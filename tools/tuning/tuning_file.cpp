#include "tools/tuning/tuning_file.h"

#include <nlohmann/json.hpp>

#include "backend/toolchain/files.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "salicon-tuning";
constexpr int kVersion = 1;

TunedGroup groupFrom(const Json& json) {
  TunedGroup group{json.at("processor"), json.at("group"), json.value("nodes", ""),
                   json.at("kernel")};
  for (const Json& each : json.value("candidates", Json::array())) {
    auto& candidate = group.candidates.emplace_back();
    candidate.kernel = each.at("kernel");
    candidate.estimatedSeconds = each.at("estimated_seconds");
    if (each.contains("ratio")) candidate.ratio = each.at("ratio").get<double>();
  }
  return group;
}

}  // namespace

Tuning readTuning(const std::filesystem::path& path) {
  try {
    const Json json = Json::parse(readFile(path));
    if (!json.is_object() || json.value("format", "") != kFormat)
      refuse(ErrorCode::InvalidFile, "{} is not a file that `saliconc tune` wrote", path.string());
    if (json.at("version") != kVersion) {
      refuse(ErrorCode::InvalidFile,
             "{} is a tuning file of version {}, and this saliconc reads {}", path.string(),
             json.at("version").dump(), kVersion);
    }
    Tuning tuning;
    for (const Json& each : json.at("groups")) tuning.groups.push_back(groupFrom(each));
    return tuning;
  } catch (const Json::exception& error) {
    // The library's messages start with its own code, in brackets.
    const std::string_view cause = error.what();
    refuse(ErrorCode::InvalidFile, "{} is not a tuning file: {}", path.string(),
           cause.substr(cause.find(' ') + 1));
  }
}

void writeTuning(const std::filesystem::path& path, const Tuning& tuning) {
  Json groups = Json::array();
  for (const TunedGroup& group : tuning.groups) {
    Json candidates = Json::array();
    for (const auto& [kernel, estimatedSeconds, ratio] : group.candidates) {
      candidates.push_back({{"kernel", kernel}, {"estimated_seconds", estimatedSeconds}});
      if (ratio) candidates.back()["ratio"] = *ratio;
    }
    groups.push_back({{"processor", group.processor},
                      {"group", group.group},
                      {"nodes", group.nodes},
                      {"kernel", group.kernel},
                      {"candidates", std::move(candidates)}});
  }
  const Json json{{"format", kFormat}, {"version", kVersion}, {"groups", std::move(groups)}};
  StagedFiles staged;
  writeFile(staged.stage(path), json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
  staged.commit();
}

}  // namespace salicon
