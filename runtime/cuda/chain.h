#pragma once

#include "runtime/cuda/capture.h"

// An entry's steps as a chain of graph nodes, with a node for every launch that a run could make.
// The chain is cut into one graph after another wherever a step needs the host.

typedef enum LinkKind {
  kKernelLink,
  kCallLink,      ///< An external call, as a child graph.
  kDecisionLink,  ///< A control kernel, which sets conditions.
  kIfLink,        ///< This and the next are conditional nodes, whose body follows them.
  kWhileLink,
} LinkKind;

typedef struct Link {
  LinkKind kind;
  const SaliconStep* step;
  bool startsGraph;
  /// Every launch of its graph runs it, so it is never switched off.
  bool isCertain;
  /// A kernel's node serves this many steps: one launch, or branches of which a run takes one.
  uint32_t alternatives;
  DecisionKind decision;
  /// For a conditional node or a decision: the first decision on its condition. A conditional node
  /// also has which of that one's conditions is its own, and the link after its body.
  size_t control;
  uint32_t arm;
  size_t end;
} Link;

typedef struct Chain {
  Link* links;
  size_t count;
} Chain;

/// Unless it `isPlain`, the graphs take the branches, loops and external calls that they can.
/// `links` must be freed, even if this fails for want of memory.
CUresult layOutChain(const Device* device, const SaliconEntry* entry, Captures* captures,
                     bool isPlain, Chain* chain);

/// For a kernel's link or a call's.
static inline const SaliconLaunch* launchOf(const Link* link, uint32_t alternative) {
  return link->alternatives > 1 ? &link->step[alternative].branch.body.items->launch
                                : &link->step->launch;
}
