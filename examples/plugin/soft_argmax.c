// One kernel for both targets. A task takes a row, which on CUDA the threads of a block share.
#include <math.h>
#include <salicon/plugin.h>

enum { kThreads = 64 };

SALICON_OPERATOR(softArgmax,
                 "operator com.example.SoftArgmax;"
                 "input f32[rows..., n]; attribute float sharpness = 1;"
                 "output f32[rows...]; output i64[rows...];"
                 "tasks rows; threads 64; failure a score is not finite;") {
  const int64_t n = call->inputs[0].size / call->tasks;
  const float* row = (const float*)call->inputs[0].data + call->task * n;
  int64_t peak = 0;
  for (int64_t i = 0; i < n; ++i) {
    if (!isfinite(row[i])) return 1;
    if (row[i] > row[peak]) peak = i;
  }

  SALICON_SHARED float sums[kThreads][2];
  float* own = sums[call->thread];
  own[0] = own[1] = 0;
  for (int64_t i = call->thread; i < n; i += call->threads) {
    const float weight = expf(call->attributes[0].real * (row[i] - row[peak]));
    own[0] += weight;
    own[1] += weight * (float)i;
  }
  SALICON_BARRIER();
  if (call->thread != 0) return 0;
  for (int other = 1; other < call->threads; ++other) {
    own[0] += sums[other][0];
    own[1] += sums[other][1];
  }
  ((float*)call->outputs[0].data)[call->task] = own[1] / own[0];
  ((int64_t*)call->outputs[1].data)[call->task] = peak;
  return 0;
}
