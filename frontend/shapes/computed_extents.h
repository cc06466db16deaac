#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/shapes/known_integers.h"
#include "frontend/shapes/suggested_options.h"

namespace salicon::frontend {

/// Gives symbols to integers that a model computes from its data and then uses as sizes or
/// positions. A position needs no bound. A size does, and `--dim` gives it by the tensor's name.
class ComputedExtents {
 public:
  ComputedExtents(Builder& builder, KnownIntegers& known,
                  const std::map<std::string, Interval>& dimensions)
      : b_(builder), known_(known), dimensions_(dimensions) {}

  /// Records a name by which `--dim` may bound the value. It may have several.
  void name(Value value, const std::string& name);

  struct Limit {
    std::string name;
    Interval bounds;
  };
  /// What `--dim` says of the first of these names that it has. A single number is an upper bound.
  std::optional<Limit> limitOf(const std::vector<std::string>& names) const;

  /// The elements of a small tensor of integers or Bools. Symbols are bound as early in the
  /// arithmetic as can be, so that a slice from `n` to `n + 1` is seen to hold one element.
  Elements elementsOf(Value value);

  /// Refuses an extent that grows with a symbol that nothing bounds, with the flags that would.
  void requireBounded(Expr extent) const;

  /// Adds the flags that would make a value known while compiling.
  void addOptionsToFix(Value value, SuggestedOptions& suggested) const;

 private:
  void bindSources(Value value, int depth);
  void bind(Value value, const std::optional<Limit>& limit);

  Builder& b_;
  KnownIntegers& known_;
  const std::map<std::string, Interval>& dimensions_;
  std::unordered_map<Value, std::vector<std::string>> names_;
  /// The tensor that each symbol without a bound was read from.
  std::map<Expr, Value, Expr::Order> unbounded_;
};

}  // namespace salicon::frontend
