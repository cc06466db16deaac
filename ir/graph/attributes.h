#pragma once

#include <optional>
#include <string>

namespace salicon {

/// The ONNX node that a node came from, for errors and profiles.
struct Origin {
  std::string op;
  std::string name;
  bool operator==(const Origin&) const = default;
};

/// "Conv 'layer1.0.conv1'"
inline std::string toString(const Origin& origin) {
  return origin.name.empty() ? origin.op : origin.op + " '" + origin.name + "'";
}

/// What is known of a node besides its meaning. The nodes that a pass makes from it inherit all.
struct Attributes {
  Origin origin;
  /// `--precision` narrows neither its operands nor its result.
  bool keepsFp32 = false;
  /// A matmul with quantised weights may round its other operand to int8, in blocks along K.
  bool allowsInt8 = false;
  /// A number by which `--memory-limit` finds the node that a kernel came from.
  std::optional<int> site;
};

}  // namespace salicon
