// Sort on the CPU. A task gathers the elements of a line that could be among the first, and sorts
// them whenever it has twice as many as are wanted. The last that it keeps then bars all that are
// no better, so that most of a long line is passed over a vector at a time.
#include "backend/cpu/kernels/line_sorter.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Vector;

class SortKernel {
 public:
  SortKernel(Value anchor, const CpuTarget& target)
      : target_(target),
        keys_(anchor->operands[0]),
        op_(*anchor->asComposite<Sort>()),
        keyType_(sortKeyType(keys_->dtype())),
        length_(keys_->shape()[op_.axis]),
        wanted_(anchor->shape()[op_.axis]),
        lanes_(lanesFor(target, upperBound(length_))),
        enough_(wanted_ + max(wanted_, 8)),
        capacity_(std::min(upperBound(length_), upperBound(enough_) + lanes_)) {}

  TaskMemory memory() const {
    Shape lines = keys_->shape();
    lines[op_.axis] = 1;
    return {lines, {LineSorter::memoryFor(keyType_, capacity_)}};
  }

  void build(Lowering& lowering) const {
    kernel::Builder& b = lowering.b;
    memory().launch(
        lowering, upperBound(length_), [&](const Coordinates& line, const auto& arrays) {
          b.when(less(0, wanted_), [&] {
            LineSorter sorter(b, target_, keyType_, capacity_, arrays[0]);
            gather(lowering, line, sorter);
            const SortEntries sorted = sorter.entries();
            const int lanes = wanted_ == 1 ? 1 : lanesFor(target_, upperBound(wanted_));
            b.loop("written", ceilDiv(wanted_, lanes), [&](Expr vector) {
              const MaskedIndex at = vectorOf(line, vector, lanes, wanted_);
              const Vector positions = sorted.load(b, at.at[op_.axis], lanes).position();
              lowering.writer.write(at, cast(positions, DType::I64));
            });
          });
        });
  }

 private:
  MaskedIndex vectorOf(Coordinates line, Expr vector, int lanes, Expr extent) const {
    const Expr along = line[op_.axis] = vector * lanes + kernel::lane(lanes);
    return {std::move(line), less(along, extent), lanes};
  }

  void gather(Lowering& lowering, const Coordinates& line, LineSorter& sorter) const {
    kernel::Builder& b = lowering.b;
    const Expr vectors = ceilDiv(length_, lanes_);
    const kernel::Ref worst = b.variable("worst", b.literal(identityOf(Opcode::Min, keyType_), 1));
    const kernel::Ref next = b.variable("next", b.index(0, 1));
    b.loopWhile("round", vectors, [&](Expr /*round*/) {
      const Expr first = b.bind("first", next, vectors);
      const Vector bar = broadcast(worst, lanes_);
      b.loopWhile("vector", vectors - first, [&](Expr i) {
        const Expr vector = b.bind("read", first + i, vectors);
        const MaskedIndex at = vectorOf(line, vector, lanes_, length_);
        const Vector keys = sortKey(lowering.reader.read(keys_, at), op_.descending);
        const Vector exists = b.condition(at.mask, lanes_);
        sorter.append(keys, vector * lanes_, exists & (keys <= bar));
        next = b.index(vector + 1, 1);
        return b.condition(less(sorter.count(), enough_), 1);
      });
      sorter.sort();
      sorter.truncate(wanted_);
      // A later element loses a tie.
      worst = max(sorter.entries().load(b, wanted_ - 1).key(), 1) - 1;
      const Vector end = b.index(vectors, 1);
      return next < end;
    });
  }

  const CpuTarget& target_;
  Value keys_;
  const Sort& op_;
  DType keyType_;
  Expr length_;
  Expr wanted_;
  int lanes_;
  /// It sorts once it has gathered this many.
  Expr enough_;
  int64_t capacity_;
};

KernelCandidates sortCandidates(const KernelRequest& request, const CpuTarget& target) {
  const Value anchor = request.group.anchor;
  const auto* sort = anchor ? anchor->asComposite<Sort>() : nullptr;
  if (!sort || upperBound(anchor->operands[0]->shape()[sort->axis]) > kLongestSortedLine) return {};
  return {{.needs = SortKernel(anchor, target).memory().needs()}};
}

void lowerSort(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  SortKernel(lowering.group.anchor, target).build(lowering);
}

}  // namespace

const Template kSort{"sort", sortCandidates, lowerSort};

}  // namespace salicon::cpu
