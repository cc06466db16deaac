#include "backend/package/weights.h"

#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "backend/package/weights_layout.h"
#include "ir/support/error.h"
#include "runtime/core/weights_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuseToWrite(const fs::path& path, const std::string& reason) {
  refuse(ErrorCode::FileAccess, "cannot write the weights in {}: {}", path.parent_path().string(),
         reason);
}

void writeAt(int64_t start, const Library& library, const fs::path& path) {
  const WeightsLayout layout = layOutWeights(library.plans);
  const int64_t bytes = blobBytes(library);
  std::ofstream stream(path, std::ios::binary);
  const auto write = [&](int64_t offset, const Tensor& contents) {
    expect(offset + contents.bytes() <= bytes, "a weight fits the blob");
    stream.seekp(start + offset);
    stream.write(reinterpret_cast<const char*>(contents.data()), contents.bytes());
  };
  for (const auto& [offset, contents] : layout.stored) write(offset, *contents);
  for (const Buffer* variable : library.variables()) {
    if (!variable->contents.data()) continue;
    write(layout.bytes + variable->offset, variable->contents);
  }
  stream.close();
  if (!stream) refuseToWrite(path, std::strerror(errno));
  // The gaps that seeking and growing leave read as zeros.
  std::error_code error;
  fs::resize_file(path, start + bytes, error);
  if (error) refuseToWrite(path, error.message());
}

}  // namespace

int64_t blobBytes(const Library& library) {
  return layOutWeights(library.plans).bytes + library.plans.front().plan.initialBytes;
}

void writeWeightsBlob(const Library& library, const fs::path& path) {
  try {
    writeAt(0, library, path);
  } catch (Error& error) {
    throw std::move(error).withAdvice("set TMPDIR").withOption({"weights", "external"});
  }
}

uint64_t writeWeightsFile(const Library& library, const fs::path& path) {
  writeAt(kSaliconWeightsOffset, library, path);
  const auto written = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                   /*RequiresNullTerminator=*/false);
  if (!written) refuseToWrite(path, written.getError().message());

  const auto bytes = static_cast<uint64_t>(blobBytes(library));
  const char* weights = (*written)->getBufferStart() + kSaliconWeightsOffset;
  SaliconWeightsHeader header = {
      {}, kSaliconWeightsVersion, bytes, saliconChecksum(weights, bytes)};
  std::copy_n(SALICON_WEIGHTS_MAGIC, sizeof header.magic, header.magic);
  std::ofstream stream(path, std::ios::binary | std::ios::in);
  stream.write(reinterpret_cast<const char*>(&header), sizeof header);
  stream.close();
  if (!stream) refuseToWrite(path, std::strerror(errno));
  return header.checksum;
}

}  // namespace salicon
