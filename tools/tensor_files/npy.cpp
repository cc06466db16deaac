// A .npy file is a magic string, two bytes of version, the length of a header, the header, and the
// elements. The header is a Python dictionary:
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "tools/tensor_files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "ir/support/error.h"
#include "ir/types/limits.h"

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
  if (!isNpy(bytes)) refuse("it is not a .npy file");
  take(bytes, kMagic.size());
  const int version = static_cast<unsigned char>(take(bytes, 2).front());
  if (version < 1 || version > 3) refuse("it is of version {}, and the newest known is 3", version);
  const std::string_view lengthBytes = take(bytes, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return take(bytes, length);
}

/// The header from where the key's value begins.
std::string_view valueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) refuse("its header has no {}", key);
  return header.substr(start);
}

/// The key's value without its quotes or its parentheses.
std::string_view enclosedValueOf(std::string_view header, std::string_view key) {
  const std::string_view value = valueOf(header, key);
  if (value.front() == '[') refuse("it holds records, not numbers");
  const size_t end = value.find(value.front() == '(' ? ')' : value.front(), 1);
  if (end == std::string_view::npos) refuse("its header has a malformed {}", key);
  return value.substr(1, end - 1);
}

/// NumPy saves a coded type as a byte for each element, and does not say which type it is. `toNpy`
/// says so in a comment after the dictionary, which NumPy skips.
constexpr std::string_view kOpaqueByte = "V1";
constexpr std::string_view kTypeComment = "} # ";

DType parseType(std::string_view header, std::optional<DType> wanted) {
  const std::string_view descriptor = enclosedValueOf(header, "descr");
  // It is the one coded type that NumPy takes for a float.
  if (descriptor.ends_with("f1")) return DType::F8E5M2;
  if (descriptor.ends_with(kOpaqueByte)) {
    if (const size_t comment = header.find(kTypeComment); comment != std::string_view::npos) {
      std::string_view named = header.substr(comment + kTypeComment.size());
      named = named.substr(0, named.find_first_of(" \n"));
      if (wanted && named != toString(*wanted)) {
        refuse("it holds {}, and must hold {}", named.substr(0, 16), toString(*wanted));
      }
    }
    if (wanted && isCoded(*wanted)) return *wanted;
    throw Error(ErrorCode::InvalidFile, "it does not say which type its bytes are")
        .withAdvice("a .pb file");
  }
  for (const auto& [code, dtype] : kCodes) {
    if (descriptor.size() == 3 && descriptor.ends_with(code)) return dtype;
  }
  if (descriptor.ends_with('O')) refuse("it holds pickled Python objects, not numbers");
  refuse("its element type '{}' is not a real number", descriptor.substr(0, 16));
}

std::vector<int64_t> parseExtents(std::string_view text) {
  std::vector<int64_t> extents;
  for (;;) {
    // Python 2 wrote an L after each.
    text.remove_prefix(std::min(text.find_first_not_of("L, "), text.size()));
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

bool isColumnMajor(std::string_view header) {
  const std::string_view rest = valueOf(header, "fortran_order");
  if (!rest.starts_with("True") && !rest.starts_with("False")) {
    refuse("its header has no fortran_order");
  }
  return rest.starts_with("True");
}

}  // namespace

bool isNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parseNpy(std::string_view bytes, std::optional<DType> wanted) {
  const std::string_view header = takeHeader(bytes);
  const std::string_view descriptor = enclosedValueOf(header, "descr");
  const DType dtype = parseType(header, wanted);
  const std::vector<int64_t> extents = parseExtents(enclosedValueOf(header, "shape"));
  requireWithinLimits(toShape(extents));
  const int width = bytesOf(dtype);
  const int64_t length = elementCount(toShape(extents)).value() * width;
  const std::string_view elements = take(bytes, length);

  Tensor tensor(dtype, extents);
  if (isColumnMajor(header)) {
    copyFromColumnMajor(elements, tensor);
  } else {
    std::ranges::copy(std::as_bytes(std::span(elements)), tensor.mutableData());
  }
  for (int64_t at = 0; descriptor.starts_with('>') && at < length; at += width) {
    std::reverse(tensor.mutableData() + at, tensor.mutableData() + at + width);
  }
  // Reading an element drops the bits that its type does not have.
  for (int64_t index = 0; (isSubByte(dtype) || dtype == DType::Bool) && index < length; ++index) {
    tensor.set(index, tensor.at(index));
  }
  return tensor;
}

std::string toNpy(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kBytesBeforeHeader = kMagic.size() + 4;
  const auto* code = std::ranges::find(kCodes, tensor.dtype(), [](auto row) { return row.second; });
  std::string shape;
  for (const int64_t extent : tensor.extents()) shape += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                                   code == kCodes.end() ? kOpaqueByte : code->first, shape);
  if (code == kCodes.end()) header += fmt::format(" # {}", toString(tensor.dtype()));
  header.append(kAlignment - 1 - (kBytesBeforeHeader + header.size()) % kAlignment, ' ');
  header += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file.append(reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
  return file;
}

}  // namespace salicon
