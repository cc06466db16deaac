#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/expr/expr.h"

namespace salicon::cuda {

/// The body of a CUDA function as it is printed: its nested blocks, and its integer expressions.
///
/// Each quotient and remainder is given a name once, in the outermost block that knows its symbols.
class FunctionText {
 public:
  /// Indices are `int` unless they are `wide`.
  explicit FunctionText(bool wide);

  void line(const std::string& text) { append(blocks_.size() - 1, text); }
  /// Starts a block under `head`, in which `symbol`, if given, is known by its own name.
  void open(const std::string& head, Expr symbol = 0);
  void close();

  /// Declares a variable for an expression, in the innermost block.
  void bind(Expr expr, const std::string& name, const std::string& value);
  std::string index(Expr expr);
  static std::string nameOf(Expr symbol) { return symbol.name().substr(1); }

  std::string text() const;

 private:
  struct Block {
    std::string text;
    std::map<Expr, std::string, Expr::Order> names;
  };

  void append(size_t block, const std::string& text);
  void declare(size_t block, Expr expr, const std::string& name, const std::string& value);
  /// The block that names an expression, or one past the last if none does.
  size_t blockNaming(Expr expr) const;

  std::string spell(Expr expr);
  std::string number(int64_t value) const;
  std::string factor(Expr expr);
  std::vector<std::string> terms(Expr sum, int sign);
  std::string side(Expr sum, int sign);

  bool wide_;
  /// The open blocks. One joins its parent's text only when it closes, so that a name can still be
  /// declared ahead of it.
  std::vector<Block> blocks_;
  int names_ = 0;
};

}  // namespace salicon::cuda
