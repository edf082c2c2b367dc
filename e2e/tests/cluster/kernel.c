// What kernel.rs asks the kernel from inside a job.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// A kernel without NUMA has another error for some.
static void report(const char *call, long result) { printf("%s %s\n", call, result < 0 && errno == EPERM ? "refused" : "allowed"); }

static void *rest(void *unused) {
  pause();
  return unused;
}

int main(int count, char **arguments) {
  if (count > 1 && strcmp(arguments[1], "threads") == 0) {
    pthread_attr_t small;
    pthread_t thread;
    int made = 0;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    while (made < 5000 && pthread_create(&thread, &small, rest, NULL) == 0) made++;
    printf("%d threads\n", made);
    fflush(stdout);
    pause();
  }
  int from = 1, to = 0, mode;
  struct iovec source = {&from, sizeof from}, target = {&to, sizeof to};
  report("get_mempolicy", syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0));
  report("set_mempolicy", syscall(SYS_set_mempolicy, 0, NULL, 0));
  report("mbind", syscall(SYS_mbind, NULL, 0, 0, NULL, 0, 0));
  report("process_vm_readv", process_vm_readv(getpid(), &target, 1, &source, 1, 0));
  report("keyctl", syscall(SYS_keyctl, 0, -3, 0));
  report("network namespace", unshare(CLONE_NEWUSER | CLONE_NEWNET));
  report("cgroup namespace", unshare(CLONE_NEWUSER | CLONE_NEWCGROUP));
  printf("fuse %s\n", open("/dev/fuse", O_RDWR) < 0 ? "absent" : "opened");
  report("unshare", unshare(CLONE_NEWUSER | CLONE_NEWNS));
  return to != from;
}
