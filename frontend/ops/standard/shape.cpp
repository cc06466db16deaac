#include <algorithm>

#include "frontend/node/broadcasting.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

/// The extent that gives `known` as many elements as `source`. Equal factors cancel first, which
/// keeps a symbolic extent out of the division.
Expr inferExtent(Shape source, const Shape& known) {
  Expr divisor = 1;
  for (Expr extent : known) {
    if (extent == 0) refuse("-1 is ambiguous beside an extent of 0");
    if (const auto match = std::ranges::find(source, extent); match != source.end()) {
      source.erase(match);
    } else {
      divisor = divisor * extent;
    }
  }
  return floorDiv(elementCount(source), max(divisor, 1));
}

/// `extent`, or `copied` in a run where that is 0. The clamp changes no value, and tightens the
/// bounds.
Expr orCopied(Expr extent, Expr copied) {
  const Expr chosen = min(extent + equal(extent, 0) * copied, max(copied, extent));
  return extent.bounds().min < 0 ? chosen : max(chosen, min(copied, 1));
}

/// For a shape that is data, so that only a run can tell which extent is -1 or 0.
Shape resolveInRun(const Shape& source, Shape shape, bool zeroCopies) {
  Expr known = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Expr& extent = shape[axis];
    if (zeroCopies && axis < source.size()) extent = orCopied(extent, source[axis]);
    known = known * max(extent, 1);
  }
  const Expr total = elementCount(source);
  for (Expr& extent : shape) {
    const Expr resolved = select(less(extent, 0), floorDiv(total, known), extent);
    if (extent.bounds().min < 0) extent = max(min(resolved, max(total, extent)), 0);
  }
  return shape;
}

/// Whether `multiple` is provably 0 whenever `extent` is.
bool vanishesWith(Expr multiple, Expr extent) { return mod(multiple, extent) == 0; }

/// Whether a run in which an open extent of `shape` is 0 could tell a copied extent from that 0.
/// Where it could not, the extent stays as it is, and so does all that can be proved of it.
bool copyMatters(const Shape& source, const Shape& shape, size_t axis) {
  const Expr extent = shape[axis];
  if (extent.bounds().min > 0 || extent.bounds().max <= 0 || axis >= source.size()) return false;
  if (vanishesWith(source[axis], extent)) return false;
  // An empty source fits no shape whose extents are all positive.
  const bool isEmpty =
      std::ranges::any_of(source, [&](Expr each) { return vanishesWith(each, extent); });
  for (size_t other = 0; isEmpty && other < shape.size(); ++other) {
    const Expr resolved = shape[other] == 0 && other < source.size() ? source[other] : shape[other];
    if (other != axis && resolved.bounds().min <= 0) return true;
  }
  return !isEmpty;
}

/// Gives each extent that is 0, always or in a run, the source's.
Shape withCopiedExtents(const TensorType& source, const Shape& shape) {
  Shape result = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) {
      if (axis >= source.shape.size()) refuse("{} has no axis {} to copy", toString(source), axis);
      result[axis] = source.shape[axis];
    } else if (copyMatters(source.shape, shape, axis)) {
      result[axis] = orCopied(shape[axis], source.shape[axis]);
    }
  }
  return result;
}

Value importReshape(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const bool zeroCopies = !node.flag("allowzero");
  Shape shape = node.expressionList("shape", 1);
  const auto isData = [&](Expr extent) {
    return extent.kind() == ExprKind::Symbol && b.graph().binderOf(extent);
  };
  const auto mayBeOpen = [&](Expr extent) { return isData(extent) && extent.bounds().min < 0; };
  if (std::ranges::all_of(shape, isData) || std::ranges::any_of(shape, mayBeOpen)) {
    shape = resolveInRun(x->shape(), shape, zeroCopies);
  } else if (zeroCopies) {
    shape = withCopiedExtents(x->type, shape);
  }
  if (const auto open = std::ranges::find(shape, Expr(-1)); open != shape.end()) {
    *open = 1;
    *open = inferExtent(x->shape(), checkedShape(b, shape));
  }
  return b.reshape(x, checkedShape(b, shape));
}

Value importFlatten(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.integer("axis", 1) == x->rank() ? x->rank() : node.axis(x->rank(), 1);
  const std::span<const Expr> shape = x->shape();
  return b.reshape(x, {elementCount(shape.first(axis)), elementCount(shape.subspan(axis))});
}

Value importSqueeze(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes = toAxes(node.integerList("axes", 1), x->rank());
  const auto isOne = [&](int axis) {
    return node.decide(equal(x->shape()[axis], 1),
                       fmt::format("axis {} of {} is 1", axis, toString(x->type)));
  };
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Expr extent = x->shape()[axis];
    if (contains(axes, axis)) {
      b.require(equal(extent, 1), fmt::format("axis {} of {} is not 1", axis, toString(x->type)));
    } else if (!axes.empty() || !isOne(axis)) {
      shape.push_back(extent);
    }
  }
  return b.reshape(x, shape);
}

Value importUnsqueeze(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Integers added = node.integerList("axes", 1);
  Axes axes = toAxes(added, x->rank() + static_cast<int>(added.size()));
  std::ranges::sort(axes);
  Shape shape = x->shape();
  for (int axis : axes) shape.insert(shape.begin() + axis, 1);
  return b.reshape(x, shape);
}

Value importTranspose(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  Axes order = allAxes(x->rank());
  std::ranges::reverse(order);
  if (node.has("perm")) order = toAxes(node.integers("perm"), x->rank());
  requireLength("attribute 'perm'", order.size(), x->rank());
  return b.permute(x, order);
}

Value importExpand(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  return expand(b, x, checkedShape(b, node.expressionsOf(1)));
}

Value importTile(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Shape repeats = checkedShape(b, node.expressionsOf(1));
  requireLength("input 1", repeats.size(), x->rank());
  Shape once;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    once.push_back(x->shape()[axis]);
    repeated.push_back(x->shape()[axis]);
    result.push_back(repeats[axis] * x->shape()[axis]);
  }
  return b.reshape(b.broadcast(b.reshape(x, once), repeated), result);
}

Value importConcat(const OnnxNode& node, Builder& b) {
  std::vector<Value> pieces = node.inputs();
  // PyTorch lets an empty vector stand for an empty piece of any rank.
  const Value first = pieces[0];
  std::erase_if(pieces, [](Value piece) { return piece->shape() == Shape{0}; });
  if (pieces.empty()) {
    node.ignore({"axis"});
    return first;
  }
  const int axis = node.axis(pieces[0]->rank());
  return b.concat(std::move(pieces), axis);
}

Results importSplit(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis(x->rank(), 0);
  const Expr extent = x->shape()[axis];
  const int count = node.outputCount();
  if (node.integer("num_outputs", count) != count) {
    refuse("attribute 'num_outputs' is {}, but it has {}", node.integer("num_outputs"), count);
  }
  Shape sizes = node.expressionList("split", 1);
  if (sizes.empty()) {
    for (int i = 0; i < count; ++i) {
      const Expr size = ceilDiv(extent, count);
      sizes.push_back(min(size, max(extent - i * size, 0)));
    }
  }
  requireLength("the list of sizes", sizes.size(), count);
  return splitAxis(b, x, axis, sizes);
}

int64_t blockSize(const OnnxNode& node) {
  if (node.input(0)->rank() != 4) refuse("{} is not an image", toString(node.input(0)->type));
  return node.positive("blocksize");
}

Value importDepthToSpace(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t block = blockSize(node);
  const Shape& s = x->shape();
  const Expr channels = floorDiv(s[1], block * block);
  const Value spread =
      node.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? b.permute(b.reshape(x, {s[0], block, block, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : b.permute(b.reshape(x, {s[0], channels, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return b.reshape(spread, {s[0], channels, s[2] * block, s[3] * block});
}

Value importSpaceToDepth(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t block = blockSize(node);
  const Shape& s = x->shape();
  const Expr rows = floorDiv(s[2], block);
  const Expr columns = floorDiv(s[3], block);
  const Value blocks = b.reshape(x, {s[0], s[1], rows, block, columns, block});
  const bool depthFirst = node.opset() < 28 || node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return b.reshape(b.permute(blocks, depthFirst ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}),
                   {s[0], s[1] * block * block, rows, columns});
}

}  // namespace

Operators shapeOperators() {
  return {
      {"Concat", importConcat},
      {"DepthToSpace", importDepthToSpace},
      {"Expand", importExpand},
      {"Flatten", importFlatten},
      {"Reshape", importReshape},
      {"SpaceToDepth", importSpaceToDepth},
      {"Split", importSplit},
      {"Squeeze", importSqueeze, "The axes are constant"},
      {"Tile", importTile},
      {"Transpose", importTranspose},
      {"Unsqueeze", importUnsqueeze, "The axes are constant"},
  };
}

}  // namespace salicon::frontend
