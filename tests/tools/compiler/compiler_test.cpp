// The compiler as a library, with no command line.
#include "tools/compiler/compiler.h"

#include <gmock/gmock.h>
#include <signal.h>

#include "backend/package/description.h"
#include "backend/toolchain/files.h"

namespace salicon {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kDense = R"(<ir_version: 10, opset_import: ["" : 21]>
dense (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  product = MatMul (x, w)
  y = Relu (product)
})";

class Compiler : public testing::Test {
 protected:
  Compiler() { options_.entries[0].import.dimensions["n"] = {1, 8}; }

  CompileResult compileDense() { return compile(workspace_.write("dense.onnx", kDense), options_); }

  Diagnostic refusal() {
    const CompileResult result = compileDense();
    EXPECT_FALSE(result.artifact);
    EXPECT_FALSE(std::filesystem::exists(options_.library));
    return result.diagnostics.at(0);
  }

  Workspace workspace_;
  CompileOptions options_ = {.library = workspace_.file("libdense.so"), .target = {"cpu"}};
};

TEST_F(Compiler, ReturnsTheFilesThatItWrote) {
  options_.weights = WeightsStorage::External;
  const auto [artifact, diagnostics] = compileDense();
  ASSERT_TRUE(artifact);
  EXPECT_TRUE(diagnostics.empty());
  EXPECT_THAT(readDescription(artifact->library).value(), HasSubstr("--target cpu"));
  EXPECT_THAT(readFile(artifact->header), HasSubstr("dense_"));
  EXPECT_TRUE(std::filesystem::exists(artifact->weights));
}

TEST_F(Compiler, ReportsThroughCallbacksAndPrintsNothing) {
  std::vector<std::string> passes;
  std::vector<std::string> steps;
  options_.afterPass = [&](std::string_view pass, AnyForm) { passes.emplace_back(pass); };
  options_.onProgress = [&](std::string_view step) { steps.emplace_back(step); };
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const CompileResult result = compileDense();
  EXPECT_EQ(testing::internal::GetCapturedStderr() + testing::internal::GetCapturedStdout(), "");
  EXPECT_TRUE(result.artifact);
  EXPECT_THAT(passes, Contains("import"));
  EXPECT_THAT(steps, ElementsAre("importing and optimising", "generating kernels", "linking"));
}

TEST_F(Compiler, LeavesSignalsAsTheyWere) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < SIGRTMIN; ++number) {
      struct sigaction now = {};
      sigaction(number, nullptr, &now);
      all.push_back(now.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  ASSERT_TRUE(compileDense().artifact);
  EXPECT_EQ(handlers(), before);
}

TEST_F(Compiler, GivesTheSourceToEntriesThatNameNoModel) {
  EntryOptions inner = options_.entries[0];
  inner.name = "inner";
  inner.import.outputs = {"product"};
  options_.entries.push_back(inner);
  EXPECT_THAT(compileDense().artifact.value().summary, HasSubstr("product: "));
}

TEST_F(Compiler, ReturnsARefusalWithItsFixAsData) {
  options_.entries[0].import.dimensions.clear();
  const Diagnostic diagnostic = refusal();
  EXPECT_EQ(diagnostic.code, ErrorCode::UnboundedDimension);
  EXPECT_THAT(diagnostic.fixes.at(0).options, ElementsAre(OptionValue{"dim", "1", "n"}));
}

TEST_F(Compiler, NamesAMemoryLimitThatWouldDo) {
  options_.memoryLimit = 1;
  const Diagnostic diagnostic = refusal();
  ASSERT_EQ(diagnostic.code, ErrorCode::MemoryLimit);
  const OptionValue least = diagnostic.fixes.back().options.at(0);
  ASSERT_EQ(least.option, "memory-limit");
  options_.memoryLimit = std::stoll(least.value);
  EXPECT_TRUE(compileDense().artifact);
}

TEST_F(Compiler, RefusesEntriesWithoutNamesOfTheirOwn) {
  options_.entries.push_back(options_.entries[0]);
  EXPECT_EQ(refusal().code, ErrorCode::Usage);
  options_.entries[1].name = "no identifier";
  EXPECT_EQ(refusal().code, ErrorCode::Usage);
  options_.entries.clear();
  EXPECT_EQ(refusal().code, ErrorCode::Usage);
}

TEST_F(Compiler, ReturnsAnInternalErrorInsteadOfThrowing) {
  options_.afterPass = [](std::string_view, AnyForm) { throw std::logic_error("broken"); };
  const Diagnostic diagnostic = refusal();
  EXPECT_EQ(diagnostic.code, ErrorCode::Internal);
  EXPECT_THAT(diagnostic.message, HasSubstr("broken"));
}

}  // namespace
}  // namespace salicon
