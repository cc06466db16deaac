#include "ir/support/diagnostic.h"

#include "ir/support/error.h"

namespace salicon {

std::string_view toString(ErrorCode code) {
  // clang-format off
  switch (code) {
    case ErrorCode::ModelRefused: return "model-refused";
    case ErrorCode::Usage: return "usage";
    case ErrorCode::OptionMismatch: return "option-mismatch";
    case ErrorCode::FileAccess: return "file-access";
    case ErrorCode::InvalidFile: return "invalid-file";
    case ErrorCode::UnsupportedOperator: return "unsupported-operator";
    case ErrorCode::UnboundedDimension: return "unbounded-dimension";
    case ErrorCode::NeedsConstant: return "needs-constant";
    case ErrorCode::SizeLimit: return "size-limit";
    case ErrorCode::MemoryLimit: return "memory-limit";
    case ErrorCode::CannotTrain: return "cannot-train";
    case ErrorCode::WeightsMismatch: return "weights-mismatch";
    case ErrorCode::MissingTool: return "missing-tool";
    case ErrorCode::ToolFailed: return "tool-failed";
    case ErrorCode::UnsupportedMachine: return "unsupported-machine";
    case ErrorCode::RunFailed: return "run-failed";
    case ErrorCode::WrongResult: return "wrong-result";
    case ErrorCode::OutOfMemory: return "out-of-memory";
    case ErrorCode::Internal: return "internal";
  }
  // clang-format on
  internalError("an error code has no name");
}

}  // namespace salicon
