#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/types/type.h"

namespace salicon {

/// Row-major elements on the host. Copies share the storage, which may be a mapped file.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates storage, uninitialised.
  Tensor(DType dtype, std::vector<int64_t> extents);
  /// Shares `data`, which must be aligned to the element size.
  Tensor(DType dtype, std::vector<int64_t> extents, std::shared_ptr<const std::byte> data);

  static Tensor of(const Scalar& scalar);
  static Tensor ofReals(DType dtype, std::vector<int64_t> extents, std::span<const double> values);
  static Tensor ofIntegers(DType dtype, std::vector<int64_t> extents,
                           std::span<const int64_t> values);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& extents() const { return extents_; }
  TensorType type() const { return {dtype_, toShape(extents_)}; }
  int64_t size() const;
  int64_t bytes() const { return size() * bytesOf(dtype_); }

  const std::byte* data() const { return data_.get(); }
  std::string_view view() const {
    return {reinterpret_cast<const char*>(data()), static_cast<size_t>(bytes())};
  }
  /// For filling a tensor that was just allocated and is not yet shared.
  std::byte* mutableData() { return const_cast<std::byte*>(data_.get()); }

  /// Whether all its bits are zero.
  bool isZero() const;
  Scalar at(int64_t index) const;
  void set(int64_t index, const Scalar& value);

  /// The same storage under other extents.
  Tensor reshaped(std::vector<int64_t> extents) const {
    return {dtype_, std::move(extents), data_};
  }
  /// The same storage as another type of the same size.
  Tensor reinterpreted(DType dtype) const { return {dtype, extents_, data_}; }

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> extents_;
  std::shared_ptr<const std::byte> data_;
};

}  // namespace salicon
