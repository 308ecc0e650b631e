// Changes its processes, threads and mappings while it works: `family SCENARIO [ARG...]`.
#include "common.h"

#include <dlfcn.h>
#include <sys/syscall.h>

static char **arguments;

static void *long_thread(void *name) {
  tell(name, syscall(SYS_gettid));
  work(0.4);
  return NULL;
}

static void *short_thread(void *number) {
  spin(100000);
  return number;
}

static void *exec_thread(void *unused) {
  char rest[16];
  sprintf(rest, "%d", atoi(arguments[2]) - 1);
  spin(300000);
  execl(arguments[0], arguments[0], "exec-in-threads", rest, NULL);
  return unused;
}

static void forks(void) {
  pid_t child = fork();
  if (child == 0) {
    pid_t grandchild = fork();
    tell(grandchild ? "child" : "grandchild", getpid());
    work(0.4);
    if (grandchild) expect_success(grandchild);
    _exit(0);
  }
  expect_success(child);
  for (int i = 0; i < 60; i++) {
    int status;
    if ((child = fork()) == 0) work(0.012), _exit(i);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFEXITED(status) && WEXITSTATUS(status) == i);
  }
}

// The daemon's parent ends at once. This process waits for the daemon only if it is `patient`.
static void start_daemon(int patient) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  if (fork() == 0) {
    if (fork() == 0) setsid(), tell("daemon", getpid()), close(1), close(2), work(0.4);
    _exit(0);
  }
  close(ends[1]);
  if (patient) CHECK(read(ends[0], ends, 1) == 0);
  else wait(NULL);
}

static void threads(void) {
  pthread_t first, second, brief[8];
  pthread_create(&first, NULL, long_thread, "first");
  pthread_create(&second, NULL, long_thread, "second");
  for (int batch = 0; batch < 150; batch++) {
    for (long i = 0; i < 8; i++) CHECK(pthread_create(&brief[i], NULL, short_thread, (void *)i) == 0);
    for (long i = 0; i < 8; i++) {
      void *result;
      CHECK(pthread_join(brief[i], &result) == 0 && result == (void *)i);
    }
  }
  pthread_join(first, NULL);
  pthread_join(second, NULL);
}

static void plugin(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  void (*plugin_work)(void) = (void (*)(void))dlsym(library, "plugin_work");
  for (double end = cpu_seconds() + 0.3; cpu_seconds() < end;) plugin_work();
  dlclose(library);
}

int main(int argc, char **argv) {
  pthread_t thread;
  arguments = argv;
  if (!strcmp(argv[1], "brief")) work(0.005);
  if (!strcmp(argv[1], "daemon")) start_daemon(1);
  if (!strcmp(argv[1], "leave-daemon")) start_daemon(0);
  if (!strcmp(argv[1], "fork")) forks();
  if (!strcmp(argv[1], "threads")) threads();
  if (!strcmp(argv[1], "exec")) work(0.3), execv(argv[2], argv + 2);
  if (!strcmp(argv[1], "dlopen"))
    for (int i = 2; i < argc; i++) plugin(argv[i]);
  if (!strcmp(argv[1], "main-ends-first")) pthread_create(&thread, NULL, long_thread, "survivor"), pthread_exit(NULL);
  if (!strcmp(argv[1], "exec-in-threads")) {
    if (atoi(argv[2]) == 0) return work(0.3), 7;
    for (pthread_create(&thread, NULL, exec_thread, NULL);;) spin(1000);
  }
}
