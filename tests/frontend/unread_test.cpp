#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::EndsWith;

std::string outcomeOf(const std::string& node, int opset = 21) {
  const std::string text = R"(
    g (float[1,1,4,4] x, float[4,4] m) => (float[] y)
      <float[1] half = {0.5}, int64[1] one = {1}, int64[4] size = {1, 1, 2, 2}, bool no = {0},
       int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float[0] none = {}> { y = )";
  return messageOf([&] { imported(text + node + "}", {}, opset); });
}

TEST(Unread, AttributesAndInputsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Relu <nonsense = 1> (x)", "Relu 'y': attribute 'nonsense' is not supported"},
      {"Relu <b = 1, a = 2.0> (x)", "attributes 'a', 'b' are not supported"},
      {"Relu (x, x)", "input 1 is not supported"},
      {"Identity (x, x, x)", "inputs 1, 2 are not supported"},
      {"Add <axis = 1> (x, x)", "attribute 'axis' is not supported"},
      {"Relu <sorted = 1> (x)", "attribute 'sorted' is not supported"},
      {"Elu <alpha = 1.0, alpha = 2.0> (x)", "attribute 'alpha' is given twice"},
      {R"(SpaceToDepth <blocksize = 2, mode = "CRD"> (x))", "attribute 'mode' is not supported"},
      {"Split <num_outputs = 2> (m)", "attribute 'num_outputs' is 2, but it has 1"},
      // These two are imported through ONNX's function bodies.
      {"HannWindow <nonsense = 1> (one)", "attribute 'nonsense' is not supported"},
      {"HannWindow (one, one)", "input 1 is not supported"},
  };
  for (const auto& [node, fault] : cases) EXPECT_THAT(outcomeOf(node), EndsWith(fault));
}

TEST(Unread, WhatExportersWriteWithoutEffectIsTaken) {
  const std::vector<std::pair<std::string, int>> cases{
      {"Relu <consumed_inputs = [0], __note = 1> (x)", 5},
      {"Add <axis = 0, broadcast = 0> (x, x)", 6},
      {"Gemm <broadcast = 1, beta = 0.0> (m, m, m)", 6},
      {"Dropout <is_test = 1, ratio = 0.5> (x)", 6},
      {"BatchNormalization <spatial = 1, momentum = 0.9> (x, half, half, half, half)", 7},
      {"Gemm <beta = 2.0> (m, m)", 21},
      {"Dropout <seed = 1> (x, half, no)", 21},
      {R"(Cast <to = 1, saturate = 1, round_mode = "up"> (x))", 24},
      {R"(MaxPool <kernel_shape = [2, 2], auto_pad = "VALID", pads = [0, 0, 0, 0],
                   storage_order = 0> (x))",
       21},
      {"ReduceSum <noop_with_empty_axes = 0> (x, one)", 21},
      {"Reshape <allowzero = 1> (x, sixteen) sixteen = Constant <value_ints = [16]> ()", 21},
      {"QuantizeLinear <axis = 1, block_size = 0> (x, half)", 21},
      {"Resize (x, none, none, size)", 11},
      {R"(Pad <mode = "edge"> (x, pads, half))", 21},
      {"LayerNormalization <stash_type = 1> (x, half)", 21},
      {"Attention <q_num_heads = 1, kv_num_heads = 0, qk_matmul_output_mode = 0> (x, x, x)", 23},
      {R"(If (no) <then_branch = t () => (float[] a) { a = Neg (x) },
                   else_branch = e () => (float[] b) { b = Abs (x) }>)",
       21},
  };
  for (const auto& [node, opset] : cases) {
    EXPECT_EQ(outcomeOf(node, opset), "nothing was refused") << node;
  }
}

}  // namespace
}  // namespace salicon
