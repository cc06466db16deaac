#pragma once

#include <string>

#include "tools/saliconc/flags/compile_flags.h"
#include "tools/saliconc/session/session_flags.h"

// Each subcommand and its flags, as typed. Only command_line.cpp sees the parser, which is slow to
// compile.
namespace salicon {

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

struct TuneFlags {
  CompileFlags compile;
  SessionFlags session{.quiet = true};
  std::string destination;
  /// In seconds.
  int budget = 240;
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

struct RepackFlags {
  std::string library;
  std::vector<std::string> sources;
  std::string destination;
};

struct SpecializeFlags {
  CompileFlags compile;
  /// Each input's shape, as for `--shape`.
  std::vector<std::string> run;
  std::vector<std::string> refused;
  std::vector<std::string> reasons;
  bool isStrict = false;
  /// The model is a part of the one that the flags are for.
  bool isPart = false;
  /// As for `--dim`, where the part's own flags do not bound the name.
  std::vector<std::string> implied;
};

void compileCommand(const CompileFlags& flags);
void runCommand(const RunFlags& flags);
void benchCommand(const BenchFlags& flags);
void verifyCommand(const VerifyFlags& flags);
void tuneCommand(const TuneFlags& flags);
void inspectCommand(const InspectFlags& flags);
void doctorCommand(const std::string& nvcc);
void exportCommand(const ExportFlags& flags);
void repackCommand(const RepackFlags& flags);
void operatorsCommand();
/// Prints the path of a cached library for a session's run, or nothing.
void specializeCommand(const SpecializeFlags& flags);
/// Prints a line "part NODE..." for each part that can be compiled, "left REASON" for the rest,
/// and "implied NAME=RANGE" for each dimension that a `--shape` bounds.
void partitionCommand(const CompileFlags& flags);
/// Lists Python's keywords, for tools/dev/python_options.py.
void keywordsCommand();

}  // namespace salicon
