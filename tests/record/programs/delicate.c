// Does things that a careless tracer spoils, and checks their results: `delicate SCENARIO`.
#include "common.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define FOR_SECONDS(seconds) for (double end = wall_seconds() + seconds; wall_seconds() < end;)

static char block[4 << 20];
static int ends[2];

static void *drain(void *unused) {
  static char piece[1 << 16];
  while (read(ends[0], piece, sizeof piece) > 0) spin(2000);
  return unused;
}

// A thread that is cancelled in a transfer must be unwound. With -fexceptions, cleanups run as C++ destructors do.
static volatile int cleanups;
static void clean_up(int *unused) { cleanups++; }

static void *write_for_ever(void *unused) {
  __attribute__((cleanup(clean_up))) int guard;
  for (;;) spin(100000), CHECK(write(ends[1], block, sizeof block) == sizeof block);
}

static void cancel(void) {
  int cancelled = 0;
  FOR_SECONDS(1) {
    pthread_t writer;
    CHECK(pipe(ends) == 0 && pthread_create(&writer, NULL, write_for_ever, NULL) == 0);
    for (int i = 0; i < 100; i++) CHECK(read(ends[0], block, 1 << 16) > 0);
    pthread_cancel(writer), pthread_join(writer, NULL);
    CHECK(cleanups == ++cancelled);
    close(ends[0]), close(ends[1]);
  }
}

// Nothing may write below a small stack, as of a goroutine, or to the vDSO.
static void write_on_small_stack(void) {
  FOR_SECONDS(1) spin(100000), CHECK(write(ends[1], block, sizeof block) == sizeof block);
}

static void memory(void) {
  static char stack[1 << 14], vdso[8192];
  static ucontext_t caller, small;
  pthread_t reader;
  memcpy(vdso, (void *)getauxval(AT_SYSINFO_EHDR), sizeof vdso);
  CHECK(pipe(ends) == 0 && pthread_create(&reader, NULL, drain, NULL) == 0 && getcontext(&small) == 0);
  small.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, small.uc_link = &caller;
  makecontext(&small, write_on_small_stack, 0);
  CHECK(swapcontext(&caller, &small) == 0);
  for (size_t i = 0; i < sizeof stack - 512; i++) CHECK(stack[i] == 0);
  CHECK(memcmp(vdso, (void *)getauxval(AT_SYSINFO_EHDR), sizeof vdso) == 0);
}

// The kernel takes up an interrupted `poll` with `restart_syscall`, which allow-lists forget.
static void seccomp(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(pipe(ends) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
  struct pollfd requests[64];
  for (int i = 0; i < 64; i++) requests[i] = (struct pollfd){ends[0], POLLIN};
  FOR_SECONDS(1) spin(1000), CHECK(poll(requests, 64, 0) == 0);
}

// `recvmsg` with MSG_WAITALL and `sendfile` move all that they are asked to.
static void *send_file(void *unused) {
  int file = memfd_create("block", 0);
  CHECK(write(file, block, sizeof block) == sizeof block);
  FOR_SECONDS(1) spin(100000), CHECK(sendfile(ends[1], file, &(off_t){0}, sizeof block) == sizeof block);
  close(ends[1]);
  return unused;
}

static void whole_transfers(void) {
  pthread_t sender;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && pthread_create(&sender, NULL, send_file, NULL) == 0);
  struct msghdr message = {.msg_iov = &(struct iovec){block, sizeof block}, .msg_iovlen = 1};
  for (ssize_t count; (count = recvmsg(ends[0], &message, MSG_WAITALL));) spin(100000), CHECK(count == sizeof block);
}

// A socket reports an error only once, so a call that is made twice loses it.
static void socket_errors(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
  FOR_SECONDS(1) {
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(client, (void *)&address, sizeof address) == 0);
    int server = accept(listener, NULL, NULL);
    CHECK(write(server, "abc", 3) == 3);
    CHECK(setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    close(server), spin(20000);
    CHECK(recv(client, block, 100, MSG_WAITALL) == 3);
    CHECK(recv(client, block, 100, MSG_WAITALL) == -1 && errno == ECONNRESET);
    close(client);
  }
}

// A socket's timeout runs out, with no interruption to begin it again after.
static void timeouts(void) {
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 4000}, sizeof(struct timeval)) == 0);
  FOR_SECONDS(1) spin(300000), CHECK(recv(ends[0], block, 1, 0) == -1 && errno == EAGAIN);
}

// The program's own pager needs a lock that the stopped thread may hold.
static int faults;
static pthread_mutex_t pager_lock = PTHREAD_MUTEX_INITIALIZER;

static void *serve_faults(void *unused) {
  static _Alignas(1 << 16) char page[1 << 16] = {1};
  for (struct uffd_msg fault; read(faults, &fault, sizeof fault) > 0;) {
    pthread_mutex_lock(&pager_lock), pthread_mutex_unlock(&pager_lock);
    ioctl(faults, UFFDIO_COPY, &(struct uffdio_copy){fault.arg.pagefault.address & -getpagesize(), (long)page, getpagesize()});
  }
  return unused;
}

static void pager(void) {
  enum { PAGES = 10000 };
  pthread_t thread;
  if ((faults = syscall(SYS_userfaultfd, 0)) < 0) tell("forbidden", 1), exit(0);
  volatile char *pages = mmap(NULL, PAGES * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) == 0);
  CHECK(ioctl(faults, UFFDIO_REGISTER, &(struct uffdio_register){{(long)pages, PAGES * getpagesize()}, 1}) == 0);
  pthread_create(&thread, NULL, serve_faults, NULL);
  for (long i = 0; i < PAGES; i++) {
    pthread_mutex_lock(&pager_lock), spin(5000), pthread_mutex_unlock(&pager_lock);
    CHECK(pages[i * getpagesize()] == 1);
  }
}

int main(int argc, char **argv) {
  alarm(60);
  if (!strcmp(argv[1], "cancel")) cancel();
  if (!strcmp(argv[1], "memory")) memory();
  if (!strcmp(argv[1], "seccomp")) seccomp();
  if (!strcmp(argv[1], "whole-transfers")) whole_transfers();
  if (!strcmp(argv[1], "socket-errors")) socket_errors();
  if (!strcmp(argv[1], "timeouts")) timeouts();
  if (!strcmp(argv[1], "pager")) pager();
  puts("done");
}
