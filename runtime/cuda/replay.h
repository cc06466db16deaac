#pragma once

#include "runtime/cuda/graphs.h"

/// One run through an entry's graphs. It walks the steps as always, but its launches only bring
/// their nodes up to date, and switch off those that they pass over. So new pointers and shapes
/// need no new graph. A graph is launched when the run leaves it, or goes back in it.
typedef struct Replay {
  const Device* device;
  Launcher* launcher;
  Graphs* graphs;
  CUstream stream;
  /// The graph that has work to do and is yet to be launched, or null.
  Segment* open;
  /// The first node that the run has not reached.
  size_t next;
} Replay;

/// Whether the graphs have a node for the step's decision, or for the external call.
bool replayDecides(const Replay* replay, const SaliconStep* step);
bool replayHoldsCall(const Replay* replay, const SaliconLaunch* step);

CUresult replayLaunch(Replay* replay, const Launch* launch);
CUresult replayDecision(Replay* replay, const Decision* decision);
/// Launches the open graph. It is for the places where the chain is cut.
CUresult replayFlush(Replay* replay);
