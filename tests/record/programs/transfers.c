// Moves large blocks with the calls that a stop cuts short, and checks every count and byte.
// `transfers until-told` goes on until SIGUSR1. `transfers careful` accepts short counts, and tells how many it got.
#include "common.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { SIZE = 4 << 20, THIRD = SIZE / 3 };
static char block[SIZE], received[SIZE];
static int ends[2], is_careful, short_counts;

static void *receive_blocks(void *is_socket) {
  for (;;) {
    for (ssize_t have = 0, count; have < SIZE; have += count) {
      count = is_socket ? recv(ends[0], received, SIZE, MSG_WAITALL) : read(ends[0], received + have, SIZE - have);
      if (count == 0 && have == 0) return NULL;
      CHECK(is_socket ? count == SIZE : count > 0);
    }
    CHECK(memcmp(block, received, SIZE) == 0);
  }
}

static ssize_t send_block(int way) {
  struct iovec pieces[] = {{block, THIRD}, {block, 0}, {block + THIRD, THIRD}, {block + 2 * THIRD, SIZE - 2 * THIRD}};
  switch (way) {
    case 0: return write(ends[1], block, SIZE);
    case 1: return writev(ends[1], pieces, 4);
    case 2: return send(ends[1], block, SIZE, 0);
    default: return sendmsg(ends[1], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 4}, 0);
  }
}

static void stream(int is_socket) {
  pthread_t receiver;
  CHECK((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
  pthread_create(&receiver, NULL, receive_blocks, is_socket ? &receiver : NULL);
  for (int i = 0; i < 80; i++) {
    spin(100000);
    ssize_t sent = send_block(i % (is_socket ? 4 : 2));
    short_counts += sent < SIZE;
    while (is_careful && sent < SIZE) sent += write(ends[1], block + sent, SIZE - sent);
    CHECK(sent == SIZE);
  }
  close(ends[1]);
  pthread_join(receiver, NULL);
  close(ends[0]);
}

int main(int argc, char **argv) {
  for (int i = 0; i < SIZE; i++) block[i] = i % 251;
  if (argc > 1 && !strcmp(argv[1], "until-told")) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    // Where Yama restricts tracing to ancestors.
    prctl(PR_SET_PTRACER, getppid());
    tell("ready", 1);
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) != SIGUSR1) stream(0);
    return 0;
  }
  if (argc > 1 && !strcmp(argv[1], "careful")) {
    for (is_careful = 1; cpu_seconds() < 0.5;) stream(0);
    return tell("short_counts", short_counts), 0;
  }
  stream(0);
  stream(1);
  int zeroes = open("/dev/zero", O_RDONLY);
  for (int i = 0; i < 200; i++) CHECK(read(zeroes, received, SIZE) == SIZE);
  for (int i = 0; i < 10; i++) CHECK(getrandom(received, SIZE, 0) == SIZE);
  puts("done");
}
