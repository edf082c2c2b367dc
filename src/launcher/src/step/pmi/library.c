/* The PMI-1 functions that Open MPI 4 loads, spoken over the socket that the launcher gives each task. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { SUCCESS = 0, FAIL = -1, NAME_BYTES = 256, KEY_BYTES = 64, VALUE_BYTES = 1024, LINE_BYTES = 2048 };

static char line[LINE_BYTES];
static int started;

static int variable(const char *name, int *value) {
    const char *text = getenv(name);
    if (!text) return FAIL;
    *value = (int)strtol(text, NULL, 10);
    return SUCCESS;
}

/* Sends the first `length` bytes of `line`, and leaves the answer there without its line end. */
static int exchange(int length) {
    int server, done;
    if (length < 0 || length >= LINE_BYTES || variable("PMI_FD", &server) != SUCCESS) return FAIL;
    for (done = 0; done < length;) {
        ssize_t count = send(server, line + done, length - done, MSG_NOSIGNAL);
        if (count > 0) done += count;
        else if (errno != EINTR) return FAIL;
    }
    for (done = 0; done == 0 || line[done - 1] != '\n';) {
        ssize_t count = recv(server, line + done, LINE_BYTES - done, 0);
        if (count > 0) done += count;
        else if (count == 0 || errno != EINTR) return FAIL;
    }
    line[done - 1] = '\0';
    return strstr(line, " rc=0") ? SUCCESS : FAIL;
}

#define ASK(...) exchange(snprintf(line, LINE_BYTES, __VA_ARGS__))

/* Copies the answer's last field, which may hold spaces. */
static int field(const char *label, char *value, int room) {
    const char *found = strstr(line, label);
    return found && room > 0 && snprintf(value, room, "%s", found + strlen(label)) < room ? SUCCESS : FAIL;
}

static int give(int *place, int value) {
    *place = value;
    return SUCCESS;
}

/* Stores up to `room` of this node's ranks, and returns how many it has. */
static int neighbours(int *ranks, int room) {
    int count = 0;
    for (char *next = getenv("SLURM_GTIDS"); next; count++) {
        if (count < room) ranks[count] = (int)strtol(next, NULL, 10);
        if ((next = strchr(next, ','))) next++;
    }
    return count;
}

int PMI_Init(int *spawned) {
    started = ASK("cmd=init pmi_version=1 pmi_subversion=1\n") == SUCCESS;
    return started ? give(spawned, 0) : FAIL;
}

int PMI_Finalize(void) {
    started = 0;
    return ASK("cmd=finalize\n");
}

int PMI_Abort(int exit_code, const char *message) {
    (void)message;
    ASK("cmd=abort exitcode=%d\n", exit_code);
    _Exit(exit_code);
}

int PMI_Initialized(int *initialized) { return give(initialized, started); }
int PMI_Get_size(int *size) { return variable("PMI_SIZE", size); }
int PMI_Get_universe_size(int *size) { return variable("PMI_SIZE", size); }
int PMI_Get_rank(int *rank) { return variable("PMI_RANK", rank); }
int PMI_Get_appnum(int *number) { return give(number, 0); }
int PMI_Get_clique_size(int *size) { return give(size, neighbours(NULL, 0)); }
int PMI_Get_clique_ranks(int *ranks, int room) { return neighbours(ranks, room) <= room ? SUCCESS : FAIL; }
int PMI_Barrier(void) { return ASK("cmd=barrier_in\n"); }
int PMI_KVS_Get_name_length_max(int *length) { return give(length, NAME_BYTES); }
int PMI_KVS_Get_key_length_max(int *length) { return give(length, KEY_BYTES); }
int PMI_KVS_Get_value_length_max(int *length) { return give(length, VALUE_BYTES); }

int PMI_KVS_Get_my_name(char *name, int room) {
    return ASK("cmd=get_my_kvsname\n") == SUCCESS ? field(" kvsname=", name, room) : FAIL;
}

int PMI_KVS_Put(const char *name, const char *key, const char *value) {
    return ASK("cmd=put kvsname=%s key=%s value=%s\n", name, key, value);
}

/* The next barrier publishes what was put. */
int PMI_KVS_Commit(const char *name) {
    (void)name;
    return SUCCESS;
}

int PMI_KVS_Get(const char *name, const char *key, char *value, int room) {
    return ASK("cmd=get kvsname=%s key=%s\n", name, key) == SUCCESS ? field(" value=", value, room) : FAIL;
}
