#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/types/tensor.h"
#include "runtime/salicon.h"
#include "tools/saliconc/session/session_flags.h"
#include "tools/saliconc/session/simulator.h"

namespace salicon {

/// Opens a library for the rest of the process. Throws Error if saliconc did not compile it.
const salicon_interface& openLibrary(const std::string& path);

bool isCuda(const salicon_interface& library);

/// A model, a context, and the tensors of a run that can be repeated. Failures throw Error.
class Session {
 public:
  Session(const salicon_interface& library, const SessionFlags& flags);

  void run();
  /// Puts back the state, so that the next run is like the first.
  void reset();
  void observe(salicon_observer* observer, void* user) {
    library_.observe(context_.get(), observer, user);
  }

  /// What the C interface's function of this name gives.
  std::string choices() const { return library_.choices(context_.get()); }

  const salicon_entry_info& entry() const { return library_.info()->entries[entry_]; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  /// Of the last run, whose memory they may share.
  std::vector<Tensor> outputs() const;
  /// Set if the library runs on it.
  const std::optional<Simulator>& simulator() const { return simulator_; }

 private:
  void create(const SessionFlags& flags);
  /// Takes the inputs, and learns the outputs' largest shapes.
  salicon_status bind(std::vector<Tensor> inputs);
  void check(salicon_status status, std::string_view message) const;

  const salicon_interface& library_;
  size_t entry_;
  std::optional<Simulator> simulator_;
  std::unique_ptr<salicon_model, void (*)(salicon_model*)> model_;
  std::unique_ptr<salicon_context, void (*)(salicon_context*)> context_;
  std::vector<Tensor> inputs_;
  /// The same, with those of a sub-byte type packed.
  std::vector<Tensor> inputMemory_;
  std::vector<Tensor> outputs_;
  /// The same tensors, as the library takes them.
  std::vector<salicon_tensor> inputViews_;
  std::vector<salicon_tensor> outputViews_;
};

}  // namespace salicon
