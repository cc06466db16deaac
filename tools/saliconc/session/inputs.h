#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/types/tensor.h"
#include "runtime/salicon.h"
#include "tools/saliconc/session/session_flags.h"

namespace salicon {

/// Throws Error for a code that only a newer compiler knows.
DType elementTypeOf(int32_t code);

/// For the dimensions that neither `--dim` nor a given tensor decides. The smallest is not 0
/// unless it must be.
enum class Sizes : uint8_t { Largest, Smallest };

/// Makes a tensor for each of an entry's inputs: the file that `--input` names, or seeded values.
class InputMaker {
 public:
  InputMaker(const salicon_entry_info& entry, const SessionFlags& flags);

  std::vector<Tensor> make(Sizes sizes) const;
  /// Says on standard error which of them were not given.
  void noteSeeded(const std::vector<Tensor>& inputs) const;

 private:
  std::span<const salicon_tensor_info> infos_;
  std::map<std::string, Tensor> given_;
  std::map<std::string, int64_t> dimensions_;
  uint64_t seed_;
};

}  // namespace salicon
