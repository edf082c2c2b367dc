/* Exchanges values through Slurm's libpmi2. With the argument abort or exit, the last rank does that instead. */

#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) if (call != PMI2_SUCCESS) return puts(#call), 1
#define WITH_SIZE(buffer) buffer, sizeof buffer

int main(int count, char **arguments) {
    char job[64], key[64], own[64], next[64], first[64], mapping[64], left[64], right[64], port[64];
    int spawned, size, rank, number, length, found, place;

    CHECK(PMI2_Init(&spawned, &size, &rank, &number));
    if (count > 1 && rank == size - 1) {
        if (strcmp(arguments[1], "abort") == 0) PMI2_Abort(1, "asked to");
        return 9;
    }
    CHECK(PMI2_Job_GetId(WITH_SIZE(job)));
    sprintf(key, "key%d", rank);
    sprintf(own, "rank %d", rank);
    CHECK(PMI2_KVS_Put(key, own));
    if (rank == 0) CHECK(PMI2_Nameserv_publish("service", NULL, "port"));
    CHECK(PMI2_KVS_Fence());
    sprintf(key, "key%d", (rank + 1) % size);
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, WITH_SIZE(next), &length));
    CHECK(PMI2_Nameserv_lookup("service", NULL, WITH_SIZE(port)));
    if (PMI2_Nameserv_lookup("another", NULL, WITH_SIZE(key)) == PMI2_SUCCESS) return puts("found another"), 1;

    if (atoi(getenv("SLURM_LOCALID")) == 0) CHECK(PMI2_Info_PutNodeAttr("first", own));
    CHECK(PMI2_Info_GetNodeAttr("first", WITH_SIZE(first), &found, 1));
    CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", WITH_SIZE(mapping), &found));
    CHECK(PMIX_Ring(own, &place, &number, left, WITH_SIZE(right)));
    printf("%d of %d in %s, %s, next %s, first here %s, between %s and %s, %s\n", rank, size, job, mapping, next, first,
           left, right, port);
    CHECK(PMI2_Finalize());
}
