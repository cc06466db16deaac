#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/known_integers.h"
#include "ir/error.h"

namespace salicon::frontend {

using Integers = std::vector<int64_t>;
using Reals = std::vector<double>;

/// `std::monostate` stands for the kinds that no operator's importer reads.
using Attribute =
    std::variant<std::monostate, int64_t, double, std::string, Integers, Reals, Tensor>;

/// An ONNX node as its importer sees it, free of protobuf. Asking for something that is missing
/// or of the wrong kind throws Error, to which the caller adds the node's name.
class OnnxNode {
 public:
  /// An input that was left out is null.
  OnnxNode(int opset, std::vector<Value> inputs, std::vector<bool> outputs,
           std::map<std::string, Attribute> attributes, KnownIntegers& known);

  int opset() const { return opset_; }
  int outputCount() const { return static_cast<int>(outputs_.size()); }
  bool hasOutput(int index) const { return index < outputCount() && outputs_[index]; }

  bool hasInput(int index) const;
  Value input(int index) const;
  /// An input that must have at least this many axes.
  Value input(int index, int lowestRank) const;
  /// All the inputs of a variadic operator, of which there is at least one.
  std::vector<Value> inputs() const;

  /// The elements of an input that must not depend on the model's data.
  Elements expressionsOf(int index) const;
  /// The same, for inputs that must not depend on dimensions either.
  Integers integersOf(int index) const;
  Reals realsOf(int index) const;
  Scalar scalarOf(int index) const;
  std::optional<Elements> knownElements(Value value) const { return known_.elementsOf(value); }

  bool has(const std::string& name) const { return attributes_.contains(name); }
  /// An attribute without a fallback is required.
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  double real(const std::string& name, std::optional<double> fallback = {}) const;
  std::string text(const std::string& name, std::optional<std::string> fallback = {}) const;
  Integers integers(const std::string& name, std::optional<Integers> fallback = {}) const;
  Reals reals(const std::string& name) const;
  Tensor tensor(const std::string& name) const;
  bool flag(const std::string& name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  /// A text attribute that must be one of `choices`, and is the first if it is absent.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  DType dtype(const std::string& name, std::optional<DType> fallback = {}) const;
  /// The `axis` attribute, counted from the front.
  int axis(int rank, std::optional<int64_t> fallback = {}) const;

  /// A list that older opsets give as an attribute and newer ones as an input. Empty if absent.
  Elements expressionList(const std::string& name, int index) const;
  Integers integerList(const std::string& name, int index) const;

 private:
  template <typename Kind>
  Kind attribute(const std::string& name, std::optional<Kind> fallback, const char* kind) const;
  Tensor folded(int index) const;

  int opset_;
  std::vector<Value> inputs_;
  std::vector<bool> outputs_;
  std::map<std::string, Attribute> attributes_;
  KnownIntegers& known_;
};

/// Counts ONNX's negative axes from the front, and refuses those out of range or repeated.
int toAxis(int64_t axis, int rank);
Axes toAxes(const Integers& axes, int rank);

/// Refuses the element types that have no DType, by name.
DType toDType(int64_t code);

void requireLength(std::string_view what, size_t length, size_t expected);

}  // namespace salicon::frontend
