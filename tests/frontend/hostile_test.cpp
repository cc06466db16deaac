// Nodes that no exporter writes, and that could overflow, crash or never end. Most show their harm
// only in the sanitised build.
#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// MAX and MIN stand for the ends of int64_t.
std::string modelWith(std::string nodes) {
  for (const auto& [word, number] : {std::pair("MAX", INT64_MAX), {"MIN", INT64_MIN}}) {
    for (size_t at = 0; (at = nodes.find(word)) != std::string::npos;) {
      nodes.replace(at, 3, std::to_string(number));
    }
  }
  return R"(<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
            g (float[1,1,4,4] x, float[1,2] v, int64[1099511627776] long) => (float[] y)
            <int64 zero = {0}, int64 one = {1}, int64 two = {2}, float[1,1,2,2] w = {1, 2, 3, 4}> {)" +
         nodes + "}";
}

TEST(HostileNodes, AreRefusedByName) {
  const std::string body = "body = b (float s, float r) => (float s) {}";
  const std::string grams = R"(mode = "TFIDF", min_gram_length = 1, max_gram_length = 1,
                               ngram_counts = [0], pool_int64s = [1], weights = [1.0])";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"y = Scan <num_scan_inputs = 1, " + body + "> (, x)", "input 0 is missing"},
      {"y = Scan <num_scan_inputs = MIN, " + body + "> (x)", "cannot be"},
      {R"(y = Loop <body = b (int64 i, bool c, float s) => (bool c, float s) {}> (two, "", ""))",
       "input 2 is missing"},
      {"y = TfIdfVectorizer <" + grams + ", max_skip_count = 0, ngram_indexes = [MAX]> (long)",
       "an n-gram's index is 9223372036854775807, and the limit is"},
      {"y = TfIdfVectorizer <" + grams + ", max_skip_count = MAX, ngram_indexes = [0]> (long)",
       "more than 1000000 distances"},
      {"y = DequantizeLinear (x)", "input 1 is missing"},
      {"y = DepthToSpace <blocksize = 4294967296> (x)", "'blocksize' is 4294967296"},
      {R"(y = Conv <dilations = [MAX, 1], auto_pad = "SAME_UPPER"> (x, w))", "'dilations' is"},
      {"y = ConvTranspose <output_padding = [MIN, 0]> (x, w)", "a pad of its output is"},
      {"y = LRN <size = MAX> (x)", "larger than any memory"},
      {"p = Constant <value_ints = [MIN, 0, MIN, 0]> () y = Pad (v, p)", "a pad is"},
      {"s = Constant <value_int = MIN> () y = Range (one, zero, s)", "its step cannot be"},
      {"n = Constant <value_int = MAX> () y = DFT (v, n, zero)", "its length is"},
      {R"(s = Constant <value_floats = [1.0, 1e-30]> ()
          y = Resize <mode = "linear", antialias = 1> (v, "", s))",
       "cannot be a scale"},
      {"y = SplitToSequence (long, two)", "more than 1000000 items"},
      {"s = SplitToSequence (long) y = SequenceErase (s, zero)", "more than 1000000 items"},
      {"n = Size (long) r = Range (zero, n, one) y = Unsqueeze (x, r)", "elements in input 1"},
      {R"(y, z = ai.onnx.ml.SVMClassifier <classlabels_ints = [0, 1], vectors_per_class = [MAX, MAX],
                                           coefficients = [1.0]> (v))",
       "a class's number of vectors is"},
      {R"(y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1099511627776, nodes_treeids = [0],
            nodes_nodeids = [0], nodes_featureids = [0], nodes_truenodeids = [0],
            nodes_falsenodeids = [0], nodes_modes = ["LEAF"], nodes_values = [0.0],
            target_treeids = [0], target_nodeids = [0], target_ids = [0], target_weights = [1.0]> (v))",
       "it needs a table of 1099511627776x1"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(messageOf([&] { importText(modelWith(each.first)); }),
                AllOf(HasSubstr(" 'y': "), HasSubstr(each.second)))
        << each.first;
  }
}

TEST(HostileNodes, AnOldScanTakesOneLengthForEachSample) {
  const std::string model = R"(<ir_version: 4, opset_import: ["" : 8]>
      g (int64[2, n] lengths, float[2, 3] x) => (float[] y) {
        y = Scan <num_scan_inputs = 1, body = b (float r) => (float r) {}> (lengths, x) })";
  EXPECT_THAT(messageOf([&] { importText(model, {.dimensions = {{"n", {2, 4}}}}); }),
              HasSubstr("cannot be reshaped to 2"));
}

TEST(HostileNodes, ThatSquareAShapeAgainAndAgainStayArithmetic) {
  std::string nodes = "s0 = Shape (x)";
  for (int iteration = 0; iteration < 40; ++iteration) {
    nodes += fmt::format(" s{} = Mul (s{}, s{})", iteration + 1, iteration, iteration);
  }
  const Graph graph =
      imported("g (float[n] x) => (int64[] s40) {" + nodes + "}", {.dimensions = {{"n", {0, 1}}}});
  EXPECT_EQ(resultOf(graph, {floats({1}, {5})}), Numbers{1});
}

}  // namespace
}  // namespace salicon
