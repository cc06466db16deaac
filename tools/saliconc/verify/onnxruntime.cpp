#include "tools/saliconc/verify/onnxruntime.h"

#include "backend/toolchain/process.h"
#include "frontend/initializers.h"
#include "ir/support/error.h"
#include "tools/tensor_files/npy.h"

namespace salicon {
namespace {

/// Its arguments are the numbers of runs and of inputs, and then the names of the inputs and the
/// outputs. If it fails, the file "failure" says why.
constexpr std::string_view kScript = R"(
import os, sys
os.chdir(os.path.dirname(__file__))
runs, count = map(int, sys.argv[1:3])
inputs, outputs = sys.argv[3 : 3 + count], sys.argv[3 + count :]
try:
    import numpy, onnxruntime
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
    for run in range(runs):
        feed = {name: numpy.load(f"in{run}_{i}.npy") for i, name in enumerate(inputs)}
        for i, output in enumerate(session.run(outputs, feed)):
            numpy.save(f"out{run}_{i}.npy", output)
except Exception as error:
    with open("failure", "w") as file:
        file.write(str(error))
)";

}  // namespace

std::vector<std::vector<Tensor>> runOnOnnxruntime(const std::filesystem::path& model,
                                                  const std::vector<NamedTensors>& runs,
                                                  const std::vector<std::string>& outputs) {
  const std::optional<std::string> python = findProgram("python3");
  if (!python) refuse(ErrorCode::MissingTool, "there is no python3 on PATH");
  const Workspace workspace;
  // The model may be text, or have come through a pipe.
  exportModel(model, {}, workspace.file("model.onnx"), std::identity());
  Command command = {*python, workspace.write("reference.py", kScript), std::to_string(runs.size()),
                     std::to_string(runs.front().size())};
  for (const auto& [name, tensor] : runs.front()) command.push_back(name);
  append(command, outputs);
  for (size_t run = 0; run < runs.size(); ++run) {
    for (size_t i = 0; const auto& [name, tensor] : runs[run]) {
      workspace.write(fmt::format("in{}_{}.npy", run, i++), toNpy(tensor));
    }
  }
  runTool(command);
  if (const std::string path = workspace.file("failure"); std::filesystem::exists(path)) {
    const std::string failure = readFile(path);
    refuse(ErrorCode::ToolFailed, "{}", failure.substr(0, failure.find('\n')));
  }
  std::vector<std::vector<Tensor>> results(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string path = workspace.file(fmt::format("out{}_{}.npy", run, i));
      results[run].push_back(parseNpy(readFile(path), std::nullopt));
    }
  }
  return results;
}

}  // namespace salicon
