#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Refusals, ListEveryUnsupportedOperatorWhereverItIs) {
  EXPECT_EQ(refusalOf(R"(
    g (float[n] x, bool c) => (float[] y) {
      [first] a = RegexFullMatch (x)
      b = RegexFullMatch (a)
      d = local.Wrap (b)
      e = StringNormalizer (d)
      y = If (c) <then_branch = t () => (float[] p) { p = local.Mystery (e) },
                  else_branch = f () => (float[] q) { q = Relu (e) }>
    }
    <domain: "local", opset_import: ["" : 21]>
    Wrap (x) => (y) { [inner] y = ImageDecoder (x) })"),
            "the model uses 4 operators that are not supported\n"
            "  ImageDecoder: 1 node, 'inner'\n"
            "  RegexFullMatch: 2 nodes, the first 'first'\n"
            "  StringNormalizer: 1 node, 'e'\n"
            "  local.Mystery: 1 node, 'p'\n"
            "  try: an ONNX function of that name in the model, which fuses and needs no code, or "
            "--plugin FILE, with a kernel of your own in C or CUDA\n"
            "  or: --output NAME, for a tensor that does not need it\n"
            "  or: the provider for onnxruntime (salicon.ort), which leaves it such nodes");
}

TEST(Refusals, GiveTheFlagsThatBoundEachOpenDimension) {
  EXPECT_THAT(
      refusalOf("g (float[batch,3] x, float[?,2] z) => (float[] y) { y = Neg (x) }"),
      AllOf(HasSubstr("input 'x' is [batch, 3] f32"), HasSubstr("--dim batch=1 --shape z=1x2")));
}

TEST(Refusals, CatchOptionsThatDoNotFitTheModel) {
  const std::string text = "g (float[batch,3] x) => (float[] y) { y = Neg (x) }";
  EXPECT_THAT(refusalOf(text, {.dimensions = {{"bach", {1, 1}}}}), HasSubstr("they are: batch"));
  EXPECT_THAT(refusalOf(text, {.shapes = {{"z", {}}}}), HasSubstr("they are: x"));
  EXPECT_THAT(refusalOf(text, {.shapes = {{"x", {{1, 1}, {4, 4}}}}}),
              HasSubstr("gives 4 for axis 1"));
  EXPECT_THAT(refusalOf(text, {{{"batch", {2, 2}}}, {{"x", {{1, 1}, {3, 3}}}}}),
              HasSubstr("with batch = 2"));
  EXPECT_THAT(refusalOf(text, {.constants = {{"x", floats({1}, {0})}}}),
              HasSubstr("--const gives input 'x' 1 axes"));
}

TEST(Refusals, NameTheInputThatAShapeDependsOn) {
  EXPECT_EQ(
      refusalOf("g (float[4] x, int64[2] s) => (float[] y) { t = Abs (s) y = Reshape (x, t) }"),
      "Reshape 'y': a size depends on the model's data, and has no bound\n"
      "  try: --dim s=0..N, with the most that it can be for N\n"
      "  or: --const s=FILE");
}

TEST(Refusals, NameTheNodeAndItsFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Add (x, v)", "cannot be broadcast"},
      {"Add (x, i)", "types differ"},
      {"Add (x)", "input 1 is missing"},
      {"Neg (nowhere)", "nothing defines 'nowhere'"},
      {"Concat (x, x)", "'axis' is missing"},
      {"Softmax <axis = 3> (x)", "axis 3 is out of range"},
      {"Softmax <axis = 0.5> (x)", "must be an integer"},
      {"Transpose <perm = [0, 0, 1]> (x)", "axis 0 is repeated"},
      {"Reshape (x, i)", "cannot be reshaped"},
      {"Gather (x, i)", "index 7 is out of range"},
      {"Conv (x, v)", "do not suit"},
      {"Conv <kernel_shape = [2]> (x, x)", "'kernel_shape' does not match"},
      {"DeformConv <kernel_shape = [2]> (x, x, x)", "'kernel_shape' does not match"},
      {"Conv <group = 0> (x, x)", "0 groups"},
      {"MaxPool <kernel_shape = [2], strides = [0]> (x)", "'strides' holds 0"},
      {"MaxPool <kernel_shape = [2, 2]> (x)", "has 2 elements, but needs 1"},
      {R"(Resize <mode = "area"> (x, "", v))", "one of nearest, linear, cubic"},
      {"Cast <to = 8> (x)", "STRING is not supported"},
  };
  for (const auto& [node, fault] : cases) {
    const std::string inputs = "g (float[1,2,3] x, float[5] v) => (float[] y) <int64[1] i = {7}>";
    const std::string where = node.substr(0, node.find(' ')) + " 'culprit': ";
    EXPECT_THAT(refusalOf(fmt::format("{} {{ [culprit] y = {} }}", inputs, node)),
                AllOf(testing::StartsWith(where), HasSubstr(fault)));
  }
}

TEST(Refusals, CatchMalformedGraphs) {
  const std::string start = "g (float[1] x) => (float[] y) ";
  EXPECT_THAT(refusalOf(start + "{ y = Neg (z) z = Neg (y) }"), HasSubstr("depends on itself"));
  EXPECT_THAT(refusalOf(start + "{ y = Neg (x) y = Abs (x) }"), HasSubstr("two nodes define 'y'"));
  EXPECT_THAT(refusalOf(start + "{ z = Neg (x) }"), HasSubstr("nothing defines 'y'"));
  EXPECT_THAT(refusalOf(start + "<float[3] w = {1}> { y = Neg (w) }"),
              HasSubstr("Initializer 'w': its data has 1 elements, but needs 3"));
  EXPECT_THAT(refusalOf(start + R"({ y = local.F (x) }
                <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F (x) })"),
              HasSubstr("'F' calls itself"));
  EXPECT_THAT(refusalOf(start + "{ y = Neg (x "), HasSubstr("not valid ONNX text"));
  EXPECT_THAT(messageOf([&] { imported(start + "{ y = Neg (x) }", {}, 99); }),
              HasSubstr("opset 99"));
  EXPECT_THAT(refusalOf(start + R"({ y = local.F (x) }
                <domain: "local", opset_import: ["" : 99]> F (x) => (y) { y = Neg (x) })"),
              HasSubstr("opset 99"));
  EXPECT_THAT(refusalOf(start + R"({ y = local.F (x) }
                <domain: "local", opset_import: ["ai.onnx.ml" : 99]>
                F (x) => (y) { y = ai.onnx.ml.Binarizer (x) })"),
              HasSubstr("opset 99 of ai.onnx.ml"));
}

}  // namespace
}  // namespace salicon
