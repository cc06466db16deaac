// Two models stand for two workers, and a loop for the all-reduce between them.
#include "line.h"
#include "support.h"

static salicon_tensor holding(float* value) {
  return (salicon_tensor){value, sizeof *value, SALICON_F32, SALICON_HOST, 1, {1}, {0}};
}

int main(void) {
  enum { kBackward, kUpdate };
  salicon_model* models[2] = {NULL};
  salicon_context* contexts[2] = {NULL};
  float* sums[2] = {NULL};
  uint64_t count = 0;
  float loss = 0;
  for (int worker = 0; worker < 2; ++worker) {
    CHECK(line_model_create(NULL, &models[worker], NULL) == SALICON_OK);
    CHECK(line_context_create(models[worker], NULL, &contexts[worker], NULL) == SALICON_OK);
    float x = 1.0F + (float)worker;
    float target = 0;
    const salicon_tensor inputs[] = {holding(&x), holding(&target)};
    salicon_tensor output = holding(&loss);
    CHECK(line_run(contexts[worker], kBackward, inputs, 2, &output, 1) == SALICON_OK);
    CHECK(line_gradients(contexts[worker], kBackward, &sums[worker], &count) == SALICON_OK);
  }
  for (uint64_t i = 0; i < count; ++i) sums[0][i] = sums[1][i] = sums[0][i] + sums[1][i];
  for (int worker = 0; worker < 2; ++worker) {
    salicon_tensor output = holding(&loss);
    float weight = 0;
    CHECK(line_run(contexts[worker], kUpdate, NULL, 0, &output, 1) == SALICON_OK);
    CHECK(line_read_variable(contexts[worker], "w", &weight, sizeof weight) == SALICON_OK);
    CHECK(loss == 2.5F && weight == -0.25F);
    line_context_destroy(contexts[worker]);
    line_model_destroy(models[worker]);
  }
  return 0;
}
