#pragma once

#include "runtime/core/handles.h"

// A slot is the state of one sequence: a copy of each state tensor, and the held dimensions.

typedef salicon_status SlotAction(salicon_context* context, size_t slot, const void* argument);

/// Enters the context and its device, waits for the runs, and acts on a slot that exists. It
/// returns when the work that the action has queued is done.
salicon_status withSlot(salicon_context* context, size_t slot, SlotAction* action,
                        const void* argument);

/// The extent of an axis, given the values of the held dimensions.
int64_t extentOf(const SaliconPlan* plan, const SaliconStateAxis* axis, const int64_t* held);

typedef salicon_status RunVisitor(void* user, char* memory, uint64_t bytes);

/// Visits the contiguous runs of the elements that a slot's tensor has, in row-major order.
salicon_status forEachRun(const salicon_context* context, const SaliconStateTensor* tensor,
                          size_t slot, RunVisitor* visit, void* user);

/// Leaves the slot as a new context has it.
salicon_status emptySlot(salicon_context* context, size_t slot);

/// For after an action has written a slot's elements and `heldBy` it.
salicon_status commitSlot(salicon_context* context);
