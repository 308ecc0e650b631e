/* Loaded into each program of a build. If the program is a compiler, the script `hook` runs in its place.
 *
 * This finds a compiler by whatever path, link or wrapper it was started. `run` defines SHELL_PATH, and puts the
 * library beside the script. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A name may have a target before it and a version after it, as x86_64-linux-gnu-gcc-12 has. */
static const char *const names[][2] = {
    {"clang", "clang"}, {"clang++", "clang"}, {"gcc", "gcc"}, {"g++", "gcc"},
    {"gfortran", "gcc"}, {"cc", "gcc"},       {"c++", "gcc"}, {"rustc", "rustc"},
};

static const char *family_of_this_program(void) {
  char path[PATH_MAX];
  ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);
  if (length <= 0) return NULL;
  path[length] = 0;
  const char *forms[] = {"*[-/]%s", "*[-/]%s-[0-9]*"};
  for (size_t name = 0; name < sizeof names / sizeof *names; name++) {
    for (size_t form = 0; form < 2; form++) {
      char pattern[32];
      snprintf(pattern, sizeof pattern, forms[form], names[name][0]);
      if (fnmatch(pattern, strrchr(path, '/'), 0) == 0) return names[name][1];
    }
  }
  return NULL;
}

/* The arguments, each ended by a zero. Not every C library hands them to a constructor. */
static char *read_command_line(size_t *length) {
  int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  char *text = NULL;
  ssize_t count = 0;
  *length = 0;
  do {
    *length += count;
    text = realloc(text, *length + 65536);
  } while (text && (count = read(file, text + *length, 65536)) > 0);
  close(file);
  return text;
}

__attribute__((constructor)) static void hand_over(void) {
  const char *family = getenv("PROFGEN_INSIDE_HOOK") ? NULL : family_of_this_program();
  Dl_info library;
  if (!family || !dladdr(names, &library)) return;

  size_t length;
  char *text = read_command_line(&length), *hook;
  const char **words = calloc(length + 6, sizeof *words);
  int folder_length = strrchr(library.dli_fname, '/') - library.dli_fname;
  if (!text || !length || !words || asprintf(&hook, "%.*s/hook", folder_length, library.dli_fname) < 0) return;
  size_t count = 0;
  words[count++] = "sh";
  words[count++] = hook;
  words[count++] = family;
  words[count++] = (const char *)getauxval(AT_EXECFN);
  for (size_t at = strlen(text) + 1; at < length; at += strlen(text + at) + 1) words[count++] = text + at;
  execv(SHELL_PATH, (char **)words);
  perror("profgen: " SHELL_PATH);
  _exit(127);
}
