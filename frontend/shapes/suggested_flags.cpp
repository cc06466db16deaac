#include "frontend/shapes/suggested_flags.h"

#include <algorithm>

#include "ir/support/spelling.h"

namespace salicon::frontend {

void SuggestedFlags::add(Flag flag, const std::string& name, const std::string& value) {
  std::pair entry(flag, name + "=" + value);
  if (std::ranges::count(entries_, entry) == 0) entries_.push_back(std::move(entry));
}

bool SuggestedFlags::has(Flag flag) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) { return entry.first == flag; });
}

std::string SuggestedFlags::text() const {
  std::string words;
  for (const auto& [flag, argument] : entries_) {
    if (!words.empty()) words += ' ';
    const char* name = flag == Flag::Const ? "--const" : flag == Flag::Dim ? "--dim" : "--shape";
    words += spellFlag(name, argument);
  }
  return words;
}

}  // namespace salicon::frontend
