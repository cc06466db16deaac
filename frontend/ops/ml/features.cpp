// Operators that prepare features for a model: those of ai.onnx.ml, and TfIdfVectorizer.
#include <algorithm>
#include <cmath>
#include <map>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/ml/classical.h"
#include "frontend/ops/ml/operators.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// A table with a place for each integer from the lowest key to the highest, and a -1 after them.
/// Null if the keys are too far apart for that.
Value indexIn(Builder& b, const std::map<int64_t, int64_t>& dictionary, Value x) {
  constexpr uint64_t kMostPlacesPerKey = 8;
  const int64_t lowest = dictionary.begin()->first;
  const uint64_t span = static_cast<uint64_t>(dictionary.rbegin()->first) - lowest;
  if (span / kMostPlacesPerKey >= dictionary.size()) return nullptr;
  Integers table(span + 2, -1);
  for (const auto& [key, value] : dictionary) table[key - lowest] = value;
  // The difference wraps, so what lies below the lowest key is past the table too.
  const Value first = b.constant(Tensor::of(Scalar::ofInteger(DType::U64, lowest)));
  const Value place = b.min(b.sub(b.cast(x, DType::U64), first), static_cast<double>(span + 1));
  return b.gather(tableOf(b, table), b.cast(place, DType::I64), 0);
}

/// What a dictionary holds for each element of `x`, or -1 where it has no such key.
template <typename Key>
Value searchIn(Builder& b, const std::map<Key, int64_t>& dictionary, Value x) {
  if (dictionary.empty()) return b.broadcast(b.dimension(-1), x->shape());
  if constexpr (std::is_integral_v<Key>) {
    if (const Value found = indexIn(b, dictionary, x)) return found;
  }
  std::vector<Key> sorted;
  Integers values;
  for (const auto& [key, value] : dictionary) {
    sorted.push_back(key);
    values.push_back(value);
  }
  const Value keys = tableOf(b, sorted, x->dtype());
  const Value row = b.reshape(x, {1, elementCount(x->shape())});
  const Value count = b.composite(SearchSorted{}, {withAxis(b, keys, 0), row});
  const Value position = b.reshape(b.max(b.sub(count, 1.0), 0.0), x->shape());
  const Value isFound = isEqual(b, b.gather(keys, position, 0), x);
  return onlyWhere(b, isFound, b.gather(tableOf(b, values), position, 0), -1);
}

void refuseStrings(const OnnxNode& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.has(name))
      refuse(ErrorCode::UnsupportedOperator,
             "attribute '{}' holds strings, which are not supported", name);
  }
}

Value importArrayFeatureExtractor(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1)->rank() == 1 ? alignAt(b, node.input(0), 1, 2) : node.input(0);
  const Value indices = mergeLeadingAxes(b, node.input(1), node.input(1)->rank());
  return b.gather(x, checkedIndices(b, indices, x->shape().back(), "an index is out of range"),
                  x->rank() - 1);
}

Value importBinarizer(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value real = isFloat(x->dtype()) ? x : b.cast(x, DType::F64);
  return b.cast(b.less(node.real("threshold", 0), real), x->dtype());
}

/// Each input is cut, or filled up with zeros, to its stated width.
Value importFeatureVectorizer(const OnnxNode& node, Builder& b) {
  std::vector<Value> pieces = node.inputs();
  const Shape widths = checkedShape(b, toShape(node.integers("inputdimensions")));
  requireLength("attribute 'inputdimensions'", widths.size(), pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    const std::span<const Expr> shape = pieces[i]->shape();
    const size_t leading = shape.size() > 1 ? 1 : 0;
    const Expr width = elementCount(shape.subspan(leading));
    const Value rows =
        b.reshape(b.cast(pieces[i], DType::F32), {elementCount(shape.first(leading)), width});
    pieces[i] = b.slice(b.pad(rows, {0, 0}, {0, max(widths[i] - width, 0)}), 1, 0, widths[i]);
  }
  return b.concat(pieces, 1);
}

Value importImputer(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  if (!isFloat(x->dtype())) {
    node.ignore({"replaced_value_float", "imputed_value_floats"});
    const Value missing = tableOf(b, Integers{node.integer("replaced_value_int64", 0)}, x->dtype());
    const Value fill = tableOf(b, node.integers("imputed_value_int64s"), x->dtype());
    return b.select(isEqual(b, x, missing), fill, x);
  }
  node.ignore({"replaced_value_int64", "imputed_value_int64s"});
  const double missing = node.real("replaced_value_float", 0);
  const Value fill = tableOf(b, node.reals("imputed_value_floats"), x->dtype());
  return b.select(std::isnan(missing) ? isNaN(b, x) : isEqual(b, x, missing), fill, x);
}

/// The keys or the values of a LabelEncoder.
Tensor listOf(const OnnxNode& node, const std::string& kind) {
  if (node.has(kind + "_tensor")) return node.tensor(kind + "_tensor");
  if (node.has(kind + "_floats")) {
    const Reals values = node.reals(kind + "_floats");
    return Tensor::ofReals(DType::F32, {std::ssize(values)}, values);
  }
  const Integers values = node.integers(kind + "_int64s");
  return Tensor::ofIntegers(DType::I64, {std::ssize(values)}, values);
}

/// Each element's position among the keys, or -1. Of equal keys the last counts, and NaN finds NaN.
Value positionsAmong(Builder& b, const Tensor& keys, Value x) {
  if (keys.dtype() != x->dtype())
    refuse("keys of {} do not suit {}", toString(keys.type()), toString(x->type));
  std::map<int64_t, int64_t> integers;
  std::map<double, int64_t> reals;
  int64_t ofNaN = -1;
  for (int64_t i = 0; i < keys.size(); ++i) {
    const Scalar key = keys.at(i);
    if (!isFloat(key.dtype)) {
      integers[key.integer] = i;
    } else if (std::isnan(key.real)) {
      ofNaN = i;
    } else {
      reals[key.real] = i;
    }
  }
  if (!isFloat(x->dtype())) return searchIn(b, integers, x);
  const Value found = searchIn(b, reals, x);
  return onlyWhere(b, isEqual(b, x, x), found, static_cast<double>(ofNaN));
}

Value importLabelEncoder(const OnnxNode& node, Builder& b) {
  refuseStrings(node, {"classes_strings", "keys_strings", "values_strings"});
  const Tensor keys = listOf(node, "keys");
  const Tensor values = listOf(node, "values");
  requireLength("the list of values", values.size(), keys.size());
  // Only the default of the values' own type applies.
  node.ignore({"default_float", "default_int64", "default_string"});
  const Value fallback =
      node.has("default_tensor") ? b.constant(node.tensor("default_tensor"))
      : isFloat(values.dtype())
          ? b.scalar(values.dtype(), node.real("default_float", -0.0))
          : tableOf(b, Integers{node.integer("default_int64", -1)}, values.dtype());
  const Value table =
      b.concat({b.reshape(fallback, {1}), b.constant(values.reshaped({values.size()}))}, 0);
  return b.gather(table, b.add(positionsAmong(b, keys, node.input(0)), 1.0), 0);
}

Value importNormalizer(const OnnxNode& node, Builder& b) {
  const Value x = b.cast(node.input(0, 1), DType::F32);
  const Axes last{x->rank() - 1};
  const std::string kind = node.choice("norm", {"MAX", "L1", "L2"});
  const Value size = kind == "MAX" ? b.reduce(Opcode::Max, x, last, true)
                                   : norm(b, x, kind == "L1" ? 1 : 2, last, true);
  return b.div(x, onlyWhere(b, b.cast(size, DType::Bool), size, 1));
}

Value importOneHotEncoder(const OnnxNode& node, Builder& b) {
  refuseStrings(node, {"cats_strings"});
  Value x = b.cast(node.input(0), DType::I64);
  const int rank = x->rank();
  const Value categories = tableOf(b, node.integers("cats_int64s"));
  const Value isHot = isEqual(b, alignAt(b, x, 0, rank + 1), categories);
  const Value result = b.cast(isHot, DType::F32);
  if (node.flag("zeros", true)) return result;
  return b.check(alignAt(b, anyAlong(b, isHot, {rank}), 0, rank + 1), result,
                 "a category is unknown");
}

Value importScaler(const OnnxNode& node, Builder& b) {
  Value x = node.input(0, 1);
  if (x->dtype() != DType::F64) x = b.cast(x, DType::F32);
  if (node.has("offset")) x = b.sub(x, tableOf(b, node.reals("offset"), x->dtype()));
  if (node.has("scale")) x = b.mul(x, tableOf(b, node.reals("scale"), x->dtype()));
  return b.cast(x, DType::F32);
}

/// The n-grams of a TfIdfVectorizer as a trie. Node 0 is the root.
struct Grams {
  explicit Grams(const OnnxNode& node) {
    const Integers pool = node.integers("pool_int64s");
    const Integers indexes = node.integers("ngram_indexes");
    Integers starts = node.integers("ngram_counts");
    starts.push_back(std::ssize(pool));
    if (starts.front() < 0 || !std::ranges::is_sorted(starts))
      refuse("attribute 'ngram_counts' does not suit the pool");
    for (int64_t token : pool) tokens.emplace(token, std::ssize(tokens));
    size_t gram = 0;
    for (int64_t size = 1; size < std::ssize(starts); ++size) {
      for (int64_t at = starts[size - 1]; at + size <= starts[size]; at += size) {
        int64_t state = 0;
        for (int64_t token : std::span(pool).subspan(at, size)) {
          state =
              edges.emplace(state * stride() + tokens[token], std::ssize(edges) + 1).first->second;
        }
        if (gram >= indexes.size() || indexes[gram] < 0)
          refuse("attribute 'ngram_indexes' does not suit the pool");
        requireModest(indexes[gram], "an n-gram's index");
        outputs[state] = indexes[gram++];
        width = std::max(width, outputs[state] + 1);
        longest = size;
      }
    }
  }

  /// Leaves a gap for the unknown token, -1, so that it follows no edge.
  int64_t stride() const { return std::ssize(tokens) + 1; }

  /// Each token's number; the node after `node * stride() + number`; a node's place in the result.
  std::map<int64_t, int64_t> tokens;
  std::map<int64_t, int64_t> edges;
  std::map<int64_t, int64_t> outputs;
  int64_t width = 0;
  int64_t longest = 0;
};

/// The attribute is in the pool's order, and `indexes` gives each n-gram's place in the result.
Reals weightsByPlace(const Reals& weights, const Integers& indexes, int64_t width) {
  requireLength("attribute 'weights'", weights.size(), indexes.size());
  std::map<int64_t, double> ofPlace;
  for (size_t gram = 0; gram < indexes.size(); ++gram) {
    if (ofPlace.emplace(indexes[gram], weights[gram]).first->second != weights[gram]) {
      refuse("n-grams that share index {} have different weights", indexes[gram]);
    }
  }
  Reals placed(width, 1);
  for (const auto& [place, weight] : ofPlace) {
    if (place >= 0 && place < width) placed[place] = weight;
  }
  return placed;
}

/// Walks the trie from every position at once, for each distance between a gram's tokens.
Value importTfIdfVectorizer(const OnnxNode& node, Builder& b) {
  refuseStrings(node, {"pool_strings"});
  const Grams grams(node);
  const Value x = b.cast(node.input(0, 1), DType::I64);
  const int axis = x->rank() - 1;
  const Expr length = x->shape()[axis];
  Shape shape = x->shape();
  shape[axis] = grams.width;
  Value counts = b.broadcast(b.scalar(DType::F32, 0), shape);
  const Value tokens = searchIn(b, grams.tokens, x);
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = std::min(grams.longest, node.integer("max_gram_length"));
  const int64_t skips = std::min(node.integer("max_skip_count"), length.bounds().max);
  requireFewEnough(skips, "distances between tokens");
  requireFewEnough(std::max<int64_t>(skips, 0) * std::max<int64_t>(longest, 0), "kinds of n-gram");
  for (int64_t distance = 1; distance <= skips + 1; ++distance) {
    Value states = b.dimension(0);
    for (int64_t size = 1; size <= longest; ++size) {
      const Expr reach = (size - 1) * distance;
      const Expr starts = max(length - reach, 0);
      if (size > 1) states = b.slice(states, axis, 0, starts);
      const Value base = b.mul(states, b.dimension(grams.stride()));
      states =
          searchIn(b, grams.edges, b.add(base, b.slice(tokens, axis, min(reach, length), starts)));
      if (size < shortest || (size == 1 && distance > 1)) continue;
      const Value ones = b.broadcast(b.scalar(DType::F32, 1), states->shape());
      counts = b.scatter(counts, searchIn(b, grams.outputs, states), ones, {axis, Opcode::Add});
    }
  }
  const std::string mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = b.min(counts, 1.0);
  const Reals weights = node.reals("weights", Reals{});
  if (mode == "TF" || weights.empty()) return counts;
  requireModestTable({grams.width});
  const Reals placed = weightsByPlace(weights, node.integers("ngram_indexes"), grams.width);
  return b.mul(counts, tableOf(b, placed, DType::F32));
}

/// The matrix itself, with a column for each label. The product by 1 costs nothing, and leaves a
/// node whose origin tells the summary what the output was.
Value importZipMap(const OnnxNode& node, Builder& b) {
  const Value scores = node.input(0, 1);
  const int64_t labels = node.has("classlabels_strings")
                             ? std::ssize(node.texts("classlabels_strings"))
                             : std::ssize(node.integers("classlabels_int64s"));
  b.require(equal(scores->shape().back(), labels),
            fmt::format("{} does not have {} columns", toString(scores->type), labels));
  return b.mul(scores, 1.0);
}

}  // namespace

Operators featureOperators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", importArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", importBinarizer},
      {"ai.onnx.ml.FeatureVectorizer", importFeatureVectorizer},
      {"ai.onnx.ml.Imputer", importImputer},
      {"ai.onnx.ml.LabelEncoder", importLabelEncoder, "No strings"},
      {"ai.onnx.ml.Normalizer", importNormalizer},
      {"ai.onnx.ml.OneHotEncoder", importOneHotEncoder, "No strings"},
      {"ai.onnx.ml.Scaler", importScaler},
      {"ai.onnx.ml.ZipMap", importZipMap, "It gives its matrix, and not a map for each row"},
      {"TfIdfVectorizer", importTfIdfVectorizer, "No strings"},
  };
}

}  // namespace salicon::frontend
