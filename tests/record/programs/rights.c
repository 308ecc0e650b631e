// Starts a set-user-ID copy of itself from threads that are traced just then: `rights COPY`.
#include "common.h"

#include <fcntl.h>

static int is_traced(int status_file) {
  char text[512] = "";
  CHECK(pread(status_file, text, sizeof text - 1, 0) > 0);
  return !strstr(text, "TracerPid:\t0\n");
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "check")) return geteuid() != 0;
  if (!strcmp(argv[1], "check all")) return !(geteuid() == 0 && argc == 2 && !strcmp(getenv("KEPT"), "yes"));
  setenv("KEPT", "yes", 1);
  for (int i = 0; i < 150; i++) {
    pid_t child = fork();
    if (child == 0) {
      int status_file = open("/proc/self/status", O_RDONLY);
      while (!is_traced(status_file) && cpu_seconds() < 0.02) spin(100);
      CHECK(execl(argv[1], argv[1], "check all", NULL) == 0);
    }
    expect_success(child);
  }
  puts("done");
}
