// WGSL's types and operators, for printed kernels. Where C++ leaves a case undefined, WGSL does not:
// integers wrap, shifts use five bits, dividing by zero gives the dividend, and indices stay in bounds.

#define FUNCTION __device__ __forceinline__

typedef unsigned int u32;
typedef int i32;
typedef float f32;

namespace wgsl {

template <class T> FUNCTION T least(T a, T b) { return b < a ? b : a; }
template <class T> FUNCTION T greatest(T a, T b) { return a < b ? b : a; }
FUNCTION f32 least(f32 a, f32 b) { return fminf(a, b); }
FUNCTION f32 greatest(f32 a, f32 b) { return fmaxf(a, b); }
template <class T> FUNCTION T clamp(T x, T low, T high) { return least(greatest(x, low), high); }

// Vectors too.
template <class T, u32 N> struct array {
    T items[N];
    FUNCTION T &operator[](u32 index) { return items[least(index, N - 1)]; }
};

struct storage {
    u32 *words;
    u32 length;
    FUNCTION u32 &operator[](u32 index) { return words[least(index, length - 1)]; }
};

template <class T> FUNCTION T add(T a, T b) { return T(u32(a) + u32(b)); }
template <class T> FUNCTION T subtract(T a, T b) { return T(u32(a) - u32(b)); }
template <class T> FUNCTION T multiply(T a, T b) { return T(u32(a) * u32(b)); }
FUNCTION f32 add(f32 a, f32 b) { return a + b; }
FUNCTION f32 subtract(f32 a, f32 b) { return a - b; }
FUNCTION f32 multiply(f32 a, f32 b) { return a * b; }

FUNCTION u32 divisor(u32, u32 b) { return b == 0 ? 1 : b; }
FUNCTION i32 divisor(i32 a, i32 b) { return b == 0 || (u32(a) == 0x80000000u && b == -1) ? 1 : b; }
template <class T> FUNCTION T divide(T a, T b) { return a / divisor(a, b); }
template <class T> FUNCTION T modulo(T a, T b) { return a % divisor(a, b); }
FUNCTION f32 divide(f32 a, f32 b) { return a / b; }

FUNCTION i32 negate(i32 x) { return subtract(0, x); }
FUNCTION f32 negate(f32 x) { return -x; }
FUNCTION u32 absolute(u32 x) { return x; }
FUNCTION i32 absolute(i32 x) { return x < 0 ? negate(x) : x; }
FUNCTION f32 absolute(f32 x) { return fabsf(x); }

template <class T> FUNCTION T shift_left(T x, u32 distance) { return T(u32(x) << (distance & 31)); }
template <class T> FUNCTION T shift_right(T x, u32 distance) { return x >> (distance & 31); }

template <class T> FUNCTION T count_leading_zeros(T x) { return T(__clz(i32(x))); }
template <class T> FUNCTION T count_one_bits(T x) { return T(__popc(u32(x))); }
FUNCTION u32 first_leading_bit(u32 x) { return 31 - count_leading_zeros(x); }
FUNCTION i32 first_leading_bit(i32 x) { return 31 - count_leading_zeros(x < 0 ? ~x : x); }

template <class T> FUNCTION u32 bits(T x) { return u32(x); }
FUNCTION u32 bits(f32 x) { return __float_as_uint(x); }

} // namespace wgsl
