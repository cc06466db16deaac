#include "ir/types/limits.h"

#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int index = 0; index < count; ++index) result += text;
  return result;
}

/// Each function calls the next one `calls` times, and the last negates.
std::string withFunctions(int depth, int calls) {
  std::string text = "g (float[1] x) => (float[] y) { y = local.F0 (x) }";
  for (int level = 0; level < depth; ++level) {
    const std::string callee = level + 1 < depth ? fmt::format("local.F{}", level + 1) : "Neg";
    text += fmt::format(R"(<domain: "local", opset_import: ["" : 21, "local" : 1]>
                           F{} (v0) => (v{}) {{)",
                        level, calls);
    for (int call = 0; call < calls; ++call) {
      text += fmt::format(" v{} = {} (v{})", call + 1, callee, call);
    }
    text += "}";
  }
  return text;
}

std::string withIfs(int depth) {
  return "g (float[1] x, bool c) => (float[] y) {" +
         repeated(
             "y = If (c) <else_branch = e () => (float[] x) {},"
             "then_branch = t () => (float[] y) {",
             depth) +
         "y = Neg (x)" + repeated("}>", depth) + "}";
}

TEST(Limits, RefuseTooManyAxes) {
  const auto withAxes = [](int count) {
    return "g (float[1" + repeated(",1", count - 1) +
           "] x) => (float[] y) <int64[1] a = {0}> { y = Unsqueeze (x, a) }";
  };
  EXPECT_EQ(imported(withAxes(31)).outputs()[0].value->rank(), 32);
  EXPECT_EQ(refusalOf(withAxes(32)), "Unsqueeze 'y': a tensor has 33 axes, and the limit is 32");
  EXPECT_EQ(refusalOf(withAxes(33)), "Input 'x': a tensor has 33 axes, and the limit is 32");
}

TEST(Limits, RefuseSizesThatWouldWrap) {
  const std::string huge = "larger than any memory";
  EXPECT_THAT(refusalOf("g (float[4294967296,4294967296] x) => (float[] y) { y = Neg (x) }"),
              AllOf(HasSubstr("Input 'x'"), HasSubstr(huge)));
  EXPECT_THAT(refusalOf("g (float[n,n] x) => (float[] y) { y = Neg (x) }",
                        {.dimensions = {{"n", {1, int64_t{1} << 32}}}}),
              HasSubstr(huge));
  EXPECT_THAT(refusalOf("g () => (float[] w) <float[4294967296,4294967296] w = {}> {}"),
              AllOf(HasSubstr("Initializer 'w'"), HasSubstr(huge)));
  EXPECT_THAT(refusalOf(R"(g (float[0] x) => (float[] y) <int64[2] s = {4294967296, 4294967296}> {
                             y = Reshape (x, s) })"),
              AllOf(HasSubstr("Reshape 'y'"), HasSubstr(huge)));
  EXPECT_THAT(refusalOf(R"(g (float[4] x) => (float[] y)
                           <int64[2] p = {9223372036854775807, 9223372036854775807}> {
                             y = Pad (x, p) })"),
              HasSubstr("Pad 'y': a pad is 9223372036854775807, and the limit is 2147483647"));
}

TEST(Limits, RefuseDeepNesting) {
  const std::string deep = "nest more than 64 deep";
  EXPECT_EQ(resultOf(imported(withFunctions(64, 1)), {floats({1}, {2})}), Numbers{-2});
  EXPECT_THAT(refusalOf(withFunctions(65, 1)), HasSubstr(deep));
  EXPECT_THAT(refusalOf(withFunctions(5000, 1)), HasSubstr(deep));
  EXPECT_EQ(imported(withIfs(64)).outputs().size(), 1);
  EXPECT_THAT(refusalOf(withIfs(65)), HasSubstr(deep));
  EXPECT_THAT(refusalOf(withIfs(50000)), HasSubstr(deep));
  EXPECT_THAT(refusalOf("g (" + repeated("seq(", 100000)), HasSubstr(deep));
}

TEST(Limits, RefuseFunctionsThatMultiplyWithoutInliningThem) {
  EXPECT_THAT(refusalOf(withFunctions(60, 2)), HasSubstr("more than 1000000 nodes"));
}

TEST(Limits, RefuseAHugeConstantWithoutComputingIt) {
  EXPECT_THAT(
      refusalOf(R"(g () => (int64 y) <int64 a = {0}, int64 b = {1000000000000}, int64 c = {1}> {
                             r = Range (a, b, c)
                             y = ReduceSum <keepdims = 0> (r) })"),
      HasSubstr("Range 'r' makes a constant of 1000000000000 i64, and the limit"));
}

}  // namespace
}  // namespace salicon
