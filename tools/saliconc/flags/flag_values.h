#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/expr/expr.h"

// The syntax inside flags' values. Each function throws a usage error, naming `flag`.
namespace salicon {

/// Splits each "NAME=VALUE" at its first "=". No name may come twice.
std::map<std::string, std::string> parseAssignments(std::string_view flag,
                                                    const std::vector<std::string>& texts);

template <typename Meaning>
struct FlagWord {
  std::string_view word;
  Meaning meaning;
};

[[noreturn]] void refuseChoice(std::string_view flag, std::string_view text,
                               std::vector<std::string_view> words);

/// One of a few words.
template <typename Meaning, size_t kCount>
Meaning parseChoice(std::string_view flag, std::string_view text,
                    const std::array<FlagWord<Meaning>, kCount>& choices) {
  std::vector<std::string_view> words;
  for (const auto& [word, meaning] : choices) {
    if (word == text) return meaning;
    words.push_back(word);
  }
  refuseChoice(flag, text, std::move(words));
}

/// What follows the colon of "adam:lr=0.1,beta1=0.8", if there is one.
std::map<std::string, std::string> parseSettings(std::string_view flag, std::string_view text);

/// "0.5": finite, and not negative.
double parseAmount(std::string_view flag, std::string_view text);

/// "8"
int64_t parseExtent(std::string_view flag, std::string_view text);

/// "2GiB", "2g", "1.5 GB", "4096": binary or decimal units, in either case, or bytes without one.
int64_t parseBytes(std::string_view flag, std::string_view text);

/// "batch=1,seq=1". A name may hold commas, and signs that no number follows.
std::map<std::string, int64_t> parseExtents(std::string_view flag, std::string_view text);

/// "present.*=past.*": two patterns with as many stars as each other.
std::pair<std::string, std::string> parseRenaming(std::string_view flag, const std::string& text);

/// "8" or "1..8". A range may start below zero, as an integer computed from data may.
Interval parseBounds(std::string_view flag, std::string_view text);

/// "1..8x3x224x224", "1,3,224,224", "[1, 3, 224, 224]", or "scalar".
std::vector<Interval> parseShape(std::string_view flag, std::string_view text);

}  // namespace salicon
