// Preloaded, makes every fsync and fdatasync take at least SYNC_MS, which is set when it is compiled.
// A process that syncs leaves a file named by its id in the folder WITNESSES, to show that this took effect.
#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000 };

static int slowly(long call, int file) {
  static atomic_flag witnessed = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&witnessed)) {
    char path[sizeof WITNESSES + 16];
    snprintf(path, sizeof path, "%s/%d", WITNESSES, getpid());
    mknod(path, S_IFREG | 0600, 0);
  }
  struct timespec end;
  clock_gettime(CLOCK_MONOTONIC, &end);
  long long nanoseconds = end.tv_nsec + SYNC_MS * 1e6;
  end = (struct timespec){end.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
  int result = syscall(call, file);
  // This leaves errno as the sync set it.
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {}
  return result;
}

int fsync(int file) { return slowly(SYS_fsync, file); }

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
