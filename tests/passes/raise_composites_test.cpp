#include <gmock/gmock.h>

#include "ir/graph/text/text.h"
#include "passes/canonical/passes.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

using testing::ElementsAre;

/// The operations that compute something, once composites are raised. The results must not change.
std::vector<std::string> raised(const std::string& text, double tolerance = 1e-5) {
  const Graph before = parse(text);
  const Graph after = simplify(raiseComposites(simplify(before)));
  expectSameResults(before, after, tolerance);
  std::vector<std::string> operations;
  for (Value node : after.nodes()) {
    if (!node->foldable && !node->as<Input>() && !node->as<View>()) {
      operations.push_back(describeOperation(node));
    }
  }
  return operations;
}

auto hasScale(double scale) {
  const auto scaleIn = [](const std::string& text) {
    constexpr std::string_view kStart = "attention(scale=";
    return text.starts_with(kStart) ? std::stod(text.substr(kStart.size())) : 0;
  };
  return testing::ResultOf(scaleIn, testing::DoubleNear(scale, 1e-5));
}

auto lacks(const std::string& name) {
  return testing::Each(testing::Not(testing::StartsWith(name)));
}

/// A function of `x`, all of whose axes are equal so that only the attributes tell them apart.
std::string unary(const std::string& body, const std::string& alsoReturned = "") {
  return "(float[4,4,4] x) => (y" + alsoReturned + R"() <
    int64[1] last = {-1}, int64[1] middle = {1}, float half = {0.5}, float one = {1},
    float two = {2}, float three = {3}, float quarter = {0.25}, float epsilon = {0.25},
    float root2 = {1.4142135}, float minusRootHalf = {-0.70710677}, float slope = {0.7978846},
    float cubic = {0.044715}, float minusHalf = {-0.5}, float[4] row = {1, 2, -3, 4}> {)" +
         body + "}";
}

std::string powers() { return "m = ReduceMax(x, last)  d = Sub(x, m)  e = Exp(d)  "; }

TEST(RaiseSoftmax, ExponentialsOverTheirSum) {
  EXPECT_THAT(raised(unary(powers() + "s = ReduceSum(e, last)  y = Div(e, s)")),
              ElementsAre("softmax(axis=2)"));
  EXPECT_THAT(raised(unary(powers() + "s = ReduceSum(e, last)  l = Log(s)  y = Sub(d, l)")),
              ElementsAre("softmax(axis=2, log)"));
}

TEST(RaiseSoftmax, LookAlikesStay) {
  for (const std::string& text : {
           unary(powers() + "s = ReduceSum(e, middle)  y = Div(e, s)"),
           unary(powers() + "s = ReduceSum<keepdims = 0>(e, last)  y = Div(e, s)"),
           unary(powers() + "s = ReduceMean(e, last)  y = Div(e, s)"),
           unary(powers() + "s = ReduceSum(e, last)  y = Div(e, s)", ", e"),
           unary("e = Exp(x)  s = ReduceSum(e, last)  y = Div(e, s)"),
       }) {
    EXPECT_THAT(raised(text), lacks("softmax")) << text;
  }
}

std::string center() { return "m = ReduceMean(x, last)  c = Sub(x, m)  "; }
std::string deviation() {
  return "p = Pow(c, two)  v = ReduceMean(p, last)  e = Add(v, epsilon)  s = Sqrt(e)  ";
}

TEST(RaiseNormalization, LayerNormInEachSpelling) {
  for (const std::string& body : {
           center() + deviation() + "y = Div(c, s)",
           center() + deviation() + "r = Reciprocal(s)  y = Mul(r, c)",
           center() + "p = Mul(c, c)  t = ReduceSum(p, last)  v = Mul(quarter, t)"
                      "e = Add(epsilon, v)  r = Pow(e, minusHalf)  y = Mul(c, r)",
       }) {
    EXPECT_THAT(raised(unary(body)), ElementsAre("normalization([2], epsilon=0.25)")) << body;
  }
}

TEST(RaiseNormalization, TensorFlowFoldsTheMeanIntoTheShift) {
  const auto folded = [](const std::string& mean) {
    return raised(unary(center() + deviation() + "r = Reciprocal(s)  f = Mul(r, row)" +
                        "a = Mul(x, f)  g = Mul(" + mean + ", f)  o = Sub(row, g)  y = Add(a, o)"));
  };
  EXPECT_THAT(folded("m"), ElementsAre("normalization([2], epsilon=0.25)", "mul", "add"));
  EXPECT_THAT(folded("v"), lacks("normalization"));
}

TEST(RaiseNormalization, RootMeanSquare) {
  EXPECT_THAT(raised(unary("c = Identity(x)" + deviation() + "r = Div(one, s)  y = Mul(x, r)")),
              ElementsAre("normalization([2], epsilon=0.25, centered=false)"));
}

TEST(RaiseNormalization, HalfPrecisionWithItsCasts) {
  const std::string text = R"((float16[3,8] x) => (y)
      <int64[1] last = {-1}, float two = {2}, float tiny = {0.25}> {
    epsilon = CastLike(tiny, x))" +
                           center() + deviation() + "y = Div(c, s) }";
  EXPECT_THAT(raised(text, 3e-3),
              ElementsAre(testing::MatchesRegex(R"(normalization\(\[1\], epsilon=[0-9.e-]+\))")));
}

TEST(RaiseNormalization, ACentreThatIsNotItsOwnStaysOutside) {
  for (const std::string& text : {
           unary("m = ReduceMean(x, middle)  c = Sub(x, m)" + deviation() + "y = Div(c, s)"),
           unary(center() + deviation() + "y = Div(c, s)", ", m"),
       }) {
    EXPECT_THAT(raised(text), ElementsAre(testing::StartsWith("reduce"), "div", "sub",
                                          "normalization([2], epsilon=0.25, centered=false)"));
  }
}

TEST(RaiseNormalization, LookAlikesStay) {
  const std::string squares = center() + "p = Mul(c, c)  t = ReduceSum(p, last)  ";
  for (const std::string& text : {
           unary(squares + "v = Div(t, three)  e = Add(v, epsilon)  s = Sqrt(e)  y = Div(c, s)"),
           unary(squares + "v = Mul(t, quarter)  s = Sqrt(v)  e = Add(s, epsilon)  y = Div(c, e)"),
           unary(center() + deviation() + "y = Div(x, s)"),
           unary(center() + deviation() + "y = Mul(c, s)"),
           unary(center() + deviation() + "y = Div(c, s)", ", v"),
           unary(center() + deviation() +
                 "h = Cast<to = 10>(s)  f = Cast<to = 1>(h)  y = Div(c, f)"),
       }) {
    EXPECT_THAT(raised(text), lacks("normalization")) << text;
  }
}

std::string errorFunction() { return "d = Div(x, root2)  t = Erf(d)  "; }

TEST(RaiseGelu, ByErfInAnyOrder) {
  for (const std::string& body : {
           errorFunction() + "a = Add(t, one)  m = Mul(x, a)  y = Mul(m, half)",
           errorFunction() + "a = Add(one, t)  m = Mul(half, a)  y = Mul(x, m)",
           errorFunction() + "h = Div(x, two)  m = Mul(h, t)  y = Add(h, m)",
           std::string("d = Mul(x, minusRootHalf)  t = Erf(d)  a = Sub(one, t)  h = Mul(half, x)"
                       "y = Mul(h, a)"),
       }) {
    EXPECT_THAT(raised(unary(body)), ElementsAre("gelu")) << body;
  }
}

TEST(RaiseGelu, ByTanhInAnyOrder) {
  const std::string end = "t = Tanh(u)  a = Add(t, one)  h = Mul(x, half)  y = Mul(h, a)";
  for (const char* argument : {
           "p = Pow(x, three)  q = Mul(p, cubic)  r = Add(x, q)  u = Mul(r, slope)",
           "p = Mul(cubic, x)  q = Mul(p, x)  r = Add(one, q)  s = Mul(x, slope)  u = Mul(s, r)",
       }) {
    EXPECT_THAT(raised(unary(argument + end)), ElementsAre("gelu(approximate)")) << argument;
  }
}

TEST(RaiseGelu, TheOperandMayItselfBeASum) {
  EXPECT_THAT(raised(unary("z = Add(x, two)  d = Div(z, root2)  t = Erf(d)  a = Add(t, one)"
                           "m = Mul(z, a)  y = Mul(m, half)")),
              ElementsAre("add", "gelu"));
}

TEST(RaiseGelu, LookAlikesStay) {
  const std::string end = "a = Add(t, one)  m = Mul(x, a)  y = Mul(m, half)";
  for (const std::string& text : {
           unary("d = Div(x, two)  t = Erf(d)" + end),
           unary("d = Div(x, root2)  t = Tanh(d)" + end),
           unary("d = Mul(x, minusRootHalf)  t = Erf(d)" + end),
           unary(errorFunction() + "a = Add(t, two)  m = Mul(x, a)  y = Mul(m, half)"),
           unary(errorFunction() + end, ", t"),
       }) {
    EXPECT_THAT(raised(text), lacks("gelu")) << text;
  }
}

std::string attention(const std::string& body, const std::string& alsoReturned = "") {
  return "(float[1,4,4,4] q, float[1,4,4,4] k, float[1,4,4,4] v, float[4,4] bias) => (y" +
         alsoReturned + R"() <int64[1] last = {-1}, float half = {0.5}, float two = {2},
    float zero = {0}, float never = {-inf}, float penalty = {-3},
    bool[4,4] mask = {0,0,0,0, 1,1,0,0, 1,0,1,0, 1,1,1,1}> {
    turned = Transpose<perm = [0, 1, 3, 2]>(k))" +
         body + "}";
}

std::string scores() { return "s = MatMul(q, turned)  "; }

TEST(RaiseAttention, ScalesAndMasksInEachSpelling) {
  const std::string end = "p = Softmax(x)  y = MatMul(p, v)";
  const std::vector<std::string> bodies{
      scores() + "x = Div(s, two)" + end,
      scores() + "t = Mul(half, s)  x = Add(bias, t)" + end,
      scores() + "t = Mul(s, half)  u = Where(mask, t, penalty)  x = Add(u, bias)" + end,
      scores() + "t = Mul(s, half)  x = Where(mask, penalty, t)" + end,
      scores() + "x = Div(s, two)" + powers() +
          "t = ReduceSum(e, last)  p = Div(e, t)  y = MatMul(p, v)",
      std::string(R"(h = Mul(q, half)  x = Einsum<equation = "bhqd,bhkd->bhqk">(h, k)
               p = Softmax(x)  y = Einsum<equation = "bhqk,bhkd->bhqd">(p, v))"),
  };
  for (const std::string& body : bodies) {
    EXPECT_THAT(raised(attention(body)), ElementsAre(hasScale(0.5))) << body;
  }
}

TEST(RaiseAttention, ASoftCapComesBeforeTheMasks) {
  const std::string cap = "d = Mul(s, half)  t = Tanh(d)  c = Mul(t, half)  ";
  const std::string end = "p = Softmax(x)  y = MatMul(p, v)";
  EXPECT_THAT(raised(attention(scores() + cap + "x = Add(c, bias)" + end)),
              ElementsAre(hasScale(0.25)));
  EXPECT_THAT(raised(attention(scores() + "u = Add(s, bias)  x = Tanh(u)" + end)),
              lacks("attention"));
}

TEST(RaiseAttention, PyTorchScalesBothOperandsAndClearsRowsThatSeeNoKey) {
  EXPECT_THAT(raised(attention(R"(a = Mul(q, half)  b = Mul(turned, half)  s = MatMul(a, b)
      m = Where(mask, zero, never)  x = Add(s, m)  p = Softmax(x)
      n = IsNaN(p)  c = Where(n, zero, p)  y = MatMul(c, v))")),
              ElementsAre(hasScale(0.25)));
}

TEST(RaiseAttention, LookAlikesStay) {
  for (const std::string& text : {
           attention(scores() + "p = Softmax<axis = 2>(s)  y = MatMul(p, v)"),
           attention(scores() + "p = LogSoftmax(s)  y = MatMul(p, v)"),
           attention(scores() + "p = Softmax(s)  y = MatMul(v, p)"),
           attention(scores() +
                     "t = Add(s, bias)  x = Mul(t, half) p = Softmax(x) y = MatMul(p, v)"),
           attention(scores() +
                     R"(p = Softmax(s)  y = Einsum<equation = "bhkq,bhkd->bhqd">(p, v))"),
           attention(scores() + "p = Softmax(s)  y = MatMul(p, v)", ", p"),
           attention(scores() + "p = Softmax(s)  y = MatMul(p, v)", ", s"),
       }) {
    EXPECT_THAT(raised(text), lacks("attention")) << text;
  }
}

}  // namespace
}  // namespace salicon
