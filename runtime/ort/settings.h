#pragma once

#include "runtime/ort/saliconc.h"

namespace salicon::ort {

constexpr const char* kProviderName = "SaliconExecutionProvider";

/// What the session's options and the provider's say.
struct Settings {
  /// Throws for an option that is unknown or malformed.
  static Settings of(const OrtSessionOptions* options);

  /// For saliconc.
  Words flags;
  int threads = 0;
  int device = 0;
  bool simulates = false;
  /// The session writes an EPContext model.
  bool savesContext = false;
};

}  // namespace salicon::ort
