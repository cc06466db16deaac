#pragma once

#include "ir/graph/builder.h"

// The bodies of the composites that have files of their own.
namespace salicon {

Value define(Builder& b, const Sort& sort, const std::vector<Value>& operands);
Value define(Builder& b, const MergeRuns& merge, const std::vector<Value>& operands);
Value define(Builder& b, const SearchSorted& search, const std::vector<Value>& operands);
Value define(Builder& b, const NonZero& nonZero, const std::vector<Value>& operands);
Value define(Builder& b, const NonMaxSuppression& nms, const std::vector<Value>& operands);
Value define(Builder& b, const TreeLookup& lookup, const std::vector<Value>& operands);
Value define(Builder& b, const Determinant& determinant, const std::vector<Value>& operands);
Value define(Builder& b, const Fourier& fourier, const std::vector<Value>& operands);
Value define(Builder& b, const Recurrence& op, const std::vector<Value>& operands);
Value define(Builder& b, const Attention& attention, const std::vector<Value>& operands);
Value define(Builder& b, const AttentionGradient& gradient, const std::vector<Value>& operands);
Value define(Builder& b, const RoiAlign& pooling, const std::vector<Value>& operands);

/// How often a vector of Bools holds up to and at each position, as I64.
Value runningCount(Builder& b, Value condition);

/// The I64 positions that put each `run` of each line of a matrix in order by itself.
Value sortedInRuns(Builder& b, Value keys, int64_t run, bool descending);

}  // namespace salicon
