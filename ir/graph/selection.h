#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/config.h"
#include "ir/types/type.h"

// How a back end proposes to compute a group. Passes read the Needs, and carry the rest along.
namespace salicon {

/// A contiguous piece of a matmul's packed right operand, with K innermost. The panels of the same
/// columns follow one another. Zeros fill the last panels, so a kernel may read them whole.
struct Panel {
  int64_t n = 1;
  int64_t k = 1;
  bool operator==(const Panel&) const = default;
};

struct OperandNeeds {
  /// The axis that the kernel reads along, which is best innermost in memory.
  std::optional<int> innermost;
  /// The kernel rounds it to this type, so it may as well be stored in that.
  std::optional<DType> storage;
  /// Where it cannot be, the kernel reads a copy that is.
  bool convertsOnce = false;
  /// The kernel reads this many neighbours of K at a time. The innermost axis of K, such as an
  /// image's three colours, is padded with zeros to a multiple.
  int64_t alignmentOfK = 1;
  /// The zeros around a padded image are stored with it, rather than tested for.
  bool storesPadding = false;
  std::optional<Panel> panel;
  /// It is elementwise work on weights, such as dequantizing them, which the kernel does as it
  /// reads them. Those weights are packed in its place.
  bool isComputed = false;
  bool operator==(const OperandNeeds&) const = default;
};

/// Memory that a kernel has to itself.
struct WorkspaceNeeds {
  std::string name;
  TensorType type;
  /// The kernel finds zeros there and leaves zeros, so all that name it share one, in the state.
  bool staysZero = false;
  bool operator==(const WorkspaceNeeds&) const = default;
};

struct Needs {
  /// For the first of the anchor's operands. The others need nothing.
  std::vector<OperandNeeds> operands;
  std::vector<WorkspaceNeeds> workspaces;
  /// The kernel is launched so many times in a row, which is how all its tasks wait for one
  /// another. Its workspaces keep their contents meanwhile.
  Expr launches = 1;
  /// The kernel is so short that its launch counts, and it can do the small groups before it too.
  /// See `mergeLaunches`.
  bool takesStages = false;

  /// What tells the kernel which of those it is.
  Expr launchIndex() const {
    const int64_t last = launches.bounds().max - 1;
    return last > 0 ? Expr::symbol("launch#" + std::to_string(last), {0, last}) : Expr(0);
  }
  OperandNeeds operand(size_t i) const {
    return i < operands.size() ? operands[i] : OperandNeeds();
  }
  bool operator==(const Needs&) const = default;
};

/// One way to compute a group.
struct KernelCandidate {
  std::string kernelTemplate;
  Config config;
  Needs needs;
  /// The runs that it can serve, by their dimensions.
  Expr guard = always();
  /// The share of the target's arithmetic that it can keep busy.
  double utilization = 1;
  /// For the run that it was asked for. Only its ratio to another candidate's means much.
  double estimatedSeconds = 0;
  /// Its template takes any group, and is for those that no other takes.
  bool isFallback = false;
  /// Its size classes: kernels that take its place in the runs that their guards admit, the
  /// smallest first. They use its operands and its workspaces.
  std::vector<KernelCandidate> smaller;
  bool operator==(const KernelCandidate&) const = default;
};

/// "depthwise lanes=4 run=7", and "if" and the guard if it has one.
std::string toString(const KernelCandidate& candidate);

/// The candidate that was selected for a group, as its anchor carries it through later passes.
class Selection {
 public:
  Selection() = default;
  explicit Selection(KernelCandidate candidate)
      : candidate_(std::make_shared<KernelCandidate>(std::move(candidate))) {}

  /// Without a selection, it names no template.
  const KernelCandidate& candidate() const {
    static const KernelCandidate none;
    return candidate_ ? *candidate_ : none;
  }
  bool isMade() const { return !candidate().kernelTemplate.empty(); }
  /// One that is to be made again. It remembers how the operands were to be packed, so that the
  /// next may read the same weights.
  Selection reopened() const { return Selection({.needs = {candidate().needs.operands}}); }

  bool operator==(const Selection& other) const { return candidate() == other.candidate(); }

 private:
  std::shared_ptr<const KernelCandidate> candidate_;
};

}  // namespace salicon
