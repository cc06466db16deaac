#include "tools/saliconc/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <limits>

#include "tools/options/usage_error.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/flags/flag_values.h"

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

void addFlag(CLI::App& command, const Flag& flag, GivenFlags& given) {
  const auto set = [&](const FlagTexts& texts) { given[flag.name] = texts; };
  const std::string help(flag.help);
  CLI::Option* option = nullptr;
  if (flag.arity == Flag::Arity::Switch) {
    option = command.add_flag_callback(flag.dashed(), [set] { set({}); }, help);
  } else if (flag.arity == Flag::Arity::Once) {
    option = command.add_option_function<std::string>(
        flag.dashed(), [set](const std::string& text) { set({text}); }, help);
  } else {
    option =
        command.add_option_function<FlagTexts>(flag.dashed(), set, help)->allow_extra_args(false);
  }
  if (flag.arity == Flag::Arity::CommaList) option->delimiter(',');
  if (!flag.form.empty()) option->option_text(std::string(flag.form));
  if (!flag.group.empty()) option->group(std::string(flag.group));
  if (!flag.needs.empty()) option->needs(flagNamed(flag.needs).dashed());
  if (!flag.excludes.empty()) option->excludes(flagNamed(flag.excludes).dashed());
}

void addFlagsOf(Flag::Commands commands, CLI::App& command, CompileFlags& flags) {
  for (const Flag& flag : flagTable()) {
    if (flag.commands >= commands) addFlag(command, flag, flags.given);
  }
}

/// For one of the table's flags in a command that takes no others.
void addLike(CLI::App& command, const Flag& flag, std::string& value) {
  addValue(command, flag.dashed(), value, std::string(flag.form), std::string(flag.help));
}

/// Acts on `--diagnostics` and takes it out of the words, so that any other slip among them is
/// reported in its format. The parser has it only for the help.
void takeDiagnostics(Words& words) {
  constexpr auto kFormats = std::to_array<FlagWord<MessageFormat>>(
      {{"text", MessageFormat::Text}, {"json", MessageFormat::Json}});
  const std::string flag = flagNamed("diagnostics").dashed();
  Words values;
  for (auto word = words.begin(); word != words.end() && *word != "--";) {
    if (word->starts_with(flag + "=")) {
      values.push_back(word->substr(flag.size() + 1));
      word = words.erase(word);
    } else if (*word == flag && word + 1 != words.end()) {
      values.push_back(word[1]);
      word = words.erase(word, word + 2);
    } else {
      ++word;
    }
  }
  // The last one holds, even for the refusal of an earlier one.
  if (!values.empty()) setMessageFormat(parseChoice(flag, values.back(), kFormats));
  for (const std::string& value : values) parseChoice(flag, value, kFormats);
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
    GivenFlags& given = flags.entries.emplace_back();
    for (const Flag& flag : flagTable()) {
      if (flag.scope == Flag::Scope::Entry) addFlag(section, flag, given);
    }
    section.parse(std::vector(std::reverse_iterator(end), std::reverse_iterator(start)));
    std::ranges::copy(section.remaining(), std::back_inserter(words));
    start = end;
  }
}

void addCompile(CLI::App& app, CompileFlags& flags) {
  CLI::App& command = *app.add_subcommand("compile", "Compile a model (the default command)");
  addValue(command, "model", flags.model, "MODEL", "An ONNX file")->required();
  addFlagsOf(Flag::Commands::Compile, command, flags);
  command.callback([&] { compileCommand(flags); });
}

void addVerify(CLI::App& app, VerifyFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("verify", "Compile a model, and compare it with a float64 reference");
  addValue(command, "model", flags.compile.model, "MODEL",
           "An ONNX file, or a folder in ONNX's test layout")
      ->required();
  addFlagsOf(Flag::Commands::AlsoVerify, command, flags.compile);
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

void addTune(CLI::App& app, TuneFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("tune", "Time a model's kernels on this machine, for --tuning");
  addValue(command, "model", flags.compile.model, "MODEL", "An ONNX file")->required();
  addValue(command, "-o", flags.destination, "FILE.json", "The file to write, or to go on with")
      ->required();
  addCount(command, "--budget", flags.budget, 0,
           "Seconds to spend (default: 240); 0 only lists the candidates");
  // Its libraries are its own, so the flags that name other files to write have no meaning.
  const Words omitted{"o", "tuning", "report", "emit-source", "depfile", "print-ir"};
  for (const Flag& flag : flagTable()) {
    if (std::ranges::count(omitted, flag.name) == 0) addFlag(command, flag, flags.compile.given);
  }
  addList(command, "--input", flags.session.inputs, "NAME=FILE",
          "A .npy, .npz or .pb file; other inputs get seeded values");
  addCount(command, "--threads", flags.session.threads, 1,
           "CPU threads (default: one a processor)");
  addCount(command, "--device", flags.session.device, 0, "The GPU (default: 0)");
  command.callback([&] { tuneCommand(flags); });
}

void addInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command = *app.add_subcommand("inspect", "Describe a model or a library");
  addValue(command, "file", flags.compile.model, "MODEL|LIB", "An ONNX file, or a compiled model")
      ->required();
  addFlagsOf(Flag::Commands::AlsoInspect, command, flags.compile);
  command.add_flag("--json", flags.json, "Print a model's inputs, outputs and metadata as JSON");
  command.callback([&] { inspectCommand(flags); });
}

/// These two are for the sessions of this release alone, so the help leaves them out.
void addSessionsCommands(CLI::App& app, SpecializeFlags& flags) {
  CLI::App& specialize = *app.add_subcommand("specialize");
  CLI::App& partition = *app.add_subcommand("partition");
  for (CLI::App* command : {&specialize, &partition}) {
    command->group("")->add_option("model", flags.compile.model)->required();
    addFlagsOf(Flag::Commands::Compile, *command, flags.compile);
  }
  addList(specialize, "--run", flags.run, "INPUT=SHAPE", "");
  addList(specialize, "--refused", flags.refused, "LIB", "");
  addList(specialize, "--reason", flags.reasons, "TEXT", "");
  addList(specialize, "--implied", flags.implied, "NAME=RANGE", "");
  specialize.add_flag("--strict", flags.isStrict);
  specialize.add_flag("--part", flags.isPart);
  specialize.callback([&] { specializeCommand(flags); });
  partition.callback([&] { partitionCommand(flags.compile); });
}

void addDoctor(CLI::App& app, std::string& nvcc) {
  CLI::App& command = *app.add_subcommand("doctor", "Check this machine's tools, driver and GPU");
  addLike(command, flagNamed("nvcc"), nvcc);
  command.callback([&] { doctorCommand(nvcc); });
}

void addExport(CLI::App& app, ExportFlags& flags) {
  CLI::App& command = *app.add_subcommand("export", "Write a checkpoint's weights into a model");
  addValue(command, "model", flags.model, "MODEL", "An ONNX file")->required();
  addValue(command, "checkpoint", flags.checkpoint, "CHECKPOINT", "A safetensors file")->required();
  addValue(command, "-o", flags.destination, "FILE", "The ONNX file to write")->required();
  command.callback([&] { exportCommand(flags); });
}

void addRepack(CLI::App& app, RepackFlags& flags) {
  CLI::App& command = *app.add_subcommand("repack", "Pack other weights for a compiled library");
  addValue(command, "library", flags.library, "LIB", "Compiled with --weights replaceable")
      ->required();
  addValue(command, "source", flags.sources, "MODEL|CHECKPOINT...",
           "ONNX files of the same graphs, or checkpoints; ENTRY=FILE says for which")
      ->required();
  addValue(command, "-o", flags.destination, "FILE.weights", "The file to write")->required();
  command.callback([&] { repackCommand(flags); });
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
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) commands.push_back(command->get_name());
  }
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
  TuneFlags tuneFlags;
  ExportFlags exportFlags;
  RepackFlags repackFlags;
  InspectFlags inspectFlags;
  SpecializeFlags specializeFlags;
  std::string doctorsNvcc;
  addCompile(app, compileFlags);
  addRun(app, runFlags);
  addBench(app, benchFlags);
  addVerify(app, verifyFlags);
  addTune(app, tuneFlags);
  addExport(app, exportFlags);
  addRepack(app, repackFlags);
  addInspect(app, inspectFlags);
  addDoctor(app, doctorsNvcc);
  addSessionsCommands(app, specializeFlags);
  app.add_subcommand("operators", "List the operators, with their limits")
      ->callback(operatorsCommand);
  app.add_subcommand("python-keywords")->group("")->callback(keywordsCommand);
  std::string unread;
  for (const char* name : {"run", "bench", "export", "repack", "doctor", "operators"}) {
    addLike(*app.get_subcommand(name), flagNamed("diagnostics"), unread);
  }
  takeDiagnostics(words);

  if (words.empty() || !namesCommand(app, words.front())) words.insert(words.begin(), "compile");
  const std::string command = words.front();
  const Words flags = flagsOf(app, command);
  words = withDashedFilesMarked(words, flags);
  refuseMistypedCommand(words, commandsOf(app));
  const Words typed = words;
  try {
    if (command == "compile") takeEntries(words, compileFlags);
    if (command == "tune") takeEntries(words, tuneFlags.compile);
    if (command == "specialize") takeEntries(words, specializeFlags.compile);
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
