#include "tests/tools/gpusim/harness.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace salicon::gpusim {
namespace {

CUfunction load(const std::string& image, const std::string& name) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module, image.c_str()));
  check(cuModuleGetFunction(&kernel, module, name.c_str()));
  return kernel;
}

}  // namespace

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(gpusim_last_error());
}

void expectError(CUresult result, CUresult code, std::initializer_list<const char*> phrases) {
  EXPECT_EQ(result, code);
  for (const char* phrase : phrases) EXPECT_THAT(gpusim_last_error(), testing::HasSubstr(phrase));
}

void openContext(const char* architecture, const char* hazards) {
  setenv("SALICON_SIM_HAZARDS", hazards, 1);
  setenv("SALICON_SIM_ARCH", architecture, 1);
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxPushCurrent(context));
}

void Simulator::SetUp() { openContext(""); }

void Simulator::TearDown() {
  check(cuCtxPopCurrent(nullptr));
  check(cuDevicePrimaryCtxRelease(0));
}

void Simulator::switchTo(const char* architecture, const char* hazards) {
  TearDown();
  openContext(architecture, hazards);
}

std::string readFatbin(const std::string& name) {
  std::ostringstream bytes;
  bytes << std::ifstream(FATBIN_FOLDER "/" + name + ".fatbin", std::ios::binary).rdbuf();
  return bytes.str();
}

CUfunction loadKernel(const std::string& file, const std::string& name) {
  return load(readFatbin(file), name);
}

std::string wrapPtx(const std::string& body) {
  return R"(.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry test(.param .u64 data) {
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>; .reg .b64 %d<8>;
.reg .b64 %data; .reg .b32 %thread;
ld.param.u64 %data, [data];
mov.u32 %thread, %tid.x;
)" + body +
         "\n}\n";
}

CUfunction loadPtx(const std::string& body) { return load(wrapPtx(body), "test"); }

}  // namespace salicon::gpusim
