#include "runtime/core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

salicon_status fail(salicon_message* why, salicon_status status, const char* format, ...) {
  if (!why) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(why->text, sizeof why->text, format, arguments);
  va_end(arguments);
  return status;
}

void appendMessage(salicon_message* why, const char* format, ...) {
  if (!why) return;
  const size_t used = strlen(why->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(why->text + used, sizeof why->text - used, format, arguments);
  va_end(arguments);
}

salicon_status outOfHostMemory(salicon_message* why) {
  return fail(why, SALICON_OUT_OF_MEMORY, "the host is out of memory");
}
