#include "backend/link/weights.h"

#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "ir/error.h"
#include "runtime/weights_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuseToWrite(const fs::path& path, const std::string& reason) {
  refuse("cannot write the weights in {}: {}", path.parent_path().string(), reason);
}

void writeAt(int64_t start, const Plan& plan, const fs::path& path) {
  std::ofstream stream(path, std::ios::binary);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region != Region::Weights) continue;
    expect(buffer.offset + buffer.contents.bytes() <= plan.weightsBytes, "a weight fits the blob");
    stream.seekp(start + buffer.offset);
    stream.write(reinterpret_cast<const char*>(buffer.contents.data()), buffer.contents.bytes());
  }
  stream.close();
  if (!stream) refuseToWrite(path, std::strerror(errno));
  // The gaps that seeking and growing leave read as zeros.
  fs::resize_file(path, start + plan.weightsBytes);
}

}  // namespace

void writeWeightsBlob(const Plan& plan, const fs::path& path) {
  try {
    writeAt(0, plan, path);
  } catch (const Error& error) {
    refuse("{}\n  try: set TMPDIR, or pass --weights external", error.what());
  }
}

uint64_t writeWeightsFile(const Plan& plan, const fs::path& path) {
  writeAt(kSaliconWeightsOffset, plan, path);
  const auto written = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                   /*RequiresNullTerminator=*/false);
  if (!written) refuseToWrite(path, written.getError().message());

  const auto bytes = static_cast<uint64_t>(plan.weightsBytes);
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
