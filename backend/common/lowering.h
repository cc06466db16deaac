#pragma once

#include "backend/common/counts.h"
#include "backend/common/reader.h"
#include "backend/common/writer.h"

namespace salicon {

/// What a template is given to turn one launch into a kernel.
struct Lowering {
  Lowering(const Plan& plan, const Launch& launch)
      : group(launch.group), b(plan.symbols), reader(b, plan, launch), writer(b, reader, group) {}
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;

  const Group& group;
  kernel::Builder b;
  Reader reader;
  Writer writer;
};

}  // namespace salicon
