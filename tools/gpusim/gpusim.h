// What the simulator exports beside the driver API. Tools find these with dlsym.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/// Why the calling thread's most recent failed driver call failed, or "" if none has.
const char* gpusim_last_error(void);

/// Starts the counters again from zero, and turns on the costly ones (sectors and wavefronts).
void gpusim_reset_counters(void);

/// The counters as a JSON object. The text lasts until the calling thread's next call of this.
const char* gpusim_counters_json(void);

/// Starts to record each launch. With `skipsData`, tensor cores compute nothing and bulk copies
/// move nothing. Only every `clusterStride`th cluster runs. Either leaves wrong values in memory.
void gpusim_start_profile(int skipsData, unsigned clusterStride);

/// Ends the record, and gives its launches as a JSON list. The text lasts until the calling
/// thread's next call of this.
const char* gpusim_finish_profile(void);

/// Makes one later driver call do nothing and return `code`, a CUresult: the first after
/// `callsToSpare` calls of `function`, or of any function if that is null. A code of 0 cancels.
void gpusim_inject_failure(const char* function, unsigned long long callsToSpare, int code);

/// Has cuPointerGetAttributes say that an allocation is GPU 1's, which this GPU cannot reach.
void gpusim_give_to_another_gpu(unsigned long long allocation);

#ifdef __cplusplus
}
#endif
