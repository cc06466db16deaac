// Matmuls and convolutions on the CPU.
//
// A tile of accumulators stays in vector registers while each index of K adds a row of the packed
// right operand times one broadcast element of the left. The left operand is read in place, through
// its windows and padding, so a convolution copies nothing. Narrow operands go two or four indices
// of K at a time, by the processor's dot products. A right operand that changes from run to run,
// such as a trained weight, need not be packed: it is read in place, or a task stages each slab.
#include <algorithm>

#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/panels.h"
#include "backend/cpu/kernels/shuffles.h"
#include "backend/cpu/kernels/vector_tiles_candidates.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Ref;
using kernel::Space;
using kernel::Vector;

/// Loops over K this short, such as over an image's three colours, are unrolled.
constexpr int64_t kShortK = 4;
/// Fewer would each ask for more than the processor can have under way.
constexpr int64_t kFewestTilesToPrefetch = 16;
/// Results are written along M if that fills part of a vector, and a few cache lines hold one.
constexpr int64_t kShortestTransposedLine = 6;
constexpr int64_t kLongestTransposedStride = 16;

/// The axes of K, counted in steps of the register tile's K.
Shape stepsOf(const Matmul& matmul, const Tile& tile) {
  Shape steps = pick(matmul.parts().extents, matmul.parts().k);
  steps.back() = floorDiv(steps.back(), tile.k);
  return steps;
}

/// The steps, cut into slabs that each fit the cache. A slab is one position of the `outer`
/// axes, up to `chunk` positions of the next axis, and all of the `inner` ones.
struct Slabs {
  Shape outer;
  Expr extent;
  int64_t chunk = 1;
  Shape inner;

  Slabs(const Shape& steps, int64_t maxSteps) {
    size_t axis = 0;
    const auto stepsAfter = [&] { return elementCount(std::span(steps).subspan(axis + 1)); };
    while (stepsAfter().bounds().max > maxSteps) ++axis;
    outer.assign(steps.begin(), steps.begin() + axis);
    extent = steps[axis];
    inner.assign(steps.begin() + axis + 1, steps.end());
    const int64_t longest = extent.bounds().max;
    chunk = tilesIn(longest, tilesIn(longest, maxSteps / stepsAfter().bounds().max));
  }

  Expr chunks() const { return ceilDiv(extent, chunk); }
  Expr count() const { return elementCount(outer) * chunks(); }
  Expr firstStep(Expr slab) const {
    return (floorDiv(slab, chunks()) * extent + mod(slab, chunks()) * chunk) * elementCount(inner);
  }
  Shape shape(Expr slab) const {
    Shape shape = inner;
    shape.insert(shape.begin(), min(chunk, extent - mod(slab, chunks()) * chunk));
    return shape;
  }
};

class VectorTiles {
 public:
  VectorTiles(Lowering& lowering, const Config& config, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        block_(tileIn(config, "block_tile")),
        tile_(tileIn(config, "register_tile")),
        lanes_(accumulatorLanes(matmul_, matmul_.n(), target)),
        isPacked_(matmul_.rhsNeeds().panel.has_value()),
        transposesRhs_(!isPacked_ &&
                       matmul_.rhsNeeds().innermost == matmul_.axisOf(1, matmul_.parts().k.back())),
        sumsPairs_(matmul_.operandType() == DType::U8 && target.sumsBytesInI16() &&
                   !config.has("widens_bytes")),
        vectors_(tile_.n / lanes_),
        slabs_(stepsOf(matmul_, tile_), block_.k / tile_.k),
        accumulators_(
            b_.declare("accumulators", Space::Register, matmul_.accumulator(), tile_.m * tile_.n)),
        isTransposed_(resultsLieAlongM()),
        partial_(b_.declare("partial", Space::Register, matmul_.accumulator(),
                            block_.m * block_.n + (isTransposed_ ? lanes_ * tile_.n : 0))) {
    if (matmul_.lhsNeeds().alignmentOfK > 1) return;
    const auto scratch = [&](const std::string& name, int64_t width) {
      return b_.declare(name, Space::Register, matmul_.accumulator(),
                        (block_.k + (transposesRhs_ ? lanes_ : 0)) * width);
    };
    const bool convertsRhs = matmul_.rhsNeeds().isComputed || isNarrow(matmul_.rhs());
    if (transposesRhs_ || (convertsRhs && tilesPerTask() > 1) ||
        (!isPacked_ && stagesRhs(matmul_, block_, tile_))) {
      staged_ = scratch("staged", tile_.n);
    }
    if (isNarrow(matmul_.lhs()) && tile_.k > 1 && tile_.m * 2 <= tile_.n) {
      widened_ = scratch("widened", tile_.m);
    }
  }

  void build() {
    const Expr rowBlocks = ceilDiv(matmul_.m(), block_.m);
    const Expr panels = ceilDiv(matmul_.n(), block_.n);
    b_.launch(matmul_.batches() * rowBlocks * panels);

    // Threads take runs of tasks, so the outer index divides its operand among them: the larger.
    const bool byColumns = matmul_.n().bounds().max > matmul_.m().bounds().max;
    const Coordinates task = unflatten(
        b_.task(),
        Shape{byColumns ? panels : rowBlocks, matmul_.batches(), byColumns ? rowBlocks : panels});
    batch_ = task[1];
    firstRow_ = task[byColumns ? 2 : 0] * block_.m;
    const Expr firstColumn = task[byColumns ? 0 : 2] * block_.n;

    const Expr tiles = min(tilesPerTask(), ceilDiv(matmul_.m() - firstRow_, tile_.m));
    const Expr strips = min(block_.n / tile_.n, ceilDiv(matmul_.n() - firstColumn, tile_.n));
    b_.loop("slab", slabs_.count(), [&](Expr slab) {
      b_.loop("strip", block_.n == tile_.n ? 1 : strips, [&](Expr strip) {
        firstColumn_ = firstColumn + strip * tile_.n;
        if (staged_) transposesRhs_ ? stageTransposed(slab) : stage(slab);
        b_.loop("tile", tiles, [&](Expr tile) { computeTile(slab, strip, tile); });
        if (isTransposed_) b_.when(isLast(slab), [&] { writeTransposed(strip); });
      });
    });
  }

 private:
  int64_t tilesPerTask() const { return block_.m / tile_.m; }

  bool isNarrow(Value operand) const {
    const auto address = lowering_.reader.locate(operand, {Coordinates(operand->rank())});
    return address && isNarrowFloat(b_.array(address->array).dtype);
  }

  Ref accumulator(Expr row, Expr vector) const {
    return b_.vectorAt(accumulators_, row * vectors_ + vector, lanes_);
  }

  Expr columnsOf(Expr vector) const {
    return firstColumn_ + vector * lanes_ + kernel::lane(lanes_);
  }

  void forEachVector(const std::function<void(Expr row, Expr vector)>& body) {
    b_.unroll("row", tile_.m,
              [&](Expr row) { b_.unroll("vector", vectors_, [&](Expr v) { body(row, v); }); });
  }

  /// Visits the steps of a slab, with their positions in it.
  void forEachStep(Expr slab, const Builder::LoopBody& body) {
    const int64_t unrolled = kShortK * matmul_.lhsNeeds().alignmentOfK / tile_.k;
    b_.loopNest("k", slabs_.shape(slab), unrolled, [&](const Coordinates& k) {
      body(k[0] * elementCount(slabs_.inner) + flatten(std::span(k).subspan(1), slabs_.inner));
    });
  }

  Expr firstKOf(Expr slab, Expr step) const { return (slabs_.firstStep(slab) + step) * tile_.k; }

  Expr columnToRead(int64_t offset) const {
    return columnInPanels(matmul_, firstColumn_, tile_.n, offset);
  }

  Vector readRhs(Expr k, int64_t vector) {
    MaskedIndex maskedIndex =
        matmul_.ofRhs(batch_, k, columnToRead(vector * lanes_) + kernel::lane(lanes_), lanes_);
    if (!isPacked_) maskedIndex.mask = less(columnsOf(vector), matmul_.n());
    return lowering_.reader.read(matmul_.rhs(), maskedIndex);
  }

  Ref stagedAt(Expr step, int64_t k, int64_t vector) const {
    return b_.vectorAt(*staged_, (step * tile_.k + k) * vectors_ + vector, lanes_);
  }

  /// Computes a slab of the right operand once, for all the tiles of the task.
  void stage(Expr slab) {
    forEachStep(slab, [&](Expr step) {
      for (int64_t k = 0; k < tile_.k; ++k) {
        for (int64_t v = 0; v < vectors_; ++v) {
          stagedAt(step, k, v) = readRhs(firstKOf(slab, step) + k, v);
        }
      }
    });
  }

  void stageTransposed(Expr slab) {
    b_.loop("square", ceilDiv(slabs_.shape(slab)[0] * tile_.k, lanes_), [&](Expr square) {
      const Expr k = firstKOf(slab, 0) + square * lanes_ + kernel::lane(lanes_);
      for (int64_t v = 0; v < vectors_; ++v) {
        Vectors columns;
        for (int i = 0; i < lanes_; ++i) {
          const Expr column = min(firstColumn_ + v * lanes_ + i, matmul_.n() - 1);
          MaskedIndex at = matmul_.ofRhs(batch_, k, column, lanes_);
          at.mask = less(k, matmul_.k());
          columns.push_back(lowering_.reader.read(matmul_.rhs(), at));
        }
        for (int i = 0; const Vector& row : transposeSquare(std::move(columns)))
          b_.vectorAt(*staged_, (square * lanes_ + i++) * vectors_ + v, lanes_) = row;
      }
    });
  }

  /// Each tile asks for its share of the slab that is likely to be staged next: this strip's next,
  /// or the next strip's first.
  void prefetchUnpacked(Expr slab, Expr tile) {
    if (matmul_.parts().k.size() != 1 || block_.n != tile_.n ||
        tilesPerTask() < kFewestTilesToPrefetch)
      return;
    const Expr firstK = select(isLast(slab), 0, firstKOf(slab + 1, 0));
    const Expr firstColumn = firstColumn_ + select(isLast(slab), tile_.n, 0);
    const int64_t depth = slabs_.chunk * tile_.k;
    const int64_t lines = transposesRhs_ ? tile_.n : depth;
    const int64_t share = tilesIn(lines, tilesPerTask());
    // With more tiles than lines, several share each.
    const int64_t pieces = std::max<int64_t>(tilesPerTask() / lines, 1);
    const int64_t length = tilesIn(transposesRhs_ ? depth : tile_.n, pieces);
    b_.loop("line", share, [&](Expr each) {
      const Expr line = min(floorDiv(tile, pieces) * share + each, lines - 1);
      const Expr along = mod(tile, pieces) * length;
      const Expr k = min(firstK + (transposesRhs_ ? along : line), matmul_.k() - 1);
      const Expr column = min(firstColumn + (transposesRhs_ ? line : along), matmul_.n() - 1);
      const auto first =
          lowering_.reader.locate(matmul_.rhs(), matmul_.ofRhs(batch_, k, column, 1));
      if (first) prefetchRun(b_, *first, length);
    });
  }

  /// Converts a tile's rows of the left operand a step at a time, which one element at a time would
  /// take longer than multiplying them.
  void widen(Expr slab, Expr firstRow) {
    const auto stepK = static_cast<int>(tile_.k);
    forEachStep(slab, [&](Expr step) {
      b_.unroll("row", tile_.m, [&](Expr row) {
        const MaskedIndex maskedIndex =
            ofLhs(firstRow + row, firstKOf(slab, step) + kernel::lane(stepK), stepK);
        b_.vectorAt(*widened_, step * tile_.m + row, stepK) =
            lowering_.reader.read(matmul_.lhs(), maskedIndex);
      });
    });
  }

  void computeTile(Expr slab, Expr strip, Expr tile) {
    const auto partialAt = [&](Expr row, Expr vector) {
      const Expr inBlock = strip * block_.m + tile * tile_.m + row;
      return b_.vectorAt(partial_, inBlock * vectors_ + vector, lanes_);
    };
    const Expr firstRow = firstRow_ + tile * tile_.m;
    if (staged_ && !isPacked_) prefetchUnpacked(slab, tile);
    if (widened_) widen(slab, firstRow);
    forEachVector([&](Expr row, Expr vector) { accumulator(row, vector) = 0; });
    b_.when(less(0, slab), [&] {
      forEachVector(
          [&](Expr row, Expr vector) { accumulator(row, vector) = partialAt(row, vector); });
    });

    forEachStep(slab, [&](Expr step) {
      if (isPacked_) prefetchNextSlab(slab, tile, step);
      if (matmul_.lhsNeeds().alignmentOfK > 1)
        return addDotProducts(firstRow, firstKOf(slab, step));
      for (int64_t i = 0; i < tile_.k; ++i) addOuterProduct(firstRow, slab, step, i);
    });

    const Expr writes = isTransposed_ ? 0 : isLast(slab);
    b_.when(negate(writes), [&] {
      forEachVector(
          [&](Expr row, Expr vector) { partialAt(row, vector) = accumulator(row, vector); });
    });
    b_.when(writes, [&] { writeTile(firstRow); });
  }

  Expr isLast(Expr slab) const { return lessEqual(slabs_.count() - 1, slab); }

  /// As those of a convolution do that gives a model's output.
  bool resultsLieAlongM() const {
    const Axes& m = matmul_.parts().m;
    if (m.empty() || upperBound(matmul_.parts().extents[m.back()]) < kShortestTransposedLine) {
      return false;
    }
    const int64_t rowStep = lowering_.writer.strideAlong(m.back());
    return rowStep <= kLongestTransposedStride &&
           rowStep < lowering_.writer.strideAlong(matmul_.parts().n.back());
  }

  /// Goes through the lines of M's last axis that the task has a part of, a square at a time.
  void writeTransposed(Expr strip) {
    const Axes& m = matmul_.parts().m;
    const Expr length = matmul_.parts().extents[m.back()];
    const Expr endRow = min(firstRow_ + block_.m, matmul_.m());
    const Expr firstLine = floorDiv(firstRow_, length);
    const kernel::ArrayId square =
        b_.declare("square", Space::Register, matmul_.accumulator(), lanes_ * lanes_);
    b_.loop("vector", vectors_, [&](Expr vector) {
      b_.loop("line", ceilDiv(endRow, length) - firstLine, [&](Expr next) {
        const Expr line = b_.bind("line", firstLine + next, floorDiv(matmul_.m(), length));
        const Expr begin = b_.bind("begin", max(firstRow_ - line * length, 0), length);
        const Expr end = b_.bind("end", min(endRow - line * length, length), length + 1);
        b_.loop("square", ceilDiv(end - begin, lanes_), [&](Expr i) {
          const Expr first = b_.bind("first", begin + i * lanes_, length);
          std::vector<Vector> rows(lanes_);
          for (int row = 0; row < lanes_; ++row) {
            const Expr inBlock = strip * block_.m + line * length + first - firstRow_ + row;
            rows[row] = b_.vectorAt(partial_, inBlock * vectors_ + vector, lanes_);
          }
          rows = transposeSquare(std::move(rows));
          for (int column = 0; column < lanes_; ++column) {
            b_.vectorAt(square, column, lanes_) = rows[column];
          }
          const Expr firstColumn = firstColumn_ + vector * lanes_;
          b_.loop("column", min(lanes_, matmul_.n() - firstColumn), [&](Expr column) {
            MaskedIndex index =
                matmul_.ofResult(batch_, line * length, firstColumn + column, lanes_);
            index.at[m.back()] = first + kernel::lane(lanes_);
            index.mask = less(index.at[m.back()], end);
            lowering_.writer.write(index, b_.vectorAt(square, column, lanes_));
          });
        });
      });
    });
  }

  /// Rows past the end repeat the last one, which costs less than masking them.
  MaskedIndex ofLhs(Expr row, Expr k, int lanes) const {
    MaskedIndex maskedIndex = matmul_.ofLhs(batch_, min(row, matmul_.m() - 1), k, lanes);
    maskedIndex.mask = always();
    return maskedIndex;
  }

  void addOuterProduct(Expr firstRow, Expr slab, Expr step, int64_t inStep) {
    const Expr k = firstKOf(slab, step) + inStep;
    std::vector<Vector> rhs(vectors_);
    for (int64_t v = 0; v < vectors_; ++v) {
      rhs[v] = staged_ ? stagedAt(step, inStep, v).load() : readRhs(k, v);
    }
    b_.unroll("row", tile_.m, [&](Expr row) {
      const Vector lhs =
          widened_ ? b_.load({*widened_, (step * tile_.m + row) * tile_.k + inStep}, lanes_)
                   : lowering_.reader.read(matmul_.lhs(), ofLhs(firstRow + row, k, lanes_));
      for (int64_t v = 0; v < vectors_; ++v) {
        accumulator(row, v) = fma(lhs, rhs[v], accumulator(row, v));
      }
    });
  }

  void addDotProducts(Expr firstRow, Expr firstK) {
    Reader& reader = lowering_.reader;
    const auto together = static_cast<int>(matmul_.lhsNeeds().alignmentOfK);
    const int64_t dots = tile_.k / together;
    const DType operandType = matmul_.operandType();
    std::vector<Vector> rhs(dots * vectors_);
    for (int64_t v = 0; v < dots * vectors_; ++v) {
      // A panel has K innermost, and the columns one after another.
      const MaskedIndex first = matmul_.ofRhs(batch_, firstK + v / vectors_ * together,
                                              columnToRead(v % vectors_ * lanes_), 1);
      const kernel::Address start = reader.locate(matmul_.rhs(), first).value();
      const int lanes = lanes_ * together;
      rhs[v] = cast(b_.load(Builder::run(start.array, start.offset, lanes), lanes),
                    operandType == DType::U8 ? DType::I8 : operandType);
    }
    b_.unroll("row", tile_.m, [&](Expr row) {
      std::vector<Vector> lhs(dots);
      for (int64_t i = 0; i < dots; ++i) {
        const MaskedIndex index =
            ofLhs(firstRow + row, firstK + i * together + kernel::lane(together), together);
        const std::optional<kernel::Address> address = reader.locate(matmul_.lhs(), index);
        lhs[i] = cast(address ? b_.load(*address, together) : reader.read(matmul_.lhs(), index),
                      operandType);
      }
      for (int64_t v = 0; v < vectors_; ++v) {
        if (!sumsPairs_) {
          accumulator(row, v) = dotProduct(lhs[0], rhs[v], accumulator(row, v));
          continue;
        }
        Vector pairs = b_.literal(Scalar::of(DType::I16, 0), 2 * lanes_);
        for (int64_t i = 0; i < dots; ++i) pairs = dotProduct(lhs[i], rhs[i * vectors_ + v], pairs);
        const Vector ones = b_.literal(Scalar::of(DType::I16, 1), 2);
        accumulator(row, v) = dotProduct(ones, pairs, accumulator(row, v));
      }
    });
  }

  /// Each tile asks for its share of the slab that follows in memory, so that weights arrive from
  /// main memory while the arithmetic runs.
  void prefetchNextSlab(Expr slab, Expr tile, Expr step) {
    const int64_t width = matmul_.rhsNeeds().panel.value().n;
    const Expr steps = elementCount(slabs_.inner) * slabs_.chunk;
    const int64_t share = tilesIn(width * tile_.k, tilesPerTask());
    // After its last slab, each panel of a wide tile is followed by one of the next tile's.
    const Expr skipped =
        select(isLast(slab), std::max<int64_t>(tile_.n - width, 0) * matmul_.k(), 0);
    for (int64_t column = 0; column < tile_.n; column += width) {
      const auto next = lowering_.reader.locate(
          matmul_.rhs(), matmul_.ofRhs(batch_, firstKOf(slab, 0), columnToRead(column), 1));
      if (!next) return;
      const Expr first = next->offset + skipped + steps * width * tile_.k;
      prefetchRun(b_, {next->array, first + (tile * steps + step) * share}, share);
    }
  }

  void writeTile(Expr firstRow) {
    b_.unroll("row", tile_.m, [&](Expr row) {
      b_.when(less(firstRow + row, matmul_.m()), [&] {
        for (int64_t v = 0; v < vectors_; ++v) {
          MaskedIndex maskedIndex = matmul_.ofResult(batch_, firstRow + row, columnsOf(v), lanes_);
          maskedIndex.mask = less(columnsOf(v), matmul_.n());
          lowering_.writer.write(maskedIndex, accumulator(row, v));
        }
      });
    });
  }

  Lowering& lowering_;
  Builder& b_;
  Matmul matmul_;
  Tile block_;
  Tile tile_;
  int lanes_;
  bool isPacked_;
  /// Whether it lies along K.
  bool transposesRhs_;
  /// Whether products of bytes are summed in I16 first, which the candidate has seen that they fit.
  bool sumsPairs_;
  int64_t vectors_;
  Slabs slabs_;
  kernel::ArrayId accumulators_;
  /// Whether the results wait in `partial_`, to be written with vectors along M.
  bool isTransposed_;
  /// The accumulators of a task's tiles between one slab and the next.
  kernel::ArrayId partial_;
  /// A slab of a right operand that is computed, narrow or spread out, and a tile's rows of a
  /// narrow left one. The second is at most half the size of the first, which bounds a thread's
  /// scratch.
  std::optional<kernel::ArrayId> staged_;
  std::optional<kernel::ArrayId> widened_;
  Expr batch_;
  Expr firstRow_;
  Expr firstColumn_;
};

void lowerVectorTiles(Lowering& lowering, const Config& config, const CpuTarget& target) {
  VectorTiles(lowering, config, target).build();
}

}  // namespace

const Template kVectorTiles{"vector_tiles", vectorTilesCandidates, lowerVectorTiles};

}  // namespace salicon::cpu
