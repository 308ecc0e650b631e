// Shared by the recorded programs. They measure their work in processor time, so a loaded machine only slows them.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (printf("line %d: %s (errno %d)\n", __LINE__, #condition, errno), fflush(stdout), _exit(99)))
#define NOINLINE __attribute__((noinline))

static _Thread_local volatile unsigned long sink;

static inline double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static inline double wall_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static NOINLINE void spin(long rounds) {
  for (long i = 0; i < rounds; i++) sink += i;
}

static inline void work(double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) spin(200000);
}

static inline void work_until_input_ends(void) {
  for (int ready; (ready = poll(&(struct pollfd){0, POLLIN}, 1, 0)) <= 0; work(0.01)) CHECK(ready == 0);
}

// Tells the test a number, such as a process id or an address.
static inline void tell(const char *name, unsigned long value) {
  printf("%s %lu\n", name, value);
  fflush(stdout);
}

static inline void expect_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
