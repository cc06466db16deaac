// Format 1 is the digest of the rest in eight bytes, and then CBOR.
#include "tools/repack/recipes.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "ir/support/digest.h"
#include "ir/support/error.h"

template <typename Item>
struct nlohmann::adl_serializer<std::optional<Item>> {
  // NOLINTBEGIN(readability-identifier-naming)
  static void to_json(json& out, const std::optional<Item>& item) {
    if (item) out = *item;
  }
  static void from_json(const json& in, std::optional<Item>& item) {
    if (!in.is_null()) item = in.get<Item>();
  }
  // NOLINTEND(readability-identifier-naming)
};

namespace salicon {

using nlohmann::json;

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
void to_json(json& out, const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.data());
  out = {{"type", tensor.dtype()},
         {"shape", tensor.extents()},
         {"data", json::binary(std::vector(bytes, bytes + tensor.bytes()))}};
}

void from_json(const json& in, Tensor& tensor) {
  tensor = Tensor(dtypeFromCode(in.at("type")).value(), in.at("shape"));
  const json::binary_t& bytes = in.at("data").get_binary();
  expect(std::ssize(bytes) == tensor.bytes(), "a literal's bytes fill it");
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(tensor.mutableData()));
}

NLOHMANN_JSON_SERIALIZE_ENUM(WeightProperty, {{WeightProperty::Zero, "zero"},
                                              {WeightProperty::Finite, "finite"},
                                              {WeightProperty::SevenBits, "seven_bits"},
                                              {WeightProperty::SmallQuadSums, "small_quad_sums"},
                                              {WeightProperty::Equal, "equal"}})
// The members' names are the format's keys.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WeightTest, property, stride)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelStructure::Part, description, digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelStructure, parts, reads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes::Formula, graph, literals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes::Model, name, scope, structure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes::Parameter, dtype, shape, digest, isPinned, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes::Guard, test, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes::Stored, offset, bytes, digest, formula)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipes, weightsFile, blobBytes, models, parameters, variables,
                                   guards, stored)
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

namespace {

constexpr int kRecipesVersion = 1;

std::string withDigest(const std::string& cbor) {
  const uint64_t digest = digestOf(cbor);
  return std::string(reinterpret_cast<const char*>(&digest), sizeof digest) + cbor;
}

}  // namespace

std::string encode(const Recipes& recipes) {
  json all = recipes;
  all["version"] = kRecipesVersion;
  std::string cbor;
  json::to_cbor(all, cbor);
  return withDigest(cbor);
}

Recipes decodeRecipes(const std::string& bytes) {
  const std::string cbor = bytes.substr(std::min(sizeof(uint64_t), bytes.size()));
  if (withDigest(cbor) != bytes)
    refuse(ErrorCode::InvalidFile, "the library's recipes are damaged");
  const json all = json::from_cbor(cbor);
  if (all.at("version") != kRecipesVersion)
    refuse(ErrorCode::InvalidFile, "the library's recipes are from a later saliconc");
  return all;
}

}  // namespace salicon
