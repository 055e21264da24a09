// All that differs between CUDA, HIP and Metal. The emulator stands in for HIP's runtime, and takes HIP's branch.
//
// KERNEL(name, Params, buffers...) starts a kernel, in which `p` holds the parameters, THREAD is the thread's number
// in its group and BLOCK is the group's number. Grids have one dimension, and every group has GROUP threads.
// SHARED declares a group's memory. GLOBAL, LOCAL and PRIVATE say what a pointer points into.

typedef unsigned char u8;
typedef unsigned int u32;

#define IN(type) GLOBAL const type*
#define OUT(type) GLOBAL type*

#if defined(WEFT_METAL)

#include <metal_stdlib>
using namespace metal;
typedef ulong u64;

#define LANES 32u
#define GLOBAL device
#define LOCAL threadgroup
#define PRIVATE thread
#define SHARED threadgroup
#define FUNCTION static inline
#define LARGE_FUNCTION static
#define KERNEL(name, Params, ...)                                                                 \
    kernel void name(constant Params& p, __VA_ARGS__, uint THREAD [[thread_index_in_threadgroup]], \
                     uint BLOCK [[threadgroup_position_in_grid]])
#define expf precise::exp
#define logf precise::log
#define sqrtf precise::sqrt
#define sinf precise::sin
#define cosf precise::cos
#define roundf round
#define fabsf fabs
#define fminf fmin
#define fmaxf fmax

FUNCTION void group_barrier() { threadgroup_barrier(mem_flags::mem_threadgroup); }
FUNCTION float shuffle_xor(float value, u32 distance) { return simd_shuffle_xor(value, ushort(distance)); }
FUNCTION u64 ballot(u64 mask, bool vote) { return u64(simd_vote::vote_t(simd_ballot(vote))) & mask; }
FUNCTION u32 count_bits(u64 bits) { return popcount(u32(bits)) + popcount(u32(bits >> 32)); }
FUNCTION float from_bits(u32 bits) { return as_type<float>(bits); }
FUNCTION u32 to_bits(float value) { return as_type<u32>(value); }

#else

typedef unsigned long long u64;

#define GLOBAL
#define LOCAL
#define PRIVATE
#define SHARED __shared__
#define FUNCTION static __device__ inline
#define LARGE_FUNCTION static __device__ __noinline__
#define THREAD ((u32)threadIdx.x)
#define BLOCK ((u32)blockIdx.x)
#ifndef KERNEL
#define KERNEL(name, Params, ...) extern "C" __global__ void __launch_bounds__(GROUP) name(const Params p, __VA_ARGS__)
#endif

FUNCTION void group_barrier() { __syncthreads(); }
FUNCTION u32 count_bits(u64 bits) { return __popcll(bits); }
FUNCTION float from_bits(u32 bits) { return __uint_as_float(bits); }
FUNCTION u32 to_bits(float value) { return __float_as_uint(value); }

#if defined(WEFT_CUDA)

#define LANES 32u
FUNCTION float shuffle_xor(float value, u32 distance) { return __shfl_xor_sync(0xffffffffu, value, distance); }
FUNCTION u64 ballot(u64 mask, bool vote) { return __ballot_sync((u32)mask, vote); }

#else

// CDNA and GCN have waves of 64 lanes, and RDNA is compiled for 32.
#if !defined(LANES) && (defined(__GFX8__) || defined(__GFX9__))
#define LANES 64u
#elif !defined(LANES)
#define LANES 32u
#endif
FUNCTION float shuffle_xor(float value, u32 distance) { return __shfl_xor(value, (int)distance); }
// ROCm has no __ballot_sync before 7.0, and __ballot counts every active lane, in the mask or not.
FUNCTION u64 ballot(u64 mask, bool vote) { return __ballot(vote) & mask; }

#endif
#endif
