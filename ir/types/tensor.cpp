#include "ir/types/tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/support/error.h"
#include "ir/support/narrow_float.h"

namespace salicon {
namespace {

template <typename T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> extents)
    : dtype_(dtype), extents_(std::move(extents)) {
  const auto storage = std::make_shared_for_overwrite<uint64_t[]>(maxBytes(type()) / 8 + 1);
  data_ = {storage, reinterpret_cast<const std::byte*>(storage.get())};
}

Tensor::Tensor(DType dtype, std::vector<int64_t> extents, std::shared_ptr<const std::byte> data)
    : dtype_(dtype), extents_(std::move(extents)), data_(std::move(data)) {}

Tensor Tensor::of(const Scalar& scalar) {
  Tensor tensor(scalar.dtype, {});
  tensor.set(0, scalar);
  return tensor;
}

Tensor Tensor::ofReals(DType dtype, std::vector<int64_t> extents, std::span<const double> values) {
  Tensor tensor(dtype, std::move(extents));
  expect(tensor.size() == std::ssize(values), "a tensor's values do not fill it");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, Scalar::of(dtype, values[i]));
  return tensor;
}

Tensor Tensor::ofIntegers(DType dtype, std::vector<int64_t> extents,
                          std::span<const int64_t> values) {
  Tensor tensor(dtype, std::move(extents));
  expect(tensor.size() == std::ssize(values), "a tensor's values do not fill it");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, Scalar::ofInteger(dtype, values[i]));
  return tensor;
}

int64_t Tensor::size() const {
  return std::accumulate(extents_.begin(), extents_.end(), int64_t{1}, std::multiplies{});
}

bool Tensor::isZero() const {
  return std::all_of(data(), data() + bytes(), [](std::byte byte) { return byte == std::byte{0}; });
}

Scalar Tensor::at(int64_t index) const {
  const std::byte* element = data() + index * bytesOf(dtype_);
  switch (dtype_) {
    case DType::F32:
      return {dtype_, load<float>(element)};
    case DType::F64:
      return {dtype_, load<double>(element)};
    case DType::F16:
      return {dtype_, widenF16(load<uint16_t>(element))};
    case DType::BF16:
      return {dtype_, widenBF16(load<uint16_t>(element))};
    default: {
      int64_t bits = 0;  // Every supported host is little-endian.
      std::memcpy(&bits, element, bytesOf(dtype_));
      return Scalar::ofInteger(dtype_, bits);
    }
  }
}

void Tensor::set(int64_t index, const Scalar& value) {
  expect(value.dtype == dtype_, "a scalar's type differs from its tensor's");
  std::byte* element = mutableData() + index * bytesOf(dtype_);
  const auto single = static_cast<float>(value.real);
  switch (dtype_) {
    case DType::F32:
      return store(element, single);
    case DType::F64:
      return store(element, value.real);
    case DType::F16:
      return store(element, narrowToF16(single));
    case DType::BF16:
      return store(element, narrowToBF16(single));
    default:
      std::memcpy(element, &value.integer, bytesOf(dtype_));
  }
}

}  // namespace salicon
