#include "tools/compiler/host_model.h"

#include <dlfcn.h>

#include <algorithm>

#include "backend/backend.h"
#include "backend/package/link.h"
#include "ir/graph/coded_types.h"
#include "ir/support/error.h"
#include "passes/pipeline.h"
#include "tools/options/targets.h"

namespace salicon {
namespace {

void buildForHost(Graph graph, Precision precision, const std::filesystem::path& path) {
  std::vector<TargetPlan> plans(1);
  auto& [target, plan, code] = plans.front();
  target = chooseTarget({.target = "cpu", .archs = {"native"}}).targets.front();
  const Toolchain toolchain = findToolchain(target, "");
  Module module;
  module.entries.push_back({"main", std::move(graph)});
  plan = buildPlan(std::move(module), {.precision = precision, .hooks = hooksFor(target, false)});
  code = generateCode(plan, target);
  StagedFiles files;
  link({plans, toolchain, path, /*externalWeights=*/true}, files);
  files.commit();
}

}  // namespace

salicon_tensor viewOf(const Tensor& tensor, Tensor& memory) {
  salicon_tensor view = {.data = memory.mutableData(),
                         .capacity = static_cast<uint64_t>(memory.bytes()),
                         .type = static_cast<int32_t>(tensor.dtype()),
                         .location = SALICON_HOST,
                         .rank = std::ssize(tensor.extents())};
  // The library refuses a rank that is too high before it reads any extent.
  std::copy_n(tensor.extents().begin(), std::min<int64_t>(view.rank, SALICON_MAX_RANK), view.shape);
  return view;
}

Tensor resultIn(const Tensor& buffer, const salicon_tensor& view) {
  const std::vector extents(view.shape, view.shape + view.rank);
  return isSubByte(buffer.dtype()) ? unpack(buffer.data(), buffer.dtype(), extents)
                                   : buffer.reshaped(extents);
}

HostModel::HostModel(Graph graph, Precision precision) {
  const std::string path = workspace_.file("libhost.so");
  buildForHost(std::move(graph), precision, path);
  handle_ = {dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose};
  if (!handle_) refuse(ErrorCode::RunFailed, "cannot load {}", dlerror());
  library_ = reinterpret_cast<salicon_get_interface_function>(
      dlsym(handle_.get(), SALICON_GET_INTERFACE))(SALICON_INTERFACE_VERSION);

  salicon_message why = {};
  salicon_model* model = nullptr;
  salicon_context* context = nullptr;
  const bool isCreated = library_->model_create(nullptr, &model, &why) == SALICON_OK &&
                         library_->context_create(model, nullptr, &context, &why) == SALICON_OK;
  model_ = {model, library_->model_destroy};
  context_ = {context, library_->context_destroy};
  if (!isCreated) refuse(ErrorCode::RunFailed, "{}", why.text);
}

std::vector<Tensor> HostModel::run(std::vector<Tensor> inputs) const {
  std::vector<salicon_tensor> given;
  given.reserve(inputs.size());
  for (Tensor& memory : inputs) {
    const Tensor input = memory;
    if (isSubByte(input.dtype())) memory = pack(input);
    given.push_back(viewOf(input, memory));
  }
  std::vector<salicon_tensor> views(library_->info()->entries[0].output_count);
  const auto call = [&](auto function) {
    check(function(context_.get(), 0, given.data(), given.size(), views.data(), views.size()));
  };
  check(library_->reset(context_.get()));
  call(library_->output_shapes);
  std::vector<Tensor> outputs;
  for (salicon_tensor& view : views) {
    Tensor& output = outputs.emplace_back(static_cast<DType>(view.type),
                                          std::vector(view.shape, view.shape + view.rank));
    view = viewOf(output, output);
  }
  call(library_->run);
  for (size_t i = 0; i < views.size(); ++i) outputs[i] = resultIn(outputs[i], views[i]);
  return outputs;
}

void HostModel::check(salicon_status status) const {
  if (status != SALICON_OK)
    refuse(ErrorCode::RunFailed, "{}", library_->last_error(context_.get()));
}

}  // namespace salicon
