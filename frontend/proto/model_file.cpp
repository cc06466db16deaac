#include "frontend/proto/model_file.h"

#include <onnx/defs/parser.h>

#include <array>
#include <limits>

#include "frontend/mapped_file.h"
#include "ir/error.h"

namespace salicon::frontend {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view explanation;
};

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kWideText = "it is text in UTF-16\n  try: save it as UTF-8";
constexpr std::string_view kWebPage =
    "it is a web page\n  the download may have failed, or fetched the page that links to the model";

constexpr std::array kSignatures{
    Signature{0, "version https://git-lfs", "it is a Git LFS pointer\n  try: git lfs pull"},
    Signature{0, "<!DOCTYPE", kWebPage},
    Signature{0, "<!doctype", kWebPage},
    Signature{0, "<html", kWebPage},
    Signature{0, "\xFF\xFE", kWideText},
    Signature{0, "\xFE\xFF", kWideText},
    Signature{0, "PK\x03\x04",
              "it is a zip archive, such as a PyTorch checkpoint\n"
              "  try: unpack it, or export the model with torch.onnx.export"},
    Signature{0, "\x80\x02",
              "it is a Python pickle, such as a PyTorch checkpoint\n"
              "  try: export the model with torch.onnx.export"},
    Signature{0, "\x1F\x8B", "it is compressed with gzip\n  try: unpack it first"},
    Signature{0, "\x89HDF", "it is an HDF5 file, such as a Keras model"},
    Signature{0, "\x93NUMPY", "it is a NumPy array"},
    Signature{0, "\177ELF", "it is a program or a compiled library"},
    Signature{0, "GGUF", "it is a GGUF file"},
    Signature{4, "TFL3", "it is a TensorFlow Lite model"},
    Signature{4, "\0\0\0\0{\""sv, "it is a safetensors file, which holds weights but no graph"},
};

/// The text form opens with a header in angle brackets, perhaps after comments.
bool looksLikeText(std::string_view contents) {
  const size_t first = contents.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && (contents[first] == '<' || contents[first] == '#') &&
         contents.find("=>") != std::string_view::npos;
}

}  // namespace

onnx::ModelProto readModel(const std::filesystem::path& path) {
  const MappedFile file = mapFile(path);
  const auto notOnnx = [&](std::string_view why) {
    refuse("{} is not an ONNX model: {}", path.string(), why);
  };
  std::string_view contents = file.text();
  if (contents.empty()) notOnnx("it is empty");

  onnx::ModelProto model;
  const bool fitsProtobuf = file.size <= std::numeric_limits<int>::max();
  if (fitsProtobuf && model.ParseFromArray(contents.data(), static_cast<int>(file.size)) &&
      model.has_graph()) {
    return model;
  }
  if (contents.starts_with(kByteOrderMark)) contents.remove_prefix(kByteOrderMark.size());
  const size_t start = std::min(contents.find_first_not_of(" \t\r\n"), contents.size());
  for (const auto& [offset, bytes, explanation] : kSignatures) {
    const size_t position = offset == 0 ? start : std::min(offset, contents.size());
    if (contents.substr(position).starts_with(bytes)) notOnnx(explanation);
  }
  if (!fitsProtobuf) notOnnx("it is over 2 GiB\n  a larger model keeps its weights in other files");
  if (!looksLikeText(contents)) notOnnx("it is another kind of file, or damaged, or cut short");
  return parseModel(std::string(contents));
}

onnx::ModelProto parseModel(const std::string& text) {
  onnx::ModelProto model;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (status.IsOK()) return model;
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // The parser throws on a number that is out of range.
    problem = error.what();
  }
  for (size_t end = problem.find('\n'); end != std::string::npos;
       end = problem.find('\n', end + 1)) {
    problem.insert(end + 1, "  ");
  }
  refuse("the model is not valid ONNX text\n  {}", problem);
}

}  // namespace salicon::frontend
