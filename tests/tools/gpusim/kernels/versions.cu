// Built for several architectures, to show which of them was loaded.
extern "C" __global__ void architecture(int* result) {
#ifdef __CUDA_ARCH__
  *result = __CUDA_ARCH__;
#endif
}
