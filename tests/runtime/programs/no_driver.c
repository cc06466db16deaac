// A CUDA library loads without a driver and says what it lacks, so a program can fall back.
#include <dlfcn.h>
#include <string.h>

#include "runtime/salicon.h"
#include "support.h"

int main(void) {
  void* library = dlopen("./libpick.so", RTLD_NOW);
  CHECK(library);
  const salicon_get_interface_function get =
      (salicon_get_interface_function)dlsym(library, SALICON_GET_INTERFACE);
  CHECK(get(SALICON_INTERFACE_VERSION + 1) == NULL);
  const salicon_interface* pick = get(SALICON_INTERFACE_VERSION);
  CHECK(pick->size == sizeof *pick && pick->version == SALICON_INTERFACE_VERSION);

  salicon_message why;
  salicon_model* model = NULL;
  salicon_options options = {.size = sizeof options, .driver = "./no-such-driver.so"};
  CHECK(pick->supported(&options, &why) == SALICON_UNSUPPORTED);
  CHECK(pick->model_create(&options, &model, &why) == SALICON_UNSUPPORTED);
  CHECK(model == NULL && strstr(why.text, "needs NVIDIA's driver"));

  options.driver = "libm.so.6";
  CHECK(pick->supported(&options, &why) == SALICON_UNSUPPORTED);
  CHECK(strstr(why.text, "does not have cu"));

  options = (salicon_options)TEST_OPTIONS;
  options.device = 99;
  CHECK(pick->supported(&options, &why) == SALICON_UNSUPPORTED && strstr(why.text, "no GPU 99"));
  return 0;
}
