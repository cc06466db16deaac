#include "ir/graph/text/text.h"

#include <gmock/gmock.h>

#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/support/error.h"
#include "ir/verify/verifier.h"

namespace salicon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kEveryKind = R"(symbol n in 1..8
symbol past___1 "past + 1" in 0..5
symbol i in 0..7
symbol count in 0..3
%0: f32[n, 3] = input("x \22\0a") from "Input" "x"
%1: i64[] = input("count")
%2: u8[past___1] = input("codes", unpacked=i4[2, past___1])
%3: f16[2] = input("w", variable, initial=[0.5, -inf])
%4: f32[n + 1, 3] = pad([1, 0], [0, 0], fill=-0) %0 keep_fp32
%5: f32[(n / 2) + 1, 3] = slice(count=(n / 2) + 1, step=2) %4
%6: f32[3, 3] = contract([2, 0], [2, 1], operand_type=f16, kernel={"tiles", config="block=64x32x16 splits=2", operands=[{storage=f16}, {panel={8, 1}}], workspaces=[{"sums", f32[n, 2], stays_zero}], guard=-n + 4 >= 0, seconds=1e-06}) %5, %5
%7: f32[3, 3] = softmax(axis=1, log) %6
%8: f32[3, 1] = transform([{axis=1, matrix=[[1, 0.1, -2]]}]) %7
%9 = loop(i, n) %8 {
  %0: f32[3, 1] = input("sum")
  %1 = if((i % 2) - 1 >= 0) %0 {
    %0: f32[3, 1] = input("")
    %1: f32[3, 1] = scan(add) %0
    output("") %1
  } {
    %0: f32[3, 1] = input("")
    output("") %0
  }
  %2: f32[3, 1] = result(0) %1
  output("") %2 replaces %0
}
%10: f32[3, 1] = result(0) %9
%11: i64[] = bind_dim(count) %1
%12: i64[count] = iota(start=n, step=-1)
%13: u64[] = constant(18446744073709551615)
require(-n + 6 >= 0, "too many")
output("y") %10
output("z") %12
output("w") %3 replaces %3
)";

TEST(Text, WhatIsPrintedParsesBack) {
  const Graph graph = parseGraph(kEveryKind);
  verify(graph);
  EXPECT_EQ(toString(graph, {.origins = true}), kEveryKind);
  EXPECT_EQ(graph.inputs()[0]->as<Input>()->name, "x \"\n");
  EXPECT_EQ(graph.dimensions()[1], Expr::symbol("past + 1", {0, 5}));
}

TEST(Text, ARecurrenceIsWrittenWithItsCell) {
  constexpr const char* kLayer = R"(%0: f32[5, 2, 3] = input("fed")
%1: f32[1, 3, 3] = input("weights")
%2: f32[2, 3] = input("first")
%3: f32[6, 1, 2, 3] = recurrence([{{
    %0: f32[] = input("sum")
    %1: f32[] = input("product")
    %2: f32[] = input("fed")
    %3: f32[] = input("state")
    %4: f32[] = tanh %0
    output("") %4
  }, reversed}]) %0, %1, %2
output("y") %3
)";
  const Graph graph = parseGraph(kLayer);
  verify(graph);
  EXPECT_EQ(toString(graph), kLayer);
}

TEST(Text, APersonMayNameValuesAndWriteComments) {
  const Graph graph = parseGraph(R"(
    // The largest square.
    %x: f32[2] = constant([3, -4])
    %squares: f32[2] = mul %x, %x  // 9 and 16
    %largest: f32[] = reduce(max, [0]) %squares

    output("y") %largest)");
  EXPECT_EQ(fold(graph.outputs()[0].value).at(0).real, 16);
}

TEST(Text, TwoSymbolsOfOneNameStayApart) {
  Graph graph;
  Builder(graph).input("x",
                       {DType::F32, {Expr::symbol("min", {1, 2}), Expr::symbol("min", {1, 3})}});
  EXPECT_EQ(parseGraph(toString(graph)).dimensions(), graph.dimensions());
}

TEST(Text, ALargeConstantIsLeftOutUnlessAskedFor) {
  Graph graph;
  Builder b(graph);
  b.constant(fold(b.div(b.cast(b.iota(17), DType::F32), 3.0)));
  EXPECT_THAT(toString(graph), HasSubstr("f32[17] = constant(...)"));
  const Tensor read = fold(parseGraph(toString(graph, {.mostElements = 17})).nodes().back());
  EXPECT_EQ(read.at(16), Scalar::of(DType::F32, 16.0 / 3));
}

TEST(Text, AFaultIsReportedWithItsPlace) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"\n%0: f32[2] = frobnicate", "line 2, column 24: frobnicate is not an operation"},
           {"%0: f32[n] = input(\"x\")", "no symbol is declared as n"},
           {"%0: f32[2] = neg %1", "%1 is not defined"},
           {"%0: f32[2] = constant([1])", "1 elements do not fill 2"},
           {"%0: f32[2] = concat(size=1)", "expected ')'"},
           {"%0: f32[2] = input(\"x", "the quotes are not closed"},
           {"%0 = loop(0, 2) {", "expected '}'"},
       }) {
    EXPECT_THAT([&source = text] { parseGraph(source); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace salicon
