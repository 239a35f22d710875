// The little of CUDA C++ that printed kernels use, for the host.

#include <math.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)

static struct { unsigned x; } blockIdx, threadIdx;
static const double *overrides;

static int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

extern "C" void reduce(unsigned *work, unsigned words);

// The kernels use no barriers, so threads can run one after another. Backwards is the less natural order.
extern "C" void launch(const double *values, unsigned first, unsigned blocks, unsigned threads, unsigned *work,
                       unsigned words) {
    overrides = values;
    for (blockIdx.x = blocks; blockIdx.x-- > first;) {
        for (threadIdx.x = threads; threadIdx.x-- > 0;) reduce(work, words);
    }
}
