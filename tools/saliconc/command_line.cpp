#include "tools/saliconc/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <limits>

#include "tools/options/usage_error.h"
#include "tools/saliconc/commands.h"

namespace salicon {
namespace {

/// `form` is what the help shows for the value.
CLI::Option* addValue(CLI::App& command, const std::string& flag, auto& value,
                      const std::string& form, const std::string& help) {
  return command.add_option(flag, value, help)->option_text(form);
}

/// A flag that may be repeated and takes one value each time, so it never swallows the model.
CLI::Option* addList(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                     const std::string& form, const std::string& help) {
  return addValue(command, flag, values, form, help)->allow_extra_args(false);
}

void addCount(CLI::App& command, const std::string& flag, int& value, int least,
              const std::string& help) {
  addValue(command, flag, value, "N", help)
      ->check(CLI::Range(least, std::numeric_limits<int>::max()));
}

void addBounds(CLI::App& command, CompileFlags& flags) {
  addList(command, "--dim", flags.dimensions, "NAME=N|MIN..MAX",
          "Fix or bound a symbolic dimension, or bound a size computed from data");
  addList(command, "--shape", flags.shapes, "INPUT=1x3x224x224",
          "The same by position; any extent may be MIN..MAX");
}

void addNvcc(CLI::App& command, std::string& path) {
  addValue(command, "--nvcc", path, "PATH", "Instead of the one on PATH or under CUDA_HOME");
}

void addInterface(CLI::App& command, CompileFlags& flags) {
  addBounds(command, flags);
  addList(command, "--const", flags.constants, "INPUT=FILE",
          "Freeze an input to a .npy, .npz or .pb file");
  addList(command, "--tune-for", flags.variants, "batch=1,seq=1",
          "Give these shapes kernels of their own");
  addList(command, "--output", flags.outputs, "NAME",
          "Cut the graph to these tensors, instead of the model's outputs");
  addList(command, "--keep-fp32", flags.keptInFp32, "GLOB[,GLOB]",
          "Leave these nodes out of --precision")
      ->delimiter(',');
}

/// The flags that decide what a library computes and how.
void addModel(CLI::App& command, CompileFlags& flags) {
  addValue(command, "model", flags.model, "MODEL", "An ONNX file")->required();
  addValue(command, "--target", flags.target, "auto|cuda|cpu",
           "auto: what --arch implies, else the GPU if any");
  addList(command, "--arch", flags.archs, "LIST",
          "sm_75,sm_90,... or one of native, x86-64-v2/v3/v4[+vnni][+bf16], aarch64[+i8mm][+bf16]")
      ->delimiter(',');
  addInterface(command, flags);
  addValue(command, "--precision", flags.precision, "model|tf32|fp16|bf16",
           "What fp32 may be rounded to (model: nothing)");
  command
      .add_option_function<std::string>(
          "--memory-limit", [&](const std::string& size) { flags.memoryLimit = size; },
          "Trade speed for memory until the total fits, or refuse now")
      ->option_text("2GiB");
  addNvcc(command, flags.nvcc);
}

void addTraining(CLI::App& command, TrainingFlags& flags) {
  const auto inGroup = [](CLI::Option* option) { return option->group("Training"); };
  const auto addText = [&](const std::string& flag, std::string& value, const std::string& form,
                           const std::string& help) {
    return inGroup(addValue(command, flag, value, form, help));
  };
  addText("--loss", flags.loss, "mse|bce|cross-entropy[:axis=N]",
          "Add an input 'target' and a first output 'loss'");
  CLI::Option* train =
      addText("--train", flags.optimizer, "OPTIMIZER[:lr=0.1,...]",
              "Make each run a step of sgd, nesterov, adagrad, adadelta, rmsprop, adam or adamw");
  inGroup(addList(command, "--trainable", flags.trainable, "GLOB[,GLOB]",
                  "The initializers to train (default: by the metadata, else all weights)"))
      ->delimiter(',')
      ->needs(train);
  addText("--clip-norm", flags.clipNorm, "X", "Bound the length of all gradients together")
      ->needs(train);
  addText("--clip-value", flags.clipValue, "X", "Bound each element of a gradient")->needs(train);
  inGroup(addList(command, "--max-norm", flags.caps, "GLOB=X[:AXIS]",
                  "After a step, bound the length of each row of these weights"))
      ->needs(train);
  addText("--mode", flags.mode, "model|train|eval",
          "Whether dropout and batch normalisation train (model: as the file says)");
  inGroup(addList(command, "--gradients", flags.gradients, "GLOB[,GLOB]",
                  "Also return NAME.grad, the first output's gradient, for these initializers"))
      ->delimiter(',')
      ->excludes(train);
}

/// The flags that each entry of a library has for itself, besides those of addInterface.
void addEntry(CLI::App& command, CompileFlags& flags) {
  addList(command, "--io-type", flags.portTypes, "GLOB=fp16|bf16|fp32",
          "Change the type of floating-point inputs, outputs or state");
  addList(command, "--assume", flags.assumptions, "'batch*seq<=8192'",
          "Plan memory for the shapes that meet a condition, and refuse others");
  addTraining(command, flags.training);
  addValue(command, "--entry", flags.entry, "NAME[=MODEL]",
           "Start another function over the same weights, with the flags that follow")
      ->group("Training");
}

/// Takes each `--entry` out of the words, with its own flags. Those of the whole library stay.
void takeEntries(Words& words, CompileFlags& flags) {
  const auto startsEntry = [](const std::string& word) {
    return word == "--entry" || word.starts_with("--entry=");
  };
  const Words all = words;
  auto start = std::ranges::find_if(all, startsEntry);
  words.assign(all.begin(), start);
  while (start != all.end()) {
    const auto end = std::find_if(start + 1, all.end(), startsEntry);
    CLI::App section;
    section.set_help_flag();
    section.allow_extras();
    addInterface(section, flags.entries.emplace_back());
    addEntry(section, flags.entries.back());
    section.parse(std::vector(std::reverse_iterator(end), std::reverse_iterator(start)));
    std::ranges::copy(section.remaining(), std::back_inserter(words));
    start = end;
  }
}

void addCompile(CLI::App& app, CompileFlags& flags) {
  CLI::App& command = *app.add_subcommand("compile", "Compile a model (the default command)");
  addValue(command, "-o", flags.library, "libNAME.so|libNAME.a",
           "The library to write, with NAME.h beside it");
  addModel(command, flags);
  addEntry(command, flags);
  addList(command, "--state", flags.state, "'present.*=past.*'",
          "Keep outputs in the context, as the next run's inputs");
  command.add_flag("--cudnn", flags.cudnn, "Let cuDNN run the convolutions that it is faster at");
  addValue(command, "--weights", flags.weights, "embedded|external",
           "external: in NAME.weights, beside the library");
  addValue(command, "--report", flags.report, "FILE.json|FILE.html",
           "Write the kernels and the memory plan");
  addValue(command, "--emit-source", flags.sourceFolder, "DIR",
           "Write the kernels' CUDA C++ or LLVM IR");
  addValue(command, "--depfile", flags.depfile, "FILE",
           "Write the files that were read, as a rule for Make");
  command.add_flag("--print-ir", flags.printIr, "Print the graph after each stage");
  command.callback([&] { compileCommand(flags); });
}

void addVerify(CLI::App& app, VerifyFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("verify", "Compile a model, and compare it with a float64 reference");
  addModel(command, flags.compile);
  command.get_option("model")->description("An ONNX file, or a folder in ONNX's test layout");
  addList(command, "--input", flags.session.inputs, "NAME=FILE",
          "A .npy, .npz or .pb file; other inputs get seeded values");
  addValue(command, "--seed", flags.session.seed, "N", "For those (default: 0)");
  addCount(command, "--shapes", flags.shapes, 1, "Sets of dimensions to try (default: 4)");
  addValue(command, "--tolerance", flags.tolerance, "X",
           "Of an output's relative L2 error (default: by the precision)")
      ->check(CLI::PositiveNumber);
  addValue(command, "--absolute-tolerance", flags.absoluteTolerance, "X",
           "What each element may differ by besides (default: 0)")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--simulate", flags.session.simulate, "Run CUDA kernels on the CPU");
  command.add_flag("--no-onnxruntime", flags.skipsOnnxruntime,
                   "Do not also compare with onnxruntime, where python3 has that");
  command.callback([&] { verifyCommand(flags); });
}

void addInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command = *app.add_subcommand("inspect", "Describe a model or a library");
  addValue(command, "file", flags.compile.model, "MODEL|LIB", "An ONNX file, or a compiled model")
      ->required();
  addBounds(command, flags.compile);
  command.add_flag("--json", flags.json, "Print a model's inputs, outputs and metadata as JSON");
  command.callback([&] { inspectCommand(flags); });
}

void addDoctor(CLI::App& app, std::string& nvcc) {
  CLI::App& command = *app.add_subcommand("doctor", "Check this machine's tools, driver and GPU");
  addNvcc(command, nvcc);
  command.callback([&] { doctorCommand(nvcc); });
}

void addExport(CLI::App& app, ExportFlags& flags) {
  CLI::App& command = *app.add_subcommand("export", "Write a checkpoint's weights into a model");
  addValue(command, "model", flags.model, "MODEL", "An ONNX file")->required();
  addValue(command, "checkpoint", flags.checkpoint, "CHECKPOINT", "A safetensors file")->required();
  addValue(command, "-o", flags.destination, "FILE", "The ONNX file to write")->required();
  command.callback([&] { exportCommand(flags); });
}

void addSession(CLI::App& command, SessionFlags& flags) {
  addValue(command, "library", flags.library, "LIB", "A compiled model")->required();
  addValue(command, "--entry", flags.entry, "NAME", "Its function (default: main)");
  addList(command, "--input", flags.inputs, "NAME=FILE",
          "A .npy, .npz or .pb file; other inputs get seeded values");
  addList(command, "--dim", flags.dimensions, "NAME=N",
          "A dimension of the seeded inputs (default: its largest that runs)");
  addValue(command, "--seed", flags.seed, "N", "For those and for random operators (default: 0)");
  addValue(command, "--weights", flags.weights, "FILE",
           "External weights that are not beside the library");
  addCount(command, "--threads", flags.threads, 1, "CPU threads (default: one a processor)");
  addCount(command, "--device", flags.device, 0, "The GPU (default: 0)");
}

void addRun(CLI::App& app, RunFlags& flags) {
  CLI::App& command = *app.add_subcommand("run", "Run a library once and print its outputs");
  addSession(command, flags.session);
  addValue(command, "--output-dir", flags.outputFolder, "DIR", "Write each output as NAME.npy");
  CLI::Option* simulate =
      command.add_flag("--simulate", flags.session.simulate, "Run CUDA kernels on the CPU");
  addValue(command, "--counters", flags.counters, "FILE.json", "Write what the simulator counted")
      ->needs(simulate);
  command.callback([&] { runCommand(flags); });
}

void addBench(CLI::App& app, BenchFlags& flags) {
  CLI::App& command = *app.add_subcommand("bench", "Time a library's runs");
  addSession(command, flags.session);
  addCount(command, "--warm-up", flags.warmUp, 0, "Untimed runs first (default: 5)");
  addCount(command, "--runs", flags.runs, 1, "Timed runs (default: two seconds' worth)");
  command.add_flag("--profile", flags.profile, "List each kernel with its nodes, time and rates");
  // Hidden, and accepted only so that the refusal can say why.
  command.add_flag("--simulate", flags.session.simulate)->group("");
  command.callback([&] { benchCommand(flags); });
}

bool namesCommand(const CLI::App& app, const std::string& word) {
  const auto isNamed = [&](const CLI::App* command) { return command->check_name(word); };
  return word == "-h" || word == "--help" || word == "--version" ||
         !app.get_subcommands(isNamed).empty();
}

Words commandsOf(const CLI::App& app) {
  Words commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  return commands;
}

Words flagsOf(const CLI::App& app, const std::string& command) {
  Words flags;
  const auto isNamed = [&](const CLI::App* each) { return each->check_name(command); };
  for (const CLI::App* each : app.get_subcommands(isNamed)) {
    for (const CLI::Option* option : each->get_options()) {
      for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
      for (const std::string& name : option->get_snames()) flags.push_back("-" + name);
    }
  }
  return flags;
}

}  // namespace

void runCommandLine(Words words) {
  CLI::App app("Compiles an ONNX model into one shared library and a C header.", "saliconc");
  app.set_version_flag("--version", "saliconc " SALICON_VERSION);
  app.require_subcommand(1);
  CompileFlags compileFlags;
  RunFlags runFlags;
  BenchFlags benchFlags;
  VerifyFlags verifyFlags;
  ExportFlags exportFlags;
  InspectFlags inspectFlags;
  std::string doctorsNvcc;
  addCompile(app, compileFlags);
  addRun(app, runFlags);
  addBench(app, benchFlags);
  addVerify(app, verifyFlags);
  addExport(app, exportFlags);
  addInspect(app, inspectFlags);
  addDoctor(app, doctorsNvcc);
  app.add_subcommand("operators", "List the operators, with their limits")
      ->callback(operatorsCommand);

  if (words.empty() || !namesCommand(app, words.front())) words.insert(words.begin(), "compile");
  const std::string command = words.front();
  const Words flags = flagsOf(app, command);
  words = withDashedFilesMarked(words, flags);
  refuseMistypedCommand(words, commandsOf(app));
  const Words typed = words;
  try {
    if (command == "compile") takeEntries(words, compileFlags);
    std::ranges::reverse(words);  // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuseMistypedFlag(typed, flags);
    throw Error(ErrorCode::Usage, "{}", error.what())
        .withAdvice(fmt::format("saliconc {} --help", command));
  }
}

}  // namespace salicon
