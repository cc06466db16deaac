#include <cstdlib>

#include "tools/driver/compiler.h"
#include "tools/driver/text.h"
#include "tools/driver/usage_error.h"
#include "tools/saliconc/commands.h"
#include "tools/saliconc/flag_values.h"
#include "tools/saliconc/tensor_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

Precision parsePrecision(const std::string& name) {
  if (name == "model") return Precision::Model;
  if (name == "tf32") return Precision::TF32;
  if (name == "fp16") return Precision::FP16;
  if (name == "bf16") return Precision::BF16;
  refuseUsage("--precision is model, tf32, fp16 or bf16, not '{}'", name);
}

ImportOptions parseImportOptions(const CompileFlags& flags) {
  ImportOptions options;
  for (const auto& [name, text] : parseAssignments("--dim", flags.dimensions)) {
    options.dimensions[name] = parseBounds("--dim", text);
  }
  for (const auto& [name, text] : parseAssignments("--shape", flags.shapes)) {
    options.shapes[name] = parseShape("--shape", text);
  }
  for (const auto& [name, path] : parseAssignments("--const", flags.constants)) {
    options.constants[name] = readTensorFile(path);
  }
  return options;
}

fs::path libraryPath(const CompileFlags& flags) {
  if (flags.output.empty()) return "lib" + fs::path(flags.model).stem().string() + ".so";
  // The suffix also keeps the library from replacing the model, the header or the report.
  const std::string name = fs::path(flags.output).filename();
  if (!name.ends_with(".so") && name.find(".so.") == std::string::npos) {
    refuseUsage("-o names a shared library such as libmodel.so, not '{}'", flags.output);
  }
  return flags.output;
}

bool isSetInEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value && std::string_view(value) == "1";
}

}  // namespace

void compileCommand(const CompileFlags& flags) {
  if (!flags.report.empty() && !flags.report.ends_with(".json")) {
    refuseUsage("--report names a .json file, not '{}'", flags.report);
  }
  const std::string summary = compile({.model = flags.model,
                                       .library = libraryPath(flags),
                                       .import = parseImportOptions(flags),
                                       .target = {flags.target, flags.archs, flags.nvcc},
                                       .precision = parsePrecision(flags.precision),
                                       .report = flags.report,
                                       .sourceFolder = flags.sourceFolder,
                                       .verifyStages = isSetInEnvironment("SALICON_VERIFY"),
                                       .printStages = flags.printIr});
  fmt::print(stderr, "{}", printable(summary));
}

}  // namespace salicon
