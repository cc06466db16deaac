#include "backend/package/weights.h"

#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "ir/support/error.h"
#include "runtime/core/weights_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuseToWrite(const fs::path& path, const std::string& reason) {
  refuse(ErrorCode::FileAccess, "cannot write the weights in {}: {}", path.parent_path().string(),
         reason);
}

void writeAt(int64_t start, const Blob& blob, const fs::path& path) {
  std::ofstream stream(path, std::ios::binary);
  blob.fill([&](int64_t offset, const Tensor& contents) {
    expect(offset + contents.bytes() <= blob.bytes, "a weight fits the blob");
    stream.seekp(start + offset) << contents.view();
  });
  stream.close();
  if (!stream) refuseToWrite(path, std::strerror(errno));
  // The gaps that seeking and growing leave read as zeros.
  std::error_code error;
  fs::resize_file(path, start + blob.bytes, error);
  if (error) refuseToWrite(path, error.message());
}

}  // namespace

int64_t blobBytes(const Library& library) {
  return layOutWeights(library.plans).bytes + library.plans.front().plan.initialBytes;
}

std::vector<WeightsLayout::Stored> storedBuffersOf(const Library& library) {
  WeightsLayout layout = layOutWeights(library.plans);
  for (const Buffer* variable : library.variables()) {
    if (variable->contents.data())
      layout.stored.push_back({layout.bytes + variable->offset, variable});
  }
  return layout.stored;
}

Blob blobOf(const Library& library) {
  return {blobBytes(library), [&](const Blob::Write& write) {
            for (const auto& [offset, buffer] : storedBuffersOf(library))
              write(offset, buffer->contents);
          }};
}

void writeWeightsBlob(const Blob& blob, const fs::path& path) {
  try {
    writeAt(0, blob, path);
  } catch (Error& error) {
    throw std::move(error).withAdvice("set TMPDIR").withOption({"weights", "external"});
  }
}

uint64_t writeWeightsFile(const Blob& blob, uint64_t recipesDigest, const fs::path& path) {
  writeAt(kSaliconWeightsOffset, blob, path);
  const auto written = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                   /*RequiresNullTerminator=*/false);
  if (!written) refuseToWrite(path, written.getError().message());

  const auto bytes = static_cast<uint64_t>(blob.bytes);
  const char* weights = (*written)->getBufferStart() + kSaliconWeightsOffset;
  const uint64_t version = recipesDigest == 0 ? kSaliconWeightsVersion : kSaliconReplaceableVersion;
  SaliconWeightsHeader header = {
      {}, version, bytes, saliconChecksum(weights, bytes), recipesDigest};
  std::copy_n(SALICON_WEIGHTS_MAGIC, sizeof header.magic, header.magic);
  std::ofstream stream(path, std::ios::binary | std::ios::in);
  stream.write(reinterpret_cast<const char*>(&header), sizeof header);
  stream.close();
  if (!stream) refuseToWrite(path, std::strerror(errno));
  return header.checksum;
}

}  // namespace salicon
