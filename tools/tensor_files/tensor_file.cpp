#include "tools/tensor_files/tensor_file.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/import.h"
#include "frontend/onnx/mapped_file.h"
#include "frontend/onnx/tensor_file.h"
#include "ir/support/error.h"
#include "tools/tensor_files/npy.h"
#include "tools/tensor_files/zip.h"

namespace salicon {
namespace {

std::vector<std::string> arrayNames(std::string_view archive) {
  const std::vector<std::string> members = zipMemberNames(archive);
  constexpr std::string_view kSuffix = ".npy";
  if (members.empty()) refuse("it is an empty archive");
  std::vector<std::string> names;
  for (const std::string& member : members) {
    if (!member.ends_with(kSuffix)) {
      throw Error(ErrorCode::InvalidFile,
                  "it is a zip archive of other files than arrays, such as torch.save writes")
          .withAdvice("numpy.save or numpy.savez");
    }
    names.push_back(member.substr(0, member.size() - kSuffix.size()));
  }
  return names;
}

Tensor parseNpz(std::string_view bytes, const std::string& name, std::optional<DType> wanted) {
  const std::vector<std::string> names = arrayNames(bytes);
  const auto found = names.size() == 1 ? names.begin() : std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(ErrorCode::InvalidFile, "it has no array '{}'\n  its arrays are: {}", name,
                fmt::join(names, ", "))
        .withNearestName(name, names);
  }
  return parseNpy(unzipMember(bytes, found - names.begin()), wanted);
}

auto reading(const std::filesystem::path& path, const auto& action) {
  try {
    return action();
  } catch (Error& error) {
    error.addContext(fmt::format("cannot read {}: ", path.string()), ErrorCode::InvalidFile);
    throw;
  }
}

}  // namespace

Tensor readTensorFile(const std::filesystem::path& path, const std::string& name,
                      std::optional<DType> wanted) {
  const frontend::MappedFile file = frontend::mapFile(path);
  if (isNpy(file.text())) return reading(path, [&] { return parseNpy(file.text(), wanted); });
  if (isZip(file.text())) return reading(path, [&] { return parseNpz(file.text(), name, wanted); });
  return readTensorProto(path);
}

std::optional<std::vector<std::string>> arraysIn(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  const frontend::MappedFile file = frontend::mapFile(path);
  if (!isZip(file.text())) return std::nullopt;
  return reading(path, [&] { return arrayNames(file.text()); });
}

}  // namespace salicon
