#include "frontend/ops/standard/attention.h"

#include <algorithm>
#include <cmath>

#include "frontend/node/broadcasting.h"
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

void checkHeads(Builder& b, const AttentionTerms& terms) {
  for (Value each : {terms.queries, terms.keys, terms.values}) {
    if (each->rank() != 4 || !each->shape()[1].isConstant() || each->shape()[1] == 0) {
      refuse("{} is not [batch, heads, positions, features] with a fixed number of heads",
             toString(each->type));
    }
  }
  const Expr heads = terms.queries->shape()[1];
  const Expr shared = terms.keys->shape()[1];
  b.require(both(equal(mod(heads, shared), 0), equal(shared, terms.values->shape()[1])),
            fmt::format("{} heads cannot share {} heads of keys and {} of values", toString(heads),
                        toString(shared), toString(terms.values->shape()[1])));
}

double scaleOf(const AttentionTerms& terms) {
  if (terms.scale) return *terms.scale;
  const std::optional<int64_t> features = terms.queries->shape()[3].constant();
  if (!features) refuse("the size of a head must be fixed: {}", toString(terms.queries->type));
  return 1 / std::sqrt(static_cast<double>(*features));
}

/// Splits the heads into [heads of keys, heads that share one], so that keys and values are
/// broadcast along the second axis and never repeated in memory.
Value byGroups(Builder& b, const AttentionTerms& terms, Value x) {
  if (x->rank() > 4) refuse("{} has more axes than the scores", toString(x->type));
  x = alignAt(b, x, 4 - x->rank(), 4);
  const Expr groups = terms.keys->shape()[1];
  if (groups == terms.queries->shape()[1]) return x;
  Shape shape = x->shape();
  shape.insert(shape.begin() + 1, shape[1] == 1 ? 1 : groups);
  shape[2] = floorDiv(shape[2], shape[1]);
  return b.reshape(x, shape);
}

Value byHeads(Builder& b, const AttentionTerms& terms, Value grouped) {
  const Shape& shape = grouped->shape();
  return b.reshape(grouped, {shape[0], terms.queries->shape()[1], shape.end()[-2], shape.back()});
}

Value softmaxOf(Builder& b, const AttentionTerms& terms, Value scores) {
  const DType wide = scores->dtype();
  const auto softmax = [&](Value x) {
    return b.cast(b.composite(Softmax{3}, {b.cast(x, terms.softmaxType.value_or(wide))}), wide);
  };
  if (!terms.zeroesMaskedRows) return softmax(scores);
  if (!terms.softmaxType)
    return b.composite(Softmax{.axis = 3, .zeroesMaskedRows = true}, {scores});
  // Rounding may make a row infinite that is not masked. A masked one is cleared before the softmax
  // too, or its NaN would reach the gradients.
  const Value sees = isFalse(b, isEqual(b, b.reduce(Opcode::Max, scores, {3}, true), -HUGE_VAL));
  return onlyWhere(b, sees, softmax(onlyWhere(b, sees, scores)));
}

/// In the compute type.
Value wideScores(Builder& b, const AttentionTerms& terms, ScoreStage stage) {
  const Value queries = byGroups(b, terms, widen(b, terms.queries));
  const Value keys = byGroups(b, terms, widen(b, b.permute(terms.keys, {0, 1, 3, 2})));
  Value scores = b.mul(byHeads(b, terms, b.matmul(queries, keys)), scaleOf(terms));
  if (stage == ScoreStage::Scaled) return scores;

  if (terms.cap > 0) scores = b.mul(b.map(Opcode::Tanh, {b.div(scores, terms.cap)}), terms.cap);
  if (stage == ScoreStage::Capped) return scores;

  for (Value mask : terms.masks) {
    mask = b.broadcast(mask, scores->shape());
    scores = mask->dtype() == DType::Bool
                 ? b.select(mask, scores, b.scalar(scores->dtype(), -HUGE_VAL))
                 : b.add(scores, b.cast(mask, scores->dtype()));
    if (terms.zeroesMaskedRows && mask->dtype() != DType::Bool) {
      scores = onlyWhere(b, isFalse(b, isEqual(b, mask, -HUGE_VAL)), scores, -HUGE_VAL);
    }
  }
  if (stage == ScoreStage::Masked) return scores;

  if (!terms.sinks) return softmaxOf(b, terms, scores);
  Shape column = scores->shape();
  column[3] = 1;
  const Value sinks = b.broadcast(alignAt(b, b.cast(terms.sinks, scores->dtype()), 1, 4), column);
  const Value weights = b.composite(Softmax{3}, {b.concat({scores, sinks}, 3)});
  return b.slice(weights, 3, 0, scores->shape()[3]);
}

/// A mask may end before the keys do, and then hides the rest.
Value extendMask(Builder& b, Value mask, DType scores, Expr keys) {
  if (mask->dtype() != DType::Bool && !isFloat(mask->dtype())) mask = b.cast(mask, scores);
  const Expr given = mask->shape().back();
  if (given == keys) return mask;
  Shape after(mask->rank(), 0);
  after.back() = keys - given;
  return b.pad(mask, Shape(mask->rank(), 0), after, isFloat(mask->dtype()) ? -HUGE_VAL : 0);
}

/// How many keys to one side a query sees, unless it sees them all.
std::optional<int64_t> windowSize(const OnnxNode& node, const std::string& name) {
  const int64_t size = node.integer(name, -1);
  if (size < -1) refuse("attribute '{}' is {}, the least being -1", name, size);
  return size < 0 || size > INT32_MAX ? std::nullopt : std::optional(size);
}

void addMasks(const OnnxNode& node, Builder& b, AttentionTerms& terms) {
  const Expr queries = terms.queries->shape()[2];
  const Expr keys = terms.keys->shape()[2];
  if (node.hasInput(3)) {
    const Value mask = maskInRun(b, node.input(3, 1), terms.queries);
    terms.masks.push_back(extendMask(b, mask, terms.queries->dtype(), keys));
  }
  const Value lengths = node.optionalInput(6);
  if (lengths) terms.masks.push_back(isWithinLength(b, lengths, keys));

  // The queries follow the past or, in a cache that is kept outside, end where each sample does.
  const auto rowsMovedBy = [&](int64_t distance) {
    const auto from = [&](Expr first) {
      return b.reshape(b.iota(queries, first + distance), {queries, 1});
    };
    if (node.hasInput(4) || !lengths) return from(node.hasInput(4) ? node.input(4)->shape()[2] : 0);
    const Shape each{elementCount(lengths->shape()), 1, 1, 1};
    return b.add(b.reshape(b.cast(lengths, DType::I64), each), from(-queries));
  };
  const std::optional<int64_t> left = windowSize(node, "left_window_size");
  std::optional<int64_t> right = windowSize(node, "right_window_size");
  if (node.flag("is_causal")) right = 0;
  if (right) terms.masks.push_back(isAtMost(b, b.iota(keys), rowsMovedBy(*right)));
  if (left) terms.masks.push_back(isAtMost(b, rowsMovedBy(-*left), b.iota(keys)));
  terms.zeroesMaskedRows = node.hasInput(3) || lengths || left;
}

/// Queries, keys or values as heads.
Value headsOf(const OnnxNode& node, Builder& b, int index, const std::string& count) {
  const Value x = node.input(index, 3);
  if (x->rank() == 3) return splitHeads(b, x, node.positive(count));
  if (const int64_t given = node.integer(count, 0); given != 0) {
    b.require(equal(x->shape()[1], given),
              fmt::format("attribute '{}' does not match {}", count, toString(x->type)));
  }
  return x;
}

Results importAttention(const OnnxNode& node, Builder& b) {
  if (node.hasInput(4) != node.hasInput(5)) refuse("past_key and past_value must come together");
  AttentionTerms terms{
      .queries = headsOf(node, b, 0, "q_num_heads"),
      .keys = appendToCache(b, node.optionalInput(4), headsOf(node, b, 1, "kv_num_heads")),
      .values = appendToCache(b, node.optionalInput(5), headsOf(node, b, 2, "kv_num_heads")),
      .cap = node.real("softcap", 0)};
  if (node.has("scale")) terms.scale = node.real("scale");
  const DType dtype = terms.queries->dtype();
  const DType precision = node.dtype("softmax_precision", dtype);
  if (!isFloat(precision)) refuse("attribute 'softmax_precision' is {}", toString(precision));
  if (precision != dtype && !holdsEveryValueOf(precision, dtype)) terms.softmaxType = precision;
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) refuse("attribute 'qk_matmul_output_mode' is {}, not 0 to 3", mode);
  addMasks(node, b, terms);

  const Value y = attend(b, terms);
  std::vector results{node.input(0)->rank() == 3 ? joinHeads(b, y) : y, terms.keys, terms.values};
  if (node.hasOutput(3)) results.push_back(scoresOf(b, terms, static_cast<ScoreStage>(mode)));
  return results;
}

Value importRotaryEmbedding(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 3);
  const Value heads = x->rank() == 3 ? splitHeads(b, x, node.positive("num_heads")) : x;
  if (x->rank() != 3) node.ignore({"num_heads"});
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  const auto angles = [&](int index) {
    const Value table = node.input(index, 2);
    b.require(equal(2 * table->shape().back(), turned == 0 ? heads->shape().back() : turned),
              fmt::format("{} does not have an angle for each pair that is turned",
                          toString(table->type)));
    return node.hasInput(3) ? lookUp(b, table, node.input(3)) : table;
  };
  const Value cosines = angles(1);
  const Value y = rotate(b, heads, cosines, angles(2), node.flag("interleaved"));
  return x->rank() == 3 ? joinHeads(b, y) : y;
}

}  // namespace

Value splitHeads(Builder& b, Value x, int64_t heads) {
  if (x->rank() != 3) refuse("{} is not [batch, positions, features]", toString(x->type));
  const Shape& shape = x->shape();
  return b.permute(b.reshape(x, {shape[0], shape[1], heads, floorDiv(shape[2], heads)}),
                   {0, 2, 1, 3});
}

Value joinHeads(Builder& b, Value x) {
  const Shape& shape = x->shape();
  return b.reshape(b.permute(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value appendToCache(Builder& b, Value past, Value recent) {
  return past ? b.concat({past, recent}, recent->rank() - 2) : recent;
}

Value maskInRun(Builder& b, Value mask, Value queries) {
  Shape shape = queries->shape();
  shape.back() = 1;
  return broadcastInRun(b, mask, shape);
}

std::optional<double> scaleUnlessZero(const OnnxNode& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Value isWithinLength(Builder& b, Value lengths, Expr keys) {
  const Shape each{elementCount(lengths->shape()), 1, 1, 1};
  return b.less(b.iota(keys), b.reshape(b.cast(lengths, DType::I64), each));
}

Value attend(Builder& b, const AttentionTerms& terms) {
  checkHeads(b, terms);
  const Value values = byGroups(b, terms, terms.values);
  Value grouped = nullptr;
  if (terms.softmaxType) {
    const Value weights = b.cast(wideScores(b, terms, ScoreStage::Normalized), values->dtype());
    grouped = b.matmul(byGroups(b, terms, weights), values);
  } else {
    std::vector operands{byGroups(b, terms, terms.queries), byGroups(b, terms, terms.keys), values};
    for (Value mask : terms.masks) operands.push_back(byGroups(b, terms, mask));
    if (terms.sinks) operands.push_back(byGroups(b, terms, alignAt(b, terms.sinks, 1, 4)));
    const Attention how{.scale = scaleOf(terms),
                        .zeroesMaskedRows = terms.zeroesMaskedRows,
                        .cap = std::max(terms.cap, 0.0),
                        .hasSinks = terms.sinks != nullptr};
    grouped = b.composite(how, operands);
  }
  return b.cast(byHeads(b, terms, grouped), terms.queries->dtype());
}

Value scoresOf(Builder& b, const AttentionTerms& terms, ScoreStage stage) {
  checkHeads(b, terms);
  return b.cast(wideScores(b, terms, stage), terms.queries->dtype());
}

// Each feature is `x * cos + partner * ±sin`, and the partners are a reversed view, so a full
// rotation is one Map that fuses into its reader.
Value rotate(Builder& b, Value x, Value cosines, Value sines, bool interleaved) {
  if (x->rank() != 4 || cosines->rank() != 3 || sines->shape() != cosines->shape()) {
    refuse("cosines of {} and sines of {} do not suit heads of {}", toString(cosines->shape()),
           toString(sines->shape()), toString(x->shape()));
  }
  const Expr pairs = cosines->shape()[2];
  const Expr features = x->shape()[3];
  b.require(lessEqual(2 * pairs, features),
            fmt::format("{} pairs do not fit a head of {}", toString(pairs), toString(features)));
  const int member = interleaved ? 4 : 3;
  const auto paired = [&](Shape shape, Expr members) {
    shape[3] = pairs;
    shape.insert(shape.begin() + member, members);
    return shape;
  };
  const auto spread = [&](Value table) {
    const Shape shape{table->shape()[0], 1, table->shape()[1], pairs};
    return b.broadcast(b.reshape(widen(b, table), paired(shape, 1)), paired(x->shape(), 2));
  };

  const Value leading = b.slice(x, 3, 0, 2 * pairs);
  const Value own = b.reshape(widen(b, leading), paired(x->shape(), 2));
  const Value signs = alignAt(b, b.cast(b.iota(2, -1, 2), own->dtype()), member, 5);
  const Value across = b.mul(b.mul(reverse(b, own, member), signs), spread(sines));
  const Value turned = b.reshape(b.add(b.mul(own, spread(cosines)), across), leading->shape());
  return b.concat({b.cast(turned, x->dtype()), b.slice(x, 3, 2 * pairs, features - 2 * pairs)}, 3);
}

Operators attentionOperators() {
  return {{"Attention", importAttention, "The number and size of the heads are fixed"},
          {"RotaryEmbedding", importRotaryEmbedding}};
}

}  // namespace salicon::frontend
