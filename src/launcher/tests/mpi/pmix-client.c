/* Exchanges values through OpenPMIx's client library. The argument is one of these:
     collect   the fence collects every rank's data
     fetch     it does not, so each value is fetched from its node
     pairs     ranks of the same parity have fences of their own
     abort, exit, leave   the last rank aborts, fails, or succeeds without finalizing */

#include <pmix.h>
#include <stdio.h>

#define CHECK(call) if ((status = call) != PMIX_SUCCESS) return printf(#call ": %s\n", PMIx_Error_string(status)), 1
#define GET(of, key) other.rank = of; CHECK(PMIx_Get(&other, key, NULL, 0, &value))
#define IS(word) (strcmp(arguments[1], word) == 0)

int main(int count, char **arguments) {
    pmix_proc_t own, other, pair[2];
    pmix_value_t *value, put = {.type = PMIX_STRING};
    pmix_info_t collect, message;
    pmix_status_t status;
    char text[64];
    bool collects = count > 1 && !IS("fetch");

    CHECK(PMIx_Init(&own, NULL, 0));
    other = pair[0] = pair[1] = own;
    GET(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    unsigned size = value->data.uint32, next = (own.rank + (IS("pairs") ? 2 : 1)) % size;
    if (own.rank == size - 1) {
        if (IS("abort")) {
            PMIx_Info_load(&message, PMIX_LOG_STDERR, "giving up\n", PMIX_STRING);
            CHECK(PMIx_Log(&message, 1, NULL, 0));
            PMIx_Abort(9, "asked to", NULL, 0);
        }
        if (IS("exit")) return 9;
        if (IS("leave")) return 0;
    }
    sprintf(put.data.string = text, "rank %u of step %s", own.rank, getenv("SLURM_STEP_ID"));
    CHECK(PMIx_Put(PMIX_GLOBAL, "greeting", &put));
    CHECK(PMIx_Commit());
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &collects, PMIX_BOOL);
    pair[0].rank = own.rank % 2, pair[1].rank = own.rank % 2 + 2;
    CHECK(PMIx_Fence(IS("pairs") ? pair : NULL, IS("pairs") ? 2 : 0, &collect, 1));

    GET(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    char *peers = value->data.string;
    GET(own.rank, PMIX_LOCAL_RANK);
    unsigned place = value->data.uint16;
    GET(next, PMIX_HOSTNAME);
    char *host = value->data.string;
    GET(next, "greeting");
    CHECK(PMIx_Fence(NULL, 0, NULL, 0));
    printf("%u of %u, place %u in %s, %s says %s\n", own.rank, size, place, peers, host, value->data.string);
    CHECK(PMIx_Finalize(NULL, 0));
}
