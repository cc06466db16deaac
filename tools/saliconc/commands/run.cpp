#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "backend/toolchain/files.h"
#include "ir/eval/evaluator.h"
#include "ir/support/error.h"
#include "tools/options/text.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/session/session.h"
#include "tools/tensor_files/npy.h"

namespace salicon {
namespace {

constexpr int64_t kElementsShown = 10;

std::string formatElement(const Scalar& element) {
  if (isFloat(element.dtype)) return fmt::format("{:.5g}", element.real);
  if (isSigned(element.dtype)) return std::to_string(element.integer);
  return std::to_string(static_cast<uint64_t>(element.integer));
}

/// "logits: 1x1000 f32 [0.25, -1.5, ...], largest 9.125 at 281"
std::string describeOutput(std::string_view name, const Tensor& output) {
  const Tensor tensor = isCoded(output.dtype()) ? convert(output, DType::F32) : output;
  const int64_t size = tensor.size();
  std::string text = fmt::format("{}: {} [", printable(name), toString(output.type()));
  for (int64_t index = 0; index < std::min(size, kElementsShown); ++index) {
    text += (index > 0 ? ", " : "") + formatElement(tensor.at(index));
  }
  text += size > kElementsShown ? ", ...]" : "]";
  if (size < 2) return text;

  int64_t largest = 0;
  for (int64_t index = 1; index < size; ++index) {
    if (tensor.at(index).toDouble() > tensor.at(largest).toDouble()) largest = index;
  }
  return text + fmt::format(", largest {} at {}", formatElement(tensor.at(largest)), largest);
}

/// An output's name may hold slashes, and must not lead out of the folder.
std::string safeName(std::string name) {
  const auto isUnsafe = [](unsigned char byte) {
    return !std::isalnum(byte) && byte != '.' && byte != '-';
  };
  std::ranges::replace_if(name, isUnsafe, '_');
  return name;
}

/// A file's stem for each output. None takes the stem that is another output's own.
std::vector<std::string> stemsFor(std::span<const salicon_tensor_info> outputs) {
  std::map<std::string, size_t> owners;
  for (size_t i = 0; i < outputs.size(); ++i) owners.emplace(outputs[i].name, i);
  for (size_t i = 0; i < outputs.size(); ++i) owners.emplace(safeName(outputs[i].name), i);
  std::vector<std::string> stems;
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::string& stem = stems.emplace_back(safeName(outputs[i].name));
    while (owners.emplace(stem, i).first->second != i) stem += '_';
  }
  return stems;
}

}  // namespace

void runCommand(const RunFlags& flags) {
  const salicon_interface& library = openLibrary(flags.session.library);
  if (!flags.counters.empty() && !isCuda(library)) {
    refuse(ErrorCode::OptionMismatch, "--counters needs a CUDA library, and {} is for the CPU",
           flags.session.library);
  }
  Session session(library, flags.session);
  const std::optional<Simulator>& simulator = session.simulator();
  if (simulator) {
    printNote("running on the simulator, not on a GPU");
    simulator->resetCounters();
  }
  session.run();
  if (!flags.counters.empty()) writeFile(flags.counters, simulator->countersJson());

  const std::filesystem::path folder = flags.outputFolder;
  const std::span infos(session.entry().outputs, session.entry().output_count);
  const std::vector<std::string> stems = stemsFor(infos);
  for (size_t index = 0; const Tensor& output : session.outputs()) {
    const char* name = infos[index].name;
    const std::string& stem = stems[index++];
    fmt::print("{}\n", describeOutput(name, output));
    if (folder.empty()) continue;
    writeFile(folder / (stem + ".npy"), toNpy(output));
    if (stem != safeName(name)) {
      printNote("output '{}' is in {}.npy", name, stem);
    }
  }
}

}  // namespace salicon
