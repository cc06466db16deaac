#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace salicon::frontend {

enum class Flag : uint8_t { Const, Dim, Shape };

/// What a refusal tells the user to type: each flag once, in the order that they were added.
class SuggestedFlags {
 public:
  /// `--dim NAME=VALUE`, or the like.
  void add(Flag flag, const std::string& name, const std::string& value);

  bool has(Flag flag) const;
  bool empty() const { return entries_.empty(); }
  /// As the words of a shell.
  std::string text() const;

 private:
  std::vector<std::pair<Flag, std::string>> entries_;
};

}  // namespace salicon::frontend
