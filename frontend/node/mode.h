#pragma once

#include <cstdint>

namespace salicon {

/// Whether dropout and batch normalisation train: as each node says, always, or never.
enum class Mode : uint8_t { Model, Train, Eval };

inline bool trains(Mode mode, bool asDeclared) {
  return mode == Mode::Model ? asDeclared : mode == Mode::Train;
}

}  // namespace salicon
