#include "runtime/core/plans.h"

#include "runtime/core/device.h"
#include "runtime/core/functions.h"

const salicon_info* saliconInfo(void) { return &kSaliconLibrary.info; }

salicon_status choosePlan(const salicon_options* options, const SaliconPlan** plan,
                          salicon_message* why) {
  return deviceChoosePlan(&kSaliconLibrary, options, plan, why);
}

bool isOwnPlan(const SaliconPlan* plan) {
  for (size_t index = 0; index < kSaliconLibrary.planCount; ++index) {
    if (plan == kSaliconLibrary.plans[index]) return true;
  }
  return false;
}
