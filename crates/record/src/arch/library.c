// What compilers and the C library make of strings, sorting, formatting, mathematics and non-local jumps.
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile double sink;
static jmp_buf escape;
float floats[200];
int integers[200];

static int compare(const void *left, const void *right) { return strcmp(left, right); }

static void strings(int round) {
  char words[12][40], *text = calloc(3000 + round, 1);
  for (int i = 0; i < 12; i++) snprintf(words[i], sizeof *words, "%x-%d", rand(), i * round);
  qsort(words, 12, sizeof *words, compare);
  for (int i = 0; i < 12; i++) strcat(text, words[i]);
  memmove(text + round + 1, text, 700 + round);
  sink = strlen(text) + (strstr(text, words[7]) - text) + strcspn(text, "-f") + memcmp(text, text + 9, 80) +
         strcasecmp(words[1], words[2]) + (strrchr(text, '-') - text);
  free(text);
}

static void numbers(int round) {
  char text[80];
  double x = rand() / 1e7;
  snprintf(text, sizeof text, "%g %.12Lf", x, (long double)x / 7);
  sink = strtod(text, NULL) + exp(x / 99) + log(x) + pow(x, 0.3) + sin(x) + fmod(x, 3) + lrint(x) + (double)logl(x);
  for (int i = 0; i < 200 - round; i++) {
    floats[i] = floats[i] * 0.5f + (float)(i * round);
    if (floats[i] > 40) integers[i] += (int)floats[i] >> (i & 3);
  }
}

static __attribute__((noinline)) void descend(int depth) {
  if (depth == 0) _longjmp(escape, 1);
  if (depth > 0) descend(depth - 1);
  sink = depth;
}

int main(void) {
#ifndef RUNS_AT_ONCE
  raise(SIGSTOP);
#endif
  for (volatile int round = 0; round < 4; round++) {
    strings(round);
    numbers(round);
    if (!_setjmp(escape)) descend(5);
  }
  _exit(0);
}
