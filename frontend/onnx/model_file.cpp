#include "frontend/onnx/model_file.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <limits>

#include "frontend/onnx/file_kinds.h"
#include "frontend/onnx/mapped_file.h"
#include "frontend/onnx/text_forms.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

using google::protobuf::io::CodedInputStream;

CodedInputStream streamOver(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

std::optional<onnx::ModelProto> parseBinary(std::string_view bytes) {
  CodedInputStream stream = streamOver(bytes);
  stream.SetRecursionLimit(deepestMessage());
  onnx::ModelProto model;
  const bool isWhole = model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
  return isWhole && model.has_graph() ? std::optional(std::move(model)) : std::nullopt;
}

/// Where the graph ends, by the lengths of the fields of a file that begins as a model does.
std::optional<uint64_t> endOfGraph(std::string_view bytes) {
  constexpr uint32_t kVarint = 0;
  constexpr uint32_t kLengthDelimited = 2;
  CodedInputStream stream = streamOver(bytes);
  for (uint64_t number = 0; const uint32_t tag = stream.ReadTag();) {
    const int field = static_cast<int>(tag >> 3);
    if (!onnx::ModelProto::descriptor()->FindFieldByNumber(field)) break;
    if (!stream.ReadVarint64(&number) || number > std::numeric_limits<int>::max()) break;
    if ((tag & 7) == kVarint) continue;
    if ((tag & 7) != kLengthDelimited) break;
    if (field == onnx::ModelProto::kGraphFieldNumber) return stream.CurrentPosition() + number;
    if (!stream.Skip(static_cast<int>(number))) break;
  }
  return std::nullopt;
}

onnx::ModelProto parseAnyForm(std::string_view contents) {
  const bool fitsProtobuf = contents.size() <= std::numeric_limits<int>::max();
  if (auto model = fitsProtobuf ? parseBinary(contents) : std::nullopt) return std::move(*model);
  if (const auto kind = describeOtherKind(contents)) throw kind->error();
  if (!fitsProtobuf) refuse("it is over 2 GiB\n  a larger model keeps its weights in other files");
  if (const std::optional<uint64_t> end = endOfGraph(contents)) {
    if (*end > contents.size()) {
      throw Error(ErrorCode::InvalidFile, "it is cut short, with {} of at least {} bytes",
                  contents.size(), *end)
          .withAdvice("download or copy it again");
    }
    refuse("it is damaged or cut short, or its subgraphs nest more than {} deep", limits().nesting);
  }
  if (auto model = parseTextForm(contents)) return std::move(*model);
  refuse("it is another kind of file, or damaged, or cut short");
}

/// Exporters have several spellings for an extent that has neither a size nor a name.
void clearPlaceholders(onnx::ValueInfoProto& info) {
  constexpr std::array<std::string_view, 5> kPlaceholders = {"", "?", "*", "-1", "None"};
  if (!info.type().tensor_type().has_shape()) return;
  for (auto& extent : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    const bool isPlaceholder = extent.has_dim_value()
                                   ? extent.dim_value() < 0
                                   : std::ranges::count(kPlaceholders, extent.dim_param()) > 0;
    if (isPlaceholder) extent.clear_value();
  }
}

onnx::ModelProto checked(onnx::ModelProto model) {
  if (!model.has_graph()) refuse("it has no graph");
  // The opsets follow the graph in the file. Only the first two versions of the format had none.
  if (model.opset_import().empty() && model.ir_version() != 1 && model.ir_version() != 2) {
    refuse(
        "it names no opset, so it may be cut short\n"
        "  ONNX text begins with a line such as <ir_version: 10, opset_import: [\"\" : 21]>");
  }
  std::ranges::for_each(*model.mutable_graph()->mutable_input(), clearPlaceholders);
  std::ranges::for_each(*model.mutable_graph()->mutable_output(), clearPlaceholders);
  return model;
}

}  // namespace

onnx::ModelProto readModel(const std::filesystem::path& path) {
  const MappedFile file = mapFile(path);
  try {
    return checked(parseAnyForm(file.text()));
  } catch (Error& error) {
    error.addContext(path.string() + " is not an ONNX model: ", ErrorCode::InvalidFile);
    throw;
  }
}

onnx::ModelProto parseModel(const std::string& text) { return checked(parseOnnxSyntax(text)); }

}  // namespace salicon::frontend
