#include <algorithm>

#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

bool hasBodies(const Graph& graph) { return std::ranges::any_of(graph.nodes(), &Node::hasBodies); }

TEST(ControlFlow, ALoopOverShapeValuesFoldsAway) {
  const Graph graph = imported(R"(g (float[n, 3] x) => (float[] y) <int64 two = {2}> {
      shape = Shape (x)
      empty = SequenceEmpty <dtype = 7> ()
      list = Loop (two, , empty) <body = l (int64 i, bool go, seq(int64[]) old)
          => (bool on, seq(int64[]) new) {
        on = Identity (go)
        extent = Gather (shape, i)
        front = Constant <value_int = 0> ()
        new = SequenceInsert (old, extent, front)
      }>
      turned = ConcatFromSequence <axis = 0, new_axis = 1> (list)
      y = Reshape (x, turned) })",
                               {.dimensions = {{"n", {1, 5}}}});
  EXPECT_FALSE(hasBodies(graph));
  EXPECT_EQ(toString(graph.outputs()[0].value->shape()), "3x{n}");
}

TEST(ControlFlow, ALoopOverTensorsOfSeveralShapesIsUnrolled) {
  const Graph graph = imported(R"(g (float[2] a, float[3] b) => (float[] y) <int64 two = {2}> {
      parts = SequenceConstruct (a, b)
      empty = SequenceEmpty ()
      list = Loop (two, , empty) <body = l (int64 i, bool go, seq(float[]) old)
          => (bool on, seq(float[]) new) {
        on = Identity (go)
        part = SequenceAt (parts, i)
        negative = Neg (part)
        new = SequenceInsert (old, negative)
      }>
      y = ConcatFromSequence <axis = 0> (list) })");
  EXPECT_THAT(resultOf(graph, {floats({2}, {1, 2}), floats({3}, {3, 4, 5})}),
              ElementsAre(-1, -2, -3, -4, -5));
}

TEST(ControlFlow, AppendingToASequenceLeavesItAndItsOtherSuccessorsAlone) {
  const Graph graph = imported(R"(g (float[1] a, float[1] b, float[1] c) => (float[] y) {
      start = SequenceConstruct (a)
      left = SequenceInsert (start, b)
      right = SequenceInsert (start, c)
      longer = SequenceInsert (left, a)
      p = ConcatFromSequence <axis = 0> (start)
      q = ConcatFromSequence <axis = 0> (left)
      r = ConcatFromSequence <axis = 0> (right)
      s = ConcatFromSequence <axis = 0> (longer)
      y = Concat <axis = 0> (p, q, r, s) })");
  EXPECT_THAT(resultOf(graph, {floats({1}, {1}), floats({1}, {2}), floats({1}, {3})}),
              ElementsAre(1, 1, 2, 1, 3, 1, 2, 1));
}

TEST(ControlFlow, OptionalsAreResolvedWhileCompiling) {
  const Graph graph = imported(R"(g (float[1] x) => (float[] y) {
      some = Optional (x)
      has = OptionalHasElement (some)
      y = If (has) <then_branch = t () => (float[] a) { held = OptionalGetElement (some) a = Neg (held) },
                    else_branch = e () => (float[] b) { b = Identity (x) }> })");
  EXPECT_FALSE(hasBodies(graph));
  EXPECT_THAT(resultOf(graph, {floats({1}, {3})}), ElementsAre(-3));
}

TEST(ControlFlow, AWhileLoopThatStacksAsksForABound) {
  EXPECT_THAT(refusalOf(R"(g (float x, bool start) => (float[] rows) {
      rows = Loop (, start) <body = l (int64 i, bool go) => (bool on, float row) {
        row = Cast <to = 1> (i)
        on = Less (row, x) }> })"),
              AllOf(HasSubstr("the trip count"), HasSubstr("try: --dim rows=0..N")));
}

TEST(ControlFlow, BranchesOfTwoTypesAskForTheDimensionThatDecides) {
  EXPECT_THAT(refusalOf(R"(g (float[n] x) => (float[] y) <int64[1] one = {1}> {
      shape = Shape (x)
      single = Equal (shape, one)
      y = If (single) <then_branch = t () => (float[] a) { a = Cast <to = 7> (x) },
                       else_branch = e () => (float[] b) { b = Identity (x) }> })",
                        {.dimensions = {{"n", {1, 4}}}}),
              AllOf(HasSubstr("in one branch"), HasSubstr("try: --dim n=N, or --dim n=2..4")));
}

TEST(ControlFlow, ANameThatLooksLikeAdviceDoesNotHideIt) {
  EXPECT_THAT(refusalOf(R"(g (float[2] x, bool c) => (float[] y) {
      y = If (c) <then_branch = t () => (float[] "entry:0") { "entry:0" = Add (x) },
                  else_branch = e () => (float[] b) { b = Identity (x) }> })"),
              AllOf(HasSubstr("'entry:0'"), HasSubstr("try: --const c=FILE")));
}

TEST(ControlFlow, AnIfIsRefusedOnlyIfNeitherBranchSuitsTheShapes) {
  const std::string start = "g (float[2] x, float[3] z, bool c, bool d) => (float[] y) ";
  const std::string neither = R"(If (d) <then_branch = t () => (float[] p) { p = Add (x, z) },
                                         else_branch = e () => (float[] q) { q = Mul (x, z) }>)";
  EXPECT_THAT(refusalOf(start + "{ y = " + neither + " }"), HasSubstr("Add 'p'"));
  EXPECT_EQ(refusalOf(start + "{ y = If (c) <then_branch = u () => (float[] a) { a = " + neither +
                      " }, else_branch = v () => (float[] b) { b = Neg (x) }> }"),
            "nothing was refused");
}

TEST(ControlFlow, SequencesAndStringsAreRefusedAtTheBoundaryByName) {
  EXPECT_THAT(refusalOf("g (seq(float[2]) list) => (int64 n) { n = SequenceLength (list) }"),
              HasSubstr("input 'list' is a sequence"));
  EXPECT_THAT(refusalOf("g (float[2] x) => (optional(float[2]) y) { y = Optional (x) }"),
              HasSubstr("output 'y' is an optional"));
  EXPECT_THAT(refusalOf("g (string[2] words) => (int64[1] y) { y = Shape (words) }"),
              HasSubstr("input 'words' is a tensor of strings"));
}

}  // namespace
}  // namespace salicon
