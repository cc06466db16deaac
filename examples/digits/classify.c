// Names the handwritten digit in an 8x8 plain PGM file, in which ink is bright.
//
//   classify IMAGE.pgm [DRIVER]
//
// The same source links with the CPU library or the CUDA one. DRIVER is a file for the CUDA one to
// open in place of NVIDIA's driver, such as the simulator.
#include <stdbool.h>
#include <stdio.h>

#include "digits.h"

enum { kSide = 8, kPixels = kSide * kSide, kDigits = 10 };
enum { kFailed = 1, kWrongUsage = 2, kUnsupported = 3 };

static bool readNumber(FILE* file, int* number) {
  char mark[2];
  while (fscanf(file, " %1[#]%*[^\n]", mark) == 1) continue;
  return fscanf(file, "%5d", number) == 1 && *number >= 0;
}

static bool readImage(FILE* file, float image[kPixels]) {
  int width = 0;
  int height = 0;
  int brightest = 0;
  if (fgetc(file) != 'P' || fgetc(file) != '2') return false;
  if (!readNumber(file, &width) || !readNumber(file, &height) || !readNumber(file, &brightest)) {
    return false;
  }
  if (width != kSide || height != kSide || brightest == 0) return false;
  for (int index = 0; index < kPixels; ++index) {
    int pixel = 0;
    if (!readNumber(file, &pixel) || pixel > brightest) return false;
    image[index] = (float)pixel / (float)brightest;
  }
  return true;
}

static salicon_status classify(const char* driver, const float* image, float* probabilities) {
  const salicon_options options = {.size = sizeof options, .driver = driver};
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  salicon_message why;
  salicon_status status = digits_model_create(&options, &model, &why);
  if (status == SALICON_OK) status = digits_context_create(model, &options, &context, &why);
  if (status == SALICON_OK) status = digits_infer(context, image, probabilities);
  if (status != SALICON_OK) {
    fprintf(stderr, "%s\n", context ? digits_last_error(context) : why.text);
  }
  digits_context_destroy(context);
  digits_model_destroy(model);
  return status;
}

int main(int count, char** arguments) {
  if (count < 2 || count > 3) {
    fputs("usage: classify IMAGE.pgm [DRIVER]\n", stderr);
    return kWrongUsage;
  }
  FILE* file = fopen(arguments[1], "r");
  if (!file) {
    perror(arguments[1]);
    return kFailed;
  }
  float image[kPixels];
  const bool valid = readImage(file, image);
  fclose(file);
  if (!valid) {
    fprintf(stderr, "%s is not a plain PGM file of 8x8 pixels\n", arguments[1]);
    return kFailed;
  }

  float probabilities[kDigits];
  const salicon_status status = classify(count == 3 ? arguments[2] : NULL, image, probabilities);
  if (status != SALICON_OK) return status == SALICON_UNSUPPORTED ? kUnsupported : kFailed;
  int best = 0;
  for (int digit = 1; digit < kDigits; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("the digit is %d, with probability %.4f\n", best, (double)probabilities[best]);
  return 0;
}
