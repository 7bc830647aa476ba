/* What a C programmer would time. benchmarks/transfers.py compiles this; vkwatch itself never uses it. */
#include <stddef.h>
#include <string.h>
#include <time.h>

#define TIMED(statement)                                                       \
    struct timespec start, end;                                                \
    clock_gettime(CLOCK_MONOTONIC, &start);                                    \
    for (size_t i = 0; i < count; i++) {                                       \
        statement;                                                             \
        __asm__ volatile("" ::: "memory"); /* every copy must really happen */ \
    }                                                                          \
    clock_gettime(CLOCK_MONOTONIC, &end);                                      \
    return (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) * 1e-9

double time_memcpy(char *to, const char *from, size_t size, size_t count) { TIMED(memcpy(to, from, size)); }

double time_ggml(void (*copy)(void *, void *, size_t, size_t), void *tensor, void *data, size_t size, size_t count) {
    TIMED(copy(tensor, data, 0, size));
}

#ifdef __SSE2__
#include <immintrin.h>

static inline void stream(char *to, const char *from, size_t size) {
#if defined(__AVX512F__)
    for (size_t i = 0; i < size; i += 64) _mm512_stream_si512((void *)(to + i), _mm512_loadu_si512(from + i));
#elif defined(__AVX__)
    for (size_t i = 0; i < size; i += 32) _mm256_stream_si256((void *)(to + i), _mm256_loadu_si256((void *)(from + i)));
#else
    for (size_t i = 0; i < size; i += 16) _mm_stream_si128((void *)(to + i), _mm_loadu_si128((void *)(from + i)));
#endif
    _mm_sfence();
}

double time_stream(char *to, const char *from, size_t size, size_t count) { TIMED(stream(to, from, size)); }
#endif
