#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "tools/gpusim/error.h"
#include "tools/gpusim/state/buffers.h"

namespace salicon::gpusim {

/// For each stream, how many pieces of its work are sure to have ended.
using Progress = std::map<CUstream, uint64_t>;

/// The order that a GPU would promise among the streams' work. The simulator does all work at once,
/// and uses this to tell when a GPU might have done it the other way round.
class Streams {
 public:
  Streams();

  /// One that `blocks` takes turns with the default stream.
  void create(CUstream handle, bool blocks);
  void destroy(CUstream handle);
  /// Throws unless the stream exists.
  void check(CUstream handle) { find(handle); }
  bool blocks(CUstream handle) { return find(handle).blocks; }
  size_t createdCount() const;

  /// Adds work to a stream. Returns a hazard if it races with another stream's.
  std::optional<Error> add(CUstream handle, const std::string& name,
                           std::span<const Touch> touched);

  /// All that has ended once the stream's work so far has.
  Progress progressOf(CUstream handle) { return advance(handle); }
  Progress progressOfAll() const;
  void makeStreamWait(CUstream handle, const Progress& progress);
  void makeHostWait(const Progress& progress);
  bool hostHasWaitedFor(const Progress& progress);

 private:
  struct Work {
    uint64_t number;
    std::string name;
  };
  struct Stream {
    bool blocks = true;
    bool isDestroyed = false;
    Progress progress;
    /// The latest work to touch each range, unless the host has waited for it.
    std::map<Touch, Work> unfinished;
  };

  Stream& find(CUstream handle);
  /// Takes in what new work on the stream would wait for without being told to.
  Progress& advance(CUstream handle);

  std::map<CUstream, Stream> streams_;
  Progress host_;
};

}  // namespace salicon::gpusim
