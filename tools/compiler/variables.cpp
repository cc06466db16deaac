#include "tools/compiler/variables.h"

#include <algorithm>
#include <cstring>

#include "frontend/initializers.h"
#include "ir/support/error.h"
#include "tools/options/text.h"

namespace salicon {
namespace {

using Names = std::vector<std::string>;

Names namesOf(const Initializers& initializers, const auto& isWanted) {
  Names names;
  for (const Initializer& each : initializers.all) {
    if (isWanted(each)) names.push_back(each.name);
  }
  return names;
}

Names namesWith(const Initializers& initializers, Role role) {
  return namesOf(initializers, [&](const Initializer& each) { return each.role == role; });
}

/// The names, and why they were chosen. It notes in `options` those that are in doubt.
std::pair<Names, std::string> chooseTrained(const Initializers& file, TrainingOptions& options) {
  const Names& patterns = options.trainable;
  // A pattern such as 'layer4.*' is not meant to take in that layer's statistics.
  const Names candidates = namesOf(file, [](const Initializer& each) {
    return each.role != Role::Statistic && each.role != Role::RunningStatistic;
  });
  if (!patterns.empty()) {
    return {matchNames("--trainable", patterns, candidates, "weight"), "named by --trainable"};
  }
  if (file.trainable) {
    return {matchNames("the model's trainable metadata", *file.trainable, candidates, "weight"),
            "named by the model's trainable metadata"};
  }
  Names names;
  for (const auto& [name, role, tensor] : file.all) {
    if (role == Role::Weight || role == Role::Doubtful) names.push_back(name);
    if (role == Role::Doubtful) options.doubtful.insert(name);
    if (role < Role::Weight) options.untrained.insert(name);
  }
  return {names, file.hasRecord ? "the exporter's parameters" : "the layers' own weights"};
}

void resolveCaps(const Initializers& file, const Names& trained, TrainingOptions& options) {
  for (const auto& [pattern, cap] : options.caps) {
    for (const std::string& name : matchNames("--max-norm", {pattern}, trained, "trained weight")) {
      const Tensor& weight = std::ranges::find(file.all, name, &Initializer::name)->tensor;
      if (cap.axis >= std::ssize(weight.extents())) {
        refuse(ErrorCode::OptionMismatch, "--max-norm needs axis {} of '{}', which is {}", cap.axis,
               name, toString(weight.type()));
      }
      options.step.value().caps[name] = cap;
    }
  }
}

/// A later group's settings override an earlier one's.
void resolveGroups(const Names& trained, TrainingOptions& options) {
  StepOptions& step = options.step.value();
  for (const auto& [patterns, settings] : options.groups) {
    for (const std::string& name : matchNames("--group", patterns, trained, "trained weight")) {
      Settings& own = step.ownSettings.try_emplace(name, step.settings).first->second;
      for (const auto& [key, value] : settings) own[key] = value;
    }
  }
}

/// Those of repeated layers share a pattern, which matches no other of the file's.
std::string grouped(const Names& names, const Initializers& file) {
  const std::set<std::string> own(names.begin(), names.end());
  std::set<std::string> others;
  for (const Initializer& each : file.all) {
    if (!own.contains(each.name)) others.insert(each.name);
  }
  const std::set<std::string> patterns = patternsFor(own, others);
  return wrapped(patterns == own ? names : Names(patterns.begin(), patterns.end()));
}

std::string describeConfig(const Initializers& file, const Names& trained, const std::string& why) {
  const std::set<std::string> isTrained(trained.begin(), trained.end());
  int64_t elements = 0;
  for (const Initializer& each : file.all) {
    if (isTrained.contains(each.name)) elements += each.tensor.size();
  }
  std::string text = labelled("trains", fmt::format("{} values in {} tensors, {}:\n{}", elements,
                                                    trained.size(), why, grouped(trained, file)));
  const auto list = [&](std::string_view label, Role role, std::string_view kind) {
    Names names = namesWith(file, role);
    std::erase_if(names, [&](const std::string& name) { return isTrained.contains(name); });
    if (!names.empty()) text += labelled(label, fmt::format("{}:\n{}", kind, grouped(names, file)));
  };
  list("updates", Role::RunningStatistic, "running statistics");
  list("leaves", Role::Weight, "other weights");
  list("leaves", Role::Doubtful, "other tensors");
  list("leaves", Role::Statistic, "running statistics, which --mode train would update");
  list("leaves", Role::Table, "fixed tables");
  list("leaves", Role::Scalar, "scalars");
  return text;
}

/// Exporters make up names, so two files may use one for different things.
void requireAgreement(const std::vector<EntryOptions>& entries,
                      const std::vector<Initializers>& files, const std::set<std::string>& names) {
  std::map<std::string, std::pair<const Tensor*, size_t>> first;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const auto& [name, role, tensor] : files[i].all) {
      if (!names.contains(name)) continue;
      const auto [other, where] = first.try_emplace(name, &tensor, i).first->second;
      if (other->type() == tensor.type() &&
          std::memcmp(other->data(), tensor.data(), tensor.bytes()) == 0) {
        continue;
      }
      throw Error(ErrorCode::CannotTrain,
                  "entries share the weight '{}' by its name, but {} and {} disagree on it", name,
                  entries[where].model.string(), entries[i].model.string())
          .withAdvice(
              "export both from the same weights, or give different weights different names");
    }
  }
}

}  // namespace

std::vector<std::string> chooseVariables(std::vector<EntryOptions>& entries) {
  std::vector<std::string> texts(entries.size());
  const auto isStep = [](const EntryOptions& entry) { return entry.training.step.has_value(); };
  if (std::ranges::none_of(entries, isStep)) return texts;

  std::vector<Initializers> files;
  std::set<std::string> variables;
  for (size_t i = 0; i < entries.size(); ++i) {
    EntryOptions& entry = entries[i];
    const Initializers& file =
        files.emplace_back(surveyInitializers(entry.model, entry.import.mode));
    std::ranges::copy(namesWith(file, Role::RunningStatistic),
                      std::inserter(variables, variables.end()));
    if (!entry.training.step) continue;
    const auto [trained, why] = chooseTrained(file, entry.training);
    if (trained.empty()) {
      throw Error(ErrorCode::CannotTrain, "{} has no weights to train", entry.model.string())
          .withOption({"trainable", "GLOB"}, "with patterns for its initializers");
    }
    entry.training.step->trained = {trained.begin(), trained.end()};
    resolveCaps(file, trained, entry.training);
    resolveGroups(trained, entry.training);
    variables.insert(trained.begin(), trained.end());
    if (entry.training.step->part != StepPart::Update)
      texts[i] = describeConfig(file, trained, why);
  }
  requireAgreement(entries, files, variables);
  for (EntryOptions& entry : entries) {
    if (!entry.training.gradients.empty()) {
      refuse(ErrorCode::OptionMismatch,
             "--gradients is by constant weights, and cannot share a library with --train");
    }
    entry.import.variables = variables;
  }
  return texts;
}

std::string describeUnreached(const Graph& step, const StepOptions& options) {
  if (options.part == StepPart::Backward) return "";
  std::set<std::string> unreached = options.trained;
  for (const std::string& name : variablesUpdatedBy(step)) unreached.erase(name);
  if (unreached.empty()) return "";
  return labelled("leaves", "those of them that the loss does not depend on:\n" +
                                wrapped({unreached.begin(), unreached.end()}));
}

}  // namespace salicon
