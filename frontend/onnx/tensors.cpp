#include "frontend/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "frontend/node/onnx_node.h"
#include "frontend/onnx/file_kinds.h"
#include "frontend/onnx/tensor_file.h"
#include "ir/graph/coded_types.h"
#include "ir/types/limits.h"

namespace salicon {
namespace frontend {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

/// In a file, where a sub-byte type is packed.
size_t bytesOfTensor(DType dtype, const Integers& extents) {
  for (int64_t extent : extents) {
    if (extent < 0) refuse("it has an impossible extent, {}", extent);
  }
  requireWithinLimits(toShape(extents));
  return packedBytes({dtype, toShape(extents)}).value();
}

/// A typed field may be wider than the elements, which are then its low bytes.
template <typename Field>
Tensor fromField(DType dtype, const Integers& extents, const Field& field) {
  const size_t width = bytesOf(dtype);
  requireLength("its data", field.size(), bytesOfTensor(DType::U8, extents));
  Tensor tensor(dtype, extents);
  for (int i = 0; i < field.size(); ++i) {
    std::memcpy(tensor.mutableData() + i * width, field.data() + i, width);
  }
  return tensor;
}

Tensor fromFields(DType dtype, const Integers& extents, const onnx::TensorProto& proto) {
  if (bitsOf(dtype) == 6) {
    const auto isCode = [](int32_t entry) { return entry >= 0 && entry < 64; };
    if (!std::ranges::all_of(proto.int32_data(), isCode)) refuse("an element has over 6 bits");
  } else if (isSubByte(dtype)) {
    const auto bytes = static_cast<int64_t>(bytesOfTensor(dtype, extents));
    return unpack(fromField(DType::U8, {bytes}, proto.int32_data()).data(), dtype, extents);
  }
  if (dtype == DType::F32) return fromField(dtype, extents, proto.float_data());
  if (dtype == DType::F64) return fromField(dtype, extents, proto.double_data());
  if (dtype == DType::I64) return fromField(dtype, extents, proto.int64_data());
  if (dtype == DType::U32 || dtype == DType::U64) {
    return fromField(dtype, extents, proto.uint64_data());
  }
  return fromField(dtype, extents, proto.int32_data());
}

Tensor fromBytes(DType dtype, const Integers& extents, const MappedFile& bytes) {
  const size_t expected = bytesOfTensor(dtype, extents);
  if (bytes.size != expected) refuse("it has {} bytes, but needs {}", bytes.size, expected);
  if (isSubByte(dtype)) return unpack(bytes.data.get(), dtype, extents);
  if (bytes.size > 0 && reinterpret_cast<uintptr_t>(bytes.data.get()) % bytesOf(dtype) == 0) {
    return {dtype, extents, bytes.data};
  }
  Tensor aligned(dtype, extents);
  std::copy_n(bytes.data.get(), bytes.size, aligned.mutableData());
  return aligned;
}

size_t parseSize(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("its external data has '{}' for its {}", text, entry.key());
  }
  return value;
}

bool liesIn(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

DType toDType(int64_t code) {
  const auto narrowed = static_cast<int>(code);
  if (code != narrowed || !onnx::TensorProto::DataType_IsValid(narrowed)) {
    refuse("{} is not an element type", code);
  }
  if (const std::optional<DType> dtype = dtypeFromCode(narrowed)) return *dtype;
  refuse(ErrorCode::UnsupportedOperator, "element type {} is not supported",
         onnx::TensorProto::DataType_Name(narrowed));
}

Tensor TensorReader::take(onnx::TensorProto& proto) {
  const DType dtype = toDType(proto.data_type());
  const Integers extents(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return fromBytes(dtype, extents, externalData(proto, bytesOfTensor(dtype, extents)));
  }
  if (!proto.has_raw_data()) return fromFields(dtype, extents, proto);
  const std::shared_ptr<const std::string> raw(proto.release_raw_data());
  return fromBytes(dtype, extents,
                   {{raw, reinterpret_cast<const std::byte*>(raw->data())}, raw->size()});
}

Tensor TensorReader::take(onnx::SparseTensorProto& proto) {
  const Tensor values = take(*proto.mutable_values());
  const Tensor indices = take(*proto.mutable_indices());
  const Integers extents(proto.dims().begin(), proto.dims().end());
  if (const size_t bytes = bytesOfTensor(values.dtype(), extents);
      std::cmp_greater(bytes, limits().foldedBytes)) {
    refuse(ErrorCode::SizeLimit, "it has {} bytes when it is dense, and the limit is {}", bytes,
           limits().foldedBytes);
  }
  if (isFloat(indices.dtype())) refuse("its indices are {}", toString(indices.dtype()));
  Tensor dense(values.dtype(), extents);
  std::fill_n(dense.mutableData(), dense.bytes(), std::byte{0});

  // Each value has either one row-major index or a whole position.
  const Integers radices = indices.extents().size() == 2 ? extents : Integers{dense.size()};
  requireLength("its list of indices", indices.size(), values.size() * radices.size());
  for (int64_t i = 0, next = 0; i < values.size(); ++i) {
    int64_t index = 0;
    for (int64_t radix : radices) {
      const int64_t digit = indices.at(next++).integer;
      if (digit < 0 || digit >= radix) refuse("its index {} is out of range", digit);
      index = index * radix + digit;
    }
    dense.set(index, values.at(i));
  }
  return dense;
}

MappedFile TensorReader::externalData(const onnx::TensorProto& proto, size_t bytes) {
  std::string location;
  size_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parseSize(entry);
    if (entry.key() == "length") bytes = parseSize(entry);
  }
  if (!mapped_.contains(location)) mapped_[location] = mapFile(resolve(location));
  const MappedFile& file = mapped_[location];
  if (const auto fault = describeFailedDownload(file.text())) {
    throw fault->error(fmt::format("its data is in {}, but ", location));
  }
  if (offset > file.size || bytes > file.size - offset) {
    refuse(ErrorCode::InvalidFile,
           "it needs {} bytes at offset {} of {}, which has only {}\n  the file may be cut short",
           bytes, offset, location, file.size);
  }
  return {{file.data, file.data.get() + offset}, bytes};
}

/// A model must not be able to copy this machine's other files into a library. Model caches link
/// both the model and its weights into one store, so the folder that the model links to counts too.
fs::path TensorReader::resolve(const std::string& location) const {
  if (file_.empty())
    refuse(ErrorCode::InvalidFile, "its data is in {}, but the model has no folder", location);
  const fs::path named = fs::canonical(fs::absolute(file_).parent_path());
  const fs::path linked = fs::canonical(file_).parent_path();
  if (location.empty() || location.find('\0') != std::string::npos) {
    refuse(ErrorCode::InvalidFile, "its data is in another file, which it does not name");
  }
  // Only `canonical` follows every link. `weakly_canonical` stops at the first missing folder.
  std::error_code error;
  fs::path path = fs::canonical(named / location, error);
  if (error) path = fs::canonical(linked / location, error);
  const fs::path meant = error ? (named / location).lexically_normal() : path;
  if (!liesIn(meant, named) && !liesIn(meant, linked)) {
    refuse(ErrorCode::InvalidFile, "its data is in {}, which lies outside the model's folder",
           location);
  }
  if (error) {
    throw Error(ErrorCode::FileAccess, "its data is in {}, which is missing", location)
        .withAdvice("copy that file to " + named.string());
  }
  if (!fs::is_regular_file(path, error))
    refuse(ErrorCode::InvalidFile, "its data is in {}, which is not a file", location);
  return path;
}

}  // namespace frontend

Tensor readTensorProto(const std::filesystem::path& path) {
  const frontend::MappedFile file = frontend::mapFile(path);
  onnx::TensorProto proto;
  if (file.size > std::numeric_limits<int>::max() ||
      !proto.ParseFromArray(file.text().data(), static_cast<int>(file.size)) ||
      !proto.has_data_type()) {
    throw frontend::describeOtherKind(file.text())
        .value_or(frontend::OtherKind{"it is another kind of file, or damaged",
                                      "a .npy, .npz or .pb file"})
        .error(path.string() + " is not an ONNX tensor: ");
  }
  try {
    return frontend::TensorReader(path).take(proto);
  } catch (Error& error) {
    error.addContext(fmt::format("cannot read the tensor in {}: ", path.string()),
                     ErrorCode::InvalidFile);
    throw;
  }
}

}  // namespace salicon
