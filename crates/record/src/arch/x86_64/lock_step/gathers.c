// Gathers and scatters in each shape that this processor has, with drawn masks and indexes of both signs.
#include <immintrin.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static long long table[4096], *const middle = table + 2048;
static int indexes32[16], signs[8];
static long long indexes64[8];
static volatile __m256i narrow;
static volatile __m512i wide;

__attribute__((target("avx2"))) static void with_avx2(void) {
  __m256i by32 = _mm256_loadu_si256((void *)indexes32), by64 = _mm256_loadu_si256((void *)indexes64);
  __m256i mask = _mm256_loadu_si256((void *)signs);
  __m128i half_mask = _mm256_castsi256_si128(mask), half_by32 = _mm256_castsi256_si128(by32);
  narrow = _mm256_mask_i32gather_epi32(by64, (int *)middle, by32, mask, 4);
  narrow = _mm256_mask_i32gather_epi64(by32, middle, half_by32, mask, 8);
  narrow = _mm256_mask_i64gather_epi64(by32, middle, by64, mask, 1);
  narrow = _mm256_zextsi128_si256(_mm256_mask_i64gather_epi32(half_by32, (int *)middle, by64, half_mask, 2));
  narrow = _mm256_zextsi128_si256(_mm_mask_i64gather_epi32(half_by32, (int *)middle, _mm256_castsi256_si128(by64), half_mask, 4));
  _mm256_zeroall();
}

__attribute__((target("avx512f"))) static void with_avx512(void) {
  __m512i by32 = _mm512_loadu_si512(indexes32), by64 = _mm512_loadu_si512(indexes64);
  wide = _mm512_mask_i32gather_epi32(by64, signs[0], by32, middle, 4);
  wide = _mm512_mask_i64gather_epi64(by32, signs[1], by64, middle, 8);
  _mm512_mask_i32scatter_epi32(middle, signs[2], by32, by64, 2);
  _mm512_mask_i64scatter_epi32(middle, signs[3], by64, _mm512_castsi512_si256(by32), 8);
}

int main(void) {
  for (int i = 0; i < 4096; i++) table[i] = rand() * 0x100000001LL;
  raise(SIGSTOP);
  for (int round = 0; round < 8; round++) {
    for (int i = 0; i < 16; i++) indexes32[i] = rand() % 4000 - 2000;
    for (int i = 0; i < 8; i++) indexes64[i] = rand() % 4000 - 2000, signs[i] = rand() - RAND_MAX / 2;
    if (__builtin_cpu_supports("avx2")) with_avx2();
    if (__builtin_cpu_supports("avx512f")) with_avx512();
    _mm_setcsr(_mm_getcsr() ^ _MM_ROUND_UP);
  }
  _exit(0);
}
