#include "backend/package/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/package/ports.h"
#include "backend/toolchain/c_text.h"
#include "backend/toolchain/runtime_files.h"

namespace salicon {
namespace {

struct Parameter {
  std::string type;
  std::string name;
};

struct Function {
  std::string result;
  /// Without the prefix.
  std::string name;
  /// From runtime/core/functions.h.
  std::string implementation;
  std::vector<Parameter> parameters;
};

/// The members of salicon_interface, and a function that returns it.
std::vector<Function> commonFunctions() {
  const std::string status = "salicon_status";
  const Parameter options = {"const salicon_options*", "options"};
  const Parameter why = {"salicon_message*", "why"};
  const Parameter model = {"salicon_model*", "model"};
  const Parameter context = {"salicon_context*", "context"};
  const Parameter name = {"const char*", "name"};
  const Parameter path = {"const char*", "path"};
  const Parameter bytes = {"uint64_t", "bytes"};
  const auto placeFor = [](const Parameter& it) { return Parameter{it.type + "*", it.name}; };
  const std::vector<Parameter> call = {context,
                                       {"size_t", "entry"},
                                       {"const salicon_tensor*", "inputs"},
                                       {"size_t", "input_count"},
                                       {"salicon_tensor*", "outputs"},
                                       {"size_t", "output_count"}};
  std::vector<Parameter> callOnStream = call;
  callOnStream.push_back({"void*", "stream"});
  return {
      {"const salicon_interface*", "interface", "saliconInterface", {}},
      {"const salicon_info*", "info", "saliconInfo", {}},
      {status, "supported", "saliconSupported", {options, why}},
      {status, "model_create", "saliconModelCreate", {options, placeFor(model), why}},
      {status, "context_create", "saliconContextCreate", {model, options, placeFor(context), why}},
      {"void", "model_destroy", "saliconModelDestroy", {model}},
      {"void", "context_destroy", "saliconContextDestroy", {context}},
      {status, "output_shapes", "saliconOutputShapes", call},
      {status, "run", "saliconRun", call},
      {status, "enqueue", "saliconEnqueue", callOnStream},
      {status, "wait", "saliconWait", {context}},
      {"const char*", "last_error", "saliconLastError", {{"const salicon_context*", "context"}}},
      {status, "reset", "saliconReset", {context}},
      {status,
       "observe",
       "saliconObserve",
       {context, {"salicon_observer*", "observer"}, {"void*", "user"}}},
      {"const char*", "choices", "saliconChoices", {{"const salicon_context*", "context"}}},
      {status,
       "set_learning_rate",
       "saliconSetLearningRate",
       {context, {"size_t", "entry"}, {"float", "rate"}}},
      {status, "read_variable", "saliconReadVariable", {context, name, {"void*", "data"}, bytes}},
      {status,
       "write_variable",
       "saliconWriteVariable",
       {context, name, {"const void*", "data"}, bytes}},
      {status, "save", "saliconSave", {context, path}},
      {status, "load", "saliconLoad", {context, path, {"uint32_t", "flags"}}},
      {status, "truncate", "saliconTruncate", {context, {"size_t", "slot"}, {"int64_t", "length"}}},
      {status, "reset_slot", "saliconResetSlot", {context, {"size_t", "slot"}}},
      {status, "copy_slot", "saliconCopySlot", {context, {"size_t", "from"}, {"size_t", "to"}}},
      {status, "save_slot", "saliconSaveSlot", {context, {"size_t", "slot"}, path}},
      {status, "load_slot", "saliconLoadSlot", {context, {"size_t", "slot"}, path}},
      {status,
       "slot_length",
       "saliconSlotLength",
       {context, {"size_t", "slot"}, {"int64_t*", "length"}}},
      {"const salicon_info*",
       "model_info",
       "saliconModelInfo",
       {{"const salicon_model*", "model"}}},
      {status, "move_context", "saliconMoveContext", {context, model}},
      {status,
       "gradients",
       "saliconGradients",
       {context, {"size_t", "entry"}, {"float**", "data"}, {"uint64_t*", "count"}}},
  };
}

/// C has no portable narrow floats or sub-byte integers, so those cross as their bits.
std::string cTypeOf(DType dtype) {
  if (dtype == DType::F32) return "float";
  if (dtype == DType::F64) return "double";
  return fmt::format("{}int{}_t", isSigned(dtype) ? "" : "u", 8 * bytesOf(dtype));
}

bool hasInfer(const std::vector<Port>& ports) {
  const auto isFixed = [](const Port& port) { return isStatic(port.type.shape); };
  return !ports.empty() && std::ranges::all_of(ports, isFixed);
}

/// Whether it is a model for inference and nothing more, whose entry needs no name.
bool isPlain(const Library& library) {
  return library.entries().size() == 1 && memoryOf(library.plans).variables == 0;
}

Function inferFunction(const Library& library, const EntryPlan& entry) {
  const std::vector<Port>& ports = entry.ports;
  std::vector<Parameter> parameters = {{"salicon_context*", "context"}};
  for (const Port& port : ports) {
    // The role keeps the name clear of keywords and macros.
    std::string name = identifierPart((port.isInput ? "in_" : "out_") + port.name);
    while (std::ranges::find(parameters, name, &Parameter::name) != parameters.end()) {
      name += fmt::format("_{}", parameters.size());
    }
    parameters.push_back({(port.isInput ? "const " : "") + cTypeOf(port.type.dtype) + "*", name});
  }
  return {"salicon_status", isPlain(library) ? "infer" : "run_" + entry.name, "saliconInfer",
          parameters};
}

/// Wraps at 100 columns.
std::string signature(const Function& function, const std::string& prefix) {
  constexpr size_t kColumns = 100;
  std::string text = fmt::format("{} {}_{}(", function.result, prefix, function.name);
  size_t lineStart = 0;
  for (const Parameter& parameter : function.parameters) {
    const std::string declaration = parameter.type + " " + parameter.name;
    const bool isFirst = text.back() == '(';
    if (!isFirst) text += ',';
    if (text.size() - lineStart + declaration.size() + std::size(");") > kColumns) {
      lineStart = text.size() + 1;
      text += "\n    ";
    } else if (!isFirst) {
      text += ' ';
    }
    text += declaration;
  }
  return text + (function.parameters.empty() ? "void)" : ")");
}

std::string namesOf(std::span<const Parameter> parameters) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters) names.emplace_back(parameter.name);
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string definition(const Function& function, const std::string& prefix,
                       const std::string& arguments) {
  return fmt::format("{} {{\n  {}{}({});\n}}\n", signature(function, prefix),
                     function.result == "void" ? "" : "return ", function.implementation,
                     arguments);
}

constexpr std::string_view kHeader = R"(// {prefix}, compiled by saliconc for {target} ({arch}).
//
{ports}
{common}
#ifndef SALICON_MODEL_{prefix}_H
#define SALICON_MODEL_{prefix}_H

#ifdef __cplusplus
extern "C" {{
#endif

// Each is described in salicon_interface, above, which the first returns.
{declarations}
#ifdef __cplusplus
}}
#endif

#endif  // SALICON_MODEL_{prefix}_H
)";

constexpr std::string_view kExports = R"(#include "runtime/core/functions.h"

#pragma GCC visibility push(default)
{}#pragma GCC visibility pop
)";

/// Several static libraries may go into one program, so only a shared one has this.
constexpr std::string_view kFixedSymbol =
    R"(const salicon_interface* salicon_get_interface(uint32_t version) {
  return saliconGetInterface(version);
}
)";

}  // namespace

std::string generateHeader(const Library& library) {
  const std::string prefix = library.prefix();
  std::string ports;
  std::string declarations;
  for (const Function& function : commonFunctions()) {
    declarations += signature(function, prefix) + ";\n";
  }
  for (int index = 0; const EntryPlan& entry : library.entries()) {
    if (!isPlain(library)) {
      ports += fmt::format("// entry  {}\n", entry.name);
      declarations += fmt::format("\nenum {{ {}_entry_{} = {} }};", prefix, entry.name, index++);
    }
    for (const Port& port : entry.ports) {
      const std::string type = cString(describeType(port));
      ports += fmt::format("// {:6} {}: {}\n", port.isInput ? "input" : "output",
                           cString(port.name), type.substr(1, type.size() - 2));
    }
    declarations += '\n';
    if (!hasInfer(entry.ports)) continue;
    declarations += "// `run` on host arrays of the shapes given at the top of this file.\n" +
                    signature(inferFunction(library, entry), prefix) + ";\n";
  }
  return fmt::format(kHeader, fmt::arg("prefix", prefix), fmt::arg("target", targetName(library)),
                     fmt::arg("arch", archName(library.targets())), fmt::arg("ports", ports),
                     fmt::arg("common", runtimeFile("runtime/salicon.h")),
                     fmt::arg("declarations", declarations));
}

std::string generateExports(const Library& library) {
  const std::string prefix = library.prefix();
  std::string definitions(library.isStatic() ? "" : kFixedSymbol);
  for (const Function& function : commonFunctions()) {
    definitions += definition(function, prefix, namesOf(function.parameters));
  }
  for (size_t index = 0; index < library.entries().size(); ++index) {
    const EntryPlan& entry = library.entries()[index];
    if (!hasInfer(entry.ports)) continue;
    const Function infer = inferFunction(library, entry);
    const std::string data = namesOf(std::span(infer.parameters).subspan(1));
    definitions +=
        definition(infer, prefix, fmt::format("context, {}, (const void*[]){{{}}}", index, data));
  }
  return fmt::format(kExports, definitions);
}

}  // namespace salicon
