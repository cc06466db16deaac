#include "runtime/checkpoint/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { kLengthBytes = 8, kLongestHeader = 100 * 1000 * 1000 };

#define VERSION_KEY "salicon_checkpoint"
#define VERSION "1"

static const struct Type {
  int32_t code;
  uint32_t bytes;
  const char* name;
} kTypes[] = {
    {SALICON_F32, 4, "F32"},        {SALICON_F64, 8, "F64"},
    {SALICON_F16, 2, "F16"},        {SALICON_BF16, 2, "BF16"},
    {SALICON_I64, 8, "I64"},        {SALICON_U64, 8, "U64"},
    {SALICON_I32, 4, "I32"},        {SALICON_U32, 4, "U32"},
    {SALICON_I16, 2, "I16"},        {SALICON_U16, 2, "U16"},
    {SALICON_I8, 1, "I8"},          {SALICON_U8, 1, "U8"},
    {SALICON_BOOL, 1, "BOOL"},      {SALICON_F8E4M3FN, 1, "F8_E4M3"},
    {SALICON_F8E5M2, 1, "F8_E5M2"},
};
enum { kTypeCount = sizeof kTypes / sizeof *kTypes };

static const struct Type* findType(int32_t code) {
  for (const struct Type* type = kTypes; type < kTypes + kTypeCount; ++type) {
    if (type->code == code) return type;
  }
  return NULL;
}

bool safetensorsHasType(int32_t type) { return findType(type) != NULL; }

const char* safetensorsOpen(const char* path, FILE** file) {
  // Opening a pipe would wait for a writer.
  struct stat kind;
  if (stat(path, &kind) == 0 && !S_ISREG(kind.st_mode)) return "it is not a regular file";
  *file = fopen(path, "rbe");
  return *file ? NULL : strerror(errno);
}

// The parser takes just the JSON that the format allows. Its text ends in a zero byte, at which
// every function stops, and strings are decoded in place.

static bool accept(char** at, char letter) {
  *at += strspn(*at, " \t\r\n");
  if (**at != letter) return false;
  ++*at;
  return true;
}

static bool readCodeUnit(char** at, uint32_t* unit) {
  char digits[5] = {0};
  if (strspn(*at, "0123456789abcdefABCDEF") < 4) return false;
  memcpy(digits, *at, 4);
  *unit = (uint32_t)strtoul(digits, NULL, 16);
  *at += 4;
  return true;
}

/// What follows "\u", as UTF-8, which is never longer than the escape.
static bool readCodePoint(char** at, char** out) {
  uint32_t point = 0;
  if (!readCodeUnit(at, &point) || point == 0) return false;
  if (point >= 0xD800 && point < 0xDC00) {
    uint32_t low = 0;
    if (strncmp(*at, "\\u", 2) != 0) return false;
    *at += 2;
    if (!readCodeUnit(at, &low) || low < 0xDC00 || low > 0xDFFF) return false;
    point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
  }
  static const unsigned char kFirstBits[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *(*out)++ = (char)(kFirstBits[more] | point >> (6 * more));
  while (more-- > 0) *(*out)++ = (char)(0x80 | (point >> (6 * more) & 0x3F));
  return true;
}

static const char* readString(char** at) {
  static const char kEscapes[] = "\"\\/bfnrt";
  static const char kEscaped[] = "\"\\/\b\f\n\r\t";
  if (!accept(at, '"')) return NULL;
  char* const text = *at;
  char* out = text;
  while (**at != '"') {
    const char letter = *(*at)++;
    if (letter == '\0' || **at == '\0') return NULL;
    if (letter != '\\') {
      *out++ = letter;
      continue;
    }
    const char escape = *(*at)++;
    const char* known = strchr(kEscapes, escape);
    if (known) *out++ = kEscaped[known - kEscapes];
    if (!known && (escape != 'u' || !readCodePoint(at, &out))) return NULL;
  }
  ++*at;
  *out = '\0';
  return text;
}

/// Returns how many there were, or -1.
static int32_t readNumbers(char** at, int64_t* numbers, int32_t most) {
  if (!accept(at, '[')) return -1;
  if (accept(at, ']')) return 0;
  int32_t count = 0;
  do {
    enum { kMostDigits = 18 };
    *at += strspn(*at, " \t\r\n");
    const size_t digits = strspn(*at, "0123456789");
    if (digits == 0 || digits > kMostDigits || count == most) return -1;
    numbers[count++] = strtoll(*at, at, 10);
  } while (accept(at, ','));
  return accept(at, ']') ? count : -1;
}

static const char* readKey(char** at) {
  const char* key = readString(at);
  return key && accept(at, ':') ? key : NULL;
}

static const char kDamaged[] = "its header is damaged";

static const char* readMetadata(char** at) {
  if (!accept(at, '{')) return kDamaged;
  if (accept(at, '}')) return NULL;
  do {
    const char* key = readKey(at);
    const char* value = key ? readString(at) : NULL;
    if (!value) return kDamaged;
    if (strcmp(key, VERSION_KEY) == 0 && strcmp(value, VERSION) != 0) {
      return "it is from a newer version of saliconc";
    }
  } while (accept(at, ','));
  return accept(at, '}') ? NULL : kDamaged;
}

static bool setType(StoredTensor* tensor, const char* name) {
  for (const struct Type* type = kTypes; type < kTypes + kTypeCount; ++type) {
    if (strcmp(type->name, name) != 0) continue;
    tensor->type = type->code;
    uint64_t bytes = type->bytes;
    for (int32_t axis = 0; axis < tensor->rank; ++axis) {
      if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes)) return false;
    }
    return bytes == tensor->bytes;
  }
  return true;
}

static const char* readTensor(char** at, uint64_t dataStart, uint64_t fileBytes,
                              StoredTensor* tensor) {
  const char* type = NULL;
  int64_t offsets[2] = {0, -1};
  tensor->rank = -1;
  if (!accept(at, '{')) return kDamaged;
  do {
    const char* key = readKey(at);
    bool isRead = false;
    if (!key) return kDamaged;
    if (strcmp(key, "dtype") == 0) {
      type = readString(at);
      isRead = type != NULL;
    } else if (strcmp(key, "shape") == 0) {
      tensor->rank = readNumbers(at, tensor->shape, SALICON_MAX_RANK);
      isRead = tensor->rank >= 0;
    } else if (strcmp(key, "data_offsets") == 0) {
      isRead = readNumbers(at, offsets, 2) == 2;
    }
    if (!isRead) return kDamaged;
  } while (accept(at, ','));
  if (!accept(at, '}') || !type || tensor->rank < 0 || offsets[1] < offsets[0]) return kDamaged;
  if ((uint64_t)offsets[1] > fileBytes - dataStart) return "it is cut short";
  tensor->start = dataStart + (uint64_t)offsets[0];
  tensor->bytes = (uint64_t)(offsets[1] - offsets[0]);
  return setType(tensor, type) ? NULL : kDamaged;
}

static const char* readHeader(char* at, uint64_t dataStart, uint64_t fileBytes,
                              StoredTensorVisitor* visit, void* user) {
  if (!accept(&at, '{')) return kDamaged;
  if (accept(&at, '}')) return NULL;
  do {
    StoredTensor tensor = {.name = readKey(&at)};
    if (!tensor.name) return kDamaged;
    const bool isMetadata = strcmp(tensor.name, "__metadata__") == 0;
    const char* fault =
        isMetadata ? readMetadata(&at) : readTensor(&at, dataStart, fileBytes, &tensor);
    if (fault || (!isMetadata && !visit(user, &tensor))) return fault;
  } while (accept(&at, ','));
  return accept(&at, '}') ? NULL : kDamaged;
}

const char kSafetensorsNoMemory[] = "there is no memory for its header";

const char* safetensorsRead(FILE* file, StoredTensorVisitor* visit, void* user) {
  static const char kOther[] = "it is not a safetensors file";
  const off_t size = fseeko(file, 0, SEEK_END) == 0 ? ftello(file) : -1;
  if (size == 0) return "it is empty";
  unsigned char start[kLengthBytes + 1];
  if (size < 0 || fseeko(file, 0, SEEK_SET) != 0 || fread(start, sizeof start, 1, file) != 1) {
    return kOther;
  }
  uint64_t length = 0;
  memcpy(&length, start, sizeof length);
  if (start[kLengthBytes] != '{' || length < 2 || length > kLongestHeader) return kOther;
  if (length > (uint64_t)size - kLengthBytes) return "it is cut short";

  char* header = calloc(length + 1, 1);
  if (!header) return kSafetensorsNoMemory;
  header[0] = '{';
  const char* fault = fread(header + 1, length - 1, 1, file) == 1
                          ? readHeader(header, kLengthBytes + length, (uint64_t)size, visit, user)
                          : "it cannot be read";
  free(header);
  return fault;
}

static void writeEntry(FILE* file, const salicon_tensor_info* tensor, uint64_t start) {
  fputs(",\"", file);
  for (const unsigned char* letter = (const unsigned char*)tensor->name; *letter; ++letter) {
    fprintf(file, *letter < ' ' || *letter == '"' || *letter == '\\' ? "\\u%04x" : "%c", *letter);
  }
  const struct Type* type = findType(tensor->type);
  fprintf(file, "\":{\"dtype\":\"%s\",\"shape\":[", type ? type->name : "");
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    fprintf(file, "%s%" PRId64, axis > 0 ? "," : "", tensor->shape[axis].max);
  }
  fprintf(file, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start, start + tensor->max_bytes);
}

bool safetensorsWriteHeader(FILE* file, const salicon_tensor_info* tensors, size_t count,
                            const char* metadata) {
  if (fseeko(file, kLengthBytes, SEEK_SET) != 0) return false;
  fprintf(file, "{\"__metadata__\":{\"" VERSION_KEY "\":\"" VERSION "\"%s}", metadata);
  uint64_t start = 0;
  for (const salicon_tensor_info* tensor = tensors; tensor < tensors + count; ++tensor) {
    writeEntry(file, tensor, start);
    start += tensor->max_bytes;
  }
  // Spaces align the data, for readers that map the file.
  fprintf(file, "}%*s", (int)(kLengthBytes - 1 - ftello(file) % kLengthBytes), "");
  const off_t end = ftello(file);
  const uint64_t length = (uint64_t)end - kLengthBytes;
  return end > 0 && fseeko(file, 0, SEEK_SET) == 0 &&
         fwrite(&length, sizeof length, 1, file) == 1 && fseeko(file, end, SEEK_SET) == 0 &&
         !ferror(file);
}
