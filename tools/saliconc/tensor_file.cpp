// A .npy file is a magic string, two bytes of version, the length of a header, the header, and the
// elements. The header is a Python dictionary:
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "tools/saliconc/tensor_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "backend/link/files.h"
#include "frontend/import.h"
#include "ir/error.h"

namespace salicon {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// NumPy's codes, which follow a mark for the byte order.
constexpr std::array<std::pair<std::string_view, DType>, 13> kCodes = {{
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
    {"V2", DType::BF16},
    {"i1", DType::I8},
    {"i2", DType::I16},
    {"i4", DType::I32},
    {"i8", DType::I64},
    {"u1", DType::U8},
    {"u2", DType::U16},
    {"u4", DType::U32},
    {"u8", DType::U64},
    {"b1", DType::Bool},
}};

/// Removes and returns the first `count` bytes.
std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) refuse("it ends too soon");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::string_view takeHeader(std::string_view& bytes) {
  if (!bytes.starts_with(kMagic)) refuse("it is not a .npy file, and its name does not end in .pb");
  take(bytes, kMagic.size());
  const std::string_view lengthBytes = take(bytes, take(bytes, 2).front() == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return take(bytes, length);
}

/// The text that lies between `open` and `close` after the key.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t position = header.find(fmt::format("'{}'", key));
  const size_t start = position == header.npos ? position : header.find(':', position);
  const size_t opening = header.find(open, start);
  const size_t closing = opening == header.npos ? opening : header.find(close, opening + 1);
  if (closing == header.npos) refuse("its header has no {}", key);
  return header.substr(opening + 1, closing - opening - 1);
}

/// NumPy saves a coded type as a byte for each element, and does not say which type it is.
constexpr std::string_view kOpaqueByte = "V1";

DType parseType(std::string_view descriptor, std::optional<DType> wanted) {
  if (descriptor.ends_with(kOpaqueByte) || descriptor.ends_with("f1")) {
    if (wanted && isCoded(*wanted)) return *wanted;
    refuse("it does not say which type its bytes are\n  try: a .pb file");
  }
  for (const auto& [code, dtype] : kCodes) {
    if (descriptor.size() == 3 && descriptor[0] != '>' && descriptor.ends_with(code)) return dtype;
  }
  refuse("its element type '{}' is not a little-endian number", descriptor);
}

std::vector<int64_t> parseExtents(std::string_view text) {
  std::vector<int64_t> extents;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
    if (text.empty()) return extents;
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error != std::errc() || extent < 0) refuse("its header has a malformed shape");
    extents.push_back(extent);
    text.remove_prefix(end - text.data());
  }
}

/// `elements` has the first axis varying fastest.
void copyFromColumnMajor(std::string_view elements, Tensor& tensor) {
  const int bytes = bytesOf(tensor.dtype());
  const int64_t size = tensor.size();
  for (int64_t source = 0; source < size; ++source) {
    int64_t destination = 0;
    int64_t rest = source;
    for (const int64_t extent : tensor.extents()) {
      destination = destination * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(tensor.mutableData() + destination * bytes, &elements[source * bytes], bytes);
  }
}

Tensor parseNpy(std::string_view bytes, std::optional<DType> wanted) {
  const std::string_view header = takeHeader(bytes);
  const DType dtype = parseType(field(header, "descr", '\'', '\''), wanted);
  const std::vector<int64_t> extents = parseExtents(field(header, "shape", '(', ')'));
  int64_t length = bytesOf(dtype);
  for (const int64_t extent : extents) {
    if (__builtin_mul_overflow(length, extent, &length)) refuse("its shape is too large");
  }
  const std::string_view elements = take(bytes, length);

  Tensor tensor(dtype, extents);
  if (field(header, "fortran_order", ':', ',').ends_with("True")) {
    copyFromColumnMajor(elements, tensor);
  } else {
    std::ranges::copy(std::as_bytes(std::span(elements)), tensor.mutableData());
  }
  // Reading an element drops the bits that its type does not have.
  for (int64_t index = 0; isSubByte(dtype) && index < length; ++index)
    tensor.set(index, tensor.at(index));
  return tensor;
}

}  // namespace

Tensor readTensorFile(const std::filesystem::path& path, std::optional<DType> wanted) {
  if (path.extension() == ".pb") return readTensorProto(path);
  const std::string bytes = readFile(path);
  try {
    return parseNpy(bytes, wanted);
  } catch (const Error& error) {
    refuse("cannot read {}: {}", path.string(), error.what());
  }
}

void writeNpy(const std::filesystem::path& path, const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kBytesBeforeHeader = kMagic.size() + 4;
  const auto* code = std::ranges::find(kCodes, tensor.dtype(), [](auto row) { return row.second; });
  std::string shape;
  for (const int64_t extent : tensor.extents()) shape += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                                   code == kCodes.end() ? kOpaqueByte : code->first, shape);
  header.append(kAlignment - 1 - (kBytesBeforeHeader + header.size()) % kAlignment, ' ');
  header += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file.append(reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
  writeFile(path, file);
}

}  // namespace salicon
