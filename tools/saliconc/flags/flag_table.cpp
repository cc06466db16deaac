#include "tools/saliconc/flags/flag_table.h"

#include <algorithm>
#include <array>

#include "ir/plan/text.h"
#include "tools/compiler/plugins.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/flags/flag_values.h"
#include "tools/saliconc/flags/quantize_values.h"
#include "tools/saliconc/flags/training_values.h"
#include "tools/tensor_files/tensor_file.h"
#include "tools/tuning/tuning_file.h"

namespace salicon {
namespace {

using Arity = Flag::Arity;
using Scope = Flag::Scope;
using Commands = Flag::Commands;
using Recorded = Flag::Recorded;

constexpr auto kPrecisions = std::to_array<FlagWord<Precision>>({{"model", Precision::Model},
                                                                 {"tf32", Precision::TF32},
                                                                 {"fp16", Precision::FP16},
                                                                 {"bf16", Precision::BF16}});
constexpr auto kModes = std::to_array<FlagWord<Mode>>(
    {{"model", Mode::Model}, {"train", Mode::Train}, {"eval", Mode::Eval}});
constexpr auto kStorages =
    std::to_array<FlagWord<WeightsStorage>>({{"embedded", WeightsStorage::Embedded},
                                             {"external", WeightsStorage::External},
                                             {"replaceable", WeightsStorage::Replaceable}});
constexpr auto kPortTypes = std::to_array<FlagWord<DType>>(
    {{"fp16", DType::F16}, {"bf16", DType::BF16}, {"fp32", DType::F32}});
constexpr auto kCacheTypes = std::to_array<FlagWord<DType>>(
    {{"fp16", DType::F16}, {"bf16", DType::BF16}, {"int8", DType::I8}});

void requireDecoder(std::string_view flag, const EntryOptions& entry) {
  if (!entry.import.decoder) refuseUsage("{} is for --decoder, which is not given", flag);
}

std::pair<std::string, DType> parsePortType(const std::string& text) {
  const size_t sign = text.rfind('=');
  for (const auto& [word, dtype] : kPortTypes) {
    if (sign != std::string::npos && text.substr(sign + 1) == word)
      return {text.substr(0, sign), dtype};
  }
  refuseUsage("--io-type is a pattern, '=' and fp16, bf16 or fp32, not '{}'", text);
}

FlagTexts parseOutputs(const FlagTexts& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) refuseUsage("--output gives '{}' twice", name);
    if (name.ends_with(".so")) {
      throw Error(ErrorCode::Usage, "--output names a tensor of the model")
          .withOption({"o", name}, "to name the library");
    }
  }
  return names;
}

/// The suffix also keeps the library from replacing the model, the header or the report.
std::filesystem::path parseLibraryPath(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  if (!name.ends_with(".so") && !name.ends_with(".a") && name.find(".so.") == std::string::npos) {
    refuseUsage("-o names a library such as libmodel.so or libmodel.a, not '{}'", path);
  }
  return path;
}

std::filesystem::path parseReportPath(const std::string& path) {
  if (!path.empty() && !path.ends_with(".json") && !path.ends_with(".html")) {
    refuseUsage("--report names a .json or an .html file, not '{}'", path);
  }
  return path;
}

constexpr Flag kFlags[] = {
    {.name = "o",
     .form = "libNAME.so|libNAME.a",
     .help = "The library to write, with NAME.h beside it",
     .recorded = Recorded::No,
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions&) {
           if (!texts[0].empty()) options.library = parseLibraryPath(texts[0]);
         }},
    {.name = "target",
     .form = "auto|cuda|cpu",
     .help = "auto: what --arch implies, else the GPU if any",
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::No,
     .pythonType = R"(Literal["auto", "cuda", "cpu"])",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.target.target = texts[0]; }},
    {.name = "arch",
     .form = "LIST",
     .help = "native, or any of sm_75, sm_90, ..., of x86-64-v2/v3/v4[+vnni][+bf16] or of "
             "aarch64[+i8mm][+bf16]",
     .arity = Arity::CommaList,
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::No,
     .pythonType = "Names",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.target.archs = texts; }},
    {.name = "dim",
     .form = "NAME=N|MIN..MAX",
     .help = "Fix or bound a symbolic dimension, or bound a size computed from data",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .commands = Commands::AlsoInspect,
     .pythonType = "Mapping[str, Bounds]",
     .keyword = "dims",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const auto& [name, text] : parseAssignments("--dim", texts)) {
             entry.import.dimensions[name] = parseBounds("--dim", text);
           }
         }},
    {.name = "shape",
     .form = "INPUT=1x3x224x224",
     .help = "The same by position; any extent may be MIN..MAX",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .commands = Commands::AlsoInspect,
     .pythonType = "Mapping[str, Sequence[Bounds]]",
     .keyword = "shapes",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const auto& [name, text] : parseAssignments("--shape", texts)) {
             entry.import.shapes[name] = parseShape("--shape", text);
           }
         }},
    {.name = "const",
     .form = "INPUT=FILE",
     .help = "Freeze an input to a .npy, .npz or .pb file",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::Keys,
     .pythonType = "Mapping[str, StrPath | ArrayLike]",
     .keyword = "constants",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const auto& [name, path] : parseAssignments("--const", texts)) {
             entry.import.constants[name] = readTensorFile(path, name);
           }
         }},
    {.name = "tune-for",
     .form = "batch=1,seq=1",
     .help = "Give these shapes kernels of their own",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .commands = Commands::AlsoVerify,
     .pythonType = "Sequence[Mapping[str, int]]",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const std::string& text : texts) {
             entry.variants.push_back(parseExtents("--tune-for", text));
           }
         }},
    {.name = "output",
     .form = "NAME",
     .help = "Cut the graph to these tensors, instead of the model's outputs",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .commands = Commands::AlsoVerify,
     .pythonType = "Names",
     .keyword = "outputs",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.import.outputs = parseOutputs(texts); }},
    {.name = "keep-fp32",
     .form = "GLOB[,GLOB]",
     .help = "Leave these nodes out of --precision and --quantize",
     .arity = Arity::CommaList,
     .scope = Scope::Entry,
     .commands = Commands::AlsoVerify,
     .pythonType = "Names",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.import.keptInFp32 = texts; }},
    {.name = "precision",
     .form = "model|tf32|fp16|bf16",
     .help = "What fp32 may be rounded to (model: nothing)",
     .commands = Commands::AlsoVerify,
     .pythonType = R"(Literal["model", "tf32", "fp16", "bf16"])",
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions&) {
           options.precision = parseChoice("--precision", texts[0], kPrecisions);
         }},
    {.name = "quantize",
     .form = "int8|int4|fp8[:group=32,...]",
     .help = "Round the weights, and with --calibrate the activations too",
     .commands = Commands::AlsoVerify,
     .pythonType = "str",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.quantize = parseQuantize(texts[0]); }},
    {.name = "calibrate",
     .form = "FILE.npz",
     .help = "Real inputs by name, with samples along the first axis",
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.calibration = readCalibration(texts[0]); }},
    {.name = "memory-limit",
     .form = "2GiB",
     .help = "Trade speed for memory until the total fits, or refuse now",
     .commands = Commands::AlsoVerify,
     .pythonType = "int | str",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.memoryLimit = parseBytes("--memory-limit", texts[0]); }},
    {.name = "nvcc",
     .form = "PATH",
     .help = "Instead of the one on PATH or under CUDA_HOME",
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.target.nvcc = texts[0]; }},
    {.name = "host",
     .form = "aarch64|x86-64",
     .help = "The processor beside a CUDA library's GPU (default: this machine's)",
     .pythonType = R"(Literal["aarch64", "x86-64"])",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.target.host = texts[0]; }},
    {.name = "plugin",
     .form = "FILE",
     .help = "C or CUDA source of custom operators",
     .arity = Arity::Repeated,
     .commands = Commands::AlsoInspect,
     .recorded = Recorded::No,
     .pythonType = "StrPath | Sequence[StrPath]",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { addPlugins({texts.begin(), texts.end()}, options); }},
    {.name = "io-type",
     .form = "GLOB=fp16|bf16|fp32",
     .help = "Change the type of floating-point inputs, outputs or state",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .pythonType = R"(Mapping[str, Literal["fp16", "bf16", "fp32"]])",
     .keyword = "io_types",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const std::string& text : texts) {
             entry.import.portTypes.push_back(parsePortType(text));
           }
         }},
    {.name = "assume",
     .form = "'batch*seq<=8192'",
     .help = "Plan memory for the shapes that meet a condition, and refuse others",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .pythonType = "Names",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.assumptions = texts; }},
    {.name = "state",
     .form = "'present.*=past.*'",
     .help = "Keep outputs in the context, as the next run's inputs",
     .arity = Arity::Repeated,
     .pythonType = "Mapping[str, str]",
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions& entry) {
           if (options.entries.size() > 1) refuseUsage("--state is for a library of one entry");
           for (const std::string& text : texts) {
             entry.import.state.push_back(parseRenaming("--state", text));
           }
         }},
    {.name = "decoder",
     .form = "TOKENS",
     .help = "Compile a language model that keeps this much context, and takes only new tokens",
     .pythonType = "int",
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions& entry) {
           if (options.entries.size() > 1) refuseUsage("--decoder is for a library of one entry");
           entry.import.decoder = parseExtent("--decoder", texts[0]);
           if (entry.import.decoder < 2) refuseUsage("--decoder needs at least 2 tokens");
         }},
    {.name = "slots",
     .form = "N",
     .help = "Let a decoder keep this many sequences, and advance any of them in one run",
     .pythonType = "int",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           constexpr int64_t kMostSlots = 1024;
           requireDecoder("--slots", entry);
           entry.import.slots = parseExtent("--slots", texts[0]);
           if (entry.import.slots < 2 || entry.import.slots > kMostSlots)
             refuseUsage("--slots is from 2 to {}: a library has one without it", kMostSlots);
         }},
    {.name = "cache",
     .form = "fp16|bf16|int8",
     .help = "Store a decoder's cache in this type",
     .pythonType = R"(Literal["fp16", "bf16", "int8"])",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           requireDecoder("--cache", entry);
           entry.import.cacheType = parseChoice("--cache", texts[0], kCacheTypes);
         }},
    {.name = "encoder",
     .form = "MODEL",
     .help = "Add an entry 'encode' for the model whose results a decoder attends to",
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           requireDecoder("--encoder", entry);
           entry.import.encoder = texts[0];
         }},
    {.name = "tuning",
     .form = "FILE.json",
     .help = "Use the kernels that `saliconc tune` measured to be faster",
     .commands = Commands::AlsoVerify,
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions&) {
           options.tuning = std::make_shared<Tuning>(readTuning(texts[0]));
         }},
    {.name = "no-size-classes",
     .help = "Choose kernels for the largest shapes alone, which compiles sooner",
     .arity = Arity::Switch,
     .pythonType = "bool",
     .read = [](const FlagTexts&, CompileOptions& options,
                EntryOptions&) { options.hasSizeClasses = false; }},
    {.name = "cudnn",
     .help = "Let cuDNN run the convolutions that it is faster at",
     .arity = Arity::Switch,
     .pythonType = "bool",
     .read = [](const FlagTexts&, CompileOptions& options,
                EntryOptions&) { options.callsCudnn = true; }},
    {.name = "weights",
     .form = "embedded|external|replaceable",
     .help = "external: in NAME.weights, beside the library; replaceable: for `repack` too",
     .pythonType = R"(Literal["embedded", "external", "replaceable"])",
     .read =
         [](const FlagTexts& texts, CompileOptions& options, EntryOptions&) {
           options.weights = parseChoice("--weights", texts[0], kStorages);
         }},
    {.name = "report",
     .form = "FILE.json|FILE.html",
     .help = "Write the kernels and the memory plan",
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.report = parseReportPath(texts[0]); }},
    {.name = "emit-source",
     .form = "DIR",
     .help = "Write the kernels' CUDA C++ or LLVM IR",
     .recorded = Recorded::No,
     .pythonType = "StrPath",
     .read = [](const FlagTexts& texts, CompileOptions& options,
                EntryOptions&) { options.sourceFolder = texts[0]; }},
    {.name = "depfile",
     .form = "FILE",
     .help = "Write the files that were read, as a rule for Make",
     .recorded = Recorded::No,
     .pythonType = "StrPath"},
    {.name = "print-ir",
     .help = "Print the graph after each stage",
     .arity = Arity::Switch,
     .recorded = Recorded::No,
     .pythonType = "bool",
     .read =
         [](const FlagTexts&, CompileOptions& options, EntryOptions&) {
           options.afterPass = [](std::string_view pass, AnyForm program) {
             printGraph(pass, toString(program, {.origins = true}));
           };
         }},
    {.name = "diagnostics",
     .form = "text|json",
     .help = "json: errors and notes as an object a line",
     .commands = Commands::AlsoInspect,
     .recorded = Recorded::No,
     .pythonType = R"(Literal["text", "json"])"},
    {.name = "loss",
     .form = "mse|bce|cross-entropy[:axis=N,...]",
     .help = "Add an input 'target' and a first output 'loss'",
     .scope = Scope::Entry,
     .group = "Training",
     .pythonType = "str",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.training.loss = parseLoss(texts[0]); }},
    {.name = "train",
     .form = "OPTIMIZER[:lr=0.1,...]",
     .help = "Make each run a step of sgd, nesterov, adagrad, adadelta, rmsprop, adam or adamw",
     .scope = Scope::Entry,
     .group = "Training",
     .pythonType = "str",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.training.step = parseOptimizer(texts[0]); }},
    {.name = "trainable",
     .form = "GLOB[,GLOB]",
     .help = "The initializers to train (default: by the metadata, else all weights)",
     .arity = Arity::CommaList,
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "Names",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.training.trainable = texts; }},
    {.name = "group",
     .form = "GLOB[,GLOB]:SETTING=X[,...]",
     .help = "Give these weights their own settings of the optimiser",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "Names",
     .keyword = "groups",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const std::string& text : texts) {
             entry.training.groups.push_back(parseGroup(text, entry.training.step.value()));
           }
         }},
    {.name = "loss-only",
     .help = "Have a step return its loss and no other output",
     .arity = Arity::Switch,
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "bool",
     .read = [](const FlagTexts&, CompileOptions&,
                EntryOptions& entry) { entry.training.returnsOnlyLoss = true; }},
    {.name = "split-step",
     .help = "Have a run only add up gradients, which the entry 'update' then applies",
     .arity = Arity::Switch,
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "bool",
     .read = [](const FlagTexts&, CompileOptions&,
                EntryOptions& entry) { entry.training.step.value().part = StepPart::Backward; }},
    {.name = "clip-norm",
     .form = "X",
     .help = "Bound the length of all gradients together",
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "float",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           entry.training.step.value().clipNorm = parsePositive("--clip-norm", texts[0]);
         }},
    {.name = "clip-value",
     .form = "X",
     .help = "Bound each element of a gradient",
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "float",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           entry.training.step.value().clipValue = parsePositive("--clip-value", texts[0]);
         }},
    {.name = "max-norm",
     .form = "GLOB=X[:AXIS]",
     .help = "After a step, bound the length of each row of these weights",
     .arity = Arity::Repeated,
     .scope = Scope::Entry,
     .group = "Training",
     .needs = "train",
     .pythonType = "Mapping[str, float | tuple[float, int]]",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           for (const std::string& text : texts) {
             entry.training.caps.push_back(parseCap(text));
           }
         }},
    {.name = "mode",
     .form = "model|train|eval",
     .help = "Whether dropout and batch normalisation train (model: as the file says)",
     .scope = Scope::Entry,
     .group = "Training",
     .pythonType = R"(Literal["model", "train", "eval"])",
     .read =
         [](const FlagTexts& texts, CompileOptions&, EntryOptions& entry) {
           entry.import.mode = parseChoice("--mode", texts[0], kModes);
         }},
    {.name = "gradients",
     .form = "GLOB[,GLOB]",
     .help = "Also return NAME.grad, the first output's gradient, for these initializers",
     .arity = Arity::CommaList,
     .scope = Scope::Entry,
     .group = "Training",
     .excludes = "train",
     .pythonType = "Names",
     .read = [](const FlagTexts& texts, CompileOptions&,
                EntryOptions& entry) { entry.training.gradients = texts; }},
    {.name = "entry",
     .form = "NAME[=MODEL]",
     .help = "Start another function over the same weights, with the flags that follow",
     .scope = Scope::Entry,
     .recorded = Recorded::No,
     .group = "Training"},
};

}  // namespace

std::span<const Flag> flagTable() { return kFlags; }

const Flag& flagNamed(std::string_view name) {
  const Flag* flag = std::ranges::find(kFlags, name, &Flag::name);
  expect(flag != std::end(kFlags), "there is no flag of that name");
  return *flag;
}

}  // namespace salicon
