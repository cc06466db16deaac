// onnxruntime's GroupQueryAttention, as its schema and its CPU kernel define it.
#include <array>
#include <utility>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/standard/attention.h"
#include "frontend/ops/standard/quantization.h"

namespace salicon::frontend {
namespace {

/// Where the keys have an input, the values have the next.
enum Operand : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kLastPositions = 5,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kQueryNorm = 14,
  kQueryLengths = 16,
};

/// Where one step's tokens lie in the cache. Tensors are I64, and broadcast against the scores.
struct CacheLayout {
  /// The row of each query among the keys that are attended to.
  Value queryRows = nullptr;
  /// The number of those keys that hold a token.
  Value keyCount = nullptr;
  /// The position in the sequence of the first key. Null if the cache is only appended to.
  Value firstPosition = nullptr;
  /// The queries that are not padding, if the node says.
  Value queryCount = nullptr;
  /// A Bool scalar: whether the queries are the whole sequence.
  Value isFirstPrompt = nullptr;
  /// The rows to attend to, from the past, which may be null, and the new ones.
  std::function<Value(Value past, Value recent)> join;
  /// The next step's cache, from those rows.
  std::function<Value(Value joined)> keep;
  /// If known: no query's own key, nor a padded one's last, is before this row plus its index.
  std::optional<Expr> leastQueryRow;
};

/// An input of one integer for each sample, as [batch, 1, 1, 1].
Value perSample(const OnnxNode& node, Builder& b, int index) {
  const Value given = node.input(index);
  return b.reshape(b.cast(given, DType::I64), {elementCount(given->shape()), 1, 1, 1});
}

Value totalLength(const OnnxNode& node, Builder& b) {
  return b.cast(toScalar(b, node.input(kTotalLength)), DType::I64);
}

/// A cache that is as long as the sequence. It is one Concat, so that `--state` appends in place.
/// A prompt may be padded on the right. After it, onnxruntime writes over a sample's padding, which
/// appending cannot do.
CacheLayout appendedCache(const OnnxNode& node, Builder& b, Expr past, Expr queries, Expr added) {
  node.ignoreInputs({kTotalLength});
  const Value count = b.add(perSample(node, b, kLastPositions), 1.0);
  const Value keys = b.dimension(past + added);
  const Expr fewest = select(less(0, past), past + added, 1);
  const Value isPadded = bothOf(b, isEqual(b, b.dimension(past), 0.0), b.less(count, keys));
  const Value fits = bothOf(b, b.less(0.0, count), eitherOf(b, isEqual(b, count, keys), isPadded));
  const Expr firstRow = added == queries ? past : max(past + added - queries, 0);
  return {.queryRows = b.reshape(b.iota(queries, firstRow), {queries, 1}),
          .keyCount = b.check(fits, count,
                              "after the prompt, every sample must fill the cache: seqlens_k must "
                              "be one less than the past and the new tokens together"),
          .isFirstPrompt = isEqual(b, keys, b.dimension(queries)),
          .join = [&b](Value old, Value recent) { return appendToCache(b, old, recent); },
          .keep = [](Value joined) { return joined; },
          .leastQueryRow = min(firstRow, fewest - queries)};
}

/// The rows of [batch, heads, rows, features] that `indices` [batch, 1, rows, 1] name. They are 0
/// from `count` on: a cache's unused rows may hold NaN, which a weight of 0 would not hide.
Value rowsAt(Builder& b, Value x, Value indices, Value count) {
  const Shape& shape = x->shape();
  const Value inside = b.max(b.min(indices, b.dimension(shape[2] - 1)), 0.0);
  const Shape rows{shape[0], shape[1], indices->shape()[2]};
  const std::vector positions{alignAt(b, b.iota(shape[0]), 0, 3),
                              alignAt(b, b.iota(shape[1]), 1, 3), rowOf(b, inside, 3, 0)};
  const Value isUsed = b.less(positionsAlong(b, indices, 2), count);
  return onlyWhere(b, isUsed, gatherPositions(b, x, positions, rows));
}

/// How many of a sequence's oldest `tokens` have left a cache of `capacity`. They leave in blocks,
/// as large as the room beyond the window allows.
Value evictedOf(Builder& b, Value tokens, Expr capacity, int64_t window) {
  const Value block = b.dimension(capacity - window + 1);
  const Value excess = b.max(b.sub(tokens, b.dimension(capacity)), 0.0);
  return b.mul(b.div(b.add(excess, b.sub(block, 1.0)), block), block);
}

/// The length of the next cache: the past's, or the whole sequence's if that is more.
Expr presentLength(const OnnxNode& node, Builder& b, Expr past, Expr added) {
  const Value total = totalLength(node, b);
  const std::optional<Elements> known = node.knownElements(total);
  if (known) return max(known->front(), past);
  return b.bindDim(b.max(total, b.dimension(past)), "total_sequence_length",
                   {past.bounds().min, (past + added).bounds().max});
}

/// A cache in which each sample has its own number of rows, and the new tokens follow those.
/// With a positive `window`, its length stays and its oldest rows are evicted.
CacheLayout indexedCache(const OnnxNode& node, Builder& b, Expr past, Expr queries, Expr added,
                         int64_t window) {
  const bool isChunk = node.hasInput(kQueryLengths);
  const Expr length = window > 0 ? past : presentLength(node, b, past, added);
  const auto evicted = [&](Value tokens) {
    return window > 0 ? evictedOf(b, tokens, past, window) : b.dimension(0);
  };
  const Value total = totalLength(node, b);
  const Value tokens = b.add(perSample(node, b, kLastPositions), 1.0);
  const Value most = b.min(tokens, b.dimension(queries));
  const Value asked = isChunk ? perSample(node, b, kQueryLengths) : most;
  const Value earlier = b.sub(tokens, b.min(asked, b.dimension(added)));
  const Value first = evicted(earlier);
  const Value resident = b.sub(earlier, first);

  Value fits = bothOf(b, b.less(0.0, tokens), isAtMost(b, tokens, total));
  fits = bothOf(b, fits, bothOf(b, isAtMost(b, 0.0, asked), isAtMost(b, asked, most)));
  fits = bothOf(b, fits, isAtMost(b, resident, b.dimension(past)));
  const Value keyCount = b.check(fits, b.sub(tokens, first),
                                 "seqlens_k does not fit the cache, the new tokens or "
                                 "total_sequence_length");
  // As in onnxruntime, a prompt's padding is cached, and a chunk's is not.
  const Value stored = isChunk ? keyCount : b.max(keyCount, b.dimension(added));
  const Value dropped = b.sub(evicted(tokens), first);
  const auto rows = [&b](Expr count) { return b.reshape(b.iota(count), {1, 1, count, 1}); };
  return {
      .queryRows = b.add(b.sub(keyCount, asked), rows(queries)),
      .keyCount = keyCount,
      .firstPosition = first,
      .queryCount = isChunk ? asked : nullptr,
      .isFirstPrompt = isChunk ? b.scalar(DType::Bool, 0) : isEqual(b, total, b.dimension(queries)),
      .join =
          [=, &b](Value old, Value recent) {
            const Value own = rows(past + added);
            const Value moved = b.add(b.sub(own, resident), b.dimension(past));
            const Value sources = b.select(b.less(own, resident), own, moved);
            return rowsAt(b, appendToCache(b, old, recent), sources, stored);
          },
      .keep =
          [=, &b](Value joined) {
            return rowsAt(b, joined, b.add(rows(length), dropped), b.sub(stored, dropped));
          }};
}

CacheLayout layoutOf(const OnnxNode& node, Builder& b, Expr queries, Expr added, int64_t window) {
  const Expr past = node.hasInput(kPastKey) ? node.input(kPastKey, 4)->shape()[2] : 0;
  b.require(negate(both(less(0, added), negate(equal(added, queries)))),
            fmt::format("{} queries need as many new keys or none, and have {}", toString(queries),
                        toString(added)));
  if (node.flag("sliding_window_cache")) {
    if (window < 1) refuse("attribute 'sliding_window_cache' needs a positive 'local_window_size'");
    b.require(lessEqual(window, past),
              fmt::format("a cache of {} cannot hold a window of {}", toString(past), window));
    return indexedCache(node, b, past, queries, added, window);
  }
  // A past of one fixed length is a buffer with room to spare, unless the sequence outgrows it.
  bool mayHaveRoom = past.isConstant() && past != 0;
  if (mayHaveRoom) {
    const std::optional<Elements> total = node.knownElements(totalLength(node, b));
    mayHaveRoom = !total || lessEqual(total->front(), past) != 0;
  }
  return mayHaveRoom || node.hasInput(kQueryLengths)
             ? indexedCache(node, b, past, queries, added, 0)
             : appendedCache(node, b, past, queries, added);
}

/// The queries, keys and values as heads, whether or not they come packed.
std::vector<Value> headsOf(const OnnxNode& node, Builder& b) {
  const int64_t heads = node.positive("num_heads");
  const int64_t shared = node.positive("kv_num_heads");
  if (!node.hasInput(kKey)) {
    const Value packed = splitHeads(b, node.input(kQuery), heads + 2 * shared);
    return splitAxis(b, packed, 1, {heads, shared, shared});
  }
  return {splitHeads(b, node.input(kQuery), heads), splitHeads(b, node.input(kKey), shared),
          splitHeads(b, node.input(kValue), shared)};
}

/// Divides each head of the queries and the keys by its root mean square, and scales it.
void normalizeHeads(const OnnxNode& node, Builder& b, std::vector<Value>& heads) {
  const double common = node.real("qk_norm_epsilon", 1e-6F);
  const std::array epsilons{node.real("q_norm_epsilon", common),
                            node.real("k_norm_epsilon", common)};
  if (!node.hasInput(kQueryNorm) && !node.hasInput(kQueryNorm + 1)) return;
  for (int i : {kQuery, kKey}) {
    const Value unit = b.composite(Normalization{{3}, epsilons[i], false}, {widen(b, heads[i])});
    const Value scale = b.reshape(node.input(kQueryNorm + i), {unit->shape()[3]});
    heads[i] = b.cast(b.mul(unit, b.cast(scale, unit->dtype())), heads[i]->dtype());
  }
}

/// [batch or 1, queries]
Value rotaryPositions(const OnnxNode& node, Builder& b, const CacheLayout& layout, Expr queries) {
  Value positions = layout.queryRows;
  if (layout.firstPosition) positions = b.add(positions, layout.firstPosition);
  positions = b.reshape(positions, {positions->rank() == 4 ? positions->shape()[0] : 1, queries});
  if (node.hasInput(kPositions)) {
    const Value given = b.cast(node.input(kPositions), DType::I64);
    const Value all = mergeLeadingAxes(b, given, given->rank());
    b.require(less(0, all->shape()[0]), "position_ids is empty");
    positions = b.add(b.reshape(b.slice(all, 0, 0, 1), {1, 1}), b.iota(queries));
    if (given->rank() > 1) {
      b.require(lessEqual(queries, given->shape()[1]), "position_ids is shorter than the queries");
      positions = b.select(layout.isFirstPrompt, positions, b.slice(given, 1, 0, queries));
    }
  }
  if (!layout.queryCount) return positions;
  // Padding may lie beyond the tables.
  const Value count = b.reshape(layout.queryCount, {layout.queryCount->shape()[0], 1});
  return onlyWhere(b, b.less(b.iota(queries), count), positions);
}

void rotateHeads(const OnnxNode& node, Builder& b, const CacheLayout& layout,
                 std::vector<Value>& heads) {
  const bool interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) {
    node.ignoreInputs({kCosines, kSines, kPositions});
    return;
  }
  const Value positions = rotaryPositions(node, b, layout, heads[kQuery]->shape()[2]);
  const Value cosines = lookUp(b, node.input(kCosines, 2), positions);
  const Value sines = lookUp(b, node.input(kSines, 2), positions);
  for (int i : {kQuery, kKey}) {
    const Expr count = heads[i]->shape()[2];
    if (count == 0) continue;
    const Value own = b.slice(cosines, 1, 0, count);
    heads[i] = rotate(b, heads[i], own, b.slice(sines, 1, 0, count), interleaved);
  }
}

/// Two signed numbers of 4 bits to a byte: the first in its low bits, and each raised by 8.
Value packNibbles(Builder& b, Value steps) {
  const Value raised = b.add(clamp(b, b.map(Opcode::Round, {steps}), -8, 7), 8.0);
  Shape shape = steps->shape();
  shape[3] = floorDiv(shape[3], 2);
  shape.emplace_back(2);
  const Value pairs = b.reshape(b.cast(raised, DType::U8), shape);
  return b.add(rowOf(b, pairs, 4, 0), b.mul(rowOf(b, pairs, 4, 1), 16.0));
}

Value unpackNibbles(Builder& b, Value bytes) {
  const Value weights = b.cast(b.iota(2, 1, 15), DType::U8);
  const Value raised = b.map(Opcode::Rem, b.div(withAxis(b, bytes, 4), weights), 16.0);
  return b.sub(b.cast(mergeAxes(b, raised, 3), DType::F32), 8.0);
}

struct Cached {
  Value attended;
  Value present;
};

/// Adds the new keys (0) or values (1) to their cache, which may be quantized.
Cached updateCache(const OnnxNode& node, Builder& b, const CacheLayout& layout, int which,
                   Value recent) {
  const Value past = node.optionalInput(kPastKey + which);
  const int64_t bits = node.integer("kv_cache_bit_width", 0);
  const std::string kind = node.choice(which == 0 ? "k_quant_type" : "v_quant_type",
                                       {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  if (kind == "NONE") {
    const Value joined = layout.join(past, recent);
    return {joined, layout.keep(joined)};
  }
  const DType dtype = node.input(kPastKey + which)->dtype();
  const bool isPacked = bits == 4 && dtype == DType::U8;
  if (!isPacked && (bits != 8 || (dtype != DType::I8 && dtype != DType::F8E4M3FN))) {
    refuse("a cache of {} cannot have a 'kv_cache_bit_width' of {}", toString(dtype), bits);
  }
  const Shape& shape = recent->shape();
  const Value scale = b.reshape(b.cast(node.input(kKeyScale + which), DType::F32),
                                kind == "PER_TENSOR" ? Shape{} : Shape{shape[1], 1, shape[3]});
  const Value steps = b.div(b.cast(recent, DType::F32), scale);
  const Value joined =
      layout.join(past, isPacked ? packNibbles(b, steps) : quantize(b, steps, nullptr, dtype));
  const Value real = dequantize(b, isPacked ? unpackNibbles(b, joined) : joined, scale, nullptr);
  return {b.cast(real, recent->dtype()), layout.keep(joined)};
}

/// The bias has a column for each position in the sequence.
Value biasOf(const OnnxNode& node, Builder& b, const CacheLayout& layout, Expr keys) {
  if (!layout.firstPosition) return node.input(kBias);
  const Value bias = node.input(kBias, 4);
  Shape shape = bias->shape();
  const Value width = b.dimension(std::exchange(shape[3], keys));
  shape[0] = node.input(kQuery)->shape()[0];
  const Value end = b.add(layout.firstPosition, layout.keyCount);
  const Value checked = b.check(isAtMost(b, end, width), end, "attention_bias is too short");
  const Value wanted = b.add(layout.firstPosition, b.iota(keys));
  const Value columns = b.max(b.min(wanted, b.sub(checked, 1.0)), 0.0);
  const Value each = b.broadcast(bias, {shape[0], shape[1], shape[2], bias->shape()[3]});
  return takeAlong(b, each, b.broadcast(columns, shape), 3);
}

/// The Bool masks. A padded query sees what the last real one does, and so stays finite.
std::vector<Value> visibleKeys(const OnnxNode& node, Builder& b, const CacheLayout& layout,
                               Expr keys, int64_t window) {
  const Value rows = b.iota(keys);
  const Value isUsed = b.less(rows, layout.keyCount);
  if (!node.flag("causal", true)) {
    if (window >= 0) refuse("attribute 'local_window_size' needs 'causal'");
    return {isUsed};
  }
  Value visible = isAtMost(b, rows, layout.queryRows);
  if (window < 0) return {isUsed, visible};
  const Value last = b.min(layout.queryRows, b.sub(layout.keyCount, 1.0));
  visible = bothOf(b, visible, b.less(b.sub(last, b.dimension(window)), rows));
  if (!layout.leastQueryRow) return {isUsed, visible};
  // The others imply this one, but it depends on no input, and so lets a kernel skip keys.
  const Shape& column = layout.queryRows->shape();
  const Value before = b.reshape(b.iota(column[0], *layout.leastQueryRow - window), column);
  return {isUsed, visible, b.less(before, rows)};
}

/// The scores before the softmax, with 0 for the hidden keys, or the weights after it. Null if the
/// node asks for neither.
Value scoresOutput(const OnnxNode& node, Builder& b, const AttentionTerms& terms,
                   const CacheLayout& layout) {
  const int64_t kind = node.integer("qk_output", 0);
  if (kind < 0 || kind > 2) refuse("attribute 'qk_output' is {}, not 0 to 2", kind);
  if (kind == 0 || !node.hasOutput(3) || node.flag("sliding_window_cache")) return nullptr;
  Value scores = scoresOf(b, terms, kind == 1 ? ScoreStage::Masked : ScoreStage::Normalized);
  for (Value mask : terms.masks) {
    if (mask->dtype() == DType::Bool) scores = onlyWhere(b, mask, scores);
  }
  if (!layout.firstPosition) return scores;
  const Expr keys = scores->shape()[3];
  const Expr total = presentLength(node, b, 0, keys);
  b.require(lessEqual(total, keys), "total_sequence_length is more than the keys");
  return b.slice(scores, 3, 0, total);
}

Results importGroupQueryAttention(const OnnxNode& node, Builder& b) {
  std::vector<Value> heads = headsOf(node, b);
  const int64_t window = std::min<int64_t>(node.integer("local_window_size", -1), INT32_MAX);
  const CacheLayout layout =
      layoutOf(node, b, heads[kQuery]->shape()[2], heads[kKey]->shape()[2], window);
  normalizeHeads(node, b, heads);
  rotateHeads(node, b, layout, heads);
  const Cached keys = updateCache(node, b, layout, 0, heads[kKey]);
  const Cached values = updateCache(node, b, layout, 1, heads[kValue]);

  AttentionTerms terms{.queries = heads[kQuery],
                       .keys = keys.attended,
                       .values = values.attended,
                       .scale = scaleUnlessZero(node),
                       .cap = node.real("softcap", 0),
                       .sinks = node.optionalInput(kSinks)};
  if (node.integer("smooth_softmax", 0) == 1 && !terms.sinks) terms.sinks = b.scalar(DType::F32, 0);
  const Expr count = terms.keys->shape()[2];
  terms.masks = visibleKeys(node, b, layout, count, window);
  if (node.hasInput(kBias)) terms.masks.insert(terms.masks.begin(), biasOf(node, b, layout, count));
  terms.zeroesMaskedRows = window == 0;
  return std::vector{joinHeads(b, attend(b, terms)), keys.present, values.present,
                     scoresOutput(node, b, terms, layout)};
}

}  // namespace

Operators groupQueryAttentionOperators() {
  return {{"com.microsoft.GroupQueryAttention", importGroupQueryAttention,
           "A past whose length has a range grows by appending, so after the prompt a run fails "
           "unless every sample fills it. No `output_qk` with `sliding_window_cache`"}};
}

}  // namespace salicon::frontend
