// The tokenizer of onnxruntime-genai, with ownership and exceptions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

// The wheel has no header, so this binds the functions of release 0.18 that are called below.
// Handles are opaque. A function that can fail returns null, or the handle of an error.
extern "C" {
const char* OgaResultGetError(const void* error);
void* OgaCreateTokenizerFromPath(const char* folder, void** tokenizer);
void* OgaTokenizerApplyChatTemplate(const void* tokenizer, const char* otherTemplate,
                                    const char* messages, const char* tools, bool openReply,
                                    const char** text);
void* OgaTokenizerEncode(const void* tokenizer, const char* text, void* sequences);
void* OgaTokenizerGetEosTokenIds(const void* tokenizer, const int32_t** tokens, size_t* count);
void* OgaCreateSequences(void** sequences);
size_t OgaSequencesGetSequenceCount(const void* sequences, size_t index);
const int32_t* OgaSequencesGetSequenceData(const void* sequences, size_t index);
void* OgaCreateTokenizerStream(const void* tokenizer, void** stream);
void* OgaTokenizerStreamDecode(void* stream, int32_t token, const char** text);
void OgaDestroyResult(void* error);
void OgaDestroySequences(void* sequences);
void OgaDestroyString(const char* text);
void OgaDestroyTokenizer(void* tokenizer);
void OgaDestroyTokenizerStream(void* stream);
}

namespace genai {

using Handle = std::unique_ptr<void, void (*)(void*)>;

inline void check(void* result) {
  if (const Handle error{result, OgaDestroyResult}) {
    throw std::runtime_error(OgaResultGetError(error.get()));
  }
}

Handle create(auto function, void (*destroy)(void*), auto... arguments) {
  void* created = nullptr;
  check(function(arguments..., &created));
  return {created, destroy};
}

class Tokenizer {
 public:
  /// `folder` is one that the model builder wrote: genai_config.json and the tokenizer's files.
  explicit Tokenizer(const std::string& folder) {
    // The library reports its use to Microsoft unless it is told not to.
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    tokenizer_ = create(OgaCreateTokenizerFromPath, OgaDestroyTokenizer, folder.c_str());
  }

  /// The conversation in the model's chat template, up to where the next reply starts.
  std::vector<int64_t> encodeChat(const nlohmann::json& messages) const {
    const std::string json =
        messages.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const char* text = nullptr;
    check(OgaTokenizerApplyChatTemplate(get(), nullptr, json.c_str(), nullptr, true, &text));
    const std::unique_ptr<const char, void (*)(const char*)> owner(text, OgaDestroyString);
    const Handle sequences = create(OgaCreateSequences, OgaDestroySequences);
    check(OgaTokenizerEncode(get(), text, sequences.get()));
    const int32_t* tokens = OgaSequencesGetSequenceData(sequences.get(), 0);
    return {tokens, tokens + OgaSequencesGetSequenceCount(sequences.get(), 0)};
  }

  bool endsTurn(int32_t token) const {
    const int32_t* ends = nullptr;
    size_t count = 0;
    check(OgaTokenizerGetEosTokenIds(get(), &ends, &count));
    return std::count(ends, ends + count, token) > 0;
  }

  const void* get() const { return tokenizer_.get(); }

 private:
  Handle tokenizer_{nullptr, nullptr};
};

/// Decodes a token at a time. A character that spans several tokens comes whole, with the last.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer)
      : stream_(create(OgaCreateTokenizerStream, OgaDestroyTokenizerStream, tokenizer.get())) {}

  std::string decode(int32_t token) {
    const char* text = nullptr;
    check(OgaTokenizerStreamDecode(stream_.get(), token, &text));
    return text;
  }

 private:
  Handle stream_;
};

}  // namespace genai
