/* use PROCESSES MEBIBYTES CPU-MILLISECONDS HOLD-MILLISECONDS
 *
 * Each process fills that much memory and burns that much CPU time. All then hold their memory together for that long.
 * It prints "used", the sum of their peaks in bytes and the CPU time in milliseconds, as the kernel gives them. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long milliseconds(int who) {
  struct rusage usage;
  getrusage(who, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

int main(int count, char **words) {
  int ready[2], release[2];
  if (count != 5 || pipe(ready) || pipe(release)) return 2;
  long processes = atol(words[1]), bytes = atol(words[2]) << 20, peak, total = 0;
  for (long each = 0; each < processes; each++) {
    if (fork()) continue;
    close(release[1]);
    while (clock() / 1000 < atol(words[3])) {}
    memset(malloc(bytes), 1, bytes);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    peak = usage.ru_maxrss * 1024;
    _exit(write(ready[1], &peak, sizeof peak) < 0 || read(release[0], &peak, 1) < 0);
  }
  for (long each = 0; each < processes && read(ready[0], &peak, sizeof peak) > 0; each++) total += peak;
  usleep(atol(words[4]) * 1000);
  close(release[1]);
  while (wait(NULL) > 0) {}
  printf("used %ld %ld\n", total, milliseconds(RUSAGE_SELF) + milliseconds(RUSAGE_CHILDREN));
  return 0;
}
