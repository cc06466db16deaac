// Checks each part that compiling and running need, by itself and against the others.
#include <dlfcn.h>

#include <array>
#include <climits>
#include <functional>

#include "backend/cuda/tile/gpus.h"
#include "backend/package/library.h"
#include "backend/toolchain/fatbin.h"
#include "backend/toolchain/files.h"
#include "ir/eval/evaluator.h"
#include "ir/support/error.h"
#include "ir/support/spelling.h"
#include "tools/options/local_gpu.h"
#include "tools/options/text.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/progress.h"
#include "tools/saliconc/verify/comparison.h"

namespace salicon {
namespace {

constexpr std::string_view kModel = R"(<ir_version: 10, opset_import: ["" : 21]>
doctor (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y)
    <float[1, 1, 3, 3] w = {1, -2, 3, -4, 5, -6, 7, -8, 9}> {
  sums = Conv <pads = [1, 1, 1, 1]> (x, w)
  y = Relu (sums)
})";

constexpr int kOldestCuda = 12000;

int majorOf(int version) { return version / 1000; }

/// What a check found. One that finds a fault throws Error instead.
struct Finding {
  std::string text;
  /// The part is not there, and nothing that is there needs it.
  bool isAbsent = false;
};

class Doctor {
 public:
  explicit Doctor(std::string nvcc)
      : givenNvcc_(std::move(nvcc)), model_(workspace_.write("doctor.onnxtxt", kModel)) {}

  void examine() {
    if (report("cc", checkCompiler)) report("CPU run", [&] { return checkCpuRun(); });
    const bool hasDriver = report("driver", [&] { return checkDriver(); });
    hasGpu_ = hasDriver && report("GPU", checkGpu);
    const bool builds = report("nvcc", [&] { return checkNvccVersion(); }) &&
                        report("CUDA build", [&] { return checkCudaBuild(); });
    const bool runs = builds && report("CUDA run", [&] { return checkCudaRun(); });
    if (report("cuDNN", [&] { return checkCudnn(); }) && runs && hasGpu_) {
      report("cuDNN run", [&] { return checkCudnnRun(); });
    }
    std::fflush(stdout);
    if (faults_ > 0) refuse(ErrorCode::UnsupportedMachine, "{} of the checks failed", faults_);
  }

 private:
  /// Prints the check's outcome, and says whether the part is there and sound.
  bool report(std::string_view part, const std::function<Finding()>& check) {
    const auto print = [&](std::string_view verdict, std::string_view text) {
      std::string indented;
      for (const char letter : printable(text)) {
        indented += letter == '\n' ? fmt::format("\n{:20}", "") : std::string(1, letter);
      }
      fmt::print("{:8}{:12}{}\n", verdict, part, indented);
    };
    try {
      const auto [text, isAbsent] = check();
      print(isAbsent ? "absent" : "ok", text);
      return !isAbsent;
    } catch (const Error& error) {
      print("FAILED", spellForCommandLine(error.diagnostic));
      ++faults_;
      return false;
    }
  }

  const salicon_interface& build(const std::string& name, const char* target, bool cudnn = false) {
    const Artifact artifact = compileWithProgress({.library = workspace_.file("lib" + name + ".so"),
                                                   .entries = {{.model = model_}},
                                                   .target = {.target = target, .nvcc = givenNvcc_},
                                                   .callsCudnn = cudnn});
    return openLibrary(artifact.library);
  }

  Session run(const salicon_interface& library, bool simulate = false) const {
    Session session(library, {.simulate = simulate, .quiet = true});
    session.run();
    const Tensor expected = evaluate(importModel(model_), session.inputs(), Arithmetic::Float64)[0];
    const double error = relativeError(session.outputs()[0], expected, {});
    if (error <= Tolerance().relative) return session;
    refuse(ErrorCode::WrongResult,
           "a tiny model's result is wrong, with a relative error of {:.1e}", error);
  }

  static Finding checkCompiler() {
    return {findToolchain(chooseTarget({"cpu"}).targets.front(), "").cc};
  }

  Finding checkCpuRun() {
    const salicon_interface& library = build("cpu", "cpu");
    run(library);
    return {fmt::format("a tiny model for {} is right", library.info()->arch)};
  }

  Finding checkDriver() {
    const std::optional<LocalDriver> driver = findLocalDriver();
    if (!driver) return {"libcuda.so.1 is not found; running on a GPU needs it", true};
    if (!driver->failure.empty()) {
      throw Error(ErrorCode::UnsupportedMachine, "the driver does not start: {}", driver->failure)
          .withAdvice(
              "nvidia-smi. Check CUDA_VISIBLE_DEVICES, take stubs off LD_LIBRARY_PATH, and restart "
              "after an update");
    }
    driverCuda_ = majorOf(driver->version);
    const std::string found = "for CUDA " + formatCudaVersion(driver->version);
    if (driver->version >= kOldestCuda) return {found};
    throw Error(ErrorCode::UnsupportedMachine, "the driver is {}, and libraries need CUDA 12",
                found)
        .withAdvice("driver 525 or later");
  }

  static Finding checkGpu() {
    const std::optional<LocalGpu> gpu = findLocalGpu();
    if (!gpu)
      throw Error(ErrorCode::UnsupportedMachine, "the driver has no GPU")
          .withAdvice("check CUDA_VISIBLE_DEVICES");
    const int oldest = cuda::knownGpus().front().capability;
    if (gpu->capability < oldest) {
      throw Error(ErrorCode::UnsupportedMachine, "{} is sm_{}, and libraries need sm_{} or later",
                  gpu->name, gpu->capability, oldest)
          .withOption({"target", "cpu"});
    }
    return {fmt::format("{}, sm_{}, {} multiprocessors", gpu->name, gpu->capability,
                        gpu->multiprocessors)};
  }

  Finding checkNvccVersion() {
    if (!hasGpu_ && !findNvcc(givenNvcc_)) {
      return {"not on PATH or under CUDA_HOME; compiling for CUDA needs it", true};
    }
    const Target target = chooseTarget({"cuda"}).targets.front();
    const Toolchain toolchain = findToolchain(target, givenNvcc_);
    checkNvcc(std::get<CudaTarget>(target), toolchain);
    const std::string found =
        fmt::format("{}, of CUDA {}", toolchain.nvcc, formatCudaVersion(toolchain.cudaVersion));
    if (!hasGpu_ || majorOf(toolchain.cudaVersion) <= driverCuda_) return {found};
    const Fix older = {
        .advice = fmt::format("take CUDA {}'s nvcc from conda-forge:", driverCuda_),
        .note = fmt::format("micromamba create -p cuda{0} -c conda-forge cuda-nvcc-impl={0}\n  "
                            "saliconc MODEL --nvcc cuda{0}/bin/nvcc",
                            driverCuda_)};
    throw Error(ErrorCode::UnsupportedMachine,
                "{}, makes libraries that a driver for CUDA {} cannot load", found, driverCuda_)
        .withAdvice("update the driver")
        .withFixes({older});
  }

  Finding checkCudaBuild() {
    try {
      cudaLibrary_ = &build("cuda", "cuda");
    } catch (Error& error) {
      throw std::move(error).withAdvice(
          "if nvcc rejects the host's compiler, name an older g++ in NVCC_CCBIN");
    }
    return {fmt::format("a tiny model builds for {}", cudaLibrary_->info()->arch)};
  }

  Finding checkCudaRun() {
    if (!hasGpu_ && !Simulator::isBuilt()) return {"there is no GPU, and no simulator", true};
    run(*cudaLibrary_, !hasGpu_);
    const bool isSimulated = !hasGpu_ || Simulator::standsInForDriver();
    return {isSimulated ? "it is right on the simulator; no GPU has run it" : "it is right"};
  }

  Finding checkCudnn() {
    const auto open = [](const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); };
    void* front = open("libcudnn.so.9");
    if (!front) return {"libcudnn.so.9 is not found; only --cudnn uses it", true};
    // Any call of the first library would abort the process if it could not load the second.
    std::array<char, PATH_MAX> folder{};
    dlinfo(front, RTLD_DI_ORIGIN, folder.data());
    void* graph = open(fmt::format("{}/libcudnn_graph.so.9", folder.data()).c_str());
    if (!graph) graph = open("libcudnn_graph.so.9");
    const auto ask = [&](const char* name) {
      const auto function = graph ? reinterpret_cast<size_t (*)()>(dlsym(graph, name)) : nullptr;
      if (!function)
        throw Error(ErrorCode::UnsupportedMachine, "cuDNN is incomplete: {}", dlerror())
            .withAdvice("install it again");
      return static_cast<int>(function());
    };
    const int version = ask("cudnnGetVersion");
    const int cuda = majorOf(ask("cudnnGetCudartVersion"));
    const std::string found =
        fmt::format("{}.{}, for CUDA {}", version / 10000, version % 10000 / 100, cuda);
    if (!hasGpu_ || cuda <= driverCuda_) return {found};
    throw Error(ErrorCode::UnsupportedMachine, "cuDNN is {}, and the driver for CUDA {}", found,
                driverCuda_)
        .withAdvice("cuDNN's build for that one");
  }

  Finding checkCudnnRun() {
    const std::string choice = run(build("cudnn", "cuda", true)).choices();
    const std::string reason = choice.substr(choice.rfind('\t') + 1);
    const std::string_view line = std::string_view(reason).substr(0, reason.find('\n'));
    if (line.starts_with("cuDNN did not start") || line.starts_with("cuDNN failed")) {
      throw Error(ErrorCode::UnsupportedMachine, "{}", line)
          .withAdvice("CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr saliconc doctor");
    }
    return {fmt::format("it is right; {}", line)};
  }

  std::string givenNvcc_;
  Workspace workspace_;
  std::string model_;
  /// The major version.
  int driverCuda_ = 0;
  /// One that libraries can use, with its driver.
  bool hasGpu_ = false;
  const salicon_interface* cudaLibrary_ = nullptr;
  int faults_ = 0;
};

}  // namespace

void doctorCommand(const std::string& nvcc) { Doctor(nvcc).examine(); }

}  // namespace salicon
