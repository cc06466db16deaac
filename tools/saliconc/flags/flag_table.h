#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/compiler/options.h"

// Each of the compiler's options is one row of this table. The parser, the help, the manual page,
// a library's record of its flags and Python's keywords all come from it.
namespace salicon {

/// A flag's values, as they were typed.
using FlagTexts = std::vector<std::string>;

struct Flag {
  enum class Arity : uint8_t {
    Switch,
    Once,
    /// One value each time that it is given.
    Repeated,
    /// The same, and commas divide a value into several.
    CommaList,
  };
  /// An entry's flag applies to the `--entry` before it, or to the first entry.
  enum class Scope : uint8_t { Library, Entry };
  /// The commands that take it. Each of these includes those before it.
  enum class Commands : uint8_t { Compile, AlsoVerify, AlsoInspect };
  /// Whether a library's description has it. With Keys, "NAME=VALUE" becomes "NAME=...".
  enum class Recorded : uint8_t { No, Yes, Keys };

  /// Without its dashes.
  std::string_view name;
  /// What the help shows for the value.
  std::string_view form;
  std::string_view help;
  Arity arity = Arity::Once;
  Scope scope = Scope::Library;
  Commands commands = Commands::Compile;
  Recorded recorded = Recorded::Yes;
  /// The heading in the help, if not the usual one.
  std::string_view group;
  /// Flags of earlier rows.
  std::string_view needs;
  std::string_view excludes;
  /// The annotation of Python's keyword, in the names of salicon/options.py. Empty for none.
  std::string_view pythonType;
  /// The keyword, if it is not the name with underscores.
  std::string_view keyword;
  /// Sets the options from a flag that was given, or throws a usage error. The library's flags are
  /// read first, with the first entry, and each group in the order of the table. Null for a flag
  /// that saliconc acts on itself.
  void (*read)(const FlagTexts& texts, CompileOptions& options, EntryOptions& entry) = nullptr;

  /// "--dim", "-o"
  std::string dashed() const { return (name.size() == 1 ? "-" : "--") + std::string(name); }
};

std::span<const Flag> flagTable();
const Flag& flagNamed(std::string_view name);

}  // namespace salicon
