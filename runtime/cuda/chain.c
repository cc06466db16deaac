#include "runtime/cuda/chain.h"

#include <stdlib.h>

typedef struct Layout {
  const SaliconPlan* plan;
  const SaliconEntry* entry;
  Captures* captures;
  bool decides;
  bool holdsCalls;
  Chain* chain;
  size_t capacity;
  bool isOutOfMemory;
} Layout;

/// What a graph promises the steps at some place in it.
typedef struct Place {
  /// Every launch of the graph reaches them.
  bool isCertain;
  /// They are in a conditional node's body, so the host does not know whether they run.
  bool isSpeculative;
} Place;

static const Place kTop = {.isCertain = true};
static const Place kBody = {.isSpeculative = true};

// Each function that holds steps appends their links, and says whether one graph can take them. If
// not, its caller drops those links.

static bool append(Layout* layout, Link link) {
  Chain* chain = layout->chain;
  if (chain->count == layout->capacity) {
    const size_t capacity = 2 * layout->capacity + 16;
    Link* links = realloc(chain->links, capacity * sizeof(Link));
    layout->isOutOfMemory |= !links;
    if (!links) return false;
    chain->links = links;
    layout->capacity = capacity;
  }
  chain->links[chain->count++] = link;
  return true;
}

static bool holdAll(Layout* layout, SaliconSteps steps, Place place);

static bool holdLaunch(Layout* layout, const SaliconStep* step, Place place) {
  Link link = {kKernelLink, step, .alternatives = 1,
               .isCertain = place.isCertain && step->launch.alwaysHasTasks};
  if (!isExternal(layout->captures, &step->launch)) return append(layout, link);
  link.kind = kCallLink;
  // A child graph cannot be switched off.
  return layout->holdsCalls && link.isCertain && captureCall(layout->captures, &step->launch) &&
         append(layout, link);
}

/// Whether a run may give one node any of the branches' kernels. Then the node is never switched
/// off for the sake of another. NVIDIA does not say that a node's clusters may change.
static bool shareNode(const Layout* layout, const SaliconStep* step) {
  for (uint32_t index = 0; index < step->branch.alternatives; ++index) {
    const SaliconLaunch* launch = &step[index].branch.body.items->launch;
    if (launch->externalCall || layout->plan->kernels[launch->kernel].clusterBlocks > 1)
      return false;
  }
  return step->branch.alternatives > 1;
}

static bool holdAlternatives(Layout* layout, const SaliconStep* step, Place place) {
  Link link = {kKernelLink, step, .isCertain = place.isCertain,
               .alternatives = step->branch.alternatives};
  for (uint32_t index = 0; index < link.alternatives; ++index) {
    link.isCertain &= launchOf(&link, index)->alwaysHasTasks;
  }
  return append(layout, link);
}

static bool holdArms(Layout* layout, const SaliconStep* step, Place place) {
  Chain* chain = layout->chain;
  const size_t control = chain->count;
  const SaliconStep* arms = step + step->read.armsAfter;
  if (!append(layout, (Link){kDecisionLink, step, .decision = kChoosesArm, .control = control}) ||
      !holdAll(layout, (SaliconSteps){step + 1, step->read.armsAfter - 1}, place)) {
    return false;
  }
  for (uint32_t arm = 0; arm < kArms; ++arm) {
    const size_t head = chain->count;
    if (!append(layout, (Link){kIfLink, &arms[arm], .control = control, .arm = arm}) ||
        !holdAll(layout, arms[arm].branch.body, kBody)) {
      return false;
    }
    chain->links[head].end = chain->count;
    if (chain->count == head + 1) chain->count = head;
  }
  return true;
}

static bool holdUnrolled(Layout* layout, const SaliconLoop* loop, Place place) {
  const SaliconInstruction* tripCount = &layout->entry->program[loop->tripCount];
  const bool isFixed = tripCount->operation == kSaliconConstant;
  const int64_t last = isFixed ? tripCount->constant - 1 : layout->entry->symbols[loop->index].max;
  if (loop->condition || last >= kSaliconMostUnrolled) return false;
  place.isCertain &= isFixed;
  const size_t limit = layout->chain->count + kSaliconMostUnrolled;
  for (int64_t iteration = 0; iteration <= last; ++iteration) {
    if (!holdAll(layout, loop->body, place) || layout->chain->count > limit) return false;
  }
  return true;
}

static bool holdLoop(Layout* layout, const SaliconStep* step, Place place) {
  Chain* chain = layout->chain;
  const size_t control = chain->count;
  if (holdUnrolled(layout, &step->loop, place)) return true;
  chain->count = control;
  if (!layout->decides || !step->loop.counter ||
      !append(layout, (Link){kDecisionLink, step, .decision = kEntersLoop, .control = control}) ||
      !append(layout, (Link){kWhileLink, step, .control = control}) ||
      !holdAll(layout, step->loop.body, kBody) ||
      !append(layout, (Link){kDecisionLink, step, .decision = kRepeatsLoop, .control = control})) {
    return false;
  }
  chain->links[control + 1].end = chain->count;
  return true;
}

/// Holds the step with any that belong to it, and returns how many they are, or 0 if it cannot.
static size_t hold(Layout* layout, const SaliconStep* step, Place place) {
  switch (step->kind) {
    case kSaliconLaunch:
      return holdLaunch(layout, step, place);
    case kSaliconGuard:
      return !place.isSpeculative;
    case kSaliconRead:
      if (!layout->decides || step->read.armsAfter == 0) return 0;
      return holdArms(layout, step, place) ? step->read.armsAfter + kArms : 0;
    case kSaliconLoop:
      return holdLoop(layout, step, place);
    case kSaliconIf:
      break;
  }
  // With a graph of its own, a variant has no nodes of the others to switch off.
  if (step->branch.isVariant) return 0;
  if (shareNode(layout, step))
    return holdAlternatives(layout, step, place) ? step->branch.alternatives : 0;
  place.isCertain = false;
  return holdAll(layout, step->branch.body, place);
}

static bool holdAll(Layout* layout, SaliconSteps steps, Place place) {
  for (size_t index = 0; index < steps.count;) {
    const size_t held = hold(layout, &steps.items[index], place);
    if (held == 0) return false;
    index += held;
  }
  return true;
}

/// Gives a graph to each run of steps that one can take, and leaves the others to the host.
static void addGraphs(Layout* layout, SaliconSteps steps) {
  Chain* chain = layout->chain;
  size_t first = chain->count;
  for (size_t index = 0; index < steps.count && !layout->isOutOfMemory;) {
    const SaliconStep* step = &steps.items[index];
    const size_t before = chain->count;
    const size_t held = hold(layout, step, kTop);
    if (held > 0) {
      if (chain->count > first) chain->links[first].startsGraph = true;
      index += held;
      continue;
    }
    chain->count = before;
    if (step->kind == kSaliconIf) addGraphs(layout, step->branch.body);
    if (step->kind == kSaliconLoop) addGraphs(layout, step->loop.body);
    first = chain->count;
    ++index;
  }
}

CUresult layOutChain(const Device* device, const SaliconEntry* entry, Captures* captures,
                     bool isPlain, Chain* chain) {
  *chain = (Chain){0};
  Layout layout = {device->plan, entry, captures, !isPlain && device->control, !isPlain, chain};
  addGraphs(&layout, entry->steps);
  return layout.isOutOfMemory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}
