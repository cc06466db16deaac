#include "tools/saliconc/tune/trial.h"

#include <chrono>

#include "ir/plan/work.h"
#include "ir/support/error.h"
#include "tools/saliconc/console/progress.h"
#include "tools/tuning/tuning.h"

namespace salicon {

Trial::Trial(CompileOptions options) : options_(std::move(options)) {
  options_.library = workspace_.file("libtrial.so");
  // A library is never unloaded, and would keep weights of its own.
  options_.weights = WeightsStorage::External;
  options_.afterPass = [this](std::string_view pass, AnyForm program) {
    if (pass != "check-plan") return;
    launches_.clear();
    uint32_t index = 0;
    for (const Step& step : std::get<const Plan*>(program)->steps) {
      const auto* launch = std::get_if<Launch>(&step);
      if (!launch || elementCount(launch->group.results[0]->shape()).bounds().max <= 0) continue;
      if (const std::optional<size_t> group = Tuning::indexOf(*launch))
        launches_[index] = {describeNodes(launch->group), *group};
      ++index;
    }
  };
  compileWithProgress(options_);
}

std::set<size_t> Trial::groups() const {
  std::set<size_t> all;
  for (const auto& [index, launched] : launches_) all.insert(launched.group);
  return all;
}

void Trial::load(const SessionFlags& flags) {
  const salicon_interface& library = openLibrary(options_.library);
  if (isCuda(library) && Simulator::standsInForDriver()) {
    throw Error(ErrorCode::OptionMismatch,
                "tune does not time the simulator, whose speed says nothing of a GPU's")
        .withOption({"budget", "0"}, "to list the candidates");
  }
  for (const EntryOptions& entry : options_.entries) {
    SessionFlags own = flags;
    own.library = options_.library;
    own.entry = entry.name;
    if (&entry != options_.entries.data()) own.inputs.clear();
    sessions_.push_back(std::make_unique<Session>(library, own));
    own.inputs.clear();
    for (const NamedValues& variant : entry.variants) {
      own.dimensions.clear();
      for (const auto& [name, value] : variant)
        own.dimensions.push_back(fmt::format("{}={}", name, value));
      sessions_.push_back(std::make_unique<Session>(library, own));
    }
  }
  time();
}

double Trial::time() {
  std::chrono::duration<double> total{};
  for (const auto& session : sessions_) {
    session->reset();
    const auto start = std::chrono::steady_clock::now();
    session->run();
    total += std::chrono::steady_clock::now() - start;
  }
  return total.count();
}

std::map<size_t, double> Trial::profile() {
  struct Profile {
    const Trial& trial;
    std::map<size_t, double> seconds;
  } profile{*this};
  const auto record = [](void* user, const salicon_launch* launch) {
    auto& [trial, seconds] = *static_cast<Profile*>(user);
    const auto found = trial.launches_.find(launch->index);
    if (found != trial.launches_.end() && found->second.nodes == launch->nodes)
      seconds[found->second.group] += launch->seconds;
  };
  for (const auto& session : sessions_) session->observe(record, &profile);
  time();
  for (const auto& session : sessions_) session->observe(nullptr, nullptr);
  return std::move(profile.seconds);
}

}  // namespace salicon
