// Receives signals while it works: `signals SCENARIO`.
#include "common.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

static volatile sig_atomic_t received;

static void count_in_order(int number, siginfo_t *info, void *context) {
  CHECK(info->si_code == SI_QUEUE && info->si_value.sival_int == received);
  received++;
}

static void count(int number) { received++; }

// Each of many queued signals must arrive once, in order and with its value.
static void queued(void) {
  enum { SIGNALS = 5000 };
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count_in_order, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  pid_t parent = getpid(), sender = fork();
  for (int i = 0; sender == 0; i++) {
    if (i == SIGNALS) _exit(0);
    while (sigqueue(parent, SIGRTMIN, (union sigval){.sival_int = i}) != 0) CHECK(errno == EAGAIN);
    spin(50000);
  }
  int status;
  while (waitpid(sender, &status, WNOHANG) == 0) spin(50000);
  CHECK(status == 0 && received == SIGNALS);
}

// A real signal must still interrupt a wait and a transfer.
static void interrupting(void) {
  static char block[1 << 20];
  int poller = epoll_create1(0), ends[2];
  struct epoll_event event;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 500}, {.tv_usec = 500}}, NULL);
  for (int i = 0; i < 500; i++) {
    // A burst needs a thread that keeps working for a while. After the short stretch, it is still traced as it waits.
    work(i % 2 ? 0.002 : 0.0001);
    CHECK(epoll_wait(poller, &event, 1, -1) == -1 && errno == EINTR);
    CHECK(pipe(ends) == 0 && write(ends[1], block, sizeof block) < (ssize_t)sizeof block);
    close(ends[0]), close(ends[1]);
  }
}

static void block(int how, int number) {
  sigset_t set;
  if (number) sigemptyset(&set), sigaddset(&set, number);
  else sigfillset(&set);
  sigprocmask(how, &set, NULL);
}

static void expect_none_pending(void) {
  sigset_t pending;
  CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGURG) && !sigismember(&pending, SIGWINCH));
}

// The recorder's signals must not show in a thread that blocks them all.
static void blocking(void) {
  block(SIG_BLOCK, 0);
  for (int i = 0; i < 400; i++) work(0.001), expect_none_pending();
}

// Nor in one that blocks them just before a trap springs, and then asks for them.
static void *block_late(void *rounds) {
  sigset_t all;
  sigfillset(&all);
  spin((long)rounds);
  block(SIG_BLOCK, 0);
  spin(20000);
  CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
  return NULL;
}

static void run_threads_in_turn(void *(*body)(void *rounds)) {
  for (int i = 0; i < 1000; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, (void *)(long)(rand() % 400000)) == 0);
    pthread_join(thread, NULL);
  }
}

// A program that uses SIGURG and SIGWINCH gets each of its own, and none of the recorder's.
static void same_signals(void) {
  signal(SIGURG, count), signal(SIGWINCH, count);
  for (int sent = 1; cpu_seconds() < 0.6; sent++) {
    spin(rand() % 50000);
    CHECK(raise(SIGURG) == 0 && received == sent);
  }
}

// The kernel passes a signal that is ignored to a traced thread, but its wait must still run out.
static void ignored(void) {
  int poller = epoll_create1(0);
  struct epoll_event event;
  for (int i = 0; i < 300; i++) {
    if (fork() == 0) usleep(500), _exit(0);
    spin(rand() % 2000000);
    CHECK(epoll_wait(poller, &event, 1, 2) == 0);
    wait(NULL);
  }
}

// With so many of them, some come while the thread is traced and asleep.
static void ignored_often(void) {
  int poller = epoll_create1(0);
  struct epoll_event event;
  signal(SIGUSR2, SIG_IGN);
  pid_t parent = getpid(), sender = fork();
  if (sender == 0) {
    while (kill(parent, SIGUSR2) == 0) usleep(400);
    _exit(0);
  }
  while (cpu_seconds() < 0.1) {
    spin(rand() % 40000);
    CHECK(epoll_wait(poller, &event, 1, 1) == 0);
  }
  kill(sender, SIGKILL);
}

static int failures_allowed;

static void *wait_for_ever(void *unused) {
  struct epoll_event event;
  for (int poller = epoll_create1(0), failures = 1;; failures++)
    CHECK(epoll_wait(poller, &event, 1, -1) == -1 && failures <= failures_allowed);
}

static void start_waiter(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
}

// While the main thread stands still, the kernel wakes the other one for such a signal.
static void ignored_beside_waiter(void) {
  // Some 50 of the signals fall into pauses. Only one that comes just as a pause ends can still fail the wait.
  failures_allowed = 8;
  start_waiter();
  pid_t parent = getpid(), sender = fork();
  if (sender == 0) {
    while (kill(parent, SIGWINCH) == 0) usleep(3000);
    _exit(0);
  }
  work(0.5);
  kill(sender, SIGKILL);
}

// Tells of each signal that comes, up to the last real-time one.
static void echo(void) {
  sigset_t all;
  sigfillset(&all);
  block(SIG_BLOCK, 0);
  tell("ready", 1);
  for (int number; (number = sigwaitinfo(&all, NULL)) != SIGRTMAX;) tell("got", number);
}

// Works until its input ends.
static void serve(void) {
  int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event) == 0);
  // Where Yama restricts tracing to ancestors.
  prctl(PR_SET_PTRACER, getppid());
  work(0.3);
  tell("pid", getpid());
  while (epoll_wait(poller, &event, 1, 0) == 0) work(0.01);
}

int main(int argc, char **argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  if (!strcmp(argv[1], "queued")) queued();
  if (!strcmp(argv[1], "interrupting")) interrupting();
  if (!strcmp(argv[1], "crash")) work(0.3), *(volatile int *)8 = 0;
  if (!strcmp(argv[1], "blocking")) blocking();
  if (!strcmp(argv[1], "blocking-late")) run_threads_in_turn(block_late);
  if (!strcmp(argv[1], "same-signals")) same_signals();
  if (!strcmp(argv[1], "ignored")) ignored();
  if (!strcmp(argv[1], "ignored-often")) ignored_often();
  if (!strcmp(argv[1], "serve")) serve();
  if (!strcmp(argv[1], "serve-blocking")) block(SIG_BLOCK, 0), start_waiter(), serve();
  if (!strcmp(argv[1], "ignored-beside-waiter")) ignored_beside_waiter();
  if (!strcmp(argv[1], "echo")) echo();
  if (!strcmp(argv[1], "slow-to-quit")) {
    signal(SIGINT, count), signal(SIGTERM, count);
    tell("ready", 1);
    while (!received) spin(100000);
    return work(1.3), 5;
  }
  puts("done");
}
