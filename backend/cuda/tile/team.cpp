#include "backend/cuda/tile/team.h"

#include <algorithm>

namespace salicon::cuda {

using kernel::Builder;
using kernel::Vector;

Vector Team::reduce(Builder& b, Opcode combiner, Vector value, int threads) const {
  int distance = spacing;
  const int span = spacing * size;
  for (; distance < std::min(span, kWarpThreads); distance *= 2) {
    value = kernel::compute(combiner, {value, shuffle(value, distance)});
  }
  if (distance >= span) return value;

  // What is left is a partial total every `distance` threads, which the first to hold it shares.
  const kernel::ArrayId shared = b.declare("partial", kernel::Space::Shared, value.dtype,
                                           int64_t{threads / distance} * spacing * value.lanes);
  const auto slot = [&](Expr part) {
    return Builder::run(shared, (part * spacing + mod(b.thread(), spacing)) * value.lanes,
                        value.lanes);
  };
  kernel::Address own = slot(floorDiv(b.thread(), distance));
  own.mask = less(mod(b.thread(), distance), spacing);
  b.store(own, value);
  b.barrier();
  const int parts = span / distance;
  const Expr first = floorDiv(b.thread(), span) * parts;
  value = b.load(slot(first), value.lanes);
  for (int part = 1; part < parts; ++part) {
    value = kernel::compute(combiner, {value, b.load(slot(first + part), value.lanes)});
  }
  return value;
}

int blockThreadsFor(const Team& team, Expr teams, const CudaTarget& target) {
  int threads = 4 * kWarpThreads;
  while (threads > kWarpThreads &&
         teams.bounds().max < int64_t{target.multiprocessors} * threads / team.size) {
    threads /= 2;
  }
  return std::max(threads, team.size);
}

}  // namespace salicon::cuda
