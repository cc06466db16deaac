// Matrix products and convolutions on the CPU.
//
// A tile of results stays in vector registers while each term adds a row of the packed right
// operand times one broadcast element of the left. The left operand is read in place, through its
// windows and padding, so a convolution copies nothing.
#include <algorithm>

#include "backend/cpu/schedules.h"
#include "backend/schedule/matrix_product.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Space;
using kernel::Vector;

constexpr int64_t kCacheLineBytes = 64;
/// Depth loops this short, such as over an image's three colours, are unrolled.
constexpr int64_t kShortDepth = 4;

/// The depth axes, cut into slabs that each fit the cache. A slab is one position of the `outer`
/// axes, up to `chunk` positions of the next axis, and all of the `inner` ones.
struct Slabs {
  Shape outer;
  Expr extent;
  int64_t chunk = 1;
  Shape inner;

  Slabs(const Shape& depth, int64_t mostTerms) {
    size_t axis = 0;
    const auto termsAfter = [&] { return elementCount(std::span(depth).subspan(axis + 1)); };
    while (termsAfter().bounds().max > mostTerms) ++axis;
    outer.assign(depth.begin(), depth.begin() + axis);
    extent = depth[axis];
    inner.assign(depth.begin() + axis + 1, depth.end());
    const int64_t most = extent.bounds().max;
    chunk = tilesIn(most, tilesIn(most, mostTerms / termsAfter().bounds().max));
  }

  Expr chunks() const { return ceilDiv(extent, chunk); }
  Expr count() const { return elementCount(outer) * chunks(); }
  Expr firstTerm(Expr slab) const {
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
  VectorTiles(Lowering& lowering, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        product_(lowering.group.anchor),
        block_(product_.choice().block),
        tile_(product_.choice().registers),
        lanes_(lanesFor(target, product_.columns().bounds().max)),
        vectors_(tile_.columns / lanes_),
        slabs_(pick(product_.parts().extents, product_.parts().depth), block_.depth),
        sums_(b_.declare("sums", Space::Register, product_.accumulator(),
                         tile_.rows * tile_.columns)),
        partial_(b_.declare("partial", Space::Register, product_.accumulator(),
                            block_.rows * block_.columns)) {}

  void build() {
    const Expr rowBlocks = ceilDiv(product_.rows(), block_.rows);
    const Expr panels = ceilDiv(product_.columns(), block_.columns);
    b_.launch(product_.batches() * rowBlocks * panels);

    // Threads take runs of tasks, so the outer index divides its operand among them: the larger.
    const bool byColumns = product_.columns().bounds().max > product_.rows().bounds().max;
    const Coordinates task = unflatten(
        b_.task(),
        Shape{byColumns ? panels : rowBlocks, product_.batches(), byColumns ? rowBlocks : panels});
    batch_ = task[1];
    firstRow_ = task[byColumns ? 2 : 0] * block_.rows;
    firstColumn_ = task[byColumns ? 0 : 2] * block_.columns;

    const Expr tiles = min(tilesPerTask(), ceilDiv(product_.rows() - firstRow_, tile_.rows));
    b_.loop("slab", slabs_.count(), [&](Expr slab) {
      b_.loop("tile", tiles, [&](Expr tile) { computeTile(slab, tile); });
    });
  }

 private:
  int64_t tilesPerTask() const { return block_.rows / tile_.rows; }

  kernel::Address sumsAt(Expr row, Expr vector) const {
    return Builder::run(sums_, (row * vectors_ + vector) * lanes_, lanes_);
  }

  Expr columnsOf(Expr vector) const {
    return firstColumn_ + vector * lanes_ + kernel::lane(lanes_);
  }

  void forEachVector(const std::function<void(Expr row, Expr vector)>& body) {
    b_.unroll("row", tile_.rows,
              [&](Expr row) { b_.unroll("vector", vectors_, [&](Expr v) { body(row, v); }); });
  }

  void computeTile(Expr slab, Expr tile) {
    const auto partialAt = [&](Expr row, Expr vector) {
      return Builder::run(partial_, ((tile * tile_.rows + row) * vectors_ + vector) * lanes_,
                          lanes_);
    };
    const Expr firstRow = firstRow_ + tile * tile_.rows;
    forEachVector([&](Expr row, Expr vector) {
      b_.store(sumsAt(row, vector), b_.literal(Scalar::of(product_.accumulator(), 0), lanes_));
    });
    b_.when(less(0, slab), [&] {
      forEachVector([&](Expr row, Expr vector) {
        b_.store(sumsAt(row, vector), b_.load(partialAt(row, vector), lanes_));
      });
    });

    const Shape terms = slabs_.shape(slab);
    b_.loopNest("k", terms, kShortDepth, [&](const Coordinates& k) {
      const Expr step =
          k[0] * elementCount(slabs_.inner) + flatten(std::span(k).subspan(1), slabs_.inner);
      prefetchNextSlab(slab, tile, step);
      addTerm(firstRow, slabs_.firstTerm(slab) + step);
    });

    const Expr isLast = lessEqual(slabs_.count() - 1, slab);
    b_.when(negate(isLast), [&] {
      forEachVector([&](Expr row, Expr vector) {
        b_.store(partialAt(row, vector), b_.load(sumsAt(row, vector), lanes_));
      });
    });
    b_.when(isLast, [&] { writeTile(firstRow); });
  }

  void addTerm(Expr firstRow, Expr term) {
    std::vector<Vector> rhs(vectors_);
    for (int64_t v = 0; v < vectors_; ++v) {
      rhs[v] =
          lowering_.reader.read(product_.rhs(), product_.ofRhs(batch_, term, columnsOf(v), lanes_));
    }
    b_.unroll("row", tile_.rows, [&](Expr row) {
      // Rows past the end repeat the last one, which costs less than masking them.
      Selection selection =
          product_.ofLhs(batch_, min(firstRow + row, product_.rows() - 1), term, lanes_);
      selection.mask = always();
      const Vector lhs = lowering_.reader.read(product_.lhs(), selection);
      for (int64_t v = 0; v < vectors_; ++v) {
        b_.store(sumsAt(row, v),
                 b_.compute(Opcode::Fma, {lhs, rhs[v], b_.load(sumsAt(row, v), lanes_)}));
      }
    });
  }

  /// Each tile asks for its share of the slab that follows in memory, so that weights arrive from
  /// main memory while the arithmetic runs.
  void prefetchNextSlab(Expr slab, Expr tile, Expr step) {
    auto next = lowering_.reader.locate(
        product_.rhs(), product_.ofRhs(batch_, slabs_.firstTerm(slab), firstColumn_, 1));
    if (!next) return;
    const Expr terms = elementCount(slabs_.inner) * slabs_.chunk;
    const int64_t share = tilesIn(tile_.columns, tilesPerTask());
    const int64_t line = kCacheLineBytes / bytesOf(b_.array(next->array).dtype);
    const Expr first = next->offset + terms * tile_.columns + (tile * terms + step) * share;
    for (int64_t ahead = 0; ahead < share; ahead += line) {
      b_.emit(kernel::Prefetch{{next->array, first + ahead}});
    }
  }

  void writeTile(Expr firstRow) {
    b_.unroll("row", tile_.rows, [&](Expr row) {
      b_.when(less(firstRow + row, product_.rows()), [&] {
        for (int64_t v = 0; v < vectors_; ++v) {
          Selection selection = product_.ofResult(batch_, firstRow + row, columnsOf(v), lanes_);
          selection.mask = less(columnsOf(v), product_.columns());
          lowering_.writer.write(selection, b_.load(sumsAt(row, v), lanes_));
        }
      });
    });
  }

  Lowering& lowering_;
  Builder& b_;
  MatrixProduct product_;
  Tile block_;
  Tile tile_;
  int lanes_;
  int64_t vectors_;
  Slabs slabs_;
  kernel::ArrayId sums_;
  /// The sums of a task's tiles between one slab and the next.
  kernel::ArrayId partial_;
  Expr batch_;
  Expr firstRow_;
  Expr firstColumn_;
};

}  // namespace

void lowerVectorTiles(Lowering& lowering, const CpuTarget& target) {
  VectorTiles(lowering, target).build();
}

}  // namespace salicon::cpu
