// glibc keeps every version of a symbol that it ever had, so this machine's tells what an older one
// has.
#include "backend/toolchain/glibc.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/VersionTuple.h>

#include <array>
#include <map>

#include "backend/toolchain/cache.h"
#include "backend/toolchain/elf_file.h"
#include "backend/toolchain/runtime_files.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr std::string_view kLibc = "libc.so.6";
constexpr std::string_view kThreads = "libpthread.so.0";
constexpr std::string_view kLoader = "libdl.so.2";
constexpr std::string_view kRealTime = "librt.so.1";
constexpr std::array<std::string_view, 5> kParts{"libm.so.6", kThreads, kLoader, kRealTime, kLibc};

/// Releases 2.32 to 2.34 moved the other libraries' functions into libc, and gave each a new
/// version. A loader before 2.30 looks only in the library that a reference names.
constexpr auto kFormerHomes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"dl", kLoader},
    {"pthread_", kThreads},
    {"sem_", kThreads},
    {"thrd_", kThreads},
    {"mtx_", kThreads},
    {"cnd_", kThreads},
    {"tss_", kThreads},
    {"call_once", kThreads},
    {"shm_", kRealTime},
    {"timer_", kRealTime},
});

llvm::VersionTuple releaseOf(llvm::StringRef version) {
  llvm::VersionTuple release;
  version.consume_front("GLIBC_");
  return release.tryParse(version) ? llvm::VersionTuple(INT32_MAX) : release;
}

using Exports = std::map<std::string, ElfFile::Export>;

/// By library. Each symbol has the newest version that the oldest release knows.
std::map<std::string_view, Exports> oldestExports(const std::filesystem::path& folder) {
  const llvm::VersionTuple oldest = releaseOf(kOldestGlibc);
  std::map<std::string_view, Exports> parts;
  std::vector<std::string> moved;
  for (const std::string_view part : kParts) {
    for (ElfFile::Export& each : ElfFile(folder / part).exports()) {
      const llvm::VersionTuple release = releaseOf(each.version);
      if (part == kLibc && release >= releaseOf("2.32") && release <= releaseOf("2.34"))
        moved.push_back(each.name);
      if (release > oldest) continue;
      ElfFile::Export& best = parts[part].try_emplace(each.name, each).first->second;
      if (release > releaseOf(best.version)) best = std::move(each);
    }
  }
  for (const std::string& name : moved) {
    const auto symbol = parts[kLibc].extract(name);
    for (const auto& [prefix, home] : kFormerHomes) {
      if (symbol && name.starts_with(prefix)) parts[home].emplace(name, symbol.mapped());
    }
  }
  return parts;
}

std::string buildStub(std::string_view soname, const Exports& exports, const Toolchain& toolchain) {
  std::string source = ".section .note.GNU-stack,\"\",%progbits\n";
  std::map<std::string, std::string> namesByVersion;
  for (const auto& [name, symbol] : exports) {
    source += fmt::format("{1}\n.globl {0}\n.type {0},%{2}\n.size {0},{3}\n{0}: .zero 4\n", name,
                          symbol.dataBytes ? ".data" : ".text",
                          symbol.dataBytes ? "object" : "function", symbol.dataBytes.value_or(0));
    namesByVersion[symbol.version] += name + ";";
  }
  std::string script;
  for (const auto& [version, names] : namesByVersion)
    script += fmt::format("{} {{ global: {} }};\n", version, names);
  return cached({toolchain.cc, soname, source, script}, [&] {
    const Workspace scratch;
    runTool({toolchain.cc, "-shared", "-nostdlib", "-o", scratch.file("stub.so"),
             scratch.write("stub.s", source), fmt::format("-Wl,-soname={}", soname), "-Xlinker",
             "--version-script=" + scratch.write("stub.map", script)});
    return readFile(scratch.file("stub.so"));
  });
}

std::string buildNewerFunctions(const Toolchain& toolchain) {
  const std::string_view source = runtimeFile("runtime/glibc/newer.c");
  return cached({toolchain.cc, source}, [&] {
    const Workspace scratch;
    runTool({toolchain.cc, "-c", "-O2", "-fPIC", "-fvisibility=hidden", "-o",
             scratch.file("newer.o"), scratch.write("newer.c", source)});
    return readFile(scratch.file("newer.o"));
  });
}

}  // namespace

Command prepareOldestGlibc(const Toolchain& toolchain, const Workspace& workspace) {
  const std::filesystem::path libc = fileOfCompiler(toolchain, kLibc);
  if (!libc.is_absolute()) {
    throw Error(ErrorCode::MissingTool, "{} finds no glibc to link with", toolchain.cc)
        .withAdvice("apt install libc6-dev");
  }
  // Packed relocations, which some systems' linkers write unasked, need a loader of 2.36.
  Command words = {"-Wl,--as-needed,-z,nopack-relative-relocs",
                   workspace.write("glibc/newer.o", buildNewerFunctions(toolchain))};
  std::map<std::string_view, Exports> parts = oldestExports(libc.parent_path());
  for (const std::string_view part : kParts) {
    // The linker then ignores the real libc, which has the same name.
    if (part == kLibc) words.emplace_back("-Wl,--no-as-needed");
    words.push_back(
        workspace.write(fmt::format("glibc/{}", part), buildStub(part, parts[part], toolchain)));
  }
  return words;
}

}  // namespace salicon
