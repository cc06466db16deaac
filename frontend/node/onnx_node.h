#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "frontend/node/mode.h"
#include "frontend/node/onnx_value.h"
#include "frontend/node/random_keys.h"
#include "frontend/node/variables.h"
#include "frontend/shapes/assumptions.h"
#include "frontend/shapes/computed_extents.h"
#include "ir/support/error.h"

namespace salicon::frontend {

using Integers = std::vector<int64_t>;
using Reals = std::vector<double>;
using Texts = std::vector<std::string>;

/// Imports a graph attribute on these inputs, as often as it is called, and returns its outputs.
using Subgraph = std::function<OnnxValues(const OnnxValues& inputs)>;

/// `std::monostate` stands for the kinds that no operator's importer reads.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, Integers, Reals, Texts,
                               Tensor, Subgraph>;

/// What the nodes of one model share.
struct ImportContext {
  Builder& builder;
  KnownIntegers known;
  ComputedExtents extents;
  RandomKeys random;
  Variables variables;
  Mode mode;
  Assumptions assumptions;
};

/// An ONNX node as its importer sees it, free of protobuf. Asking for something that is missing
/// or of the wrong kind throws Error, to which the caller adds the node's name.
///
/// It records which attributes and inputs were read, and the caller refuses the rest. Asking
/// whether the node has one does not read it.
class OnnxNode {
 public:
  struct Parts {
    /// The version of the node's own domain.
    int opset = 0;
    OnnxValues inputs;
    std::vector<bool> outputs;
    std::map<std::string, Attribute> attributes;
    /// The names by which `--dim` may bound an extent that the node makes, the plainest first.
    Texts extentNames;
  };
  OnnxNode(Parts parts, ImportContext& context) : parts_(std::move(parts)), context_(context) {}

  /// A node with the same attributes and outputs, for another operator's importer. The attributes
  /// that it reads count as read here.
  OnnxNode withInputs(int opset, const std::vector<Value>& inputs) const;

  int opset() const { return parts_.opset; }
  int outputCount() const { return static_cast<int>(parts_.outputs.size()); }
  bool hasOutput(int index) const { return index < outputCount() && parts_.outputs[index]; }

  /// Counts those that were left out too.
  int inputCount() const { return static_cast<int>(parts_.inputs.size()); }
  /// An input as it is: it may be a sequence or an optional, or have been left out.
  OnnxValue operand(int index) const;
  bool hasInput(int index) const;
  Value input(int index) const;
  /// An input that must have at least this many axes.
  Value input(int index, int lowestRank) const;
  /// Null if it was left out.
  Value optionalInput(int index) const { return hasInput(index) ? input(index) : nullptr; }
  /// All the inputs of a variadic operator, of which there is at least one.
  std::vector<Value> inputs() const;

  /// The elements of a small input of integers. Those that depend on data become symbols.
  Elements expressionsOf(int index) const;
  Expr expressionOf(int index) const;
  /// The same for an I64 scalar that the importer computed. `--dim` knows it by this node's names.
  Expr sizeFrom(Value scalar) const;
  /// The elements of an input that must depend on neither data nor dimensions.
  Integers integersOf(int index) const;
  Reals realsOf(int index) const;
  Scalar scalarOf(int index) const;
  std::optional<Elements> knownElements(Value value) const {
    return context_.known.elementsOf(value);
  }
  /// A tensor of the type of `model` whose elements are known to be these.
  Value integersLike(Value model, const Elements& elements) const {
    return context_.known.build(model->type, elements);
  }
  /// The flags that would make an input known while compiling, if any would.
  SuggestedOptions optionsToFix(int index) const;

  /// The extent that `count`, an integer of one element, holds. It is at most `most`, or at most
  /// what `--dim` allows this node.
  Expr bindExtent(Value count, Expr most) const;
  /// What `--dim` allows this node.
  std::optional<int64_t> extentLimit() const;
  /// Refuses because `what` has no bound, with the flags that would give it one.
  [[noreturn]] void refuseUnbounded(Expr extent, std::string_view what) const;

  /// A U64 scalar that differs by the context's seed, the run, the node and the iteration of each
  /// loop.
  Value randomKey() const { return context_.random.next(); }
  Mode mode() const { return context_.mode; }
  /// Whether a condition on dimensions holds, where that decides a rank. See Assumptions.
  bool decide(Expr condition, const std::string& what) const {
    return context_.assumptions.decide(context_.builder, condition, what);
  }
  Variables& variables() const { return context_.variables; }

  bool has(const std::string& name) const { return parts_.attributes.contains(name); }
  /// An attribute without a fallback is required.
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  double real(const std::string& name, std::optional<double> fallback = {}) const;
  std::string text(const std::string& name, std::optional<std::string> fallback = {}) const;
  Integers integers(const std::string& name, std::optional<Integers> fallback = {}) const;
  Reals reals(const std::string& name, std::optional<Reals> fallback = {}) const;
  Texts texts(const std::string& name, std::optional<Texts> fallback = {}) const;
  Tensor tensor(const std::string& name) const;
  Subgraph subgraph(const std::string& name) const;
  bool flag(const std::string& name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  /// A required integer that counts something: at least 1, and within 32 bits.
  int64_t positive(const std::string& name) const;
  /// A text attribute that must be one of `choices`, and is the first if it is absent.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  DType dtype(const std::string& name, std::optional<DType> fallback = {}) const;
  /// The `axis` attribute, counted from the front.
  int axis(int rank, std::optional<int64_t> fallback = {}) const;

  /// A list that older opsets give as an attribute and newer ones as an input. Empty if absent.
  Elements expressionList(const std::string& name, int index) const;
  Integers integerList(const std::string& name, int index) const;

  /// Counts these as read, where the rest of the node leaves them no effect.
  void ignore(std::initializer_list<std::string> names) const { readAttributes_->insert(names); }
  void ignoreInputs(std::initializer_list<int> indices) const { readInputs_.insert(indices); }
  Texts unreadAttributes() const;
  std::vector<int> unreadInputs() const;

 private:
  template <typename Kind>
  Kind attribute(const std::string& name, std::optional<Kind> fallback, const char* kind) const;
  Tensor folded(int index) const;

  Parts parts_;
  ImportContext& context_;
  std::shared_ptr<std::set<std::string>> readAttributes_ =
      std::make_shared<std::set<std::string>>();
  mutable std::set<int> readInputs_;
};

/// Counts ONNX's negative axes from the front, and refuses those out of range or repeated.
int toAxis(int64_t axis, int rank);
Axes toAxes(const Integers& axes, int rank);

/// The elements in row-major order.
Reals toReals(const Tensor& tensor);

/// Refuses the element types that have no DType, by name.
DType toDType(int64_t code);

}  // namespace salicon::frontend
