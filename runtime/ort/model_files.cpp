// The host may have a protobuf of its own, so this writes the wire format itself. The numbers of
// the fields are onnx.proto's.
#include "runtime/ort/model_files.h"

#include <map>

namespace salicon::ort {
namespace {

constexpr const char* kWeightsName = "weights";

struct Message {
  Message& integer(int field, int64_t value) {
    varint(field << 3);
    return varint(value);
  }
  Message& real(int field, float value) {
    varint(field << 3 | 5);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Message& text(int field, std::string_view value) {
    varint(field << 3 | 2).varint(value.size());
    bytes += value;
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes); }

  Message& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
    return *this;
  }

  std::string bytes;
};

namespace model_field {
constexpr int kIrVersion = 1, kGraph = 7, kOpset = 8, kDomain = 1, kVersion = 2;
}
namespace graph_field {
constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13;
}
namespace node_field {
constexpr int kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7;
}
namespace attribute_field {
constexpr int kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7,
              kInts = 8, kStrings = 9, kType = 20;
}
namespace tensor_field {
constexpr int kDims = 1, kType = 2, kStrings = 6, kName = 8, kRaw = 9, kExternal = 13,
              kLocation = 14, kKey = 1, kValue = 2;
}
namespace type_field {
constexpr int kName = 1, kType = 2, kTensor = 1, kSequence = 4, kElement = 1, kShape = 2, kDim = 1,
              kSize = 1, kParameter = 2;
}

/// In a body, a type that is no tensor's is left out. Elsewhere it is enough to say that it is
/// none.
Message describe(Ort::ConstValueInfo value, bool isInBody) {
  Message info;
  info.text(type_field::kName, value.GetName());
  const OrtTypeInfo* known = nullptr;
  const Ort::Status status(Ort::GetApi().GetValueInfoTypeInfo(value, &known));
  if (!known) return info;
  const Ort::ConstTypeInfo type(known);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) {
    if (!isInBody) info.message(type_field::kType, Message().message(type_field::kSequence, {}));
    return info;
  }
  const auto declared = type.GetTensorTypeAndShapeInfo();
  Message tensor;
  tensor.integer(type_field::kElement, declared.GetElementType());
  if (declared.HasShape()) {
    const std::vector<const char*> names = declared.GetSymbolicDimensions();
    Message shape;
    for (size_t axis = 0; const int64_t size : declared.GetShape()) {
      const std::string_view name = names[axis++];
      Message extent;
      if (size >= 0) extent.integer(type_field::kSize, size);
      if (size < 0 && !name.empty()) extent.text(type_field::kParameter, name);
      shape.message(type_field::kDim, extent);
    }
    tensor.message(type_field::kShape, shape);
  }
  return info.message(type_field::kType, Message().message(type_field::kTensor, tensor));
}

template <typename Element>
Element valueOf(Ort::ConstOpAttr attribute) {
  Element value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename Element>
std::vector<Element> valuesOf(Ort::ConstOpAttr attribute) {
  std::vector<Element> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

class GraphWriter {
 public:
  explicit GraphWriter(UnnamedFile& weights) : weights_(weights) {}

  Message graph(Ort::ConstGraph source, const Values& inputs, const Values& outputs, bool isBody) {
    Message written;
    written.text(graph_field::kName, "graph");
    std::map<std::string, Ort::ConstValueInfo> constants;
    const auto note = [&](const Values& values) {
      for (const Ort::ConstValueInfo& each : values) {
        if (each && each.IsConstantInitializer()) constants.emplace(each.GetName(), each);
      }
    };
    note(source.GetInitializers());
    for (const Ort::ConstNode& each : source.GetNodes()) {
      written.message(graph_field::kNode, node(each));
      if (!isBody) note(each.GetImplicitInputs());
    }
    for (const Ort::ConstValueInfo& input : inputs) {
      constants.erase(input.GetName());
      written.message(graph_field::kInput, describe(input, isBody));
    }
    for (const auto& [name, constant] : constants) {
      Ort::ConstValue value;
      Ort::ThrowOnError(constant.GetInitializer(value));
      written.message(graph_field::kInitializer, tensor(value).text(tensor_field::kName, name));
    }
    for (const Ort::ConstValueInfo& output : outputs)
      written.message(graph_field::kOutput, describe(output, isBody));
    return written;
  }

 private:
  Message node(Ort::ConstNode source) {
    Message written;
    for (const Ort::ConstValueInfo& each : source.GetInputs())
      written.text(node_field::kInput, each ? each.GetName() : "");
    for (const Ort::ConstValueInfo& each : source.GetOutputs())
      written.text(node_field::kOutput, each ? each.GetName() : "");
    written.text(node_field::kName, source.GetName());
    written.text(node_field::kOpType, source.GetOperatorType());
    std::map<std::string, Message> attributes;
    try {
      for (const Ort::ConstOpAttr& each : source.GetAttributes())
        attributes[each.GetName()] = attribute(each);
    } catch (const Ort::Exception&) {
      // The C API cannot show every kind of attribute. The node then stays with onnxruntime.
      return written.text(node_field::kDomain, "unreadable");
    }
    for (const auto& [name, body] : source.GetSubgraphs()) {
      constexpr int kGraphType = 5;
      attributes[name]
          .integer(attribute_field::kType, kGraphType)
          .message(attribute_field::kGraph,
                   graph(body, body.GetInputs(), body.GetOutputs(), /*isBody=*/true));
    }
    for (auto& [name, each] : attributes)
      written.message(node_field::kAttribute, each.text(attribute_field::kName, name));
    return written.text(node_field::kDomain, source.GetDomain());
  }

  Message attribute(Ort::ConstOpAttr source) {
    enum : uint8_t { kFloat = 1, kInt, kString, kTensor, kFloats = 6, kInts, kStrings };
    Message written;
    const auto typed = [&](int type) { return written.integer(attribute_field::kType, type); };
    switch (source.GetType()) {
      case ORT_OP_ATTR_FLOAT:
        written.real(attribute_field::kFloat, valueOf<float>(source));
        return typed(kFloat);
      case ORT_OP_ATTR_INT:
        written.integer(attribute_field::kInt, valueOf<int64_t>(source));
        return typed(kInt);
      case ORT_OP_ATTR_STRING:
        written.text(attribute_field::kString, valueOf<std::string>(source));
        return typed(kString);
      case ORT_OP_ATTR_FLOATS:
        for (const float each : valuesOf<float>(source))
          written.real(attribute_field::kFloats, each);
        return typed(kFloats);
      case ORT_OP_ATTR_INTS:
        for (const int64_t each : valuesOf<int64_t>(source))
          written.integer(attribute_field::kInts, each);
        return typed(kInts);
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& each : valuesOf<std::string>(source))
          written.text(attribute_field::kStrings, each);
        return typed(kStrings);
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value value;
        Ort::ThrowOnError(source.GetTensorAttributeAsOrtValue(value));
        written.message(attribute_field::kTensor, tensor(value.GetConst()));
        return typed(kTensor);
      }
      case ORT_OP_ATTR_GRAPH:
        return written;
      default:
        throw Ort::Exception("an attribute of an unknown type", ORT_NOT_IMPLEMENTED);
    }
  }

  Message tensor(Ort::ConstValue value) {
    constexpr size_t kMostInlineBytes = 1024;
    constexpr int64_t kAlignment = 64;
    const auto type = value.GetTensorTypeAndShapeInfo();
    Message written;
    for (const int64_t size : type.GetShape()) written.integer(tensor_field::kDims, size);
    written.integer(tensor_field::kType, type.GetElementType());
    if (type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      for (size_t i = 0; i < type.GetElementCount(); ++i)
        written.text(tensor_field::kStrings, value.GetStringTensorElement(i));
      return written;
    }
    const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()),
                                 value.GetTensorSizeInBytes());
    if (bytes.size() <= kMostInlineBytes) return written.text(tensor_field::kRaw, bytes);
    const auto place = [&](std::string_view key, std::string_view text) {
      written.message(tensor_field::kExternal,
                      Message().text(tensor_field::kKey, key).text(tensor_field::kValue, text));
    };
    place("location", kWeightsName);
    place("offset", std::to_string(weights_.append(bytes, kAlignment)));
    place("length", std::to_string(bytes.size()));
    return written.integer(tensor_field::kLocation, 1);
  }

  UnnamedFile& weights_;
};

}  // namespace

ModelFiles::ModelFiles(Ort::ConstGraph graph) {
  Values inputs = graph.GetInputs();
  std::erase_if(inputs, [](Ort::ConstValueInfo it) { return it.IsConstantInitializer(); });
  Values computed;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output) computed.push_back(output);
    }
  }
  write(graph, inputs, graph.GetOutputs(), computed);
}

ModelFiles::ModelFiles(Ort::ConstGraph graph, Ort::ConstNode fused) {
  write(graph, fused.GetInputs(), fused.GetOutputs(), {});
}

void ModelFiles::write(Ort::ConstGraph graph, const Values& inputs, const Values& outputs,
                       const Values& declared) {
  Message main = GraphWriter(weights_).graph(graph, inputs, outputs, /*isBody=*/false);
  for (const Ort::ConstValueInfo& each : declared)
    main.message(graph_field::kValueInfo, describe(each, /*isInBody=*/false));
  std::map<std::string, int64_t> opsets;
  for (const auto& [domain, version] : graph.GetOperatorSets()) opsets[domain] = version;
  // Before version 4 an initializer had to be an input too.
  Message model;
  model.integer(model_field::kIrVersion, std::max<int64_t>(graph.GetOnnxIRVersion(), 4));
  for (const auto& [domain, version] : opsets) {
    model.message(
        model_field::kOpset,
        Message().text(model_field::kDomain, domain).integer(model_field::kVersion, version));
  }
  model_.append(model.message(model_field::kGraph, main).bytes);
}

std::filesystem::path ModelFiles::restoreIn(const TemporaryFolder& folder) const {
  std::filesystem::path path = folder.path() / "model.onnx";
  std::filesystem::copy_file(model_.path(), path);
  std::filesystem::copy_file(weights_.path(), folder.path() / kWeightsName);
  return path;
}

}  // namespace salicon::ort
