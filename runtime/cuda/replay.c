#include "runtime/cuda/replay.h"

#include <string.h>

/// What a node is sought for: a launch, or else a decision.
typedef struct Wanted {
  const SaliconLaunch* launch;
  const SaliconStep* step;
  DecisionKind decision;
} Wanted;

static bool serves(const Link* link, Wanted wanted) {
  if (!wanted.launch) {
    return link->kind == kDecisionLink && link->step == wanted.step &&
           link->decision == wanted.decision;
  }
  for (uint32_t index = 0; index < link->alternatives; ++index) {
    if (launchOf(link, index) == wanted.launch) return true;
  }
  return false;
}

/// Within a graph, a run's launches are the chain with some left out, so the first match always
/// leaves enough. Only a loop that the host runs goes round to the start. Returns the chain's count
/// if there is none.
static size_t find(const Replay* replay, Wanted wanted) {
  const Chain* chain = &replay->graphs->chain;
  for (size_t index = replay->next; index < chain->count; ++index) {
    if (serves(&chain->links[index], wanted)) return index;
  }
  for (size_t index = 0; index < replay->next; ++index) {
    if (serves(&chain->links[index], wanted)) return index;
  }
  return chain->count;
}

bool replayDecides(const Replay* replay, const SaliconStep* step) {
  const DecisionKind kind = step->kind == kSaliconLoop ? kEntersLoop : kChoosesArm;
  return find(replay, (Wanted){.step = step, .decision = kind}) < replay->graphs->chain.count;
}

bool replayHoldsCall(const Replay* replay, const SaliconLaunch* step) {
  return find(replay, (Wanted){step}) < replay->graphs->chain.count;
}

/// Moves on by one node. Only a kernel can be switched off: a conditional node is off with its
/// decision, and a call is certain.
static CUresult pass(Replay* replay, bool isEnabled) {
  const LinkKind kind = replay->graphs->chain.links[replay->next].kind;
  Node* node = &replay->graphs->nodes[replay->next++];
  if (node->isEnabled == isEnabled || (kind != kKernelLink && kind != kDecisionLink))
    return CUDA_SUCCESS;
  TRY_DRIVER(replay->device->driver.cuGraphNodeSetEnabled(node->segment->executable, node->handle,
                                                          isEnabled));
  node->isEnabled = isEnabled;
  return CUDA_SUCCESS;
}

CUresult replayFlush(Replay* replay) {
  const Segment* segment = replay->open;
  if (!segment) return CUDA_SUCCESS;
  replay->open = NULL;
  while (replay->next < segment->end) TRY_DRIVER(pass(replay, false));
  return replay->device->driver.cuGraphLaunch(segment->executable, replay->stream);
}

/// Moves past the wanted node, which is then switched on in the open graph.
static CUresult reach(Replay* replay, Wanted wanted, size_t* found) {
  const size_t index = *found = find(replay, wanted);
  if (index == replay->graphs->chain.count) return CUDA_ERROR_NOT_FOUND;
  Segment* segment = replay->graphs->nodes[index].segment;
  if (segment != replay->open || index < replay->next) {
    TRY_DRIVER(replayFlush(replay));
    replay->open = segment;
    replay->next = segment->first;
  }
  while (replay->next < index) TRY_DRIVER(pass(replay, false));
  return pass(replay, true);
}

/// The driver copies the values, and launches that are already enqueued keep their old ones.
static CUresult update(const Replay* replay, const Node* node,
                       const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return replay->device->driver.cuGraphExecKernelNodeSetParams(node->segment->executable,
                                                               node->handle, kernel);
}

CUresult replayLaunch(Replay* replay, const Launch* launch) {
  size_t index = 0;
  TRY_DRIVER(reach(replay, (Wanted){launch->step}, &index));
  if (replay->graphs->chain.links[index].kind == kCallLink) return CUDA_SUCCESS;

  Node* node = &replay->graphs->nodes[index];
  Launch* held = &node->launch;
  const size_t argumentBytes = launch->step->argumentCount * sizeof(void*);
  const size_t dimensionBytes = launch->step->dimensions.count * sizeof(int64_t);
  if (held->step == launch->step && held->tasks == launch->tasks &&
      memcmp((void*)held->arguments, (void*)launch->arguments, argumentBytes) == 0 &&
      memcmp(held->dimensions, launch->dimensions, dimensionBytes) == 0) {
    return CUDA_SUCCESS;
  }
  CUDA_KERNEL_NODE_PARAMS kernel;
  TRY_DRIVER(describeLaunch(replay->launcher, launch, &kernel));
  TRY_DRIVER(update(replay, node, &kernel));
  held->step = launch->step;
  held->tasks = launch->tasks;
  memcpy((void*)held->arguments, (void*)launch->arguments, argumentBytes);
  memcpy(held->dimensions, launch->dimensions, dimensionBytes);
  return CUDA_SUCCESS;
}

CUresult replayDecision(Replay* replay, const Decision* decision) {
  size_t index = 0;
  TRY_DRIVER(reach(replay, (Wanted){.step = decision->step, .decision = decision->kind}, &index));
  Node* node = &replay->graphs->nodes[index];
  const Node* control = &replay->graphs->nodes[replay->graphs->chain.links[index].control];
  ControlArguments arguments = controlArguments(decision, &control->conditions);
  if (memcmp(&arguments, &node->arguments, sizeof arguments) == 0) return CUDA_SUCCESS;
  void* parameters[kControlWords];
  const CUDA_KERNEL_NODE_PARAMS kernel =
      describeDecision(replay->device, decision->kind, &arguments, parameters);
  TRY_DRIVER(update(replay, node, &kernel));
  node->arguments = arguments;
  return CUDA_SUCCESS;
}
