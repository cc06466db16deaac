#include "backend/cuda/emit/wgmma_syntax.h"

#include <fmt/ranges.h>

#include <map>

namespace salicon::cuda {
namespace {

std::string_view ptxTypeOf(DType dtype) {
  static const std::map<DType, std::string_view> kNames{
      {DType::F16, "f16"}, {DType::BF16, "bf16"},     {DType::F32, "tf32"},   {DType::U8, "u8"},
      {DType::I8, "s8"},   {DType::F8E4M3FN, "e4m3"}, {DType::F8E5M2, "e5m2"}};
  return kNames.at(dtype);
}

bool takesRegisters(const kernel::Statement& statement) { return statement.operands[0].lanes > 1; }

/// The items that `format` makes of the numbers from `first` on, with a few on each line.
std::string numbered(std::string_view format, int first, int count, std::string_view lineBreak) {
  constexpr int kOnALine = 8;
  std::string text;
  for (int i = 0; i < count; ++i) {
    if (i > 0) text += i % kOnALine == 0 ? fmt::format(",{}", lineBreak) : ", ";
    text += fmt::format(fmt::runtime(format), first + i);
  }
  return text;
}

std::string wgmmaDefinition(const kernel::Statement& statement) {
  const auto& multiply = *statement.as<kernel::WarpgroupMultiply>();
  const bool isInteger = multiply.lhsType == DType::U8 || multiply.lhsType == DType::I8;
  const bool inRegisters = takesRegisters(statement);
  const int count = multiply.n / 2;
  const int rhs = count + (inRegisters ? 4 : 1);

  // The signs of the operands, and then their transpositions.
  std::string immediates = isInteger ? "" : ", 1, 1";
  if (isNarrowFloat(multiply.lhsType)) {
    if (!inRegisters) immediates += fmt::format(", {:d}", multiply.transposesLhs);
    immediates += fmt::format(", {:d}", multiply.transposesRhs);
  }
  return fmt::format(
      R"(
HELPER void {name}({sum}* d, {lhsType} a, Descriptor b, int accumulates) {{
  asm volatile(
      "{{ .reg .pred p; setp.ne.b32 p, %{accumulates}, 0;"
      "wgmma.mma_async.sync.aligned.m64n{n}k{k}.{types} {{"
      "{registers}}},"
      "{lhs}, %{rhs}, p{immediates}; }}"
      : {outputs}
      : {inputs}, "l"(b), "r"(accumulates));
}}
)",
      fmt::arg("name", wgmmaName(statement)), fmt::arg("sum", isInteger ? "int" : "float"),
      fmt::arg("lhsType", inRegisters ? "Vec<unsigned, 4>" : "Descriptor"),
      fmt::arg("accumulates", rhs + 1), fmt::arg("n", multiply.n),
      fmt::arg("k", 32 / bytesOf(multiply.lhsType)),
      fmt::arg("types", fmt::format("{}.{}.{}", isInteger ? "s32" : "f32",
                                    ptxTypeOf(multiply.lhsType), ptxTypeOf(multiply.rhsType))),
      fmt::arg("registers", numbered("%{}", 0, count, "\"\n      \"")),
      fmt::arg("lhs", inRegisters ? "{" + numbered("%{}", count, 4, "") + "}"
                                  : numbered("%{}", count, 1, "")),
      fmt::arg("rhs", rhs), fmt::arg("immediates", immediates),
      fmt::arg("outputs",
               numbered(isInteger ? R"("+r"(d[{}]))" : R"("+f"(d[{}]))", 0, count, "\n        ")),
      fmt::arg("inputs", inRegisters ? numbered(R"("r"(a[{}]))", 0, 4, "") : R"("l"(a))"));
}

}  // namespace

std::string wgmmaName(const kernel::Statement& statement) {
  const auto& multiply = *statement.as<kernel::WarpgroupMultiply>();
  const char* lhsForm = takesRegisters(statement) ? "r" : multiply.transposesLhs ? "t" : "";
  return fmt::format("wgmma_n{}_{}{}_{}{}", multiply.n, ptxTypeOf(multiply.lhsType), lhsForm,
                     ptxTypeOf(multiply.rhsType), multiply.transposesRhs ? "t" : "");
}

std::string wgmmaHelpers(const std::vector<NamedKernel>& kernels) {
  std::map<std::string, const kernel::Statement*> forms;
  for (const NamedKernel& named : kernels) {
    kernel::forEachStatement(named.kernel.body, [&](const kernel::Statement& statement) {
      if (statement.as<kernel::WarpgroupMultiply>()) forms[wgmmaName(statement)] = &statement;
    });
  }
  std::string text;
  for (const auto& [name, statement] : forms) text += wgmmaDefinition(*statement);
  return text;
}

}  // namespace salicon::cuda
