// Changes what is behind its code's addresses while it works: `code SCENARIO [LIBRARY]`.
#include "common.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>

// Copies the program's code to anonymous memory at the same address, as loaders of huge pages do.
static int move_code(struct dl_phdr_info *program, size_t size, void *unused) {
  for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    size_t start = program->dlpi_addr + segment->p_vaddr, first_page = start & -getpagesize();
    size_t length = (start + segment->p_memsz - first_page + getpagesize() - 1) & -getpagesize();
    void *copy = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)first_page, length);
    CHECK(mprotect(copy, length, PROT_READ | PROT_EXEC) == 0);
    CHECK(mremap(copy, length, length, MREMAP_FIXED | MREMAP_MAYMOVE, (void *)first_page) != MAP_FAILED);
  }
  return 1;
}

// Runs generated code, and then a library that is loaded where that was.
static void generate_then_load(const char *library) {
  // mov $1000000, %ecx; 1: dec %ecx; jnz 1b; ret
#ifdef __x86_64__
  static const char count_down[] = {0xb9, 0x40, 0x42, 0x0f, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
#else
  static const unsigned count_down[] = {0x52a00200, 0x71000400, 0x54ffffe1, 0xd65f03c0};
#endif
  void *handle = dlopen(library, RTLD_NOW);
  size_t size = getpagesize();
  char *function = dlsym(handle, "plugin_work"), *page = (char *)((size_t)function & -size);
  dlclose(handle);

  CHECK(mmap(page, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
  memcpy(function, count_down, sizeof count_down);
  __builtin___clear_cache(function, function + sizeof count_down);
  for (double end = cpu_seconds() + 0.3; cpu_seconds() < end;) ((void (*)(void))function)();
  munmap(page, size);

  CHECK(dlsym(dlopen(library, RTLD_NOW), "plugin_work") == function);
  for (double end = cpu_seconds() + 0.3; cpu_seconds() < end;) ((void (*)(void))function)();
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "generated")) return generate_then_load(argv[2]), 0;
  if (!strcmp(argv[1], "moved")) dl_iterate_phdr(move_code, NULL);
  // Where Yama restricts tracing to ancestors.
  prctl(PR_SET_PTRACER, getppid());
  tell("ready", 1);
  work_until_input_ends();
}
