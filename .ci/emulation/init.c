// The first process of the emulated Arm machine. It runs flagcost once for each check, and switches the machine off.

#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RIVALS = 6 };

// Prints the results between two lines that name the check.
static void compare(const char *name, const char *command) {
    printf("begin %s\n", name);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        freopen("/dev/null", "w", stderr);
        execl("/flagcost", "flagcost", "compare", "--values=off,on", "--run", command, "--format=json", "--watch=100ms",
              "--metrics=cycles,hw-instructions,branches", "--budget=cycles=2%", "--budget=hw-instructions=2%", NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
    printf("end %s\n", name);
}

// Takes a register for the whole machine, as a monitoring agent would.
static void add_rival(void) {
    struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE, .size = sizeof event, .config = PERF_COUNT_HW_CPU_CYCLES};
    if (syscall(SYS_perf_event_open, &event, -1, 0, -1, PERF_FLAG_FD_CLOEXEC) < 0) {
        perror("a rival counter");
    }
}

int main(void) {
    mount("proc", "/proc", "proc", 0, NULL);
    mount("sysfs", "/sys", "sysfs", 0, NULL);
    mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
    compare("program", "/sides/{flag}/spin");
    compare("threads", "/sides/{flag}/spin threads");
    compare("probe", "/sides/{flag}/probed --bench");
    for (int rival = 0; rival < RIVALS; rival++) {
        add_rival();
    }
    compare("program-with-rivals", "/sides/{flag}/spin");
    compare("probe-with-rivals", "/sides/{flag}/probed --bench");
    fflush(stdout);
    return reboot(RB_POWER_OFF);
}
