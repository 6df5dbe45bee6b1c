// slow_fsync COMMAND...: runs the command with 2 ms added to each fsync and fdatasync, as on a cloud disk.
// It uses seccomp (Linux 5.5 or later), because LD_PRELOAD does not reach a static program such as Restate.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int listener;

// Makes each later flush of this process and its children wait for a word from the listener.
static int hold_flushes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), // the number of the call
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

static void *release_later(void *id) {
    struct seccomp_notif_resp word = {.id = (unsigned long)id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    usleep(2000);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &word);
    return NULL;
}

// A thread for each flush, so that flushes which overlap wait side by side.
static _Noreturn void release_flushes(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        struct seccomp_notif held = {0};
        pthread_t thread;
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &held) != 0) continue;
        if (pthread_create(&thread, NULL, release_later, (void *)(unsigned long)held.id) != 0) abort();
        pthread_detach(thread);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    listener = hold_flushes();
    pid_t child = listener < 0 ? -1 : fork();
    if (child == 0) release_flushes();
    if (child > 0) execvp(argv[1], argv + 1);
    perror("slow_fsync");
    return 1;
}
