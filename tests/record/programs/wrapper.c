// Runs a command in special circumstances: `wrapper SCENARIO COMMAND [ARG...]`.
#include "common.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

// As some containers do.
static void forbid(int call) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

// Gives the command a terminal, and types Ctrl-C at its first output.
static int type_ctrl_c(char **command) {
  int terminal = posix_openpt(O_RDWR | O_NOCTTY), status;
  char text[100];
  CHECK(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  pid_t child = fork();
  if (child == 0) {
    signal(SIGINT, SIG_DFL);
    CHECK(setsid() > 0 && dup2(open(ptsname(terminal), O_RDWR), 1) == 1);
    CHECK(execvp(command[0], command) == 0);
  }
  CHECK(read(terminal, text, sizeof text) > 0 && write(terminal, "\3", 1) == 1);
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

static int field_of(const char *process, const char *name) {
  char path[64], text[512] = "";
  sprintf(path, "/proc/%s/status", process);
  int file = open(path, O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0);
  close(file);
  return atoi(strstr(text, name) + strlen(name));
}

// Stops the thread that traces a process, as a debugger would, and waits until it is killed.
static int hold_tracer(const char *process) {
  alarm(60);
  for (int status, refusals = 0; refusals < 200; usleep(100)) {
    int tracer = field_of(process, "TracerPid:");
    if (tracer == 0) continue;
    if (ptrace(PTRACE_SEIZE, tracer, 0, 0) != 0) {
      refusals += errno == EPERM;
      continue;
    }
    ptrace(PTRACE_INTERRUPT, tracer, 0, 0);
    if (waitpid(tracer, &status, __WALL) != tracer || !WIFSTOPPED(status)) continue;
    if (field_of(process, "TracerPid:") == tracer)
      return !(waitpid(tracer, &status, __WALL) == tracer && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    ptrace(PTRACE_DETACH, tracer, 0, 0);
  }
  return tell("forbidden", 1), 0;
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "ctrl-c")) return type_ctrl_c(argv + 2);
  if (!strcmp(argv[1], "hold-tracer")) return hold_tracer(argv[2]);
  if (!strcmp(argv[1], "no-ptrace")) forbid(SYS_ptrace);
  if (!strcmp(argv[1], "no-perf")) forbid(SYS_perf_event_open);
  if (!strcmp(argv[1], "small-files")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, 20000});
  if (!strcmp(argv[1], "odd-signals")) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
  }
  CHECK(execvp(argv[2], argv + 2) == 0);
}
