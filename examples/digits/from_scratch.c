// Trains the digit classifier from its first weights, and saves a checkpoint.
//
//   from_scratch digits.bin CHECKPOINT
#include <stdio.h>
#include <string.h>

#include "learner.h"

enum { kPixels = 64, kDigits = 10, kExamples = 1797, kHeldOut = 360, kBatch = 32, kEpochs = 10 };

typedef struct Example {
  float label;
  float pixels[kPixels];
} Example;

/// The first kHeldOut are not trained on.
static Example examples[kExamples];

static const Example* drawExample(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return &examples[kHeldOut + (state >> 33) % (kExamples - kHeldOut)];
}

static salicon_status trainEpoch(salicon_context* context, float* meanLoss) {
  enum { kSteps = (kExamples - kHeldOut) / kBatch };
  *meanLoss = 0;
  for (int step = 0; step < kSteps; ++step) {
    float images[kBatch][kPixels];
    int64_t labels[kBatch];
    for (int row = 0; row < kBatch; ++row) {
      const Example* example = drawExample();
      memcpy(images[row], example->pixels, sizeof images[row]);
      labels[row] = (int64_t)example->label;
    }
    float loss = 0;
    float scores[kBatch * kDigits];
    const salicon_status status = learner_run_main(context, images[0], labels, &loss, scores);
    if (status != SALICON_OK) return status;
    *meanLoss += loss / kSteps;
  }
  return SALICON_OK;
}

static salicon_status countRight(salicon_context* context, int* right) {
  *right = 0;
  for (const Example* example = examples; example < examples + kHeldOut; ++example) {
    float scores[kDigits];
    const salicon_status status = learner_run_eval(context, example->pixels, scores);
    if (status != SALICON_OK) return status;
    int best = 0;
    for (int digit = 1; digit < kDigits; ++digit) {
      if (scores[digit] > scores[best]) best = digit;
    }
    *right += best == (int)example->label;
  }
  return SALICON_OK;
}

static salicon_status train(salicon_context* context, const char* checkpoint) {
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const float rate = 3e-3F * (float)(kEpochs - epoch) / kEpochs;
    float loss = 0;
    int right = 0;
    salicon_status status = learner_set_learning_rate(context, learner_entry_main, rate);
    if (status == SALICON_OK) status = trainEpoch(context, &loss);
    if (status == SALICON_OK) status = countRight(context, &right);
    if (status != SALICON_OK) return status;
    printf("epoch %2d: loss %.4f, held-out accuracy %.1f%%\n", epoch + 1, (double)loss,
           100.0 * right / kHeldOut);
  }
  return learner_save(context, checkpoint);
}

int main(int count, char** arguments) {
  if (count != 3) {
    fputs("usage: from_scratch digits.bin CHECKPOINT\n", stderr);
    return 2;
  }
  FILE* file = fopen(arguments[1], "rb");
  const size_t read = file ? fread(examples, sizeof examples, 1, file) : 0;
  if (file) fclose(file);
  if (read != 1) {
    fprintf(stderr, "cannot read %d examples from %s\n", kExamples, arguments[1]);
    return 1;
  }

  salicon_model* model = NULL;
  salicon_context* context = NULL;
  salicon_message why;
  salicon_status status = learner_model_create(NULL, &model, &why);
  if (status == SALICON_OK) status = learner_context_create(model, NULL, &context, &why);
  if (status == SALICON_OK) status = train(context, arguments[2]);
  if (status != SALICON_OK) {
    fprintf(stderr, "%s\n", context ? learner_last_error(context) : why.text);
  }
  learner_context_destroy(context);
  learner_model_destroy(model);
  return status != SALICON_OK;
}
