// Options from older and newer headers, and an arena that the caller provides.
#include <stdalign.h>
#include <string.h>

#include "pick.h"
#include "support.h"

static void checkSizes(void) {
  salicon_message why;
  struct {
    salicon_options known;
    uint64_t later;
  } newer = {TEST_OPTIONS, 0};
  newer.known.size = sizeof newer;
  CHECK(pick_supported(&newer.known, &why) == SALICON_OK);
  newer.later = 1;
  CHECK(pick_supported(&newer.known, &why) == SALICON_INVALID_ARGUMENT);

  salicon_options older = TEST_OPTIONS;
  older.threads = -1;
  CHECK(pick_supported(&older, &why) == SALICON_INVALID_ARGUMENT);
  older.size = offsetof(salicon_options, threads);
  CHECK(pick_supported(&older, &why) == SALICON_OK);

  older.size = 0;
  salicon_model* model = (salicon_model*)&older;
  CHECK(pick_model_create(&older, &model, &why) == SALICON_INVALID_ARGUMENT);
  CHECK(model == NULL && strstr(why.text, "options.size"));
}

static void checkOwnArena(salicon_model* model) {
  static alignas(128) char arena[4096];
  salicon_context* context = NULL;
  salicon_options options = {.size = sizeof options, .arena = arena, .arena_bytes = 1};
  CHECK(pick_context_create(model, &options, &context, NULL) == SALICON_BUFFER_TOO_SMALL);
  options.arena_bytes = pick_info()->arena_bytes;
  options.arena = arena + 8;
  CHECK(pick_context_create(model, &options, &context, NULL) == SALICON_INVALID_ARGUMENT);
  if (strcmp(pick_info()->target, "cpu") != 0) return;

  options.arena = arena;
  memset(arena, 0xFF, sizeof arena);
  CHECK(pick_context_create(model, &options, &context, NULL) == SALICON_OK);
  float picked[2];
  CHECK(pick_infer(context, (const int64_t[]){0, 1}, picked) == SALICON_OK && picked[1] == 20);
  CHECK(memchr(arena, 0, options.arena_bytes));
  pick_context_destroy(context);
}

static void checkDeviceTensorsOnly(salicon_model* model) {
  if (strcmp(pick_info()->target, "cuda") != 0) return;
  const salicon_options options = {.size = sizeof options, .flags = SALICON_DEVICE_TENSORS_ONLY};
  salicon_context* context = NULL;
  CHECK(pick_context_create(model, &options, &context, NULL) == SALICON_OK);
  float picked[2];
  CHECK(pick_infer(context, (const int64_t[]){0, 1}, picked) == SALICON_INVALID_ARGUMENT);
  CHECK(strstr(pick_last_error(context), "only device tensors"));
  pick_context_destroy(context);
}

int main(void) {
  checkSizes();
  const salicon_options options = TEST_OPTIONS;
  salicon_model* model = NULL;
  CHECK(pick_model_create(&options, &model, NULL) == SALICON_OK);
  checkOwnArena(model);
  checkDeviceTensorsOnly(model);
  pick_model_destroy(model);
  return 0;
}
