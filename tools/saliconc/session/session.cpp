#include "tools/saliconc/session/session.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "backend/package/description.h"
#include "ir/graph/coded_types.h"
#include "ir/support/error.h"
#include "tools/compiler/host_model.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/session/inputs.h"

namespace salicon {
namespace {

std::vector<int64_t> extentsOf(const salicon_tensor& view) {
  return {view.shape, view.shape + view.rank};
}

size_t findEntry(const salicon_info& info, const std::string& name) {
  std::string names;
  for (size_t index = 0; index < info.entry_count; ++index) {
    if (info.entries[index].name == name) return index;
    names += fmt::format("{}{}", index == 0 ? "" : ", ", info.entries[index].name);
  }
  refuse(ErrorCode::OptionMismatch, "the library has no entry '{}'\n  it has: {}", name, names);
}

void noteChoices(const char* text) {
  std::istringstream lines(text);
  std::string winner;
  std::string nodes;
  std::string reason;
  while (std::getline(lines, winner, '\t') && std::getline(lines, nodes, '\t') &&
         std::getline(lines, reason)) {
    printNote("{} runs {}: {}", winner == "kernel" ? "a kernel" : winner, nodes, reason);
  }
}

}  // namespace

const salicon_interface& openLibrary(const std::string& path) {
  refuseIfCutShort(path);
  // Given a bare name, dlopen would search the system's folders and not this one.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    throw Error(ErrorCode::InvalidFile, "cannot load {}", dlerror())
        .withAdvice(path.ends_with(".onnx") ? "compile the model first" : "");
  }
  const auto get =
      reinterpret_cast<salicon_get_interface_function>(dlsym(library, SALICON_GET_INTERFACE));
  if (!get) refuse(ErrorCode::InvalidFile, "{} was not compiled by saliconc", path);
  const salicon_interface* interface = get(SALICON_INTERFACE_VERSION);
  if (!interface)
    throw Error(ErrorCode::InvalidFile, "{} is from an older saliconc", path)
        .withAdvice("compile it again");
  return *interface;
}

bool isCuda(const salicon_interface& library) {
  return std::string_view(library.info()->target) == "cuda";
}

Session::Session(const salicon_interface& library, const SessionFlags& flags)
    : library_(library),
      entry_(findEntry(*library.info(), flags.entry)),
      model_(nullptr, library.model_destroy),
      context_(nullptr, library.context_destroy) {
  if (flags.simulate && isCuda(library)) simulator_.emplace();
  create(flags);
  const InputMaker maker(entry(), flags);
  // All the largest extents together may break an assumption, or overfill the state.
  if (bind(maker.make(Sizes::Largest)) != SALICON_OK) {
    const std::string refusal = library_.last_error(context_.get());
    check(bind(maker.make(Sizes::Smallest)), refusal);
  }
  if (!flags.quiet) maker.noteSeeded(inputs_);
  for (salicon_tensor& view : outputViews_) {
    outputs_.emplace_back(elementTypeOf(view.type), extentsOf(view));
    view = viewOf(outputs_.back(), outputs_.back());
  }
}

void Session::create(const SessionFlags& flags) {
  const salicon_options options = {
      .size = sizeof(salicon_options),
      .device = flags.device,
      .driver = simulator_ ? simulator_->path().c_str() : nullptr,
      .threads = flags.threads,
      .seed = flags.seed,
      .weights_path = flags.weights.empty() ? nullptr : flags.weights.c_str()};
  salicon_message why = {};
  salicon_model* model = nullptr;
  salicon_status status = library_.model_create(&options, &model, &why);
  model_.reset(model);
  if (status == SALICON_OK) {
    salicon_context* context = nullptr;
    status = library_.context_create(model, &options, &context, &why);
    context_.reset(context);
  }
  check(status, why.text);
  if (!flags.quiet && library_.size > offsetof(salicon_interface, model_info)) {
    const std::string_view arch = library_.model_info(model)->arch;
    if (arch != library_.info()->arch) printNote("this machine takes the kernels for {}", arch);
  }
  if (!flags.quiet && library_.size > offsetof(salicon_interface, choices)) {
    noteChoices(library_.choices(context_.get()));
  }
}

salicon_status Session::bind(std::vector<Tensor> inputs) {
  inputs_ = std::move(inputs);
  inputViews_.clear();
  inputMemory_ = inputs_;
  for (Tensor& memory : inputMemory_) {
    const Tensor input = memory;
    if (isSubByte(input.dtype())) memory = pack(input);
    inputViews_.push_back(viewOf(input, memory));
  }
  outputViews_.resize(entry().output_count);
  return library_.output_shapes(context_.get(), entry_, inputViews_.data(), inputViews_.size(),
                                outputViews_.data(), outputViews_.size());
}

void Session::run() {
  const salicon_status status =
      library_.run(context_.get(), entry_, inputViews_.data(), inputViews_.size(),
                   outputViews_.data(), outputViews_.size());
  check(status, library_.last_error(context_.get()));
}

void Session::reset() {
  const salicon_status status = library_.reset(context_.get());
  check(status, library_.last_error(context_.get()));
}

std::vector<Tensor> Session::outputs() const {
  std::vector<Tensor> trimmed;
  trimmed.reserve(outputs_.size());
  for (size_t index = 0; index < outputs_.size(); ++index) {
    trimmed.push_back(resultIn(outputs_[index], outputViews_[index]));
  }
  return trimmed;
}

void Session::check(salicon_status status, std::string_view message) const {
  if (status == SALICON_OK) return;
  if (status == SALICON_UNSUPPORTED && isCuda(library_) && !simulator_) {
    throw Error(ErrorCode::UnsupportedMachine, "{}", message)
        .withAdvice("saliconc run --simulate, which runs it on the CPU");
  }
  refuse(ErrorCode::RunFailed, "{}", message);
}

}  // namespace salicon
