#include "frontend/onnx/file_kinds.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace salicon::frontend {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  OtherKind kind;
};

constexpr OtherKind kPickle = {"it is a Python pickle, such as a PyTorch checkpoint",
                               "export the model with torch.onnx.export"};

constexpr std::array kSignatures{
    Signature{
        4,
        "ORTM",
        {"it is in onnxruntime's own format, .ort", "the .onnx file that it was converted from"}},
    Signature{4, "TFL3", {"it is a TensorFlow Lite model", "convert it with tf2onnx"}},
    Signature{4, "\0\0\0\0{\""sv, {"it is a safetensors file, which holds weights but no graph"}},
    Signature{0,
              "PK\x03\x04",
              {"it is a zip archive, such as a PyTorch checkpoint",
               "unpack it, or export the model with torch.onnx.export"}},
    Signature{0, "\x80\x02", kPickle},
    Signature{0, "\x80\x03", kPickle},
    Signature{0, "\x80\x04", kPickle},
    Signature{0, "\x80\x05", kPickle},
    Signature{0, "\x1F\x8B", {"it is compressed with gzip", "unpack it first"}},
    Signature{257, "ustar", {"it is a tar archive", "unpack it first"}},
    Signature{0, "\x89HDF", {"it is an HDF5 file, such as a Keras model"}},
    Signature{0, "\x93NUMPY", {"it is a NumPy array"}},
    Signature{0, "\177ELF", {"it is a program or a compiled library"}},
    Signature{0, "SALICONW", {"it holds the weights of a compiled library"}},
    Signature{0, "GGUF", {"it is a GGUF file"}},
    Signature{0, "\x89PNG", {"it is an image"}},
    Signature{0, "\xFF\xD8\xFF", {"it is an image"}},
};

}  // namespace

std::optional<OtherKind> describeFailedDownload(std::string_view contents) {
  constexpr size_t kBytesExamined = 256;
  std::string start(contents.substr(0, kBytesExamined));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (char& letter : start) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (start.starts_with("version https://git-lfs")) {
    return OtherKind{"it is a Git LFS pointer", "git lfs pull"};
  }
  for (const std::string_view opening : {"<!doctype", "<html>", "<html ", "<?xml "}) {
    if (!start.starts_with(opening)) continue;
    return OtherKind{
        "it is a web page\n  the download may have failed, or fetched a page that links to the "
        "file"};
  }
  return std::nullopt;
}

std::optional<OtherKind> describeOtherKind(std::string_view contents) {
  if (contents.empty()) return OtherKind{"it is empty"};
  for (const auto& [offset, bytes, kind] : kSignatures) {
    if (contents.substr(std::min(offset, contents.size())).starts_with(bytes)) return kind;
  }
  return describeFailedDownload(contents);
}

}  // namespace salicon::frontend
