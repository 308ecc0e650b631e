// Spends most of its time in system calls, while its parent watches where it is stopped: `in_calls STOPS [careful]`.
// It goes on until the parent has seen that many stops. The kernel's own account says whether each is in a call.
// If it is careful, it makes no transfer that an interrupt could cut short.
#include "common.h"

#include <fcntl.h>
#include <sys/epoll.h>

static void make_calls(ssize_t bytes) {
  static char block[1 << 16];
  int zeroes = open("/dev/zero", O_RDONLY), poller = epoll_create1(0);
  struct epoll_event event;
  for (;;) {
    CHECK(read(zeroes, block, bytes) == bytes);
    CHECK(epoll_wait(poller, &event, 1, 0) == 0 && poll(NULL, 0, 0) == 0);
    spin(100);
  }
}

static void read_file(int file, char *text, size_t room) {
  ssize_t length = pread(file, text, room - 1, 0);
  CHECK(length > 0);
  text[length] = 0;
}

// Returns the number of the child's last turn on a processor, if it is in a tracer's stop, and otherwise 0.
static long traced_stop(int status_file) {
  char text[4096];
  read_file(status_file, text, sizeof text);
  CHECK(!strstr(text, "State:\tZ"));
  return strstr(text, "State:\tt") ? atol(strstr(text, "\nvoluntary_ctxt_switches:") + 25) : 0;
}

int main(int argc, char **argv) {
  pid_t child = fork();
  if (child == 0) make_calls(argc > 2 ? 1 : 1 << 16);
  char text[256];
  sprintf(text, "/proc/%d/status", child);
  int status_file = open(text, O_RDONLY);
  sprintf(text, "/proc/%d/syscall", child);
  int call_file = open(text, O_RDONLY);

  long stops = 0, stops_in_calls = 0, last = 0;
  for (time_t give_up = time(NULL) + 60; stops < atol(argv[1]) && time(NULL) < give_up; usleep(20)) {
    long stop = traced_stop(status_file);
    if (stop == 0 || stop == last) continue;
    read_file(call_file, text, sizeof text);
    if (traced_stop(status_file) != stop || !strncmp(text, "running", 7)) continue;
    last = stop, stops++, stops_in_calls += atol(text) != -1;
  }
  kill(child, SIGKILL);
  tell("stops", stops);
  tell("stops_in_calls", stops_in_calls);
}
