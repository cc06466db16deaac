// Fences, and the semantics and scopes of accesses.
#include "tools/gpusim/instructions/memory_order.h"

#include <atomic>
#include <mutex>

#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {
namespace {

void releaseFence(Warp& warp, const Instruction& fence) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  warp.block->ordering.releaseFence(warp.index, fence.scope);
}

void acquireFence(Warp& warp, const Instruction& fence) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  warp.block->ordering.acquireFence(warp.index, fence.scope);
}

void runExclusively(Warp& warp, const Instruction& access) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  access.inner(warp, access);
}

Scope takeScope(Operation& operation) {
  operation.takeOneOf({"gl", "gpu", "sys"});
  // What is atomic for a cluster is so for its blocks, and no more is claimed for it here.
  return operation.takeOneOf({"cta", "cluster"}) ? Scope::Block : Scope::Device;
}

/// Only shared memory is checked across proxies.
void decodeProxyFence(Operation& operation) {
  operation.require("async");
  operation.takeOneOf({"shared::cta", "shared::cluster"});
  if (operation.take("global")) return;
  operation.builder().emit(
      [](Warp& warp, const Instruction&) { warp.block->ordering.proxyFence(warp.index); });
}

void decodeInitializationFence(Operation& operation) {
  operation.require("release");
  operation.require("cluster");
  operation.builder().emit(
      [](Warp& warp, const Instruction&) { warp.block->ordering.initializationFence(warp.index); });
}

}  // namespace

MemoryOrder takeMemoryOrder(Operation& operation, Scope unnamed) {
  const bool both = operation.take("acq_rel");
  MemoryOrder order{.releases = both || operation.take("release"),
                    .acquires = both || operation.take("acquire")};
  if (order.releases || order.acquires || operation.take("relaxed") || unnamed != Scope::None) {
    order.scope = takeScope(operation);
  }
  if (order.releases) operation.builder().emit(releaseFence).scope = order.scope;
  return order;
}

void applyMemoryOrder(Builder& builder, MemoryOrder order) {
  if (order.scope == Scope::None) return;
  Instruction& access = builder.last();
  access.scope = order.scope;
  access.inner = access.handler;
  access.handler = runExclusively;
  if (order.acquires) builder.emit(acquireFence).scope = order.scope;
}

void decodeFence(Operation& operation) {
  if (operation.take("proxy")) return decodeProxyFence(operation);
  if (operation.take("mbarrier_init")) return decodeInitializationFence(operation);
  const Scope scope = takeScope(operation);
  operation.takeOneOf({"sc", "acq_rel"});
  const bool onlyAcquires = operation.take("acquire");
  if (!operation.take("release")) operation.builder().emit(acquireFence).scope = scope;
  if (!onlyAcquires) operation.builder().emit(releaseFence).scope = scope;
}

}  // namespace salicon::gpusim
