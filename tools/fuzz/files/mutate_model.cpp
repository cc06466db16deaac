// Most changes to a model's bytes leave no model. These change its fields instead, and so reach the
// operators' importers.
#include <google/protobuf/reflection.h>
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "tools/fuzz/files/harness.h"

namespace salicon::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// A field that is set, or one element of it.
struct Site {
  Message* message;
  const FieldDescriptor* field;
  int index;
};

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, unsigned seed) : random_(seed) { collect(model); }

  void mutate() {
    const Site site = any(sites_);
    if (below(4) == 0 && !nodes_.empty()) return mutateNode(*any(nodes_));
    if (below(8) == 0) return resize(site);
    switch (site.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return set<int32_t>(site, below(27), &Reflection::SetInt32);
      case FieldDescriptor::CPPTYPE_INT64:
        return set<int64_t>(site, integer(), &Reflection::SetInt64);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return set<float>(site, real(), &Reflection::SetFloat);
      case FieldDescriptor::CPPTYPE_STRING:
        return set<std::string>(site, any(words_), &Reflection::SetString);
      default:
        return resize(site);
    }
  }

 private:
  using Reflection = google::protobuf::Reflection;

  size_t below(size_t count) { return random_() % count; }

  template <typename Items>
  typename Items::value_type any(const Items& items) {
    return items[below(items.size())];
  }

  int64_t integer() {
    if (below(4) != 0) return static_cast<int64_t>(below(12)) - 3;
    const int64_t large = below(4) == 0 ? INT64_MAX : (int64_t{1} << below(63)) - below(2);
    return below(4) == 0 ? ~large : large;
  }

  float real() {
    const std::array<float, 6> edges = {NAN, INFINITY, -INFINITY, 0.5F, 1e-30F, 1e30F};
    return below(2) == 0 ? any(edges) : static_cast<float>(integer());
  }

  void collect(Message& message) {
    if (auto* node = dynamic_cast<onnx::NodeProto*>(&message)) nodes_.push_back(node);
    const Reflection& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const bool isList = field->is_repeated();
      const int count = isList ? reflection.FieldSize(message, field) : 1;
      for (int index = 0; index < count; ++index) {
        // A long list of numbers is no more interesting than a short one.
        if (index < 6) sites_.push_back({&message, field, index});
        if (field->type() == FieldDescriptor::TYPE_STRING) {
          words_.push_back(isList ? reflection.GetRepeatedString(message, field, index)
                                  : reflection.GetString(message, field));
        } else if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
          collect(isList ? *reflection.MutableRepeatedMessage(&message, field, index)
                         : *reflection.MutableMessage(&message, field));
        }
      }
    }
  }

  template <typename Kind>
  void set(const Site& site, const Kind& value, auto setter) {
    const Reflection& reflection = *site.message->GetReflection();
    if (!site.field->is_repeated()) return (reflection.*setter)(site.message, site.field, value);
    reflection.GetMutableRepeatedFieldRef<Kind>(site.message, site.field).Set(site.index, value);
  }

  /// Clears the field, or drops or repeats the element.
  void resize(const Site& site) {
    const auto [message, field, index] = site;
    const Reflection& reflection = *message->GetReflection();
    if (!field->is_repeated()) return reflection.ClearField(message, field);
    if (below(2) == 0 && field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      return reflection.AddInt64(message, field, integer());
    }
    if (below(2) == 0 && field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      const Message& element = reflection.GetRepeatedMessage(*message, field, index);
      return reflection.AddMessage(message, field)->CopyFrom(element);
    }
    reflection.SwapElements(message, field, index, reflection.FieldSize(*message, field) - 1);
    reflection.RemoveLast(message, field);
  }

  /// Gives it another operator, one more input or output, or an attribute that its operator has.
  void mutateNode(onnx::NodeProto& node) {
    static const std::vector<onnx::OpSchema> schemas = onnx::OpSchemaRegistry::get_all_schemas();
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
    if (below(4) == 0) return node.add_input(any(words_));
    if (below(6) == 0) return node.add_output("more" + std::to_string(node.output_size()));
    if (below(3) == 0 || !schema || schema->attributes().empty()) {
      const onnx::OpSchema& other = schemas[below(schemas.size())];
      node.set_domain(other.domain());
      return node.set_op_type(other.Name());
    }
    const auto& attributes = schema->attributes();
    const auto& [name, declared] = *std::next(attributes.begin(), below(attributes.size()));
    onnx::AttributeProto& attribute = *node.add_attribute() = declared.default_value;
    attribute.set_name(name);
    attribute.set_type(declared.type);
    if (declared.type == onnx::AttributeProto::INT) attribute.set_i(integer());
    if (declared.type == onnx::AttributeProto::FLOAT) attribute.set_f(real());
    for (size_t count = below(5); declared.type == onnx::AttributeProto::INTS && count-- > 0;) {
      attribute.add_ints(integer());
    }
  }

  std::mt19937_64 random_;
  std::vector<Site> sites_;
  std::vector<onnx::NodeProto*> nodes_;
  std::vector<std::string> words_ = {""};
};

}  // namespace
}  // namespace salicon::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !model.ParseFromArray(data, static_cast<int>(size)) || !model.has_graph()) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  salicon::fuzz::Mutator(model, seed).mutate();
  const std::string bytes = model.SerializeAsString();
  if (bytes.size() > capacity) return size;
  std::ranges::copy(bytes, data);
  return bytes.size();
}
