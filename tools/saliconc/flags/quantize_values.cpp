#include "tools/saliconc/flags/quantize_values.h"

#include <bit>

#include "tools/options/usage_error.h"
#include "tools/saliconc/flags/flag_values.h"
#include "tools/tensor_files/tensor_file.h"

namespace salicon {

QuantizeOptions parseQuantize(const std::string& text) {
  using Type = QuantizeOptions::Type;
  constexpr auto kTypes = std::to_array<FlagWord<Type>>(
      {{"int8", Type::Int8}, {"int4", Type::Int4}, {"fp8", Type::Float8}});
  const std::string name = text.substr(0, text.find(':'));
  QuantizeOptions options{parseChoice("--quantize", name, kTypes)};
  for (const auto& [key, value] : parseSettings("--quantize " + name, text)) {
    if (key == "group" && options.type != Type::Float8) {
      options.groupSize = parseExtent(key, value);
      if (options.groupSize < 16 || !std::has_single_bit<uint64_t>(options.groupSize))
        refuseUsage("group is a power of two from 16 on, not {}", value);
    } else if (key == "wide" && options.type == Type::Int4) {
      options.wideShare = parseAmount(key, value);
      if (options.wideShare > 1) refuseUsage("wide is a share from 0 to 1, not {}", value);
    } else {
      refuseUsage(
          "--quantize {} has no setting '{}'\n  int8 has group, and int4 has group and wide", name,
          key);
    }
  }
  return options;
}

std::shared_ptr<Calibration> readCalibration(const std::string& path) {
  std::map<std::string, Tensor> arrays;
  for (const std::string& name : arraysIn(path).value_or(std::vector<std::string>{"one array"})) {
    arrays[name] = readTensorFile(path, name);
  }
  return std::make_shared<Calibration>(std::move(arrays));
}

}  // namespace salicon
