#include "tools/gpusim/driver/library.h"

#include <dlfcn.h>

namespace salicon::gpusim {

const salicon_info* libraryHolding(const void* address) {
  Dl_info place;
  if (dladdr(address, &place) == 0) return nullptr;
  void* library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return nullptr;
  const auto getInterface =
      reinterpret_cast<salicon_get_interface_function>(dlsym(library, SALICON_GET_INTERFACE));
  dlclose(library);
  const salicon_interface* functions =
      getInterface ? getInterface(SALICON_INTERFACE_VERSION) : nullptr;
  return functions ? functions->info() : nullptr;
}

}  // namespace salicon::gpusim
