#include "runtime/core/plans.h"

#include "runtime/core/device.h"
#include "runtime/core/functions.h"
#include "runtime/core/status.h"

const salicon_info* saliconInfo(void) { return &kSaliconPlan.info; }

salicon_status choosePlan(const salicon_options* options, const SaliconPlan** plan,
                          salicon_message* why) {
  TRY(deviceSupported(&kSaliconPlan, options, why));
  *plan = &kSaliconPlan;
  return SALICON_OK;
}

bool isOwnPlan(const SaliconPlan* plan) { return plan == &kSaliconPlan; }
