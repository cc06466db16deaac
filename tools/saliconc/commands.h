#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Each subcommand and its flags, as typed. Only command_line.cpp sees the parser, which is slow to
// compile.
namespace salicon {

struct TrainingFlags {
  std::string loss;
  std::string mode;
  std::vector<std::string> gradients;
  std::string optimizer;
  std::vector<std::string> trainable;
  std::string clipNorm;
  std::string clipValue;
  std::vector<std::string> caps;
};

struct CompileFlags {
  std::string entry = "main";
  std::string model;
  std::string library;
  std::string target = "auto";
  std::vector<std::string> archs;
  std::vector<std::string> dimensions;
  std::vector<std::string> shapes;
  std::vector<std::string> constants;
  std::vector<std::string> state;
  std::vector<std::string> outputs;
  std::vector<std::string> portTypes;
  TrainingFlags training;
  std::vector<std::string> assumptions;
  std::vector<std::string> variants;
  std::string precision = "model";
  std::vector<std::string> keptInFp32;
  bool cudnn = false;
  std::string weights = "embedded";
  std::optional<std::string> memoryLimit;
  std::string report;
  std::string sourceFolder;
  std::string depfile;
  std::string nvcc;
  bool printIr = false;
  /// Each `--entry`, with the flags of its own that follow it.
  std::vector<CompileFlags> entries;
};

/// What `run`, `bench` and `verify` need to start a run.
struct SessionFlags {
  std::string library;
  std::string entry = "main";
  std::vector<std::string> inputs;
  std::vector<std::string> dimensions;
  std::string weights;
  uint64_t seed = 0;
  int threads = 0;
  int device = 0;
  bool simulate = false;
  /// Leaves out the notes on seeded inputs.
  bool quiet = false;
};

struct RunFlags {
  SessionFlags session;
  std::string outputFolder;
  std::string counters;
};

struct BenchFlags {
  SessionFlags session;
  int warmUp = 5;
  /// 0 to run for a fixed time instead.
  int runs = 0;
  bool profile = false;
};

struct VerifyFlags {
  CompileFlags compile;
  SessionFlags session{.quiet = true};
  int shapes = 4;
  /// 0 to go by the precision.
  double tolerance = 0;
  double absoluteTolerance = 0;
  bool skipsOnnxruntime = false;
};

struct InspectFlags {
  /// Its `model` may be a library.
  CompileFlags compile;
  bool json = false;
};

struct ExportFlags {
  std::string model;
  std::string checkpoint;
  std::string destination;
};

void compileCommand(const CompileFlags& flags);
void runCommand(const RunFlags& flags);
void benchCommand(const BenchFlags& flags);
void verifyCommand(const VerifyFlags& flags);
void inspectCommand(const InspectFlags& flags);
void doctorCommand(const std::string& nvcc);
void exportCommand(const ExportFlags& flags);
void operatorsCommand();

}  // namespace salicon
