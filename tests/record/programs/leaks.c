// LeakSanitizer traces this program's threads, over and over. It is built with -fsanitize=leak.
#include "common.h"

#include <sanitizer/lsan_interface.h>

static void *keep_busy(void *unused) {
  for (;;) spin(1000);
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, keep_busy, NULL);
  for (double end = wall_seconds() + 1; wall_seconds() < end;) CHECK(__lsan_do_recoverable_leak_check() == 0);
  puts("done");
}
