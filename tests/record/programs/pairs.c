// Runs two loops, `plain` and `other`, for equally many rounds: `pairs SCENARIO SECONDS`.
// They differ in one respect, which the scenario names. Most phases last far longer than a burst.
#include "common.h"

#include <fcntl.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { ROUNDS = 1000, POOL = 500, PROCESSES = 40, CELLS = 1 << 25 };

static volatile long sum;
static unsigned small_ring[64], *ring = small_ring, place;

#define LOOP(name)                   \
  NOINLINE void name(void) {         \
    for (int i = 0; i < ROUNDS; i++) \
      if (sum++ & 4) sum += 3;       \
  }
#define CHASE(name, cells)                                             \
  NOINLINE void name(void) {                                           \
    for (int i = 0; i < ROUNDS; i++)                                   \
      if (place = cells[place % (sizeof cells / 4)], sum++ & 4) sum += 3; \
  }
static unsigned large_ring[CELLS];
LOOP(plain)
LOOP(other)
CHASE(plain_chase, small_ring)
CHASE(other_chase, large_ring)

static int null_device;
static void nothing(void) {}
static void read_clock(void) { clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}); }
static void ask_parent(void) { syscall(SYS_getppid); }
static void control_device(void) { ioctl(null_device, FIONREAD, &(int){0}); }
static void write_nothing(void) { CHECK(write(null_device, "", 1) == 1); }

#ifdef __x86_64__
__attribute__((target("avx2"))) static void use_avx2(void) {
  __m256i gathered = _mm256_i32gather_epi32((int *)ring, _mm256_set1_epi32(sum & 63), 4);
  place = _mm256_extract_epi32(_mm256_mullo_epi32(gathered, gathered), 5);
}

__attribute__((target("avx512f"))) static void use_avx512(void) {
  __m512i indexes = _mm512_set1_epi32(sum & 63);
  _mm512_i32scatter_epi32(ring, indexes, _mm512_i32gather_epi32(indexes, ring, 4), 4);
}
#endif

static void (*plain_loop)(void) = plain, (*other_loop)(void) = other, (*between)(void) = nothing;

static int calls_per_phase = 1000;

static void other_phase(void) {
  for (int i = 0; i < calls_per_phase; i++) other_loop(), between();
}

static sem_t *turns, *done;

static void *serve(void *turn) {
  for (;;) sem_wait(turn), other_phase(), sem_post(done);
}

static void start_pool(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 16);
  for (int i = 0; i < POOL; i++) CHECK(pthread_create(&thread, &attributes, serve, &turns[i]) == 0);
}

// Each of these runs for much less than a burst at a time.
static void start_processes(void) {
  calls_per_phase = 4;
  for (int i = 0; i < PROCESSES; i++)
    if (fork() == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), serve(&turns[i]);
}

static void start_chase(void) {
  // This generator has a full period, so the chase visits every cell before it repeats.
  for (unsigned i = 0; i < CELLS; i++) large_ring[i] = (i * 1664525 + 1013904223) % CELLS;
  plain_loop = plain_chase, other_loop = other_chase;
}

static double seconds_used(void) { return (double)clock() / CLOCKS_PER_SEC; }

int main(int argc, char **argv) {
  null_device = open("/dev/null", O_WRONLY);
  turns = mmap(NULL, (POOL + 1) * sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i <= POOL; i++) sem_init(&turns[i], 1, 0);
  done = &turns[POOL];
  int workers = 0;
  if (!strcmp(argv[1], "threads")) workers = POOL, start_pool();
  if (!strcmp(argv[1], "processes")) workers = PROCESSES, start_processes();
  if (!strcmp(argv[1], "memory")) start_chase();
  if (!strcmp(argv[1], "clock")) between = read_clock;
  if (!strcmp(argv[1], "getppid")) between = ask_parent;
  if (!strcmp(argv[1], "ioctl")) between = control_device;
  if (!strcmp(argv[1], "write")) between = write_nothing;
#ifdef __x86_64__
  if (!strcmp(argv[1], "avx2")) between = use_avx2;
  if (!strcmp(argv[1], "avx512")) between = use_avx512;
#endif

  double end = seconds_used() + atof(argv[2]);
  for (int phase = 0; phase % 16 || seconds_used() < end; phase++) {
    for (int i = 0; i < calls_per_phase; i++) plain_loop();
    if (workers) sem_post(&turns[phase % workers]), sem_wait(done);
    else other_phase();
  }
  tell("plain", (unsigned long)plain_loop);
  tell("other", (unsigned long)other_loop);
}
