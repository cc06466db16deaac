// A forked child goes on using a CPU context, and is told why it cannot use a GPU's. The parent's
// context is unharmed either way.
#define _GNU_SOURCE
#include <sys/wait.h>
#include <unistd.h>

#include "affine_runs.h"

static void beChild(const salicon_interface* affine, salicon_model* model,
                    salicon_context* context) {
  const salicon_options options = TEST_OPTIONS;
  salicon_message why;
  salicon_model* other = NULL;
  salicon_context* fresh = NULL;
  if (strcmp(affine->info()->target, "cpu") == 0) {
    CHECK(runAffine(affine, context, 2) == SALICON_OK);
    CHECK(affine->context_create(model, &options, &fresh, &why) == SALICON_OK);
    CHECK(runAffine(affine, fresh, 3) == SALICON_OK);
  } else {
    CHECK(runAffine(affine, context, 2) == SALICON_UNSUPPORTED);
    CHECK(strstr(affine->last_error(context), "does not survive a fork"));
    CHECK(affine->context_create(model, &options, &fresh, &why) == SALICON_UNSUPPORTED);
    CHECK(affine->model_create(&options, &other, &why) == SALICON_UNSUPPORTED);
    CHECK(strstr(why.text, "was forked"));
  }
  affine->context_destroy(fresh);
  affine->context_destroy(context);
  affine->model_destroy(model);
  _exit(0);
}

int main(void) {
  const salicon_interface* affine = interfaceOf(dlopen("./libaffine.so", RTLD_NOW));
  salicon_options options = TEST_OPTIONS;
  options.threads = 3;
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(affine->model_create(&options, &model, NULL) == SALICON_OK);
  CHECK(affine->context_create(model, &options, &context, NULL) == SALICON_OK);
  CHECK(runAffine(affine, context, 1) == SALICON_OK);

  const pid_t child = fork();
  if (child == 0) beChild(affine, model, context);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(runAffine(affine, context, 4) == SALICON_OK);
  affine->context_destroy(context);
  affine->model_destroy(model);
  return 0;
}
