// One model prepares an image, and another names the digit in it.
#include <stdio.h>

#include "digits.h"
#include "scale.h"
#include "seven.h"

/// Any model can be run through its table of functions, as well as by those functions' names.
static salicon_status runOnce(const salicon_interface* library, const salicon_tensor* input,
                              salicon_tensor* output) {
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  salicon_message why;
  salicon_status status = library->model_create(NULL, &model, &why);
  if (status == SALICON_OK) status = library->context_create(model, NULL, &context, &why);
  if (status == SALICON_OK) status = library->run(context, 0, input, 1, output, 1);
  if (status != SALICON_OK) puts(context ? library->last_error(context) : why.text);
  library->context_destroy(context);
  library->model_destroy(model);
  return status;
}

int main(void) {
  float pixels[64];
  float chances[10];
  const salicon_tensor ink = {(void*)kSeven, sizeof kSeven, SALICON_U8, .rank = 1, .shape = {64}};
  salicon_tensor scaled = {pixels, sizeof pixels};
  const salicon_tensor image = {pixels, sizeof pixels, SALICON_F32, .rank = 4,
                                .shape = {1, 1, 8, 8}};
  salicon_tensor answer = {chances, sizeof chances};
  if (runOnce(scale_interface(), &ink, &scaled) != SALICON_OK) return 1;
  if (runOnce(digits_interface(), &image, &answer) != SALICON_OK) return 1;

  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (chances[digit] > chances[best]) best = digit;
  }
  printf("the digit is %d, and the darkest pixel %g\n", best, (double)pixels[3]);
  return 0;
}
