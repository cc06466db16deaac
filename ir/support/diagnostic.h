#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace salicon {

/// What kind of failure a diagnostic reports. docs/diagnostics.md lists each by its stable name.
enum class ErrorCode : uint8_t {
  /// The model breaks ONNX's rules or cannot be compiled, and no code below says more.
  ModelRefused,
  /// The options are wrong whatever the model and the machine.
  Usage,
  /// An option does not fit this model or library.
  OptionMismatch,
  FileAccess,
  InvalidFile,
  UnsupportedOperator,
  UnboundedDimension,
  NeedsConstant,
  SizeLimit,
  MemoryLimit,
  CannotTrain,
  /// New weights do not fit a library.
  WeightsMismatch,
  MissingTool,
  ToolFailed,
  UnsupportedMachine,
  RunFailed,
  WrongResult,
  OutOfMemory,
  Internal,
};

/// "unbounded-dimension"
std::string_view toString(ErrorCode code);

/// A value for one of the compiler's options, such as {"weights", "external"}. An option that
/// maps names to values has a key too: {"dim", "1..8", "batch"}. A word in capitals, such as N or
/// FILE, stands for what only the user knows.
struct OptionValue {
  std::string option;
  /// Empty for a switch.
  std::string value;
  std::string key;

  bool operator==(const OptionValue&) const = default;
};

/// One way to go on.
struct Fix {
  /// To be set together.
  std::vector<OptionValue> options;
  /// What to do or, after options, a clause about them.
  std::string advice;
  /// Further lines of explanation.
  std::string note;
  /// The known name that a name in the message is most likely a slip for.
  std::string nearestName;
};

/// An ONNX node, or with an `op` of Input, Output or Initializer one of the graph's tensors.
struct NodeName {
  std::string op;
  std::string name;
};

struct Diagnostic {
  ErrorCode code = ErrorCode::ModelRefused;
  /// The first line says what and where. Each further line is indented by two spaces.
  std::string message;
  /// The innermost one, for a node in a subgraph or a function.
  std::optional<NodeName> node;
  /// Alternatives, the likeliest first.
  std::vector<Fix> fixes;
};

}  // namespace salicon
