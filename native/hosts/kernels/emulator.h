// What the kernels need of HIP's runtime, for a C++ compiler. Each thread is a coroutine of the host, and everything
// that involves other threads goes to the host's scheduler through `wait`.

struct Thread {
    unsigned index, block, lanes;
    void* scheduler;
    unsigned long long (*wait)(void* scheduler, unsigned reason, unsigned value, unsigned distance);
};
static const Thread* current;

enum Reason { BARRIER, SHUFFLE, BALLOT };

static inline unsigned long long wait_for_others(Reason reason, unsigned value, unsigned distance) {
    const Thread* me = current;
    unsigned long long answer = me->wait(me->scheduler, reason, value, distance);
    current = me;
    return answer;
}

struct Index { unsigned x; };
#define threadIdx (Index{current->index})
#define blockIdx (Index{current->block})
#define LANES (current->lanes)

// Groups run one after another, so they can all use the same memory.
#define __shared__ static
#define __device__
#define __noinline__ __attribute__((noinline))
#define __popcll __builtin_popcountll
#define expf __builtin_expf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf
#define sinf __builtin_sinf
#define cosf __builtin_cosf
#define roundf __builtin_roundf
#define fabsf __builtin_fabsf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static inline void __syncthreads() { wait_for_others(BARRIER, 0, 0); }
static inline unsigned long long __ballot(bool vote) { return wait_for_others(BALLOT, vote, 0); }
static inline float __shfl_xor(float value, int distance) {
    return __uint_as_float((unsigned)wait_for_others(SHUFFLE, __float_as_uint(value), distance));
}

struct Arguments {
    const void* params;
    void* const* buffers;
    unsigned param_bytes, buffer_count;
};

// Refuses arguments that do not fit the kernel, which a real driver would take without a word.
template <class Params, class... Buffers>
static bool call(void (*kernel)(Params, Buffers...), const Arguments* arguments) {
    if (arguments->param_bytes != sizeof(Params) || arguments->buffer_count != sizeof...(Buffers)) return false;
    // Braces are what make the order of evaluation certain.
    struct InOrder {
        InOrder(void (*kernel)(Params, Buffers...), Params p, Buffers... buffers) { kernel(p, buffers...); }
    };
    void* const* next = arguments->buffers;
    InOrder{kernel, *(const Params*)arguments->params, (Buffers)*next++...};
    return true;
}

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C"
#endif

#define KERNEL(name, Params, ...)                                          \
    static void name(const Params p, __VA_ARGS__);                         \
    EXPORTED bool run_##name(const Thread* me, const Arguments* arguments) { \
        current = me;                                                      \
        return call(name, arguments);                                      \
    }                                                                      \
    static void name(const Params p, __VA_ARGS__)
