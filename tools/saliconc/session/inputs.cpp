#include "tools/saliconc/session/inputs.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/eval/evaluator.h"
#include "ir/support/error.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/flags/flag_values.h"
#include "tools/tensor_files/tensor_file.h"

namespace salicon {
namespace {

using Infos = std::span<const salicon_tensor_info>;
using Dimensions = std::map<std::string, int64_t>;

std::span<const salicon_extent> extentsOf(const salicon_tensor_info& info) {
  return {info.shape, static_cast<size_t>(info.rank)};
}

bool holdsReals(DType dtype) {
  return isFloat(dtype) || (isCoded(dtype) && !isCodedInteger(dtype));
}

/// A .npz file that is given with no name stands for each of its arrays.
std::vector<std::string> withArchivesOpened(const std::vector<std::string>& texts) {
  std::vector<std::string> assignments;
  for (const std::string& text : texts) {
    const std::optional<std::vector<std::string>> names = arraysIn(text);
    if (!names && text.find('=') == std::string::npos) {
      refuseUsage("--input takes NAME=FILE, or a .npz file alone, not '{}'", text);
    }
    if (!names) assignments.push_back(text);
    for (const std::string& name : names.value_or(std::vector<std::string>())) {
      assignments.push_back(fmt::format("{}={}", name, text));
    }
  }
  return assignments;
}

std::map<std::string, Tensor> readGiven(Infos infos, const std::vector<std::string>& texts) {
  std::map<std::string, Tensor> given;
  for (const auto& [name, path] : parseAssignments("--input", withArchivesOpened(texts))) {
    const auto found = std::ranges::find(infos, name, &salicon_tensor_info::name);
    if (found == infos.end()) {
      std::string list;
      std::vector<std::string> names;
      for (const salicon_tensor_info& info : infos) {
        list += fmt::format(" '{}'", names.emplace_back(info.name));
      }
      throw Error(ErrorCode::OptionMismatch, "the model has no input '{}'\n  its inputs are:{}",
                  name, list.empty() ? " none" : list)
          .withNearestName(name, names);
    }
    given[name] = readTensorFile(path, name, elementTypeOf(found->type));
  }
  return given;
}

const salicon_extent& findDimension(Infos infos, const std::string& name) {
  std::vector<std::string> names;
  for (const salicon_tensor_info& info : infos) {
    for (const salicon_extent& extent : extentsOf(info)) {
      if (extent.name && extent.name == name) return extent;
      if (extent.name) names.emplace_back(extent.name);
    }
  }
  throw Error(ErrorCode::OptionMismatch, "the library has no dimension '{}'", name)
      .withNearestName(name, names);
}

/// From `--dim`, and then from the given tensors, whose faults the library will point out.
Dimensions bindDimensions(Infos infos, const std::map<std::string, Tensor>& given,
                          const std::vector<std::string>& assignments) {
  Dimensions dimensions;
  for (const auto& [name, text] : parseAssignments("--dim", assignments)) {
    const int64_t value = parseExtent("--dim", text);
    const salicon_extent& bounds = findDimension(infos, name);
    if (value < bounds.min || value > bounds.max) {
      refuse(ErrorCode::OptionMismatch, "--dim {}={} is outside {}..{}", name, value, bounds.min,
             bounds.max);
    }
    dimensions[name] = value;
  }
  for (const salicon_tensor_info& info : infos) {
    const auto found = given.find(info.name);
    if (found == given.end() || std::ssize(found->second.extents()) != info.rank) continue;
    for (int axis = 0; axis < info.rank; ++axis) {
      const auto [least, most, name] = info.shape[axis];
      if (name) dimensions.emplace(name, std::clamp(found->second.extents()[axis], least, most));
    }
  }
  return dimensions;
}

/// Only the generator's raw bits are used: distributions differ between standard libraries.
Tensor seededTensor(const salicon_tensor_info& info, const Dimensions& dimensions, Sizes sizes,
                    std::mt19937_64& random) {
  std::vector<int64_t> extents;
  for (const auto& [least, most, name] : extentsOf(info)) {
    const int64_t unbound = sizes == Sizes::Largest ? most : std::clamp<int64_t>(1, least, most);
    extents.push_back(name && dimensions.contains(name) ? dimensions.at(name) : unbound);
  }
  const DType dtype = elementTypeOf(info.type);
  Tensor tensor(isCoded(dtype) ? DType::F32 : dtype, extents);
  for (int64_t index = 0, size = tensor.size(); index < size; ++index) {
    const uint64_t bits = random();
    const double value = holdsReals(dtype) ? std::ldexp(bits >> 40, -24) : bits >> 63;
    const bool isSlot = (info.flags & SALICON_NAMES_SLOTS) != 0;
    tensor.set(index, Scalar::of(tensor.dtype(), isSlot ? static_cast<double>(index) : value));
  }
  return convert(tensor, dtype);
}

}  // namespace

DType elementTypeOf(int32_t code) {
  const std::optional<DType> dtype = dtypeFromCode(code);
  if (!dtype)
    refuse(ErrorCode::InvalidFile,
           "the library has element type {}, which this saliconc does not know", code);
  return *dtype;
}

InputMaker::InputMaker(const salicon_entry_info& entry, const SessionFlags& flags)
    : infos_(entry.inputs, entry.input_count),
      given_(readGiven(infos_, flags.inputs)),
      dimensions_(bindDimensions(infos_, given_, flags.dimensions)),
      seed_(flags.seed) {}

std::vector<Tensor> InputMaker::make(Sizes sizes) const {
  std::mt19937_64 random(seed_);
  std::vector<Tensor> inputs;
  for (const salicon_tensor_info& info : infos_) {
    const auto found = given_.find(info.name);
    inputs.push_back(found != given_.end() ? found->second
                                           : seededTensor(info, dimensions_, sizes, random));
  }
  return inputs;
}

void InputMaker::noteSeeded(const std::vector<Tensor>& inputs) const {
  for (size_t index = 0; const Tensor& input : inputs) {
    const salicon_tensor_info& info = infos_[index++];
    const char* name = info.name;
    if (given_.contains(name) || (info.flags & SALICON_NAMES_SLOTS) != 0) continue;
    printNote("input '{}' ({}) is filled with seeded values, {}", name, toString(input.type()),
              holdsReals(input.dtype()) ? "in 0..1" : "0 or 1");
  }
}

}  // namespace salicon
