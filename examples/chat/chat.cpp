// Chats with a language model that was compiled with `saliconc --decoder`.
#include <dlfcn.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <random>
#include <salicon/salicon.hpp>
#include <span>
#include <string>
#include <vector>

#include "tokenizer.hpp"

namespace {

struct Options {
  std::string library;
  std::string tokenizer;
  double temperature = 0.7;
  double topP = 0.9;
  int tokens = 256;
  uint64_t seed = std::random_device()();
};

/// The library stays open until the program ends.
const salicon_interface* openLibrary(const std::string& path) {
  // Given a bare name, dlopen would search the system's folders.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW);
  void* symbol = library ? dlsym(library, SALICON_GET_INTERFACE) : nullptr;
  if (!symbol) throw std::runtime_error(dlerror());
  const auto get = reinterpret_cast<salicon_get_interface_function>(symbol);
  if (const salicon_interface* functions = get(SALICON_INTERFACE_VERSION)) return functions;
  throw std::runtime_error(path + " is older than this program: compile it again");
}

/// Draws from the likeliest tokens that together have a probability of `topP`.
int32_t sample(std::span<const float> logits, const Options& options, std::mt19937_64& random) {
  const auto likeliest = std::ranges::max_element(logits);
  if (options.temperature <= 0) return static_cast<int32_t>(likeliest - logits.begin());
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int32_t token) { return logits[token]; });
  std::vector<double> totals(order.size());
  std::transform_inclusive_scan(
      order.begin(), order.end(), totals.begin(), std::plus(),
      [&](int32_t token) { return std::exp((logits[token] - *likeliest) / options.temperature); });
  const double kept = *std::ranges::lower_bound(totals, options.topP * totals.back());
  const double drawn = std::uniform_real_distribution(0.0, kept)(random);
  return order[std::ranges::lower_bound(totals, drawn) - totals.begin()];
}

/// Knows the tokens that the library has cached, so that only what is new is run.
class Decoder {
 public:
  explicit Decoder(const salicon::Model& model) : context_(model) {
    const salicon_tensor_info& logits = model.info().entries[0].outputs[0];
    if (logits.type != SALICON_F32) {
      throw std::runtime_error("the logits are not fp32: compile with --io-type logits=fp32");
    }
    // Room for one row, so a run that would return more is refused.
    logits_.resize(logits.rank > 0 ? logits.shape[logits.rank - 1].max : 1);
  }

  /// The result lasts until the next call.
  std::span<const float> logitsAfter(std::span<const int64_t> tokens) {
    // A chat template may rewrite the end of an earlier turn. The last token is always run.
    const auto differs = std::ranges::mismatch(cached_, tokens.first(tokens.size() - 1)).in1;
    cached_.erase(differs, cached_.end());
    context_.truncate(std::ssize(cached_));
    const auto fresh = tokens.subspan(cached_.size());
    std::array outputs{salicon::output(logits_)};
    context_.run(std::array{salicon::input(fresh, {1, std::ssize(fresh)})}, outputs);
    cached_.insert(cached_.end(), fresh.begin(), fresh.end());
    return logits_;
  }

 private:
  salicon::Context context_;
  std::vector<int64_t> cached_;
  std::vector<float> logits_;
};

void chat(const Options& options) {
  Decoder decoder{salicon::Model(openLibrary(options.library))};
  const genai::Tokenizer tokenizer(options.tokenizer);
  std::mt19937_64 random(options.seed);
  nlohmann::json messages;
  for (std::string line; std::getline(std::cin, line);) {
    messages.push_back({{"role", "user"}, {"content", line}});
    std::vector<int64_t> tokens = tokenizer.encodeChat(messages);
    genai::TextStream stream(tokenizer);
    std::string answer;
    for (int count = 0; count < options.tokens; ++count) {
      const int32_t token = sample(decoder.logitsAfter(tokens), options, random);
      if (tokenizer.endsTurn(token)) break;
      tokens.push_back(token);
      const std::string text = stream.decode(token);
      std::cout << text << std::flush;
      answer += text;
    }
    std::cout << '\n' << std::flush;
    messages.push_back({{"role", "assistant"}, {"content", answer}});
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Chats with a language model that was compiled with `saliconc --decoder`.");
  app.add_option("library", options.library)->required();
  app.add_option("tokenizer", options.tokenizer, "the folder that the model builder wrote")
      ->required();
  app.add_option("--temperature", options.temperature, "0 takes the likeliest");
  app.add_option("--top-p", options.topP)->check(CLI::Range(0.0, 1.0));
  app.add_option("--tokens", options.tokens, "the most in one reply");
  app.add_option("--seed", options.seed);
  CLI11_PARSE(app, argc, argv);
  chat(options);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
