// The C interface with ownership, spans and exceptions. It needs C++20.
//
//   salicon::Context context{salicon::Model(resnet_interface())};
//   std::array outputs{salicon::output(logits)};
//   context.run(std::array{salicon::input(image, {1, 3, 224, 224})}, outputs);
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "salicon.h"

// The inner namespace keeps these apart from the compiler's own types, such as its Error.
namespace salicon::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(salicon_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  salicon_status status() const { return status_; }

 private:
  salicon_status status_;
};

/// The element type that a C++ type is. The narrow floats cross as integers, and are named instead.
template <typename Element>
consteval int32_t typeOf() {
  static_assert(std::is_arithmetic_v<Element> && sizeof(Element) <= 8, "name the element type");
  constexpr bool kSigned = std::is_signed_v<Element>;
  if (std::is_same_v<Element, bool>) return SALICON_BOOL;
  if (std::is_floating_point_v<Element>) return sizeof(Element) == 4 ? SALICON_F32 : SALICON_F64;
  if (sizeof(Element) == 1) return kSigned ? SALICON_I8 : SALICON_U8;
  if (sizeof(Element) == 2) return kSigned ? SALICON_I16 : SALICON_U16;
  if (sizeof(Element) == 4) return kSigned ? SALICON_I32 : SALICON_U32;
  return kSigned ? SALICON_I64 : SALICON_U64;
}

/// Elements that outlive the call which is given them: a vector, an array or a span.
template <typename Range>
concept Elements = std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range>;

/// For a span over GPU memory, set the result's `location` to SALICON_DEVICE.
template <Elements Range>
salicon_tensor input(Range&& elements, std::initializer_list<int64_t> shape,
                     int32_t type = typeOf<std::ranges::range_value_t<Range>>()) {
  const auto bytes = std::as_bytes(std::span(elements));
  salicon_tensor tensor{};
  tensor.data = const_cast<std::byte*>(bytes.data());
  tensor.capacity = bytes.size();
  tensor.type = type;
  // A run refuses a rank that is too high.
  tensor.rank = static_cast<int64_t>(shape.size());
  std::copy_n(shape.begin(), std::min<size_t>(shape.size(), SALICON_MAX_RANK), tensor.shape);
  return tensor;
}

/// Room for an output, whose shape a run sets.
template <Elements Range>
salicon_tensor output(Range&& room, int32_t type = typeOf<std::ranges::range_value_t<Range>>()) {
  return input(std::as_writable_bytes(std::span(room)), {}, type);
}

inline std::span<const int64_t> shapeOf(const salicon_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

/// A function that an older library's interface ends before.
template <typename Function>
Function newer(const salicon_interface* library, Function salicon_interface::* member) {
  salicon_interface padded{};
  std::memcpy(&padded, library, std::min<size_t>(library->size, sizeof padded));
  if (!(padded.*member))
    throw Error(SALICON_UNSUPPORTED, "this library is too old for that: compile it again");
  return padded.*member;
}

/// Copies share the weights, which last until no copy and no context is left.
class Model {
 public:
  /// `library` is what NAME_interface() returns. The options need no `size`.
  explicit Model(const salicon_interface* library, salicon_options options = {})
      : library_(library) {
    options.size = sizeof options;
    salicon_model* model = nullptr;
    salicon_message why;
    if (const salicon_status status = library->model_create(&options, &model, &why)) {
      throw Error(status, why.text);
    }
    model_.reset(model, library->model_destroy);
  }

  const salicon_info& info() const { return *library_->info(); }
  /// The one of the library's architectures whose kernels it runs.
  std::string_view arch() const {
    return newer(library_, &salicon_interface::model_info)(model_.get())->arch;
  }

  size_t entry(std::string_view name) const {
    for (size_t index = 0; index < info().entry_count; ++index) {
      if (info().entries[index].name == name) return index;
    }
    throw Error(SALICON_INVALID_ARGUMENT, "the library has no entry '" + std::string(name) + "'");
  }

 private:
  friend class Context;
  const salicon_interface* library_;
  std::shared_ptr<salicon_model> model_;
};

/// Each method is the C function of the same name, and throws Error where that fails.
class Context {
 public:
  using Inputs = std::span<const salicon_tensor>;
  using Outputs = std::span<salicon_tensor>;

  explicit Context(const Model& model, salicon_options options = {}) : library_(model.library_) {
    options.size = sizeof options;
    salicon_context* context = nullptr;
    salicon_message why;
    if (const salicon_status status =
            library_->context_create(model.model_.get(), &options, &context, &why)) {
      throw Error(status, why.text);
    }
    context_ = {context, {library_, model.model_}};
  }

  void outputShapes(Inputs inputs, Outputs outputs, size_t entry = 0) {
    call(library_->output_shapes, entry, inputs.data(), inputs.size(), outputs.data(),
         outputs.size());
  }
  void run(Inputs inputs, Outputs outputs, size_t entry = 0) {
    call(library_->run, entry, inputs.data(), inputs.size(), outputs.data(), outputs.size());
  }
  void enqueue(Inputs inputs, Outputs outputs, void* stream, size_t entry = 0) {
    call(library_->enqueue, entry, inputs.data(), inputs.size(), outputs.data(), outputs.size(),
         stream);
  }
  void wait() { call(library_->wait); }
  void reset() { call(library_->reset); }
  void moveTo(const Model& model) {
    call(newer(library_, &salicon_interface::move_context), model.model_.get());
    context_.get_deleter().model = model.model_;
  }

  void truncate(int64_t length, size_t slot = 0) {
    call(newer(library_, &salicon_interface::truncate), slot, length);
  }
  void resetSlot(size_t slot) { call(newer(library_, &salicon_interface::reset_slot), slot); }
  void copySlot(size_t from, size_t to) {
    call(newer(library_, &salicon_interface::copy_slot), from, to);
  }
  void saveSlot(const std::string& path, size_t slot = 0) {
    call(newer(library_, &salicon_interface::save_slot), slot, path.c_str());
  }
  void loadSlot(const std::string& path, size_t slot = 0) {
    call(newer(library_, &salicon_interface::load_slot), slot, path.c_str());
  }
  int64_t slotLength(size_t slot = 0) {
    int64_t length = 0;
    call(newer(library_, &salicon_interface::slot_length), slot, &length);
    return length;
  }

  void setLearningRate(float rate, size_t entry = 0) {
    call(library_->set_learning_rate, entry, rate);
  }
  /// The sums of `--split-step`, on the target.
  std::span<float> gradients(size_t entry = 0) {
    float* data = nullptr;
    uint64_t count = 0;
    call(newer(library_, &salicon_interface::gradients), entry, &data, &count);
    return {data, count};
  }
  void save(const std::string& path) { call(library_->save, path.c_str()); }
  void load(const std::string& path, uint32_t flags = 0) {
    call(library_->load, path.c_str(), flags);
  }

  /// For the C functions that have no method, such as NAME_infer. `check` takes their status.
  salicon_context* get() const { return context_.get(); }
  void check(salicon_status status) const {
    if (status != SALICON_OK) throw Error(status, library_->last_error(get()));
  }

 private:
  /// It holds the model, which so outlives the context even when that is assigned to.
  struct Destroy {
    const salicon_interface* library;
    std::shared_ptr<salicon_model> model;
    void operator()(salicon_context* context) const { library->context_destroy(context); }
  };

  void call(auto function, auto... arguments) const { check(function(get(), arguments...)); }

  const salicon_interface* library_;
  std::unique_ptr<salicon_context, Destroy> context_{nullptr, {}};
};

}  // namespace salicon::inline v1
