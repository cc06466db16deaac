// Each round compiles the model with the next candidate of every group, and times its kernels in
// turns with those of the compiler's own choice. A kernel is so timed among its real neighbours,
// with the caches as they leave them, and a round costs one compile however many groups there are.
#include <algorithm>
#include <chrono>
#include <ranges>

#include "ir/support/error.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/saliconc/tune/trial.h"
#include "tools/tuning/tuning_file.h"

namespace salicon {
namespace {

/// The candidates of a group that are worth timing.
constexpr size_t kMostCandidates = 12;
constexpr double kWorstEstimate = 1.5;
/// A kernel must be this fast beside the compiler's, and then the model this fast, to be kept.
constexpr double kGroupGain = 0.97;
constexpr double kModelGain = 0.99;

double secondsNow() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The median ratios of what `measure` gives for the two, taken in turns for about `seconds`.
std::map<size_t, double> ratiosInTurns(
    Trial& trial, Trial& baseline, double seconds,
    const std::function<std::map<size_t, double>(Trial&)>& measure) {
  constexpr int kFewestTurns = 6;
  std::map<size_t, std::vector<double>> samples;
  const double end = secondsNow() + seconds;
  for (int turn = 0; turn < kFewestTurns || secondsNow() < end; ++turn) {
    // Each goes first as often, and runs once untimed to have the caches as in a row of runs.
    std::array<std::map<size_t, double>, 2> times;
    for (const int which : {turn % 2, 1 - turn % 2}) {
      Trial& running = which == 0 ? trial : baseline;
      running.time();
      times.at(which) = measure(running);
    }
    for (const auto& [group, time] : times[0]) {
      if (times[1][group] > 0) samples[group].push_back(time / times[1][group]);
    }
  }
  std::map<size_t, double> ratios;
  for (const auto& [group, each] : samples) ratios[group] = medianOf(each);
  return ratios;
}

class Tuner {
  /// A candidate's index, for some of the groups.
  using Choices = std::map<size_t, size_t>;

 public:
  Tuner(const TuneFlags& flags, CompileOptions options)
      : flags_(flags), path_(flags.destination), options_(std::move(options)) {
    if (std::filesystem::exists(path_)) saved_ = readTuning(path_);
    options_.tuning = std::make_shared<Tuning>(saved_);
    options_.tuning->learnsGroups = true;
    options_.isDryRun = flags.budget == 0;
    baseline_ = compile({});
    own_ = baseline_->groups();
    const std::vector<TunedGroup>& learnt = options_.tuning->groups;
    for (size_t group = saved_.groups.size(); group < learnt.size(); ++group) {
      saved_.groups.push_back(learnt[group]);
      // Passes also ask about groups that they then do not make.
      if (!own_.contains(group)) unmade_.insert(group);
    }
  }

  void run() {
    save();
    if (flags_.budget == 0 || own_.empty()) {
      return printSummary(
          fmt::format("wrote {}: {} groups have a choice of kernels, and none was timed\n",
                      path_.string(), own_.size()));
    }
    // Choosing takes two more compiles, and longer measurements.
    constexpr double kRoundsToChoose = 4;
    double roundSeconds = secondsNow() - start_ + kRoundSeconds;
    baseline_->load(flags_.session);
    for (int round = 1; !untimed().empty(); ++round) {
      const double before = secondsNow();
      if (round > 1 && before + (1 + kRoundsToChoose) * roundSeconds > start_ + flags_.budget)
        break;
      printNote("round {}, after {:.0f} s: timing a candidate of {} groups", round, before - start_,
                untimed().size());
      timeCandidates(untimed());
      save();
      roundSeconds = secondsNow() - before;
    }
    const std::string outcome = choose();
    save();
    printSummary(fmt::format(
        "wrote {} in {:.0f} s: {}\n{}", path_.string(), secondsNow() - start_, outcome,
        untimed().empty() ? "" : "  the budget ran out: the same command goes on from here\n"));
  }

 private:
  static constexpr double kRoundSeconds = 2;

  void save() const {
    Tuning kept;
    for (size_t group = 0; group < saved_.groups.size(); ++group) {
      if (!unmade_.contains(group)) kept.groups.push_back(saved_.groups[group]);
    }
    writeTuning(path_, kept);
  }

  /// The other groups get the compiler's own choice.
  std::unique_ptr<Trial> compile(const Choices& choices) {
    std::vector<TunedGroup>& groups = options_.tuning->groups;
    for (size_t group = 0; group < groups.size(); ++group) {
      if (groups[group].candidates.empty()) continue;
      const size_t candidate = choices.contains(group) ? choices.at(group) : 0;
      groups[group].kernel = groups[group].candidates[candidate].kernel;
    }
    return std::make_unique<Trial>(options_);
  }

  std::map<size_t, double> groupRatios(const Choices& choices, double seconds) {
    const std::unique_ptr<Trial> trial = compile(choices);
    trial->load(flags_.session);
    return ratiosInTurns(*trial, *baseline_, seconds, &Trial::profile);
  }

  /// The next candidate of each group that has one.
  Choices untimed() const {
    Choices choices;
    for (const size_t group : own_) {
      const auto& all = saved_.groups[group].candidates;
      for (size_t i = 1; i < std::min(all.size(), kMostCandidates); ++i) {
        if (!all[i].ratio && all[i].estimatedSeconds <= kWorstEstimate * all[0].estimatedSeconds)
          choices.try_emplace(group, i);
      }
    }
    return choices;
  }

  /// One that did not run, as in a branch that was not taken, counts as no faster.
  void record(const Choices& choices, const std::map<size_t, double>& ratios) {
    for (const auto& [group, candidate] : choices)
      saved_.groups[group].candidates[candidate].ratio =
          ratios.contains(group) ? ratios.at(group) : 1;
  }

  void timeCandidates(const Choices& choices) {
    record(choices, groupRatios(choices, kRoundSeconds));
  }

  /// Sets each group's kernel. The best of several noisy times flatters, so it is taken again.
  std::string choose() {
    Choices best;
    for (const size_t group : own_) {
      const auto& all = saved_.groups[group].candidates;
      const auto fastest =
          std::ranges::min_element(all, {}, [](const auto& it) { return it.ratio.value_or(1); });
      if (fastest != all.end() && fastest->ratio.value_or(1) < kGroupGain)
        best[group] = fastest - all.begin();
    }
    if (!best.empty()) {
      printNote("timing again the {} that were faster", best.size());
      record(best, groupRatios(best, 2 * kRoundSeconds));
      std::erase_if(best, [&](const auto& it) {
        return saved_.groups[it.first].candidates[it.second].ratio >= kGroupGain;
      });
    }
    double ratio = 1;
    if (!best.empty()) {
      // A kernel's needs can slow its neighbours, so the whole model has the last word.
      const std::unique_ptr<Trial> trial = compile(best);
      trial->load(flags_.session);
      ratio = ratiosInTurns(*trial, *baseline_, 3 * kRoundSeconds, [](Trial& it) {
                return std::map<size_t, double>{{0, it.time()}};
              }).at(0);
      if (ratio >= kModelGain) best.clear();
    }
    for (const size_t index : own_) {
      TunedGroup& group = saved_.groups[index];
      if (!group.candidates.empty())
        group.kernel = group.candidates[best.contains(index) ? best.at(index) : 0].kernel;
    }
    if (best.empty())
      return fmt::format("the compiler's own choices for {} groups are as fast as any",
                         own_.size());
    return fmt::format("with other kernels for {} of {} groups, a run takes {:.3f} of the time",
                       best.size(), own_.size(), ratio);
  }

  const TuneFlags& flags_;
  const double start_ = secondsNow();
  std::filesystem::path path_;
  /// Its tuning has the kernels of the latest trial, and `saved_` those that have been proved.
  CompileOptions options_;
  Tuning saved_;
  std::unique_ptr<Trial> baseline_;
  /// The groups of the baseline's launches, and the others that its compile met.
  std::set<size_t> own_;
  std::set<size_t> unmade_;
};

}  // namespace

void tuneCommand(const TuneFlags& flags) {
  if (!flags.destination.ends_with(".json"))
    refuseUsage("tune's -o names a .json file, not '{}'", flags.destination);
  CompileOptions options = parseCompileOptions(flags.compile);
  if (options.target.archs.size() > 1) {
    refuseUsage(
        "tune times one --arch. Run it on each machine with the same file, which keeps them all");
  }
  Tuner(flags, std::move(options)).run();
}

}  // namespace salicon
