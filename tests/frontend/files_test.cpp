#include <cstdlib>
#include <fstream>

#include "frontend/onnx/tensor_file.h"
#include "frontend/outline.h"
#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "salicon-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }

  void TearDown() override { fs::remove_all(folder_); }

  fs::path write(const fs::path& name, const std::string& contents) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << contents;
    return folder_ / name;
  }

  /// The floats 1 and 2, after `offset` other bytes.
  fs::path writeWeights(const fs::path& name, int offset = 0) const {
    return write(name, std::string(offset, 'x') + "\0\0\x80\x3F\0\0\0\x40"s);
  }

  fs::path writeModel(const fs::path& name, const std::string& location, int offset = 0) const {
    return write(name, withHeader(fmt::format(
                           R"(g () => (float[2] w)
                              <float[2] w = ["location": "{}", "offset": "{}"]> {{}})",
                           location, offset)));
  }

  static std::string refusalAt(const fs::path& path) {
    return messageOf([&] { importModel(path); });
  }

  fs::path folder_;
};

TEST_F(Files, ThatAreNotModelsAreNamedForWhatTheyAre) {
  EXPECT_THAT(refusalAt(folder_ / "absent"), HasSubstr("No such file"));
  EXPECT_THAT(refusalAt(folder_), HasSubstr("Is a directory"));
  EXPECT_THAT(refusalAt(write("m", "")), HasSubstr("not an ONNX model: it is empty"));
  EXPECT_THAT(refusalAt(write("m", "version https://git-lfs.github.com/spec/v1\n")),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusalAt(write("m", "\n<!DOCTYPE html><script>x => x")), HasSubstr("web page"));
  EXPECT_THAT(refusalAt(write("m", "\xFF\xFE<")), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(refusalAt(write("m", "PK\x03\x04 archive")), HasSubstr("torch.onnx.export"));
  EXPECT_THAT(refusalAt(write("m", "\x08\x0A\x3A\x7F\x0A")), HasSubstr("cut short"));
}

TEST_F(Files, OfTextMayStartWithAByteOrderMark) {
  const std::string text = withHeader("g (float x) => (float y) { y = Neg (x) }");
  EXPECT_EQ(importModel(write("m", "\xEF\xBB\xBF" + text), {}).outputs().size(), 1);
}

TEST_F(Files, DoNotOutlineASparseInitializerAsAnInput) {
  const fs::path path = write("m", R"(ir_version: 10 opset_import { version: 21 }
      graph {
        input { name: "w" }
        output { name: "w" }
        sparse_initializer {
          values { name: "w" data_type: 1 dims: 1 float_data: 5 }
          indices { data_type: 7 dims: 1 int64_data: 1 }
          dims: 2
        }
      })");
  EXPECT_EQ(resultOf(importModel(path), {}), Numbers({0, 5}));
  EXPECT_TRUE(outlineModel(path).inputs.empty());
}

TEST_F(Files, OfWeightsAreReadAtAnyOffset) {
  for (int offset : {0, 3, 4096}) {
    writeWeights("data/weights", offset);
    EXPECT_EQ(resultOf(importModel(writeModel("model", "data/weights", offset)), {}),
              Numbers({1, 2}));
  }
}

TEST_F(Files, OfWeightsThatAreMissingOrShortAreRefused) {
  EXPECT_THAT(refusalAt(writeModel("model", "weights")), HasSubstr("weights, which is missing"));
  writeWeights("weights");
  EXPECT_THAT(refusalAt(writeModel("model", "weights", 4)), HasSubstr("which has only 8"));
}

TEST_F(Files, OfWeightsMustLieInTheModelsFolder) {
  const fs::path outside = writeWeights("inner-not/weights");
  fs::create_directory(folder_ / "inner");
  fs::create_symlink(outside, folder_ / "inner/link");
  for (const std::string& location : {"../inner-not/weights"s, outside.string(), "link"s}) {
    EXPECT_THAT(refusalAt(writeModel("inner/model", location)), HasSubstr("outside the model's"));
  }
  EXPECT_THAT(refusalAt(writeModel("inner/model", "absent/../link")), HasSubstr("is missing"));
  fs::create_directory_symlink(outside.parent_path(), folder_ / "inner/door");
  EXPECT_THAT(refusalAt(writeModel("inner/model", "door/weights")),
              HasSubstr("outside the model's"));
  EXPECT_THAT(refusalAt(writeModel("inner/model", ".")), HasSubstr("which is not a file"));
}

TEST_F(Files, OfWeightsMayBeLinkedIntoTheSameStoreAsTheModel) {
  fs::create_directory(folder_ / "snapshot");
  fs::create_symlink(writeModel("store/1", "weights"), folder_ / "snapshot/model");
  fs::create_symlink(writeWeights("store/2"), folder_ / "snapshot/weights");
  EXPECT_EQ(resultOf(importModel(folder_ / "snapshot/model"), {}), Numbers({1, 2}));
}

TEST_F(Files, OfOneTensorAreRead) {
  // dims = [2], data_type = INT8, raw_data = {5, -1}
  const Tensor tensor = readTensorProto(write("t.pb", "\x08\x02\x10\x03\x4A\x02\x05\xFF"));
  EXPECT_EQ(toString(tensor.type()), "2 i8");
  EXPECT_EQ(tensor.at(1).integer, -1);
  EXPECT_THAT(messageOf([&] { readTensorProto(write("t.pb", "text")); }),
              HasSubstr("not an ONNX tensor"));
}

}  // namespace
}  // namespace salicon
