#include "ir/graph/parameters.h"

#include <gmock/gmock.h>

#include <cstring>

#include "ir/graph/text/text.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

/// A matmul with four-bit weights that are scaled by rows, planned with its operand in panels.
Plan planWithParameters(const std::string& codes, const std::string& scales) {
  const auto packs = [](Value node) {
    const Needs needs{{{}, {.panel = Panel{2, 1}, .isComputed = true}}};
    return node->as<Contract>() ? std::optional(needs) : std::nullopt;
  };
  return planOfGraph(parseGraph(fmt::format(R"(%x: f32[1, 2] = input("x")
      %codes: u4[2, 3] = constant({}, parameter="codes")
      %kept: u4[2, 3] = materialize %codes
      %bytes: u8[2, 3] = bitcast %kept
      %wide: f32[2, 3] = cast %bytes
      %scales: f32[1, 3] = constant({}, parameter="scales")
      %roots: f32[1, 3] = sqrt %scales
      %all: f32[2, 3] = broadcast %roots
      %w: f32[2, 3] = mul %wide, %all
      %y: f32[1, 3] = contract([0, 2], [2, 1]) %x, %w
      output("y") %y)",
                                            codes, scales)),
                     {.hooks = hooksWith(packs)});
}

TEST(Recipes, PackOtherValuesAsAFreshCompileWould) {
  const Plan first = planWithParameters("[1, 2, 3, 4, 5, 6]", "[1, 4, 9]");
  const Plan second = planWithParameters("[9, 0, 15, 7, 7, 1]", "[16, 25, 36]");
  const std::map<std::string, Tensor> others{
      {"codes", Tensor::ofIntegers(DType::U4, {2, 3}, std::vector<int64_t>{9, 0, 15, 7, 7, 1})},
      {"scales", Tensor::ofReals(DType::F32, {1, 3}, std::vector<double>{16, 25, 36})}};

  ASSERT_EQ(first.buffers.size(), second.buffers.size());
  std::vector<std::string> repacked;
  for (size_t id = 0; id < first.buffers.size(); ++id) {
    if (!first.buffers[id].constant) continue;
    const Graph recipe = graphOf(RecipeRecorder().record(first.buffers[id].constant));
    std::vector<Tensor> values;
    for (Value input : recipe.inputs()) {
      values.push_back(others.at(repacked.emplace_back(input->as<Input>()->name)));
    }
    const Tensor actual = evaluate(recipe, values).front();
    const Tensor& expected = second.buffers[id].contents;
    ASSERT_EQ(actual.type(), expected.type());
    EXPECT_EQ(std::memcmp(actual.data(), expected.data(), expected.bytes()), 0);
  }
  EXPECT_THAT(repacked, testing::UnorderedElementsAre("codes", "scales"));
}

}  // namespace
}  // namespace salicon
