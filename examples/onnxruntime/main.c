// Runs a model of one input "x" and one output "y" on a row of floats, through onnxruntime's own
// API with Salicon as its provider:
//
//   main PREFIX/lib/libsalicon_ort.so model.onnx 0.1 0.2
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "error: %s\n", ort->GetErrorMessage(status));
  exit(1);
}

/// All that a program adds to use Salicon.
static void addSalicon(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  check(ort->RegisterExecutionProviderLibrary(env, "SaliconExecutionProvider", library));
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "SaliconExecutionProvider") != 0) continue;
    check(
        ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
  }
}

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: %s PROVIDER MODEL NUMBER...\n", argv[0]);
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  addSalicon(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  OrtAllocator* allocator = NULL;
  OrtValue* x = NULL;
  float* data = NULL;
  const int64_t shape[] = {1, argc - 3};
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  check(ort->GetTensorMutableData(x, (void**)&data));
  for (int i = 3; i < argc; ++i) data[i - 3] = strtof(argv[i], NULL);

  OrtValue* y = NULL;
  size_t bytes = 0;
  check(ort->Run(session, NULL, (const char*[]){"x"}, (const OrtValue*[]){x}, 1,
                 (const char*[]){"y"}, 1, &y));
  check(ort->GetTensorMutableData(y, (void**)&data));
  check(ort->GetTensorSizeInBytes(y, &bytes));
  for (size_t i = 0; i < bytes / sizeof *data; ++i) printf("%g\n", data[i]);

  ort->ReleaseValue(y);
  ort->ReleaseValue(x);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
