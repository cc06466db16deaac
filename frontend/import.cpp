#include "frontend/import.h"

#include <algorithm>
#include <set>

#include "frontend/boundary/decoder.h"
#include "frontend/boundary/encoder.h"
#include "frontend/boundary/inputs.h"
#include "frontend/boundary/keep_fp32.h"
#include "frontend/boundary/port_types.h"
#include "frontend/boundary/state.h"
#include "frontend/import_proto.h"
#include "frontend/importer/walk.h"
#include "frontend/onnx/cut.h"
#include "frontend/onnx/digest.h"
#include "frontend/onnx/dimensions.h"
#include "frontend/onnx/model_file.h"
#include "frontend/onnx/structure.h"
#include "frontend/onnx/untie.h"
#include "frontend/parted_dimensions.h"
#include "ir/graph/rewrite.h"

namespace salicon {
namespace frontend {
namespace {

Opsets checkedOpsets(const onnx::ModelProto& model) {
  Opsets opsets = opsetsOf(model.opset_import());
  // Before IR version 3 there was one opset, and a model did not name it.
  opsets.emplace("", 1);
  requireKnown(opsets, "");
  return opsets;
}

/// A library's inputs and outputs are numeric tensors. A type that is not declared passes.
void requireTensor(const char* side, const onnx::ValueInfoProto& info) {
  const onnx::TypeProto& type = info.type();
  // Only a ZipMap makes a sequence of maps, and its importer gives the matrix instead.
  if (side == std::string_view("output") && type.sequence_type().elem_type().has_map_type()) return;
  const char* kind = type.has_sequence_type()        ? "a sequence"
                     : type.has_optional_type()      ? "an optional"
                     : type.has_map_type()           ? "a map"
                     : type.has_sparse_tensor_type() ? "a sparse tensor"
                     : type.tensor_type().elem_type() == onnx::TensorProto::STRING
                         ? "a tensor of strings"
                         : nullptr;
  if (!kind) return;
  Error error(ErrorCode::ModelRefused,
              "{} '{}' is {}, and a library takes and returns only numeric tensors", side,
              info.name(), kind);
  if (side == std::string_view("input")) throw std::move(error).withNode("Input", info.name());
  throw std::move(error)
      .withNode("Output", info.name())
      .withOption({"output", "NAME"}, "for each tensor that you want");
}

DeclaredInput declare(const onnx::ValueInfoProto& info) {
  return {info.name(), toDType(info.type().tensor_type().elem_type()), declaredShape(info)};
}

/// Lets `--const` replace any initializer, as it does one that is also an input.
void declareFrozenInitializers(onnx::GraphProto& graph, const ImportOptions& options) {
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    const auto isIt = [&](const auto& input) { return input.name() == tensor.name(); };
    if (!options.constants.contains(tensor.name()) || std::ranges::any_of(graph.input(), isIt)) {
      continue;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(tensor.name());
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    auto& shape = *type.mutable_shape();
    for (const int64_t extent : tensor.dims()) shape.add_dim()->set_dim_value(extent);
  }
}

Texts namesOf(const auto& items) {
  Texts names;
  for (const auto& item : items) names.push_back(item.name());
  return names;
}

/// A decoder's cache can be rewound, so a window only masks its tokens and evicts none.
void keepWholeCaches(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (qualifiedName(node) != "com.microsoft.GroupQueryAttention") continue;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.name() == "sliding_window_cache") attribute.set_i(0);
    }
  }
}

std::optional<Decoder> decoderOf(onnx::GraphProto& graph, const ImportOptions& options,
                                 Decoder::Part part) {
  if (!options.decoder) return std::nullopt;
  keepWholeCaches(graph);
  Texts inputs = namesOf(graph.input());
  for (const onnx::TensorProto& tensor : graph.initializer()) std::erase(inputs, tensor.name());
  return Decoder(std::move(inputs), namesOf(graph.output()), headSizesOfCaches(graph), options,
                 part);
}

/// Cuts the graph to `--output`, and to the outputs that replace the state which those need.
void cutToOptions(onnx::GraphProto& graph, const ImportOptions& options,
                  const std::map<std::string, std::string>& state) {
  Texts outputs = options.outputs;
  for (size_t count = 0; count != outputs.size();) {
    count = outputs.size();
    const std::set<std::string, std::less<>> needed = namesNeeded(graph, outputs);
    for (const auto& [output, input] : state) {
      if (needed.contains(input) && std::ranges::count(outputs, output) == 0)
        outputs.push_back(output);
    }
  }
  cutTo(graph, outputs);
}

/// These accept a batch of any size even where their target shape has the exporter's 1 in it.
bool takesItsShapeFromTheExporter(const onnx::NodeProto& node) {
  const std::string name = qualifiedName(node);
  return (name == "Reshape" || name == "Resize") && node.input_size() > 0 &&
         node.output_size() > 0 && !node.output(0).empty();
}

Graph importGraph(onnx::ModelProto& model, const std::filesystem::path& path,
                  const ImportOptions& given, VaryingShapes* varyingShapes,
                  Decoder::Part part = Decoder::Part::Step) {
  if (!given.variables.empty()) untieInitializers(model);
  if (given.guards) nameAllWeights(model);
  onnx::GraphProto& main = *model.mutable_graph();
  const std::optional<Decoder> decoder = decoderOf(main, given, part);
  const ImportOptions& options = decoder ? decoder->options() : given;
  Scope scope{checkedOpsets(model)};
  declareFrozenInitializers(main, options);
  // Before the cut, so that the same flags serve with and without `--output`.
  std::set<std::string> otherNames = boundableNames(model);
  if (part == Decoder::Part::CrossCache)
    otherNames.insert({Decoder::kPastTokens, Decoder::kNewTokens});
  const auto state = matchState(options, namesOf(main.output()), namesOf(main.input()));
  if (!options.outputs.empty()) cutToOptions(main, options, state);
  for (const onnx::ValueInfoProto& input : main.input()) requireTensor("input", input);
  for (const onnx::ValueInfoProto& output : main.output()) requireTensor("output", output);
  const Functions functions(model, options.plugins);
  functions.requireSupported(main, scope.opsets);
  if (main.output().empty()) refuse("the model has no outputs");

  Graph graph;
  Builder b(graph);
  ImportContext context{b,
                        KnownIntegers(b),
                        {b, context.known, options.dimensions},
                        {graph, b},
                        {graph, b, options.variables, options.guards, options.scope},
                        options.mode};
  Walk walk(functions, path, context);
  walk.computedDimensions = computedDimensions(main);
  walk.defineInitializers(main, scope);

  std::vector<DeclaredInput> declared;
  for (const onnx::ValueInfoProto& input : main.input()) {
    if (scope.values.contains(input.name()) && !options.constants.contains(input.name())) continue;
    declared.push_back(at({"Input", input.name()}, [&] { return declare(input); }));
  }
  Inputs inputs =
      buildInputs(decoder ? decoder->declare(declared) : declared, options, otherNames, b);
  if (decoder) inputs.values.merge(decoder->derivedInputs(declared, b));
  for (const auto& [name, value] : inputs.values) walk.define(name, value, scope);
  size_t checked = 0;
  walk.afterNode = [&](const onnx::NodeProto& node, const Scope& within) {
    for (; checked < graph.shapeGuards().size(); ++checked) {
      requireFreeBatch(inputs, graph.shapeGuards()[checked]);
    }
    if (takesItsShapeFromTheExporter(node) && !within.origin) {
      requireBatchKept(inputs, tensorOf(within.find(node.input(0)), "input 0"),
                       tensorOf(within.find(node.output(0)), "output 0"));
    }
  };
  walk.importNodes(*main.mutable_node(), namesOf(main.output()), scope);
  if (varyingShapes) *varyingShapes = scope.varyingShapes;

  for (const std::string& name : namesOf(main.output())) {
    b.setOrigin({"Output", name});
    at({"Output", name}, [&] {
      const Value value = tensorOf(scope.find(name), "it");
      if (state.contains(name) && scope.varyingShapes.contains(name)) {
        refuse("its rank depends on the run, so it cannot be state");
      }
      if (!state.contains(name) || std::ranges::count(options.outputs, name) > 0)
        decoder ? decoder->addOutput(b, name, value) : graph.addOutput(name, value);
      if (state.contains(name)) addStateOutput(b, name, value, state.at(name));
    });
  }
  requireEmptyCaches(graph);
  context.random.finish();
  context.variables.finish();
  return decoder ? decoder->finish(graph) : std::move(graph);
}

/// With a batch of 1, and the options that are not for the decoder.
Graph importEncoder(const ImportOptions& given) {
  onnx::ModelProto model = readModel(given.encoder);
  ImportOptions options{.dimensions = given.dimensions,
                        .shapes = given.shapes,
                        .mode = given.mode,
                        .plugins = given.plugins,
                        .guards = given.guards,
                        .scope = ImportOptions::kEncodersScope};
  if (!boundableNames(model).contains(Decoder::kNewTokens))
    options.dimensions.erase(Decoder::kNewTokens);
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    const OutlinedShape shape = declaredShape(input).value_or(OutlinedShape());
    if (shape.size() > 1 && !shape[0].name.empty())
      options.dimensions.emplace(shape[0].name, Interval{1, 1});
  }
  return importGraph(model, given.encoder, options, nullptr);
}

Graph importWithEncoder(onnx::ModelProto& model, const std::filesystem::path& path,
                        const ImportOptions& given) {
  EncoderAndDecoder both{importEncoder(given)};
  ImportOptions options = given;
  options.shapes.clear();
  std::erase_if(options.dimensions, [](const auto& it) { return it.first != Decoder::kNewTokens; });
  options.dimensions[Decoder::kEncodedLength] = EncoderAndDecoder::lengthOf(both.encoder).bounds();
  both.step = withoutRedundantNodes(importGraph(model, path, options, nullptr));
  std::vector graphs{&both.encoder, &both.step};
  const auto isCrossCache = [&](Value input) {
    const std::string& name = input->as<Input>()->name;
    return isFromEncoder(name) && input->rank() > 3;
  };
  if (std::ranges::any_of(both.step.inputs(), isCrossCache)) {
    // Importing has taken the weights out of the first copy.
    onnx::ModelProto again = readModel(path);
    graphs.push_back(&both.crossCache.emplace(
        importGraph(again, path, options, nullptr, Decoder::Part::CrossCache)));
  }
  keepInFp32(graphs, given.keptInFp32);
  if (given.cacheType && isFloat(*given.cacheType)) both.keptAs = given.cacheType;
  Graph decoding = both.decodingEntry();
  Graph encoding = both.encodingEntry();
  retypePorts({&decoding, &encoding}, given);
  return given.isEncoding ? std::move(encoding) : std::move(decoding);
}

}  // namespace

Graph importProto(onnx::ModelProto& model, const std::filesystem::path& path,
                  const ImportOptions& options, VaryingShapes* varyingShapes) {
  if (!options.encoder.empty()) return importWithEncoder(model, path, options);
  partDimensions(model, options,
                 [&](onnx::ModelProto& copy) { return importGraph(copy, path, options, nullptr); });
  Graph graph = importGraph(model, path, options, varyingShapes);
  keepInFp32({&graph}, options.keptInFp32);
  retypePorts({&graph}, options);
  return graph;
}

}  // namespace frontend

Graph importModel(const std::filesystem::path& path, const ImportOptions& options,
                  VaryingShapes* varyingShapes) {
  onnx::ModelProto model = frontend::readModel(path);
  return frontend::importProto(model, path, options, varyingShapes);
}

uint64_t digestOfWeights(const std::filesystem::path& path) {
  onnx::ModelProto model = frontend::readModel(path);
  return frontend::digestOfTensors(model, path);
}

ModelStructure readStructure(const std::filesystem::path& path,
                             std::map<std::string, Tensor>& values) {
  onnx::ModelProto model = frontend::readModel(path);
  frontend::nameAllWeights(model);
  return frontend::structureOf(model, path, values);
}

Graph importText(const std::string& text, const ImportOptions& options) {
  onnx::ModelProto model = frontend::parseModel(text);
  return frontend::importProto(model, {}, options, nullptr);
}

}  // namespace salicon
