#include "tools/options/assumption.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <ranges>

#include "tools/options/usage_error.h"

namespace salicon {
namespace {

bool isWordLetter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80;
}

double magnitudeOf(Expr expr) {
  const auto [least, most] = expr.bounds();
  return std::max(std::abs(static_cast<double>(least)), std::abs(static_cast<double>(most)));
}

class Parser {
 public:
  Parser(const std::string& text, const Dimensions& dimensions)
      : text_(text), rest_(text), dimensions_(dimensions) {}

  Expr conditions() {
    Expr all = comparisons();
    while (take(",") || take("&&") || take("and")) all = both(all, comparisons());
    if (!rest_.empty()) expected("an operator or the end");
    return all;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    refuseUsage("--assume expects {} here\n  {}\n  {:>{}}", what, text_, '^',
                text_.size() - rest_.size() + 1);
  }

  void skipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size())); }

  /// "seq" does not come next in "sequence".
  bool comesNext(std::string_view token) const {
    if (!rest_.starts_with(token)) return false;
    return token.size() == rest_.size() || !isWordLetter(token.back()) ||
           !isWordLetter(rest_[token.size()]);
  }

  bool take(std::string_view token) {
    skipSpaces();
    if (!comesNext(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) expected(fmt::format("'{}'", token));
  }

  /// A library's integers wrap, and no sum or difference of two that pass this does.
  void checkMagnitude(double magnitude) const {
    if (magnitude >= 0x1p61)
      refuse(ErrorCode::OptionMismatch, "--assume '{}' computes a number that is too large", text_);
  }

  using Comparison = Expr (*)(Expr, Expr);

  Comparison takeComparison() {
    if (take("<=")) return lessEqual;
    if (take(">=")) return [](Expr lhs, Expr rhs) { return lessEqual(rhs, lhs); };
    if (take("<")) return less;
    if (take(">")) return [](Expr lhs, Expr rhs) { return less(rhs, lhs); };
    if (take("==") || take("=")) return equal;
    if (take("!=")) return [](Expr lhs, Expr rhs) { return negate(equal(lhs, rhs)); };
    return nullptr;
  }

  Expr comparisons() {
    Expr lhs = sum();
    std::optional<Expr> all;
    while (const Comparison compare = takeComparison()) {
      const Expr rhs = sum();
      all = both(all.value_or(always()), compare(lhs, rhs));
      lhs = rhs;
    }
    if (!all) expected("a comparison (<=, <, ==, ...)");
    return *all;
  }

  Expr sum() {
    for (Expr total = product();; checkMagnitude(magnitudeOf(total))) {
      const bool adds = take("+");
      if (!adds && !take("-")) return total;
      total = adds ? total + product() : total - product();
    }
  }

  Expr product() {
    for (Expr result = factor();;) {
      if (take("*")) {
        const Expr rhs = factor();
        checkMagnitude(magnitudeOf(result) * magnitudeOf(rhs));
        result = result * rhs;
      } else if (take("/")) {
        result = floorDiv(result, divisor());
      } else if (take("%")) {
        result = mod(result, divisor());
      } else {
        return result;
      }
    }
  }

  Expr divisor() {
    const Expr result = factor();
    if (result.bounds().min > 0) return result;
    refuse(ErrorCode::OptionMismatch, "--assume '{}' divides by {}, which is not always positive",
           text_, toString(result));
  }

  Expr factor() {
    constexpr int kDeepest = 100;
    if (++depth_ > kDeepest) expected("less nesting");
    const Expr result = operand();
    --depth_;
    return result;
  }

  Expr operand() {
    if (take("\"")) return quotedName();
    if (const std::optional<Expr> dimension = takeName()) return *dimension;
    if (take("-")) return -factor();
    if (take("(")) return sumBefore(")");
    if (take("min")) return call(min);
    if (take("max")) return call(max);

    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, isWordLetter));
    if (word.empty()) expected("a number or a dimension");
    if (word.find_first_not_of("0123456789") != std::string::npos) {
      return findDimension(dimensions_, "--assume", word);
    }
    int64_t number = INT64_MAX;  // It stays so if the digits are too many.
    std::from_chars(word.data(), word.data() + word.size(), number);
    checkMagnitude(static_cast<double>(number));
    rest_.remove_prefix(word.size());
    return number;
  }

  Expr sumBefore(std::string_view closing) {
    const Expr result = sum();
    require(closing);
    return result;
  }

  Expr call(Expr (*function)(Expr, Expr)) {
    require("(");
    const Expr first = sumBefore(",");
    return function(first, sumBefore(")"));
  }

  Expr quotedName() {
    const std::string name(rest_.substr(0, rest_.find('"')));
    rest_.remove_prefix(name.size());
    require("\"");
    return findDimension(dimensions_, "--assume", name);
  }

  std::optional<Expr> takeName() {
    // A name sorts after those that it starts with.
    for (const auto& [name, dimension] : std::views::reverse(dimensions_)) {
      if (!name.empty() && take(name)) return dimension;
    }
    return std::nullopt;
  }

  const std::string& text_;
  std::string_view rest_;
  const Dimensions& dimensions_;
  int depth_ = 0;
};

}  // namespace

Expr parseAssumption(const std::string& text, const Dimensions& dimensions) {
  return Parser(text, dimensions).conditions();
}

}  // namespace salicon
